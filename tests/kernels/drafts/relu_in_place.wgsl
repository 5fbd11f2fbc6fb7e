// ReLU in place, in both directions.

struct Params {
    n: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> data: array<f32>;
@group(0) @binding(2) var<storage, read_write> grad: array<f32>;

@compute @workgroup_size(64)
fn relu(@builtin(global_invocation_id) id: vec3u) {
    if id.x < params.n { data[id.x] = max(data[id.x], 0.0); }
}

@compute @workgroup_size(64)
fn relu_backward(@builtin(global_invocation_id) id: vec3u) {
    if id.x < params.n && data[id.x] <= 0.0 { grad[id.x] = 0.0; }
}
