// The running share of 1 + x^2 along each row, scanned by subgroups of any size.
// FLAW 1: the reverse scan leaves out an element's own cotangent.
// FLAW 2: the total is taken as constant.

override FLAW: u32 = 0;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

var<workgroup> totals: array<f32, 64>;

// The inclusive prefix sum over the workgroup, and the total.
fn scan(v: f32, t: u32, lane: u32, size: u32) -> vec2<f32> {
    var sums = vec2(subgroupExclusiveAdd(v) + v, 0.0);
    let own = subgroupAdd(v);
    workgroupBarrier();
    if (lane == 0u) { totals[t / size] = own; }
    workgroupBarrier();
    for (var k = 0u; k < (63u + size) / size; k++) { sums += totals[k] * vec2(f32(k < t / size), 1.0); }
    return sums;
}

@compute @workgroup_size(64)
fn forward(
    @builtin(workgroup_id) wg: vec3<u32>,
    @builtin(local_invocation_index) t: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(subgroup_size) size: u32,
) {
    let i = wg.x * 64u + t;
    let sums = scan(1.0 + x[i] * x[i], t, lane, size);
    y[i] = sums.x / sums.y;
}

@compute @workgroup_size(64)
fn backward(
    @builtin(workgroup_id) wg: vec3<u32>,
    @builtin(local_invocation_index) t: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(subgroup_size) size: u32,
) {
    let i = wg.x * 64u + 63u - t;
    let total = scan(1.0 + x[i] * x[i], t, lane, size).y;
    let inner = scan(dy[i] * y[i], t, lane, size).y;
    let after = scan(dy[i], t, lane, size).x - select(0.0, dy[i], FLAW == 1u);
    dx[i] = 2.0 * x[i] * (after - select(inner, 0.0, FLAW == 2u)) / total;
}
