// Sums up a tensor, one block for each workgroup. Twin: `summaries` in src/host/twins/tensors.rs.

// Mirrors `Extent` in src/gpu/params.rs.
struct Params {
    len: u32,
    threads: u32,
}

// Mirrors `SummaryRecord` in src/gpu/records.rs.
struct Summary {
    // The largest of keys that order as the values do, as they do not, and as the magnitudes do not.
    keys: vec3<u32>,
    norm: f32,
    // Zeros, elements that are not finite, and all.
    counts: vec3<u32>,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> tensor: array<Cell>;
@group(0) @binding(2) var<storage, read_write> summaries: array<Summary>;

// Mirrors `BLOCK` in src/host/digest.rs.
const BLOCK: u32 = 16384u;
// Keeps the norm of a block of the largest floats finite.
const SHRINK: f32 = 0x1p-8f;

var<workgroup> shares: array<Summary, WORKGROUP>;

fn joined(a: Summary, b: Summary) -> Summary {
    return Summary(max(a.keys, b.keys), hypot(a.norm, b.norm), a.counts + b.counts);
}

fn summary_of(cell: u32, len: u32) -> Summary {
    let members = members_of(cell, len);
    let bits = decode_all(elements_of(tensor[cell]));
    let sizes = magnitudes(bits);
    let finite = members & are_finite(bits);
    let zero = members & (sizes == vec4(0u));
    let ascending = select(~bits, bits | vec4(0x80000000u), bits == sizes);
    let keys = vec3(largest_of(ascending, finite), largest_of(~ascending, finite), largest_of(~sizes, finite & !zero));
    let terms = SHRINK * bitcast<vec4<f32>>(select(vec4(0u), sizes, finite));
    let unit = max(SHRINK * bitcast<f32>(largest_of(sizes, finite)), 1.2e-38);
    return Summary(keys, unit * length(terms / unit), vec3(count_of(zero), count_of(members & !finite), count_of(members)));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    let block = thread / WORKGROUP;
    let member = thread % WORKGROUP;
    let end = min(p.len, (block + 1u) * BLOCK);
    var own = Summary();
    for (var cell = block * (BLOCK / PER_CELL) + member; cell * PER_CELL < end; cell += WORKGROUP) {
        own = joined(own, summary_of(cell, p.len));
    }
    shares[member] = own;
    workgroupBarrier();
    if (member != 0u || thread >= p.threads) { return; }
    for (var other = 1u; other < WORKGROUP; other++) { own = joined(own, shares[other]); }
    summaries[block] = own;
}
