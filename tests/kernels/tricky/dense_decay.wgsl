// A dense layer and the weight decay of its matrix, which does not depend on x.
// FLAW 1: dw leaves out the decay.
// FLAW 2: the decay is weighted by dy[0], not by its own cotangent.
// FLAW 3: the decay is also applied to x.

override FLAW: u32 = 0;
const ROWS = 12u;
const IN = 16u;
const OUT = 8u;
const DECAY = 1e-6;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read> w: array<f32>;
@group(0) @binding(3) var<storage, read_write> dw: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;
@group(0) @binding(5) var<storage, read> dy: array<f32>;
@group(0) @binding(6) var<storage, read_write> penalty: array<f32>;
@group(0) @binding(7) var<storage, read> dpenalty: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS * OUT) { return; }
    var sum = 0.0;
    for (var k = 0u; k < IN; k++) { sum += x[i / OUT * IN + k] * w[k * OUT + i % OUT]; }
    y[i] = sum;
}

@compute @workgroup_size(1)
fn forward_penalty() {
    var sum = 0.0;
    for (var k = 0u; k < IN * OUT; k++) { sum += w[k] * w[k]; }
    penalty[0] = 0.5 * DECAY * sum;
}

@compute @workgroup_size(64)
fn backward_x(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS * IN) { return; }
    var sum = 0.0;
    for (var c = 0u; c < OUT; c++) { sum += dy[i / IN * OUT + c] * w[i % IN * OUT + c]; }
    if (FLAW == 3u) { sum += dpenalty[0] * DECAY * x[i]; }
    dx[i] = sum;
}

@compute @workgroup_size(64)
fn backward_w(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= IN * OUT) { return; }
    var sum = 0.0;
    for (var r = 0u; r < ROWS; r++) { sum += x[r * IN + i / OUT] * dy[r * OUT + i % OUT]; }
    if (FLAW != 1u) { sum += select(dpenalty[0], dy[0], FLAW == 2u) * DECAY * w[i]; }
    dw[i] = sum;
}
