// One thread adds up each run of the records that reduce.wgsl wrote. Twin: the end of `reduce` in
// src/host/twins/probing.rs.

// Mirrors `Fold` in src/gpu/params.rs.
struct Params {
    count: u32,
    run: u32,
    zero: u32,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> parts: array<Record>;
@group(0) @binding(2) var<storage, read_write> records: array<Record>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.count) { return; }
    var odd = Sum();
    var total = Record();
    var unwritten = false;
    for (var at = 0u; at < p.run; at++) {
        let part = parts[thread * p.run + at];
        odd = add(add(odd, part.odd_high, p.zero), part.odd_low, p.zero);
        total.even += part.even;
        total.noise_rss = hypot(total.noise_rss, part.noise_rss);
        total.noise_sum += part.noise_sum;
        total.moved += part.moved - 1u;
        total.broken += part.broken;
        unwritten = unwritten || part.moved == 0u;
    }
    total.odd_high = high_part(odd, p.zero);
    total.odd_low = low_part(odd, p.zero);
    total.moved = select(total.moved + 1u, 0u, unwritten);
    records[thread] = total;
}
