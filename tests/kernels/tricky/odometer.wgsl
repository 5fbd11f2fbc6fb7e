// A long running sum of short distances, on top of a large first reading.
// FLAW 1: each sum of cotangents starts one late.
// FLAW 2: the carry of the reverse sum is lost at the middle.

override FLAW: u32 = 0;
const N = 1024u;
const DT = 0.01;

@group(0) @binding(0) var<storage, read> speed: array<f32>;
@group(0) @binding(1) var<storage, read_write> dspeed: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

@compute @workgroup_size(1)
fn forward() {
    var reading = 20000.0;
    for (var k = 0u; k < N; k++) {
        reading += speed[k] * DT;
        y[k] = reading;
    }
}

@compute @workgroup_size(1)
fn backward() {
    var sum = 0.0;
    for (var k = N; k > 0u; k--) {
        if (FLAW == 2u && k == N / 2u) { sum = 0.0; }
        dspeed[k - 1u] = DT * (sum + select(dy[k - 1u], 0.0, FLAW == 1u));
        sum += dy[k - 1u];
    }
}
