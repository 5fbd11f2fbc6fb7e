// Each element times its neighbouring lane, plus a softmax over fours that is shifted by the subgroup's maximum.
// FLAW 1: the product takes its own cotangent twice, not its neighbour's.

override FLAW: u32 = 0;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> dy: array<f32>;

fn sum_of_four(v: f32) -> f32 {
    let pair = v + subgroupShuffleXor(v, 1u);
    return pair + subgroupShuffleXor(pair, 2u);
}

fn share(v: f32) -> f32 {
    let e = exp(v - subgroupBroadcastFirst(subgroupMax(v)));
    return e / sum_of_four(e);
}

@compute @workgroup_size(64)
fn forward(
    @builtin(workgroup_id) wg: vec3<u32>,
    @builtin(local_invocation_index) t: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    let i = wg.x * 64u + t;
    y[i] = x[i] * subgroupShuffle(x[i], lane ^ 1u) + share(x[i]);
}

@compute @workgroup_size(64)
fn backward(@builtin(workgroup_id) wg: vec3<u32>, @builtin(local_invocation_index) t: u32) {
    let i = wg.x * 64u + t;
    let p = share(x[i]);
    let other = select(subgroupShuffleXor(dy[i], 1u), dy[i], FLAW == 1u);
    dx[i] = (dy[i] + other) * subgroupShuffleXor(x[i], 1u) + p * (dy[i] - sum_of_four(p * dy[i]));
}
