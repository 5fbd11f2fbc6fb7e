// A row's product of x plus its entropy of p; a branch makes 0 log 0 zero, yet the slope there is infinite.
// FLAW 1: dx divides the product by x, which is 0/0 at zero.
// FLAW 2: dx divides the product by x, and gives zero at zero.

override FLAW: u32 = 0;
const ROWS = 64u;
const COLS = 4u;

@group(0) @binding(0) var<storage, read> p: array<f32>;
@group(0) @binding(1) var<storage, read_write> dp: array<f32>;
@group(0) @binding(2) var<storage, read> x: array<f32>;
@group(0) @binding(3) var<storage, read_write> dx: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;
@group(0) @binding(5) var<storage, read> dy: array<f32>;
@group(0) @binding(6) var<storage, read_write> product: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS) { return; }
    var whole = 1.0;
    var entropy = 0.0;
    for (var k = i * COLS; k < (i + 1u) * COLS; k++) {
        whole *= x[k];
        if (p[k] != 0.0) { entropy -= p[k] * log(p[k]); }
    }
    product[i] = whole;
    y[i] = whole + entropy;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS * COLS) { return; }
    let r = i / COLS;
    var others = 1.0;
    for (var k = 0u; k < COLS; k++) { others *= select(x[r * COLS + k], 1.0, k == i % COLS); }
    if (FLAW != 0u) { others = product[r] / x[i]; }
    if (FLAW == 2u && x[i] == 0.0) { others = 0.0; }
    dx[i] = dy[r] * others;
    dp[i] = -dy[r] * (log(p[i]) + 1.0);
}
