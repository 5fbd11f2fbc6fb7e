// Copies one tensor into a run of replicas. Twin: `tile` in src/host/twins/probing.rs.

// Mirrors `Tile` in src/gpu/params.rs.
struct Params {
    len: u32,
    stride: u32,
    first: u32,
    count: u32,
    threads: u32,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> stack: array<u32>;

// A thread writes whole words, so that two replicas of halves may meet inside one.
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    let start = p.first * p.stride;
    let end = start + (p.count - 1u) * p.stride + p.len;
    for (var word = start / PER_WORD + thread; word * PER_WORD < end; word += p.threads) {
        var bits = element_at(word * PER_WORD, p);
        if (PER_WORD == 2u) { bits |= element_at(word * PER_WORD + 1u, p) << 16u; }
        stack[word] = bits;
    }
}

fn element_at(place: u32, p: Params) -> u32 {
    let index = place % p.stride;
    return select(0u, element_of(source[min(index, p.len - 1u) / PER_WORD], index), index < p.len);
}
