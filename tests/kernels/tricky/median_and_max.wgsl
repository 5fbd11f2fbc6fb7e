// The median and the maximum of each row, by a sorting network; tied elements share the gradient evenly.
// FLAW 1: every element tied for the median takes the whole gradient.
// FLAW 2: the cotangent of the maximum overwrites that of the median when one element is both.

override FLAW: u32 = 0;
const ROWS = 48u;
const COLS = 5u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> median: array<f32>;
@group(0) @binding(3) var<storage, read> dmedian: array<f32>;
@group(0) @binding(4) var<storage, read_write> top: array<f32>;
@group(0) @binding(5) var<storage, read> dtop: array<f32>;

fn order(v: ptr<function, array<f32, COLS>>, k: u32) {
    let low = min((*v)[k], (*v)[k + 1u]);
    (*v)[k + 1u] = max((*v)[k], (*v)[k + 1u]);
    (*v)[k] = low;
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS) { return; }
    var v: array<f32, COLS>;
    for (var k = 0u; k < COLS; k++) { v[k] = x[i * COLS + k]; }
    for (var stage = 0u; stage < COLS; stage++) {
        for (var k = stage & 1u; k + 1u < COLS; k += 2u) { order(&v, k); }
    }
    median[i] = v[COLS / 2u];
    top[i] = v[COLS - 1u];
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS * COLS) { return; }
    let r = i / COLS;
    var ties = 0.0;
    for (var k = 0u; k < COLS; k++) { ties += f32(x[r * COLS + k] == x[i]); }
    var g = 0.0;
    if (x[i] == median[r]) { g = dmedian[r] / select(ties, 1.0, FLAW == 1u); }
    if (x[i] == top[r]) { g = select(g, 0.0, FLAW == 2u) + dtop[r] / ties; }
    dx[i] = g;
}
