// The first subgroup of each workgroup adds up one run of records. `subgroupAdd` would drop the
// compensation, so its lanes swap whole records.

fn swapped(record: Record, gap: u32) -> Record {
    return Record(
        subgroupShuffleXor(record.odd_high, gap),
        subgroupShuffleXor(record.odd_low, gap),
        subgroupShuffleXor(record.even, gap),
        subgroupShuffleXor(record.noise_rss, gap),
        subgroupShuffleXor(record.noise_sum, gap),
        subgroupShuffleXor(record.moved, gap),
        subgroupShuffleXor(record.broken, gap),
    );
}

@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(subgroup_size) size: u32,
) {
    let number = workgroup.y * grid.x + workgroup.x;
    if (number >= params.count || subgroup != 0u) { return; }
    // A subgroup with idle lanes cannot swap, so its first lane works alone.
    let width = select(1u, size, subgroupAdd(1u) == size);
    let zero = params.zero;
    var tally = tally_of(number, lane, width);
    for (var gap = width / 2u; gap > 0u; gap /= 2u) {
        tally = with_part(tally, swapped(record_of(tally, zero), gap), zero);
    }
    if (lane == 0u) { records[number] = record_of(tally, zero); }
}
