// Standardises groups of 16, four to a row, so a flat group is not a flat row; smooth everywhere.
// FLAW 1: backward has no eps.
// FLAW 2: backward adds eps to the deviation, not to the variance.
// FLAW 3: backward has an eps of 1e-6.

override FLAW: u32 = 0;
const COUNT = 32u;
const LEN = 16u;
const EPS = 1e-5;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

// The mean and the variance of a group.
fn moments(i: u32) -> vec2<f32> {
    var mean = 0.0;
    for (var k = 0u; k < LEN; k++) { mean += x[i * LEN + k]; }
    mean /= f32(LEN);
    var sum = 0.0;
    for (var k = 0u; k < LEN; k++) { sum += (x[i * LEN + k] - mean) * (x[i * LEN + k] - mean); }
    return vec2(mean, sum / f32(LEN));
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= COUNT) { return; }
    let m = moments(i);
    for (var k = 0u; k < LEN; k++) { y[i * LEN + k] = (x[i * LEN + k] - m.x) * inverseSqrt(m.y + EPS); }
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= COUNT) { return; }
    let m = moments(i);
    var rstd = inverseSqrt(m.y + EPS);
    if (FLAW == 1u) { rstd = inverseSqrt(m.y); }
    if (FLAW == 2u) { rstd = 1.0 / (sqrt(m.y) + EPS); }
    if (FLAW == 3u) { rstd = inverseSqrt(m.y + 1e-6); }
    var means = vec2(0.0);
    for (var k = 0u; k < LEN; k++) { means += dy[i * LEN + k] * vec2(1.0, y[i * LEN + k]) / f32(LEN); }
    for (var k = 0u; k < LEN; k++) { dx[i * LEN + k] = rstd * (dy[i * LEN + k] - means.x - y[i * LEN + k] * means.y); }
}
