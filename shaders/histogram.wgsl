// Counts the elements of some runs by how many of the ascending edges their magnitude reaches.
// Twin: `histogram` in src/host/twins/tensors.rs.

@group(0) @binding(1) var<storage, read_write> runs: array<Run>;
@group(0) @binding(2) var<storage, read_write> tensor: array<u32>;
@group(0) @binding(3) var<storage, read_write> edges: array<u32, BINS>;
@group(0) @binding(4) var<storage, read_write> counts: array<atomic<u32>, BINS>;

// Mirrors `BINS` in src/host/digest.rs.
const BINS: u32 = 128u;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let thread = thread_number(id, grid);
    if (thread >= params.threads) { return; }
    let run = runs[thread];
    var own = array<u32, BINS>();
    for (var position = run.start; position < run.start + run.len; position++) {
        let index = index_at(position);
        let size = decode(element_of(tensor[index / PER_WORD], index)) & 0x7fffffffu;
        var bin = 0u;
        for (var gap = BINS / 2u; gap > 0u; gap /= 2u) { bin += select(0u, gap, edges[bin + gap - 1u] <= size); }
        own[bin] += 1u;
    }
    for (var bin = 0u; bin < BINS; bin++) {
        if (own[bin] != 0u) { atomicAdd(&counts[bin], own[bin]); }
    }
}
