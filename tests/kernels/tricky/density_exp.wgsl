// A density from its logarithm, which reaches far into the negative.
// FLAW 1: backward clamps x at -15 and forward does not.
// FLAW 2: backward gives zero below -20.
// FLAW 3: backward is negated below -12.

override FLAW: u32 = 0;
const N = 512u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    y[i] = exp(x[i]);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    var slope = exp(select(x[i], max(x[i], -15.0), FLAW == 1u));
    if (FLAW == 2u && x[i] < -20.0) { slope = 0.0; }
    if (FLAW == 3u && x[i] < -12.0) { slope = -slope; }
    dx[i] = dy[i] * slope;
}
