// Dropout with a saved mask.

struct Params {
    n: u32,
    p: f32,
    seed: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> input: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;
@group(0) @binding(3) var<storage, read_write> mask: array<u32>;
@group(0) @binding(4) var<storage, read> grad_out: array<f32>;
@group(0) @binding(5) var<storage, read_write> grad_in: array<f32>;

@compute @workgroup_size(64)
fn dropout_forward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.n { return; }
    let hash = ((id.x ^ params.seed) * 2654435761u) >> 8u;
    mask[id.x] = u32(f32(hash) / 16777216.0 >= params.p);
    output[id.x] = input[id.x] * f32(mask[id.x]) / (1.0 - params.p);
}

@compute @workgroup_size(64)
fn dropout_backward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.n { return; }
    grad_in[id.x] = grad_out[id.x] * f32(mask[id.x]) / (1.0 - params.p);
}
