// Ops with one scalar out: the mean of a loss for each row of a square x.

struct Size {
    side: u32,
    outs: u32,
}

@group(0) @binding(0) var<uniform> size: Size;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> w: array<f32>;
@group(0) @binding(3) var<storage, read> readout: array<f32>;
@group(0) @binding(4) var<storage, read> labels: array<u32>;
@group(0) @binding(5) var<storage, read_write> hidden: array<f32>;
@group(0) @binding(6) var<storage, read_write> saved: array<f32>;
@group(0) @binding(7) var<storage, read_write> losses: array<f32>;
@group(0) @binding(8) var<storage, read_write> y: f32;
@group(0) @binding(9) var<storage, read> dy: f32;
@group(0) @binding(10) var<storage, read_write> dx: array<f32>;

@compute @workgroup_size(1)
fn mean() {
    var sum = 0.0;
    for (var row = 0u; row < size.side; row++) { sum += losses[row]; }
    y = sum / f32(size.side);
}

// Saves each row's log-sum-exp.
@compute @workgroup_size(64)
fn cross_entropy_forward(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x >= size.side) { return; }
    let start = id.x * size.side;
    var top = x[start];
    for (var i = start; i < start + size.side; i++) { top = max(top, x[i]); }
    var sum = 0.0;
    for (var i = start; i < start + size.side; i++) { sum += exp(x[i] - top); }
    saved[id.x] = top + log(sum);
    losses[id.x] = saved[id.x] - x[start + labels[id.x]];
}

@compute @workgroup_size(64)
fn cross_entropy_backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.y * size.side + id.x;
    if (id.x < size.side) { dx[i] = dy * (exp(x[i] - saved[id.y]) - f32(id.x == labels[id.y])) / f32(size.side); }
}

// A layer of `outs` relu units, and one linear unit whose miss of the label is saved and squared.
@compute @workgroup_size(64)
fn mlp_forward(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x >= size.side) { return; }
    var miss = -f32(labels[id.x]);
    for (var unit = 0u; unit < size.outs; unit++) {
        var sum = 0.0;
        for (var k = 0u; k < size.side; k++) { sum += x[id.x * size.side + k] * w[k * size.outs + unit]; }
        hidden[id.x * size.outs + unit] = sum;
        miss += max(sum, 0.0) * readout[unit];
    }
    saved[id.x] = miss;
    losses[id.x] = miss * miss;
}

@compute @workgroup_size(64)
fn mlp_backward(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x >= size.side) { return; }
    var sum = 0.0;
    for (var unit = 0u; unit < size.outs; unit++) {
        sum += f32(hidden[id.y * size.outs + unit] > 0.0) * readout[unit] * w[id.x * size.outs + unit];
    }
    dx[id.y * size.side + id.x] = dy * 2.0 * saved[id.y] * sum / f32(size.side);
}
