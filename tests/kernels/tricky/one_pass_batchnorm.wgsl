// Batch norm of inputs near 100, with the variance as the mean square less the squared mean.
// FLAW 1: backward leaves out the path through the variance.
// FLAW 2: backward leaves out the path through the mean.

override FLAW: u32 = 0;
const ROWS = 64u;
const COLS = 8u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;
@group(0) @binding(4) var<storage, read_write> rstd: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= COLS) { return; }
    var sums = vec2(0.0);
    for (var r = 0u; r < ROWS; r++) { sums += x[r * COLS + i] * vec2(1.0, x[r * COLS + i]); }
    let m = sums / f32(ROWS);
    rstd[i] = inverseSqrt(max(m.y - m.x * m.x, 0.0) + 1e-5);
    for (var r = 0u; r < ROWS; r++) { y[r * COLS + i] = (x[r * COLS + i] - m.x) * rstd[i]; }
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= COLS) { return; }
    var m = vec2(0.0);
    for (var r = 0u; r < ROWS; r++) { m += dy[r * COLS + i] * vec2(1.0, y[r * COLS + i]) / f32(ROWS); }
    m *= vec2(f32(FLAW != 2u), f32(FLAW != 1u));
    for (var r = 0u; r < ROWS; r++) { dx[r * COLS + i] = rstd[i] * (dy[r * COLS + i] - m.x - y[r * COLS + i] * m.y); }
}
