// A dense layer with a flag; its backward is in two other files.

struct Params {
    batch_size: u32,
    in_features: u32,
    out_features: u32,
    has_bias: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> input: array<f32>;
@group(0) @binding(2) var<storage, read> weight: array<f32>;
@group(0) @binding(3) var<storage, read> bias: array<f32>;
@group(0) @binding(4) var<storage, read_write> output: array<f32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.batch_size || id.y >= params.out_features { return; }
    var sum = 0.0;
    for (var k = 0u; k < params.in_features; k++) {
        sum += input[id.x * params.in_features + k] * weight[id.y * params.in_features + k];
    }
    if params.has_bias != 0u { sum += bias[id.y]; }
    output[id.x * params.out_features + id.y] = sum;
}
