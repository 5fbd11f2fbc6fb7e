// Normalises rows; both passes take the reciprocal of the width from the host.

struct Params {
    rows: u32,
    cols: u32,
    inv_n: f32,
    eps: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read_write> rstd: array<f32>;
@group(0) @binding(4) var<storage, read> dy: array<f32>;
@group(0) @binding(5) var<storage, read_write> dx: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.rows { return; }
    let base = id.x * params.cols;
    var mean = 0.0;
    for (var c = 0u; c < params.cols; c++) { mean += x[base + c] * params.inv_n; }
    var v = 0.0;
    for (var c = 0u; c < params.cols; c++) { v += (x[base + c] - mean) * (x[base + c] - mean) * params.inv_n; }
    rstd[id.x] = inverseSqrt(v + params.eps);
    for (var c = 0u; c < params.cols; c++) { y[base + c] = (x[base + c] - mean) * rstd[id.x]; }
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.rows { return; }
    let base = id.x * params.cols;
    var s = vec2(0.0);
    for (var c = 0u; c < params.cols; c++) { s += dy[base + c] * vec2(1.0, y[base + c]) * params.inv_n; }
    for (var c = 0u; c < params.cols; c++) { dx[base + c] = rstd[id.x] * (dy[base + c] - s.x - y[base + c] * s.y); }
}
