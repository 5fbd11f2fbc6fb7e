// The pointwise half of an LSTM with a peephole and a mask; its forward binds ten storage buffers.
// FLAW 1: dc0 leaves out the peephole.
// FLAW 2: a masked cell does not pass its gradient through.

override FLAW: u32 = 0;
const N = 96u;

@group(0) @binding(0) var<storage, read> zi: array<f32>;
@group(0) @binding(1) var<storage, read_write> dzi: array<f32>;
@group(0) @binding(2) var<storage, read> zf: array<f32>;
@group(0) @binding(3) var<storage, read_write> dzf: array<f32>;
@group(0) @binding(4) var<storage, read> zg: array<f32>;
@group(0) @binding(5) var<storage, read_write> dzg: array<f32>;
@group(0) @binding(6) var<storage, read> zo: array<f32>;
@group(0) @binding(7) var<storage, read_write> dzo: array<f32>;
@group(0) @binding(8) var<storage, read> c0: array<f32>;
@group(0) @binding(9) var<storage, read_write> dc0: array<f32>;
@group(0) @binding(10) var<storage, read> peep: array<f32>;
@group(0) @binding(11) var<storage, read> keep: array<u32>;
@group(0) @binding(12) var<storage, read_write> c1: array<f32>;
@group(0) @binding(13) var<storage, read> dc1: array<f32>;
@group(0) @binding(14) var<storage, read_write> h1: array<f32>;
@group(0) @binding(15) var<storage, read> dh1: array<f32>;
@group(0) @binding(16) var<storage, read_write> gates: array<vec4<f32>>;

fn squash(v: f32) -> f32 { return tanh(clamp(v, -15.0, 15.0)); }
fn sigmoid(v: f32) -> f32 { return 0.5 + 0.5 * squash(0.5 * v); }

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let g = vec4(sigmoid(zi[i]), sigmoid(zf[i] + peep[i] * c0[i]), squash(zg[i]), sigmoid(zo[i]));
    gates[i] = g;
    c1[i] = select(g.y * c0[i] + g.x * g.z, c0[i], keep[i] == 0u);
    h1[i] = g.w * squash(c1[i]);
}

fn cell_cotangent(i: u32) -> f32 {
    let t = squash(c1[i]);
    return dc1[i] + dh1[i] * gates[i].w * (1.0 - t * t);
}

@compute @workgroup_size(64)
fn backward_input(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let g = gates[i];
    let d = select(cell_cotangent(i), 0.0, keep[i] == 0u);
    dzi[i] = d * g.z * g.x * (1.0 - g.x);
    dzg[i] = d * g.x * (1.0 - g.z * g.z);
    dzo[i] = dh1[i] * squash(c1[i]) * g.w * (1.0 - g.w);
}

@compute @workgroup_size(64)
fn backward_state(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let f = gates[i].y;
    let d = cell_cotangent(i);
    dzf[i] = select(d * c0[i] * f * (1.0 - f), 0.0, keep[i] == 0u);
    dc0[i] = select(d * f + select(dzf[i] * peep[i], 0.0, FLAW == 1u), select(d, 0.0, FLAW == 2u), keep[i] == 0u);
}
