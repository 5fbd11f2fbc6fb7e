// Front-to-back compositing; one buffer holds each ray's depth in millimetres and its opacity.
// FLAW 1: the cotangent of the opacity, small beside the depth, is dropped.
// FLAW 2: a sample does not shade those behind it.

override FLAW: u32 = 0;
const RAYS = 48u;
const STEPS = 6u;

@group(0) @binding(0) var<storage, read> alpha: array<f32>;
@group(0) @binding(1) var<storage, read_write> dalpha: array<f32>;
@group(0) @binding(2) var<storage, read> depth: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read> dy: array<vec2<f32>>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= RAYS) { return; }
    var through = 1.0;
    var sum = vec2(0.0);
    for (var k = i * STEPS; k < (i + 1u) * STEPS; k++) {
        sum += through * alpha[k] * vec2(depth[k], 1.0);
        through *= 1.0 - alpha[k];
    }
    y[i] = sum;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= RAYS) { return; }
    let g = vec2(dy[i].x, select(dy[i].y, 0.0, FLAW == 1u));
    var through: array<f32, STEPS>;
    through[0] = 1.0;
    for (var k = 1u; k < STEPS; k++) { through[k] = through[k - 1u] * (1.0 - alpha[i * STEPS + k - 1u]); }
    var behind = 0.0;
    for (var k = STEPS; k > 0u; k--) {
        let at = i * STEPS + k - 1u;
        let own = dot(g, vec2(depth[at], 1.0));
        dalpha[at] = through[k - 1u] * (own - behind);
        if (FLAW != 2u) { behind = mix(behind, own, alpha[at]); }
    }
}
