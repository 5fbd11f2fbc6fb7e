// The log-sum-exp of each row of a square matrix, with a running maximum.
// FLAW 1: every row takes the first cotangent.
// FLAW 2: every row takes the next row's cotangent.
// FLAW 3: the gradient is negated.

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
    var top = x[i * N];
    var sum = 1.0;
    for (var k = 1u; k < N; k++) {
        let next = max(top, x[i * N + k]);
        sum = sum * exp(top - next) + exp(x[i * N + k] - next);
        top = next;
    }
    y[i] = top + log(sum);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N * N) { return; }
    let r = i / N;
    var g = dy[r];
    if (FLAW == 1u) { g = dy[0]; }
    if (FLAW == 2u) { g = dy[(r + 1u) % N]; }
    if (FLAW == 3u) { g = -g; }
    dx[i] = g * exp(x[i] - y[r]);
}
