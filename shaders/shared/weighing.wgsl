// What the reductions under four weight vectors share. Twin: `Recipe` in src/host/weights.rs.

// Mirrors `Reduce` in src/gpu/params.rs.
struct Params {
    probe_count: u32,
    threads_per_probe: u32,
    stride: u32,
    start: u32,
    input_lane_size: u32,
    output_lane_size: u32,
    records_per_probe: u32,
    first_record: u32,
    seed: u32,
    keep: u32,
    force: u32,
    tabled: u32,
    zero: u32,
    epsilon: f32,
    smallest_gap: f32,
    order: Order,
}

fn weights_at(index: u32, seed: u32, keep: u32, force: u32) -> vec4<f32> {
    return weights_of(vec4((hash(seed, index) & keep) | force) >> vec4(0u, 8u, 16u, 24u));
}
