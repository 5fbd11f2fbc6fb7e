// 2^x with the exponent added to the bits of a polynomial; backward is ln 2 times the output.
// FLAW 1: backward lacks the factor ln 2.

override FLAW: u32 = 0;
const N = 300u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let whole = round(x[i]);
    let f = (x[i] - whole) * log(2.0);
    var p = 1.0;
    for (var k = 7; k > 0; k--) { p = 1.0 + p * f / f32(k); }
    y[i] = bitcast<f32>(bitcast<i32>(p) + (i32(whole) << 23u));
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    dx[i] = dy[i] * y[i] * select(log(2.0), 1.0, FLAW == 1u);
}
