// Three ops that share their buffers.

struct Params {
    size: u32,
    alpha: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> input: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;
@group(0) @binding(3) var<storage, read> grad_output: array<f32>;
@group(0) @binding(4) var<storage, read_write> grad_input: array<f32>;

@compute @workgroup_size(256)
fn sigmoid(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if i >= params.size { return; }
    output[i] = 1.0 / (1.0 + exp(-input[i]));
}

@compute @workgroup_size(256)
fn leaky_relu(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if i >= params.size { return; }
    output[i] = max(input[i], params.alpha * input[i]);
}

@compute @workgroup_size(256)
fn log_op(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if i >= params.size { return; }
    output[i] = log(input[i]);
}

@compute @workgroup_size(256)
fn sigmoid_backward(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if i >= params.size { return; }
    grad_input[i] = grad_output[i] * output[i] * (1.0 - output[i]);
}

@compute @workgroup_size(256)
fn leaky_relu_backward(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if i >= params.size { return; }
    grad_input[i] = grad_output[i] * select(params.alpha, 1.0, input[i] > 0.0);
}

@compute @workgroup_size(256)
fn log_op_backward(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if i >= params.size { return; }
    grad_input[i] = grad_output[i] / input[i];
}
