// Linear light to sRGB for a small palette; the straight toe covers 0.3% of the range.
// FLAW 1: the toe takes the slope of the decoder.
// FLAW 2: the threshold of backward has a zero too many, so only 0.0003 < x < 0.0031 is wrong.

override FLAW: u32 = 0;
const N = 24u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    if (x[i] <= 0.0031308) { y[i] = 12.92 * x[i]; } else { y[i] = 1.055 * pow(x[i], 1.0 / 2.4) - 0.055; }
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    if (x[i] <= select(0.0031308, 0.00031308, FLAW == 2u)) {
        dx[i] = dy[i] * select(12.92, 1.0 / 12.92, FLAW == 1u);
    } else {
        dx[i] = dy[i] * 1.055 / 2.4 * pow(x[i], 1.0 / 2.4 - 1.0);
    }
}
