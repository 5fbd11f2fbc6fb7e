// Standardises each column of inputs that are never zero; smooth at a constant column.
// FLAW 1: backward has no eps.
// FLAW 2: backward gives a constant column no gradient.

override FLAW: u32 = 0;
const COUNT = 12u;
const LEN = 16u;
const EPS = 1e-5;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

// The mean and the variance of a column.
fn moments(i: u32) -> vec2<f32> {
    var mean = 0.0;
    for (var k = 0u; k < LEN; k++) { mean += x[k * COUNT + i]; }
    mean /= f32(LEN);
    var sum = 0.0;
    for (var k = 0u; k < LEN; k++) { sum += (x[k * COUNT + i] - mean) * (x[k * COUNT + i] - mean); }
    return vec2(mean, sum / f32(LEN));
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= COUNT) { return; }
    let m = moments(i);
    for (var k = 0u; k < LEN; k++) { y[k * COUNT + i] = (x[k * COUNT + i] - m.x) * inverseSqrt(m.y + EPS); }
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= COUNT) { return; }
    let m = moments(i);
    var rstd = inverseSqrt(m.y + EPS);
    if (FLAW == 1u) { rstd = inverseSqrt(m.y); }
    if (FLAW == 2u && m.y < EPS) { rstd = 0.0; }
    var means = vec2(0.0);
    for (var k = 0u; k < LEN; k++) { means += dy[k * COUNT + i] * vec2(1.0, y[k * COUNT + i]) / f32(LEN); }
    for (var k = 0u; k < LEN; k++) { dx[k * COUNT + i] = rstd * (dy[k * COUNT + i] - means.x - y[k * COUNT + i] * means.y); }
}
