// Subtracts, then sums: each thread takes a share of the outputs that one probe can reach, under four
// weight vectors at once. Outputs that did not move add nothing, not even noise.
// Twin: `reduce` in src/host/twins/probing.rs.

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(5) var<storage, read_write> probes: array<Probe>;
@group(0) @binding(6) var<storage, read_write> table: array<vec4<f32>>;
@group(0) @binding(7) var<storage, read_write> records: array<Record>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let thread = thread_number(id, grid);
    let team = params.threads_per_probe;
    if (thread / team >= params.probe_count) { return; }
    let probe = probes[thread / team];
    let lane_size = params.input_lane_size;
    let end = (probe.start + probe.len + lane_size - 1u) / lane_size * params.output_lane_size;
    let replica_start = params.start + probe.replica * params.stride;
    let recipe = vec3(params.seed, params.keep, params.force);
    let tabled = params.tabled != 0u;
    let zero = params.zero;
    let rounding = vec2(params.epsilon, params.smallest_gap);

    var odd = Sum();
    var record = Record();
    var position = probe.start / lane_size * params.output_lane_size + thread % team * PER_CELL;
    while (position < end) {
        // Most outputs stand still under a lone probe, so the search for one that moved is kept tight.
        var first: u32;
        var cell: Cell;
        loop {
            first = index_at(position);
            cell = cell_at(replica_start, first);
            position += team * PER_CELL;
            continuing { break if has_moved(cell) || position >= end; }
        }
        if (!has_moved(cell)) { break; }

        for (var member = 0u; member < PER_CELL; member++) {
            let y = output_of(cell, member);
            if (all(y.yz == y.xx)) { continue; }
            let index = first + member;
            let output_noise = max(noise[index], least_noise(y.x, rounding.x, rounding.y));
            record.moved += 1u;
            record.noise_sum += output_noise;
            record.noise_rss = hypot(record.noise_rss, output_noise);
            if (all_finite(y)) {
                var weights = weights_at(index, recipe.x, recipe.y, recipe.z);
                if (tabled) { weights = table[index]; }
                odd = add(odd, weights * (bitcast<f32>(y.y) - bitcast<f32>(y.z)), zero);
                record.even += weights * bend(y);
            } else {
                record.broken += 1u;
            }
        }
    }
    record.odd_high = high_part(odd, zero);
    record.odd_low = low_part(odd, zero);
    // Counted from one, so that a launch that silently failed cannot pass for outputs standing still.
    record.moved += 1u;
    records[thread / team * params.records_per_probe + params.first_record + thread % team] = record;
}
