// sign(x) log(1 + |x|) plus a leak of |x|, with abs and copysign done by bit masks.
// FLAW 1: the slope of the logarithm takes the sign of x.
// FLAW 2: the leak has the slope of x, not of |x|.

override FLAW: u32 = 0;
const N = 400u;
const LEAK = 0.05;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

fn magnitude(v: f32) -> f32 { return bitcast<f32>(bitcast<u32>(v) & 0x7fffffffu); }
fn copysign(v: f32, s: f32) -> f32 { return bitcast<f32>(bitcast<u32>(magnitude(v)) | (bitcast<u32>(s) & 0x80000000u)); }
fn flip(v: f32, s: f32) -> f32 { return bitcast<f32>(bitcast<u32>(v) ^ (bitcast<u32>(s) & 0x80000000u)); }

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    y[i] = copysign(log(1.0 + magnitude(x[i])), x[i]) + flip(LEAK * x[i], x[i]);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let s = sign(x[i]);
    dx[i] = dy[i] * (select(1.0, s, FLAW == 1u) / (1.0 + abs(x[i])) + LEAK * select(s, 1.0, FLAW == 2u));
}
