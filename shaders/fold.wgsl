// Adds up runs of records that reduce.wgsl wrote. Twin: the end of `reduce` in src/host/twins.rs.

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
    var record = Record();
    var written = true;
    for (var at = 0u; at < p.run; at++) {
        let part = parts[thread * p.run + at];
        odd = add(add(odd, part.odd_high, p.zero), part.odd_low, p.zero);
        record.even += part.even;
        record.noise_rss = hypot(record.noise_rss, part.noise_rss);
        record.noise_sum += part.noise_sum;
        record.moved += part.moved - 1u;
        record.broken += part.broken;
        written = written && part.moved != 0u;
    }
    record.odd_high = high_part(odd, p.zero);
    record.odd_low = low_part(odd, p.zero);
    record.moved = select(0u, record.moved + 1u, written);
    records[thread] = record;
}
