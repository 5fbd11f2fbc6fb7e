// Scales rows whose sizes come in a storage array.

@group(0) @binding(0) var<storage, read> info: array<u32>;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;
@group(0) @binding(4) var<storage, read_write> dx: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= info[0] * info[1] { return; }
    y[id.x] = x[id.x] * x[id.x] * f32(1u + id.x / info[1]);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= info[0] * info[1] { return; }
    dx[id.x] = 2.0 * x[id.x] * dy[id.x] * f32(1u + id.x / info[1]);
}
