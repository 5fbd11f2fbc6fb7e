// sin(x) / x, with a series near zero that few drawn values reach.
// FLAW 1: the slope of the series is halved, which is right at zero itself.
// FLAW 2: backward has no series, and is 0/0 at zero.

override FLAW: u32 = 0;
const N = 32u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let v = x[i];
    if (abs(v) < 0.125) { y[i] = 1.0 - v * v / 6.0 + v * v * v * v / 120.0; } else { y[i] = sin(v) / v; }
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let v = x[i];
    if (abs(v) < 0.125 && FLAW != 2u) {
        dx[i] = dy[i] * (v * v * v / 30.0 - v / 3.0) * select(1.0, 0.5, FLAW == 1u);
    } else {
        dx[i] = dy[i] * (cos(v) - sin(v) / v) / v;
    }
}
