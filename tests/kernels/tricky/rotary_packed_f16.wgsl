// Rotary position embedding on f16 pairs packed in u32.
// FLAW 1: backward rotates forwards.
// FLAW 2: backward swaps the halves of the last word of each row.

override FLAW: u32 = 0;
const ROWS = 32u;
const PAIRS = 8u;

@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> dx: array<u32>;
@group(0) @binding(2) var<storage, read_write> y: array<u32>;
@group(0) @binding(3) var<storage, read> dy: array<u32>;

fn rotation(i: u32) -> mat2x2<f32> {
    let angle = f32(i / PAIRS) * pow(100.0, -f32(i % PAIRS) / f32(PAIRS));
    return mat2x2(cos(angle), sin(angle), -sin(angle), cos(angle));
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS * PAIRS) { return; }
    y[i] = pack2x16float(rotation(i) * unpack2x16float(x[i]));
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS * PAIRS) { return; }
    let g = unpack2x16float(dy[i]);
    let v = select(g * rotation(i), rotation(i) * g, FLAW == 1u);
    dx[i] = pack2x16float(select(v, v.yx, FLAW == 2u && i % PAIRS == PAIRS - 1u));
}
