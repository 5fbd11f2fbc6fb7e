// A carrier whose phase is a large product, so that a small step in the detuning is rounded away.
// FLAW 1: backward leaves out the factor of time.

override FLAW: u32 = 0;
const N = 256u;
const TAU = 6.2831855;

@group(0) @binding(0) var<storage, read> detune: array<f32>;
@group(0) @binding(1) var<storage, read_write> ddetune: array<f32>;
@group(0) @binding(2) var<storage, read> time: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<storage, read> dy: array<f32>;
@group(0) @binding(5) var<storage, read_write> angle: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    angle[i] = TAU * fract(440.0 * (1.0 + 1e-4 * detune[i]) * time[i]);
    y[i] = sin(angle[i]);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    ddetune[i] = dy[i] * cos(angle[i]) * TAU * 440.0 * 1e-4 * select(time[i], 1.0, FLAW == 1u);
}
