// Runs an op's `forward_row` and `backward_row` on every row. A thread takes two rows, so that no
// two threads share a word.

struct Size { rows: u32, cols: u32, outs: u32 }

// The error to plant in the gradient of one input. It is linear in the cotangent.
struct Flaw { input: u32, scale: f32, index: u32, error: f32, cotangent: u32 }

@group(0) @binding(0) var<uniform> size: Size;
@group(0) @binding(1) var<uniform> flaw: Flaw;
@group(0) @binding(2) var<storage, read> x: array<u32>;
@group(0) @binding(3) var<storage, read_write> y: array<u32>;
@group(0) @binding(4) var<storage, read> dy: array<u32>;
@group(0) @binding(5) var<storage, read_write> dx: array<u32>;

var<private> row: u32;

fn x_at(col: u32) -> f32 {
    let index = row * size.cols + col;
    return unpacked(X_TYPE, x[word_of(X_TYPE, index)], index);
}

fn cotangent(index: u32) -> f32 {
    return unpacked(Y_TYPE, dy[word_of(Y_TYPE, index)], index);
}

fn dy_at(col: u32) -> f32 {
    return cotangent(row * size.outs + col);
}

fn put_y(col: u32, value: f32) {
    let index = row * size.outs + col;
    let word = word_of(Y_TYPE, index);
    y[word] = packed(Y_TYPE, y[word], index, value);
}

fn flawed(input: u32, index: u32, gradient: f32) -> f32 {
    if input != flaw.input { return gradient; }
    return flaw.scale * gradient + select(0.0, flaw.error * cotangent(flaw.cotangent), index == flaw.index);
}

fn put_dx(col: u32, gradient: f32) {
    let index = row * size.cols + col;
    let word = word_of(X_TYPE, index);
    dx[word] = packed(X_TYPE, dx[word], index, flawed(0u, index, gradient));
}

@compute @workgroup_size(8)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    for (row = 2u * id.x; row < min(2u * id.x + 2u, size.rows); row++) { forward_row(); }
}

@compute @workgroup_size(8)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    for (row = 2u * id.x; row < min(2u * id.x + 2u, size.rows); row++) { backward_row(); }
}
