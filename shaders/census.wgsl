// Compares a buffer with a reference, so that neither has to leave the device.
// Twin: `census` in src/host/twins.rs.

// Mirrors `CensusParams` in src/gpu/params.rs.
struct Params {
    len: u32,
    threads: u32,
    poison: u32,
}

// Mirrors `CensusRecord` in src/gpu/params.rs. The arrays are for changed, poisoned and non-finite
// elements. Magnitudes are f32 bits, which order as integers do.
struct Census {
    counts: array<atomic<u32>, 3>,
    inverted_firsts: array<atomic<u32>, 3>,
    largest_change: atomic<u32>,
    largest_magnitude: atomic<u32>,
    visited: atomic<u32>,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> subject: array<u32>;
@group(0) @binding(2) var<storage, read_write> reference: array<u32>;
@group(0) @binding(3) var<storage, read_write> census: Census;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    var counts = vec3(0u);
    var inverted_firsts = vec3(0u);
    var largest = vec2(0u);
    var visited = 0u;
    for (var index = thread; index < p.len; index += p.threads) {
        let stored = element_of(subject[index / PER_WORD], index);
        let expected = element_of(reference[index / PER_WORD], index);
        let value = decode(stored);
        let found = vec3(stored != expected, stored == (p.poison & ELEMENT_MASK), !is_finite(value));
        counts += vec3<u32>(found);
        inverted_firsts = max(inverted_firsts, select(vec3(0u), vec3(~index), found));
        let change = bitcast<u32>(bitcast<f32>(value) - bitcast<f32>(decode(expected)));
        let finite = vec2(!found.z && is_finite(decode(expected)), !found.z);
        largest = max(largest, select(vec2(0u), vec2(change, value) & vec2(0x7fffffffu), finite));
        visited += 1u;
    }
    for (var kind = 0u; kind < 3u; kind++) {
        atomicAdd(&census.counts[kind], counts[kind]);
        atomicMax(&census.inverted_firsts[kind], inverted_firsts[kind]);
    }
    atomicMax(&census.largest_change, largest.x);
    atomicMax(&census.largest_magnitude, largest.y);
    atomicAdd(&census.visited, visited);
}
