// A table of 16 read with wrap-around, 256 times to the unit, so steps of a power of two see no change.
// FLAW 1: the last cell does not wrap, and has no slope.
// FLAW 2: the gradient is zero, as it seems to be over whole periods.

override FLAW: u32 = 0;
const N = 200u;

@group(0) @binding(0) var<storage, read> phase: array<f32>;
@group(0) @binding(1) var<storage, read_write> dphase: array<f32>;
@group(0) @binding(2) var<storage, read> table: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<storage, read> dy: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let p = fract(phase[i] * 256.0) * 16.0;
    y[i] = mix(table[u32(p)], table[(u32(p) + 1u) % 16u], fract(p));
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let k = u32(fract(phase[i] * 256.0) * 16.0);
    let next = select((k + 1u) % 16u, min(k + 1u, 15u), FLAW == 1u);
    dphase[i] = select(dy[i] * 4096.0 * (table[next] - table[k]), 0.0, FLAW == 2u);
}
