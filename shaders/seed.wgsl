// Writes every probe's direction into the input's shadows.
// Twin: `seed` in src/host/twins/probing.rs.

// Mirrors `Seed` in src/gpu/params.rs.
struct Params {
    probe_count: u32,
    threads_per_probe: u32,
    stride: u32,
    start: u32,
    order: Order,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> probes: array<Probe>;
@group(0) @binding(2) var<storage, read_write> base: array<u32>;
@group(0) @binding(3) var<storage, read_write> shadows: array<f32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let thread = thread_number(id, grid);
    let team = params.threads_per_probe;
    if (thread / team >= params.probe_count) { return; }
    let probe = probes[thread / team];
    let start = params.start + probe.replica * params.stride;
    for (var member = thread % team; member < probe.len; member += team) {
        let index = index_at(probe.start + member);
        shadows[start + index] = probe.step_size * gain(probe, index, decode(element_of(base[index / PER_WORD], index)));
    }
}
