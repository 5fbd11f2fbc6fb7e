// Softmax at a low temperature, one workgroup a row; most probabilities are tiny.
// FLAW 1: backward floors the probabilities at 1e-9.
// FLAW 2: the reduction of backward stops one level early.

override FLAW: u32 = 0;
const BETA = 8.0;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

var<workgroup> tile: array<f32, 64>;

fn reduce(t: u32, v: f32, take_max: bool, last: u32) -> f32 {
    tile[t] = v;
    for (var span = 32u; span >= last; span >>= 1u) {
        workgroupBarrier();
        if (t < span) { tile[t] = select(tile[t] + tile[t + span], max(tile[t], tile[t + span]), take_max); }
    }
    return workgroupUniformLoad(&tile[0]);
}

@compute @workgroup_size(64)
fn forward(@builtin(workgroup_id) wg: vec3<u32>, @builtin(local_invocation_index) t: u32) {
    let i = wg.x * 64u + t;
    let e = exp(BETA * (x[i] - reduce(t, x[i], true, 1u)));
    y[i] = e / reduce(t, e, false, 1u);
}

@compute @workgroup_size(64)
fn backward(@builtin(workgroup_id) wg: vec3<u32>, @builtin(local_invocation_index) t: u32) {
    let i = wg.x * 64u + t;
    let inner = reduce(t, y[i] * dy[i], false, select(1u, 2u, FLAW == 2u));
    dx[i] = BETA * select(y[i], max(y[i], 1e-9), FLAW == 1u) * (dy[i] - inner);
}
