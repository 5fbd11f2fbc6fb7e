// Rotary positions over neighbouring pairs, so the width must be even.

struct Params {
    T: u32,
    D: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;
@group(0) @binding(4) var<storage, read_write> dx: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3u) {
    let pairs = params.D / 2u;
    if id.x >= params.T * pairs { return; }
    let at = id.x / pairs * params.D + 2u * (id.x % pairs);
    let angle = f32(id.x / pairs) / f32(1u + id.x % pairs);
    y[at] = x[at] * cos(angle) - x[at + 1u] * sin(angle);
    y[at + 1u] = x[at + 1u] * cos(angle) + x[at] * sin(angle);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3u) {
    let pairs = params.D / 2u;
    if id.x >= params.T * pairs { return; }
    let at = id.x / pairs * params.D + 2u * (id.x % pairs);
    let angle = f32(id.x / pairs) / f32(1u + id.x % pairs);
    dx[at] = dy[at] * cos(angle) + dy[at + 1u] * sin(angle);
    dx[at + 1u] = dy[at + 1u] * cos(angle) - dy[at] * sin(angle);
}
