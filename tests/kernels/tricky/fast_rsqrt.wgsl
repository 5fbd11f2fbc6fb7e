// The inverse square root by the integer trick and three Newton steps; backward uses the exact formula.
// FLAW 1: backward cubes the first guess, with no Newton step, and is up to 10% off.

override FLAW: u32 = 0;
const N = 300u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

fn guess(v: f32) -> f32 { return bitcast<f32>(0x5f3759dfu - (bitcast<u32>(v) >> 1u)); }

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    var r = guess(x[i]);
    for (var k = 0u; k < 3u; k++) { r *= 1.5 - 0.5 * x[i] * r * r; }
    y[i] = r;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let r = select(y[i], guess(x[i]), FLAW == 1u);
    dx[i] = -0.5 * dy[i] * r * r * r;
}
