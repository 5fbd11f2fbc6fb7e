// Sums one output's tangents under four weight vectors at once. Each thread takes a share of those that
// one probe can reach. Twin: `project` in src/host/twins/probing.rs.

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> shadows: array<u32>;
@group(0) @binding(2) var<storage, read_write> probes: array<Probe>;
@group(0) @binding(3) var<storage, read_write> table: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> records: array<Record>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let thread = thread_number(id, grid);
    let team = params.threads_per_probe;
    if (thread / team >= params.probe_count) { return; }
    let probe = probes[thread / team];
    let lane_size = params.input_lane_size;
    let end = (probe.start + probe.len + lane_size - 1u) / lane_size * params.output_lane_size;
    let start = params.start + probe.replica * params.stride;
    let recipe = vec3(params.seed, params.keep, params.force);
    let tabled = params.tabled != 0u;
    let zero = params.zero;

    var odd = Sum();
    var record = Record();
    for (var position = probe.start / lane_size * params.output_lane_size + thread % team; position < end; position += team) {
        let index = index_at(position);
        let bits = shadows[start + index];
        if (bits << 1u == 0u) { continue; }
        record.moved += 1u;
        if (!is_finite(bits)) {
            record.broken += 1u;
            continue;
        }
        let tangent = bitcast<f32>(bits);
        record.noise_sum += abs(tangent);
        record.noise_rss = hypot(record.noise_rss, abs(tangent));
        var weights = weights_at(index, recipe.x, recipe.y, recipe.z);
        if (tabled) { weights = table[index]; }
        odd = add(odd, weights * tangent, zero);
    }
    record.odd_high = high_part(odd, zero);
    record.odd_low = low_part(odd, zero);
    record.noise_sum *= 0x1p-23f;
    record.noise_rss *= 0x1p-23f;
    // Counted from one, as in reduce.wgsl.
    record.moved += 1u;
    records[thread / team * params.records_per_probe + params.first_record + thread % team] = record;
}
