// One thread adds up each run of records.

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let thread = thread_number(id, grid);
    if (thread >= params.count) { return; }
    records[thread] = record_of(tally_of(thread, 0u, 1u), params.zero);
}
