// A gate over two halves of each row.

struct Params {
    rows: u32,
    hidden: u32,
    hidden2: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> xs: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<storage, read> d_out: array<f32>;
@group(0) @binding(4) var<storage, read_write> d_xs: array<f32>;

@compute @workgroup_size(64)
fn swiglu(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.rows * params.hidden { return; }
    let at = id.x / params.hidden * params.hidden2 + id.x % params.hidden;
    out[id.x] = xs[at] * tanh(xs[at + params.hidden]);
}

@compute @workgroup_size(64)
fn swiglu_bwd(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.rows * params.hidden { return; }
    let at = id.x / params.hidden * params.hidden2 + id.x % params.hidden;
    let t = tanh(clamp(xs[at + params.hidden], -15.0, 15.0));
    d_xs[at] = d_out[id.x] * t;
    d_xs[at + params.hidden] = d_out[id.x] * xs[at] * (1.0 - t * t);
}
