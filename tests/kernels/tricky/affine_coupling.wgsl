// A flow layer and its log-determinant in bits per dimension of a whole image; only s reaches both.
// FLAW 1: the log-determinant path is dropped.
// FLAW 2: the log-determinant path stays in nats.

override FLAW: u32 = 0;
const ROWS = 16u;
const COLS = 24u;
const DIMS = 196608.0;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read> s: array<f32>;
@group(0) @binding(3) var<storage, read_write> ds: array<f32>;
@group(0) @binding(4) var<storage, read> shift: array<f32>;
@group(0) @binding(5) var<storage, read_write> dshift: array<f32>;
@group(0) @binding(6) var<storage, read_write> y: array<f32>;
@group(0) @binding(7) var<storage, read> dy: array<f32>;
@group(0) @binding(8) var<storage, read_write> bits: array<f32>;
@group(0) @binding(9) var<storage, read> dbits: array<f32>;

fn squash(v: f32) -> f32 { return v / (1.0 + abs(v)); }

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS) { return; }
    var sum = 0.0;
    for (var k = i * COLS; k < (i + 1u) * COLS; k++) {
        y[k] = x[k] * exp(squash(s[k])) + shift[k];
        sum += squash(s[k]);
    }
    bits[i] = sum / (DIMS * log(2.0));
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS * COLS) { return; }
    let scale = exp(squash(s[i]));
    var g = dy[i] * x[i] * scale;
    if (FLAW != 1u) { g += dbits[i / COLS] / (DIMS * select(log(2.0), 1.0, FLAW == 2u)); }
    let d = 1.0 + abs(s[i]);
    dx[i] = dy[i] * scale;
    ds[i] = g / (d * d);
    dshift[i] = dy[i];
}
