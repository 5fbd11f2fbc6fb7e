// Adds a bias to each row; the element count is a field of its own.

struct Params {
    total: u32,
    width: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> result: array<f32>;
@group(0) @binding(4) var<storage, read> d_out: array<f32>;
@group(0) @binding(5) var<storage, read_write> d_a: array<f32>;
@group(0) @binding(6) var<storage, read_write> d_b: array<f32>;

@compute @workgroup_size(64)
fn biasAdd(@builtin(global_invocation_id) id: vec3u) {
    if id.x < params.total { result[id.x] = a[id.x] + b[id.x % params.width]; }
}

@compute @workgroup_size(64)
fn biasAddGrad(@builtin(global_invocation_id) id: vec3u) {
    if id.x < params.total { d_a[id.x] = d_out[id.x]; }
    if id.x >= params.width { return; }
    var sum = 0.0;
    for (var row = 0u; row < params.total / params.width; row++) { sum += d_out[row * params.width + id.x]; }
    d_b[id.x] = sum;
}
