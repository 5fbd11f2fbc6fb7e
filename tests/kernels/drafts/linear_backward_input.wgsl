// The input gradient of a dense layer.

struct Params {
    batch_size: u32,
    in_features: u32,
    out_features: u32,
    has_bias: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> grad_output: array<f32>;
@group(0) @binding(2) var<storage, read> weight: array<f32>;
@group(0) @binding(3) var<storage, read_write> grad_input: array<f32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.batch_size || id.y >= params.in_features { return; }
    var sum = 0.0;
    for (var o = 0u; o < params.out_features; o++) {
        sum += grad_output[id.x * params.out_features + o] * weight[o * params.in_features + id.y];
    }
    grad_input[id.x * params.in_features + id.y] = sum;
}
