// The L2 norm and the sample deviation of each row; at their kinks backward takes the zero subgradient.
// FLAW 1: the slope of the deviation divides by n, not n - 1.

override FLAW: u32 = 0;
const ROWS = 40u;
const COLS = 8u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> norm: array<f32>;
@group(0) @binding(3) var<storage, read> dnorm: array<f32>;
@group(0) @binding(4) var<storage, read_write> spread: array<f32>;
@group(0) @binding(5) var<storage, read> dspread: array<f32>;

// Centred on the first element, so that a constant row gives exact zeros.
fn centred(row: u32, at: u32) -> f32 {
    var sum = 0.0;
    for (var k = 0u; k < COLS; k++) { sum += x[row * COLS + k] - x[row * COLS]; }
    return x[row * COLS + at] - x[row * COLS] - sum / f32(COLS);
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS) { return; }
    var sums = vec2(0.0);
    for (var k = 0u; k < COLS; k++) {
        let v = vec2(x[i * COLS + k], centred(i, k));
        sums += v * v;
    }
    norm[i] = sqrt(sums.x);
    spread[i] = sqrt(sums.y / f32(COLS - 1u));
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS * COLS) { return; }
    let r = i / COLS;
    var g = 0.0;
    if (norm[r] > 0.0) { g += dnorm[r] * x[i] / norm[r]; }
    if (spread[r] > 0.0) { g += dspread[r] * centred(r, i % COLS) / (spread[r] * f32(COLS - u32(FLAW != 1u))); }
    dx[i] = g;
}
