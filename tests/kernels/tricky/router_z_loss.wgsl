// Softmax gates of an expert router, and a small penalty on the squared log-partition.
// FLAW 1: the z-loss path is dropped.
// FLAW 2: the z-loss path lacks the 2 of the square.
// FLAW 3: the z-loss path is negated.

override FLAW: u32 = 0;
const ROWS = 32u;
const K = 8u;
const COEF = 1e-4;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> gates: array<f32>;
@group(0) @binding(3) var<storage, read> dgates: array<f32>;
@group(0) @binding(4) var<storage, read_write> z: array<f32>;
@group(0) @binding(5) var<storage, read> dz: array<f32>;
@group(0) @binding(6) var<storage, read_write> lse: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS) { return; }
    var top = x[i * K];
    for (var k = 0u; k < K; k++) { top = max(top, x[i * K + k]); }
    var sum = 0.0;
    for (var k = 0u; k < K; k++) { sum += exp(x[i * K + k] - top); }
    for (var k = 0u; k < K; k++) { gates[i * K + k] = exp(x[i * K + k] - top) / sum; }
    lse[i] = top + log(sum);
}

@compute @workgroup_size(1)
fn forward_loss() {
    var sum = 0.0;
    for (var r = 0u; r < ROWS; r++) { sum += lse[r] * lse[r]; }
    z[0] = COEF * sum / f32(ROWS);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS) { return; }
    var inner = 0.0;
    for (var k = 0u; k < K; k++) { inner += gates[i * K + k] * dgates[i * K + k]; }
    var factor = array(2.0, 0.0, 1.0, -2.0);
    let dlse = dz[0] * factor[FLAW] * COEF * lse[i] / f32(ROWS);
    for (var k = 0u; k < K; k++) { dx[i * K + k] = gates[i * K + k] * (dgates[i * K + k] - inner + dlse); }
}
