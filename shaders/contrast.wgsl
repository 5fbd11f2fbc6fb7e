// Holds one gradient against a sum of multiples of two others. Twin: `contrast` in src/host/twins/tensors.rs.

// Mirrors `Contrast` in src/gpu/params.rs.
struct Params {
    len: u32,
    threads: u32,
    first_factor: f32,
    second_factor: f32,
    share: f32,
    typical: f32,
    ceiling: f32,
}

// Mirrors `EXAMPLES` in src/host/digest.rs.
const EXAMPLES: u32 = 128u;

// Mirrors `ContrastRecord` in src/gpu/records.rs. The counts are of differing, changed, broken and all elements.
struct Contrast {
    counts: array<atomic<u32>, 4>,
    inverted_first_broken: atomic<u32>,
    inverted_examples: array<atomic<u32>, EXAMPLES>,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> subject: array<Cell>;
@group(0) @binding(2) var<storage, read_write> first: array<Cell>;
@group(0) @binding(3) var<storage, read_write> second: array<Cell>;
@group(0) @binding(4) var<storage, read_write> contrast: Contrast;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    var counts = vec4(0u);
    var inverted_first_broken = 0u;
    for (var cell = thread; cell * PER_CELL < p.len; cell += p.threads) {
        let members = members_of(cell, p.len);
        let got = decode_all(elements_of(subject[cell]));
        let a = decode_all(elements_of(first[cell]));
        let b = decode_all(elements_of(second[cell]));
        let parts = array(p.first_factor * bitcast<vec4<f32>>(a), p.second_factor * bitcast<vec4<f32>>(b));
        let size = abs(parts[0]) + abs(parts[1]);
        let judged = members & are_finite(a) & are_finite(b) & (size <= vec4(p.ceiling));
        let broken = judged & !are_finite(got);
        let differing = broken | (judged & (abs(bitcast<vec4<f32>>(got) - (parts[0] + parts[1])) > p.share * (size + p.typical)));
        counts += vec4(count_of(differing), count_of(members & (got != a)), count_of(broken), count_of(members));
        if (!any(differing)) { continue; }
        let inverted = ~(cell * PER_CELL + MEMBERS);
        inverted_first_broken = max(inverted_first_broken, largest_of(inverted, broken));
        for (var member = 0u; member < PER_CELL; member++) {
            if (differing[member]) { atomicMax(&contrast.inverted_examples[scramble(~inverted[member]) % EXAMPLES], inverted[member]); }
        }
    }
    for (var kind = 0u; kind < 4u; kind++) { atomicAdd(&contrast.counts[kind], counts[kind]); }
    atomicMax(&contrast.inverted_first_broken, inverted_first_broken);
}
