// ELU on eight bf16 values to a vec4<u32>, whose backward works from the rounded output.
// FLAW 1: the high halves take the cotangents of the low halves.
// FLAW 2: the negative side has the slope y, not y + 1.

override FLAW: u32 = 0;
const N = 512u;

@group(0) @binding(0) var<storage, read> x: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> dx: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read_write> y: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read> dy: array<vec4<u32>>;

fn low(w: vec4<u32>) -> vec4<f32> { return bitcast<vec4<f32>>(w << vec4(16u)); }
fn high(w: vec4<u32>) -> vec4<f32> { return bitcast<vec4<f32>>(w & vec4(0xffff0000u)); }

// To nearest, ties to even.
fn narrow(v: vec4<f32>) -> vec4<u32> {
    let w = bitcast<vec4<u32>>(v);
    return (w + vec4(0x7fffu) + ((w >> vec4(16u)) & vec4(1u))) >> vec4(16u);
}

fn join(a: vec4<f32>, b: vec4<f32>) -> vec4<u32> { return narrow(a) | (narrow(b) << vec4(16u)); }
fn elu(v: vec4<f32>) -> vec4<f32> { return select(exp(v) - 1.0, v, v > vec4(0.0)); }
fn slope(v: vec4<f32>) -> vec4<f32> { return select(v + f32(FLAW != 2u), vec4(1.0), v > vec4(0.0)); }

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N / 8u) { return; }
    y[i] = join(elu(low(x[i])), elu(high(x[i])));
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N / 8u) { return; }
    dx[i] = join(low(dy[i]) * slope(low(y[i])), select(high(dy[i]), low(dy[i]), FLAW == 1u) * slope(high(y[i])));
}
