// Cross-entropy against targets that sum to one.

struct Params {
    batch: u32,
    classes: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> logits: array<f32>;
@group(0) @binding(2) var<storage, read> targets: array<f32>;
@group(0) @binding(3) var<storage, read_write> loss: array<f32>;
@group(0) @binding(4) var<storage, read> grad_loss: array<f32>;
@group(0) @binding(5) var<storage, read_write> grad_logits: array<f32>;

fn log_sum(row: u32) -> f32 {
    var sum = 0.0;
    for (var c = 0u; c < params.classes; c++) { sum += exp(logits[row * params.classes + c]); }
    return log(sum);
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.batch { return; }
    var sum = 0.0;
    for (var i = id.x * params.classes; i < (id.x + 1u) * params.classes; i++) {
        sum += targets[i] * (log_sum(id.x) - logits[i]);
    }
    loss[id.x] = sum;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.batch * params.classes { return; }
    let row = id.x / params.classes;
    grad_logits[id.x] = grad_loss[row] * (exp(logits[id.x] - log_sum(row)) - targets[id.x]);
}
