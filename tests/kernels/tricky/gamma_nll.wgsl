// The mean of observed / mu + log(mu), with mu spread over six decades.
// FLAW 1: the log term is dropped, which matters only in the smaller components.
// FLAW 2: the slope takes 1 / (mu^2 + 1) wherever mu is above 1.

override FLAW: u32 = 0;
const N = 256u;

@group(0) @binding(0) var<storage, read> mu: array<f32>;
@group(0) @binding(1) var<storage, read_write> dmu: array<f32>;
@group(0) @binding(2) var<storage, read> observed: array<f32>;
@group(0) @binding(3) var<storage, read_write> loss: array<f32>;
@group(0) @binding(4) var<storage, read> dloss: array<f32>;

@compute @workgroup_size(1)
fn forward() {
    var sum = 0.0;
    for (var k = 0u; k < N; k++) { sum += observed[k] / mu[k] + log(mu[k]); }
    loss[0] = sum / f32(N);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let m = mu[i];
    let top = select(m, 0.0, FLAW == 1u) - observed[i];
    dmu[i] = dloss[0] * top / (m * m + f32(FLAW == 2u && m > 1.0)) / f32(N);
}
