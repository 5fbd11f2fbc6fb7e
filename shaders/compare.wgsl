// Compares a buffer with a reference, so that neither has to leave the device.
// Twin: `compare` in src/host/twins/probing.rs.

// Mirrors `Compare` in src/gpu/params.rs.
struct Params {
    len: u32,
    threads: u32,
    poison: u32,
}

// Mirrors `ComparisonRecord` in src/gpu/records.rs. The arrays are for changed, poisoned and non-finite
// elements. Magnitudes are f32 bits, which order as integers do.
struct Comparison {
    counts: array<atomic<u32>, 3>,
    inverted_firsts: array<atomic<u32>, 3>,
    largest_change: atomic<u32>,
    largest_magnitude: atomic<u32>,
    visited: atomic<u32>,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> subject: array<Cell>;
@group(0) @binding(2) var<storage, read_write> reference: array<Cell>;
@group(0) @binding(3) var<storage, read_write> comparison: Comparison;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    var counts = vec3(0u);
    var inverted_firsts = vec3(0u);
    var largest = vec2(0u);
    var visited = 0u;
    for (var cell = thread; cell * PER_CELL < p.len; cell += p.threads) {
        let members = members_of(cell, p.len);
        let stored = elements_of(subject[cell]);
        let expected = elements_of(reference[cell]);
        let values = decode_all(stored);
        let others = decode_all(expected);
        let changed = members & (stored != expected);
        let poisoned = members & (stored == vec4(p.poison & ELEMENT_MASK));
        let broken = members & !are_finite(values);
        counts += vec3(count_of(changed), count_of(poisoned), count_of(broken));
        let at = ~(cell * PER_CELL + MEMBERS);
        inverted_firsts = max(inverted_firsts, vec3(largest_of(at, changed), largest_of(at, poisoned), largest_of(at, broken)));
        let changes = bitcast<vec4<u32>>(bitcast<vec4<f32>>(values) - bitcast<vec4<f32>>(others));
        let whole = members & !broken;
        largest = max(largest, vec2(largest_of(magnitudes(changes), whole & are_finite(others)), largest_of(magnitudes(values), whole)));
        visited += count_of(members);
    }
    for (var kind = 0u; kind < 3u; kind++) {
        atomicAdd(&comparison.counts[kind], counts[kind]);
        atomicMax(&comparison.inverted_firsts[kind], inverted_firsts[kind]);
    }
    atomicMax(&comparison.largest_change, largest.x);
    atomicMax(&comparison.largest_magnitude, largest.y);
    atomicAdd(&comparison.visited, visited);
}
