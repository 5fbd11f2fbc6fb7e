// Adds to the weight and bias gradients of a dense layer.

struct Params {
    batch_size: u32,
    in_features: u32,
    out_features: u32,
    has_bias: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> grad_output: array<f32>;
@group(0) @binding(2) var<storage, read> input: array<f32>;
@group(0) @binding(3) var<storage, read_write> grad_weight: array<f32>;
@group(0) @binding(4) var<storage, read_write> grad_bias: array<f32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.out_features || id.y >= params.in_features { return; }
    for (var b = 0u; b < params.batch_size; b++) {
        let g = grad_output[b * params.out_features + id.x];
        grad_weight[id.x * params.in_features + id.y] += g * input[b * params.in_features + id.y];
        if id.y == 0u && params.has_bias != 0u { grad_bias[id.x] += g; }
    }
}
