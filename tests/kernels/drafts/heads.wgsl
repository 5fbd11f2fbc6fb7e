// Scores for each head; the width must be a multiple of the heads.

struct Params {
    T: u32,
    C: u32,
    n_head: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> inp: array<f32>;
@group(0) @binding(2) var<storage, read_write> att: array<f32>;
@group(0) @binding(3) var<storage, read> datt: array<f32>;
@group(0) @binding(4) var<storage, read_write> dinp: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3u) {
    let p = params;
    let size = p.C / p.n_head;
    if id.x >= p.T * p.n_head { return; }
    let at = id.x / p.n_head * p.C + id.x % p.n_head * size;
    var sum = 0.0;
    for (var k = 0u; k < size; k++) { sum += inp[at + k] * inp[at + k]; }
    att[id.x] = sum;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3u) {
    let p = params;
    if id.x >= p.T * p.C { return; }
    dinp[id.x] = 2.0 * inp[id.x] * datt[id.x / (p.C / p.n_head)];
}
