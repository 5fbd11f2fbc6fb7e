// A Hill drift in dose plus noise scaled by sqrt(v), which is infinitely steep at v = 0.
// FLAW 1: the slope of the drift is 2 h (1 - h) / dose, which is 0/0 at zero.

override FLAW: u32 = 0;
const N = 256u;

@group(0) @binding(0) var<storage, read> v: array<f32>;
@group(0) @binding(1) var<storage, read_write> dv: array<f32>;
@group(0) @binding(2) var<storage, read> dose: array<f32>;
@group(0) @binding(3) var<storage, read_write> ddose: array<f32>;
@group(0) @binding(4) var<storage, read> noise: array<f32>;
@group(0) @binding(5) var<storage, read_write> y: array<f32>;
@group(0) @binding(6) var<storage, read> dy: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let c = dose[i];
    y[i] = c * c / (1.0 + c * c) + sqrt(v[i]) * noise[i];
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let c = dose[i];
    let d = 1.0 + c * c;
    let h = c * c / d;
    ddose[i] = dy[i] * select(2.0 * c / (d * d), 2.0 * h * (1.0 - h) / c, FLAW == 1u);
    dv[i] = dy[i] * 0.5 * noise[i] / sqrt(v[i]);
}
