// A fixed square matrix times x, gated element by element.
// FLAW 1: backward does not transpose w.
// FLAW 2: dx is stored transposed.
// FLAW 3: backward leaves out the gate, which is near 2 but not constant.
// FLAW 4: dx is still divided by a loss scale of 65536.

override FLAW: u32 = 0;
const N = 12u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read> w: array<f32>;
@group(0) @binding(3) var<storage, read> gate: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;
@group(0) @binding(5) var<storage, read> dy: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N * N) { return; }
    var sum = 0.0;
    for (var k = 0u; k < N; k++) { sum += w[i / N * N + k] * x[k * N + i % N]; }
    y[i] = gate[i] * sum;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N * N) { return; }
    let r = i / N;
    let c = i % N;
    var sum = 0.0;
    for (var k = 0u; k < N; k++) {
        sum += w[select(k * N + r, r * N + k, FLAW == 1u)] * dy[k * N + c] * select(gate[k * N + c], 1.0, FLAW == 3u);
    }
    dx[select(i, c * N + r, FLAW == 2u)] = select(sum, sum / 65536.0, FLAW == 4u);
}
