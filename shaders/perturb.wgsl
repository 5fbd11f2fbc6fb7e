// Moves the elements of every probe: up in one stack, down in the other. It toggles their bits, so a
// second run puts them back. Twin: `perturb` in src/host/twins/probing.rs.

// Mirrors `Perturb` in src/gpu/params.rs.
struct Params {
    probe_count: u32,
    threads_per_probe: u32,
    stride: u32,
    order: Order,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> probes: array<Probe>;
@group(0) @binding(2) var<storage, read_write> base: array<u32>;
// Atomic, because two halves in one word may belong to different threads.
@group(0) @binding(3) var<storage, read_write> plus: array<atomic<u32>>;
@group(0) @binding(4) var<storage, read_write> minus: array<atomic<u32>>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let thread = thread_number(id, grid);
    let team = params.threads_per_probe;
    if (thread / team >= params.probe_count) { return; }
    let probe = probes[thread / team];
    if (probe.step_size == 0.0) { return; }
    let replica_start = probe.replica * params.stride;
    for (var member = thread % team; member < probe.len; member += team) {
        let index = index_at(probe.start + member);
        let stored = element_of(base[index / PER_WORD], index);
        let x = decode(stored);
        let shift = probe.step_size * gain(probe, index, x);
        let place = replica_start + index;
        atomicXor(&plus[place / PER_WORD], (stored ^ encode(bitcast<f32>(x) + shift)) << shift_of(place));
        atomicXor(&minus[place / PER_WORD], (stored ^ encode(bitcast<f32>(x) - shift)) << shift_of(place));
    }
}
