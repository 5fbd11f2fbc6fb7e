// y = log(1 + exp(x)), with a right backward pass and a wrong one.

struct Size {
    rows: u32,
    cols: u32,
}

@group(0) @binding(0) var<uniform> size: Size;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;
@group(0) @binding(4) var<storage, read_write> dx: array<f32>;

fn sigmoid(v: f32) -> f32 {
    let e = exp(-abs(v));
    return select(e, 1.0, v >= 0.0) / (1.0 + e);
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x >= size.cols) { return; }
    let i = id.y * size.cols + id.x;
    y[i] = max(x[i], 0.0) + log(1.0 + exp(-abs(x[i])));
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x >= size.cols) { return; }
    let i = id.y * size.cols + id.x;
    dx[i] = dy[i] * sigmoid(x[i]);
}

// WRONG: the clamp is off by one, so the very last element reads its neighbour's cotangent.
@compute @workgroup_size(64)
fn backward_off_by_one(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x >= size.cols) { return; }
    let i = id.y * size.cols + id.x;
    dx[i] = dy[min(i, size.rows * size.cols - 2u)] * sigmoid(x[i]);
}
