// A sine over a grid, whose backward has another field for its size.

struct Params {
    rows: u32,
    cols: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < params.cols && id.y < params.rows { let i = id.y * params.cols + id.x; y[i] = sin(x[i]); }
}
