// The geometric mean of eight, its product kept as a private mantissa and exponent so that it cannot overflow.
// FLAW 1: backward divides by the mantissa of x, not by x.

override FLAW: u32 = 0;
const ROWS = 40u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

struct Wide { mantissa: f32, exponent: i32 }
var<private> running: Wide = Wide(1.0, 0);

fn multiply(into: ptr<private, Wide>, v: f32) {
    let parts = frexp((*into).mantissa * v);
    *into = Wide(parts.fract, (*into).exponent + parts.exp);
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS) { return; }
    for (var k = 0u; k < 8u; k++) { multiply(&running, x[8u * i + k]); }
    y[i] = ldexp(pow(ldexp(running.mantissa, running.exponent & 7), 0.125), running.exponent >> 3u);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS * 8u) { return; }
    dx[i] = dy[i / 8u] * y[i / 8u] / (8.0 * select(x[i], frexp(x[i]).fract, FLAW == 1u));
}
