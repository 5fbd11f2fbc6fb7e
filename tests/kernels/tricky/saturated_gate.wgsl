// tanh(a) * sigmoid(b) on wide inputs; backward works from the saved factors and so loses tiny slopes.
// FLAW 1: the slope of tanh is 2 (1 - |t|), which holds only near saturation.

override FLAW: u32 = 0;
const N = 512u;

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read_write> da: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> db: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;
@group(0) @binding(5) var<storage, read> dy: array<f32>;
@group(0) @binding(6) var<storage, read_write> saved: array<vec2<f32>>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let t = tanh(clamp(a[i], -20.0, 20.0));
    let s = 1.0 / (1.0 + exp(-clamp(b[i], -60.0, 60.0)));
    saved[i] = vec2(t, s);
    y[i] = t * s;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let t = saved[i].x;
    let s = saved[i].y;
    da[i] = dy[i] * s * select(1.0 - t * t, 2.0 * (1.0 - abs(t)), FLAW == 1u);
    db[i] = dy[i] * t * s * (1.0 - s);
}
