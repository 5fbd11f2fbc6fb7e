// The ops that are benchmarked. Each works on a square x of `side` by `side` elements.

struct Size {
    side: u32,
    outs: u32,
}

@group(0) @binding(0) var<uniform> size: Size;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> w: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<storage, read> dy: array<f32>;
@group(0) @binding(5) var<storage, read_write> dx: array<f32>;

// Row-wise ops give each row a workgroup.
const TEAM = 32u;
var<workgroup> shares: array<vec2<f32>, TEAM>;

fn team_sum(member: u32, share: vec2<f32>) -> vec2<f32> {
    shares[member] = share;
    workgroupBarrier();
    var total = vec2(0.0);
    for (var other = 0u; other < TEAM; other++) { total += shares[other]; }
    workgroupBarrier();
    return total;
}

@compute @workgroup_size(64)
fn tanh_forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.y * size.side + id.x;
    if (id.x < size.side) { y[i] = tanh(clamp(x[i], -10.0, 10.0)); }
}

@compute @workgroup_size(64)
fn tanh_backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.y * size.side + id.x;
    if (id.x < size.side) { dx[i] = dy[i] * (1.0 - y[i] * y[i]); }
}

@compute @workgroup_size(64)
fn relu_forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.y * size.side + id.x;
    if (id.x < size.side) { y[i] = max(x[i], 0.0); }
}

@compute @workgroup_size(64)
fn relu_backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.y * size.side + id.x;
    if (id.x < size.side) { dx[i] = select(0.0, dy[i], x[i] > 0.0); }
}

@compute @workgroup_size(TEAM)
fn softmax_forward(@builtin(workgroup_id) row: vec3<u32>, @builtin(local_invocation_index) member: u32) {
    let start = row.x * size.side + member;
    let end = (row.x + 1u) * size.side;
    var top = -3e38;
    for (var i = start; i < end; i += TEAM) { top = max(top, x[i]); }
    shares[member].x = top;
    workgroupBarrier();
    for (var other = 0u; other < TEAM; other++) { top = max(top, shares[other].x); }
    workgroupBarrier();
    var sum = 0.0;
    for (var i = start; i < end; i += TEAM) { sum += exp(x[i] - top); }
    sum = team_sum(member, vec2(sum)).x;
    for (var i = start; i < end; i += TEAM) { y[i] = exp(x[i] - top) / sum; }
}

@compute @workgroup_size(TEAM)
fn softmax_backward(@builtin(workgroup_id) row: vec3<u32>, @builtin(local_invocation_index) member: u32) {
    let start = row.x * size.side + member;
    let end = (row.x + 1u) * size.side;
    var inner = 0.0;
    for (var i = start; i < end; i += TEAM) { inner += y[i] * dy[i]; }
    inner = team_sum(member, vec2(inner)).x;
    for (var i = start; i < end; i += TEAM) { dx[i] = y[i] * (dy[i] - inner); }
}

// A row's mean, and the inverse of its standard deviation.
fn moments(member: u32, start: u32, end: u32) -> vec2<f32> {
    var sum = 0.0;
    for (var i = start; i < end; i += TEAM) { sum += x[i]; }
    let mean = team_sum(member, vec2(sum)).x / f32(size.side);
    var squares = 0.0;
    for (var i = start; i < end; i += TEAM) { squares += (x[i] - mean) * (x[i] - mean); }
    return vec2(mean, inverseSqrt(team_sum(member, vec2(squares)).x / f32(size.side) + 1e-5));
}

@compute @workgroup_size(TEAM)
fn layer_norm_forward(@builtin(workgroup_id) row: vec3<u32>, @builtin(local_invocation_index) member: u32) {
    let start = row.x * size.side + member;
    let end = (row.x + 1u) * size.side;
    let m = moments(member, start, end);
    for (var i = start; i < end; i += TEAM) { y[i] = (x[i] - m.x) * m.y; }
}

@compute @workgroup_size(TEAM)
fn layer_norm_backward(@builtin(workgroup_id) row: vec3<u32>, @builtin(local_invocation_index) member: u32) {
    let start = row.x * size.side + member;
    let end = (row.x + 1u) * size.side;
    let m = moments(member, start, end);
    var sums = vec2(0.0);
    for (var i = start; i < end; i += TEAM) { sums += dy[i] * vec2(1.0, y[i]); }
    let means = team_sum(member, sums) / f32(size.side);
    for (var i = start; i < end; i += TEAM) { dx[i] = m.y * (dy[i] - means.x - y[i] * means.y); }
}

@compute @workgroup_size(64)
fn matmul_forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = id.x / size.outs;
    if (row >= size.side) { return; }
    var sum = 0.0;
    for (var k = 0u; k < size.side; k++) { sum += x[row * size.side + k] * w[k * size.outs + id.x % size.outs]; }
    y[id.x] = sum;
}

@compute @workgroup_size(64)
fn matmul_backward(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x >= size.side) { return; }
    var sum = 0.0;
    for (var out = 0u; out < size.outs; out++) { sum += dy[id.y * size.outs + out] * w[id.x * size.outs + out]; }
    dx[id.y * size.side + id.x] = sum;
}

// The flat index of a pixel's neighbour under tap `tap` of a 3×3 kernel, or -1 outside the image.
fn neighbour(pixel: vec2<u32>, tap: i32, direction: i32) -> i32 {
    let at = vec2<i32>(pixel) + direction * vec2(tap % 3 - 1, tap / 3 - 1);
    let side = i32(size.side);
    return select(-1, at.y * side + at.x, all(at >= vec2(0)) && all(at < vec2(side)));
}

@compute @workgroup_size(64)
fn convolution_forward(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x >= size.side) { return; }
    var sum = 0.0;
    for (var tap = 0; tap < 9; tap++) {
        let i = neighbour(id.xy, tap, 1);
        if (i >= 0) { sum += w[tap] * x[i]; }
    }
    y[id.y * size.side + id.x] = sum;
}

@compute @workgroup_size(64)
fn convolution_backward(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x >= size.side) { return; }
    var sum = 0.0;
    for (var tap = 0; tap < 9; tap++) {
        let i = neighbour(id.xy, tap, -1);
        if (i >= 0) { sum += w[tap] * dy[i]; }
    }
    dx[id.y * size.side + id.x] = sum;
}

// The flat index of the first largest element of a 2×2 window.
fn winner(window: vec2<u32>) -> u32 {
    let corner = 2u * (window.y * size.side + window.x);
    let upper = corner + u32(x[corner + 1u] > x[corner]);
    let lower = corner + size.side + u32(x[corner + size.side + 1u] > x[corner + size.side]);
    return select(upper, lower, x[lower] > x[upper]);
}

@compute @workgroup_size(64)
fn max_pool_forward(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x < size.side / 2u) { y[id.y * size.side / 2u + id.x] = x[winner(id.xy)]; }
}

@compute @workgroup_size(64)
fn max_pool_backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.y * size.side + id.x;
    if (id.x < size.side) { dx[i] = select(0.0, dy[id.y / 2u * size.side / 2u + id.x / 2u], winner(id.xy / 2u) == i); }
}
