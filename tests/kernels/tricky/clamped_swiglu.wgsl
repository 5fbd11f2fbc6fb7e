// SwiGLU whose gate is capped and whose linear half is clamped, at a limit set by an override.
// FLAW 1: dgate takes the default limit of 8, so only 7 < gate < 8 is wrong.
// FLAW 2: dup ignores the lower clamp.
// FLAW 3: dup uses the uncapped gate.

override FLAW: u32 = 0;
const N = 384u;

@group(0) @binding(0) var<storage, read> gate: array<f32>;
@group(0) @binding(1) var<storage, read_write> dgate: array<f32>;
@group(0) @binding(2) var<storage, read> up: array<f32>;
@group(0) @binding(3) var<storage, read_write> dup: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;
@group(0) @binding(5) var<storage, read> dy: array<f32>;

override limit: f32 = 8.0;

fn sigmoid(v: f32) -> f32 { return 1.0 / (1.0 + exp(min(-1.702 * v, 80.0))); }

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let g = min(gate[i], limit);
    y[i] = g * sigmoid(g) * (clamp(up[i], -limit, limit) + 1.0);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let g = min(gate[i], limit);
    let s = sigmoid(g);
    let slope = (s + 1.702 * g * s * (1.0 - s)) * (clamp(up[i], -limit, limit) + 1.0);
    dgate[i] = select(0.0, dy[i] * slope, gate[i] < select(limit, 8.0, FLAW == 1u));
    let inside = select(abs(up[i]), up[i], FLAW == 2u) < limit;
    dup[i] = select(0.0, dy[i] * s * select(g, gate[i], FLAW == 3u), inside);
}
