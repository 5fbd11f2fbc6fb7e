// A sum over all pairs of their distance, cut off with a jump and flat in a dead zone: many kinks and steps.
// FLAW 1: backward ignores the dead zone.
// FLAW 2: backward ignores the cut-off.

override FLAW: u32 = 0;
const N = 96u;
const DEAD = 0.03;
const CUT = 0.7;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    var sum = 0.0;
    for (var k = 0u; k < N; k++) {
        let d = abs(x[i] - x[k]);
        if (d >= CUT) { continue; }
        sum += max(d - DEAD, 0.0);
    }
    y[i] = sum;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    var sum = 0.0;
    for (var k = 0u; k < N; k++) {
        let d = x[i] - x[k];
        if ((abs(d) > DEAD || FLAW == 1u) && (abs(d) < CUT || FLAW == 2u)) { sum += sign(d) * (dy[i] + dy[k]); }
    }
    dx[i] = sum;
}
