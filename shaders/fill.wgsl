// Gives every element the same bits. Twin: `Values::filled` in src/host/values.rs.

// Mirrors `Fill` in src/gpu/params.rs.
struct Params {
    len: u32,
    threads: u32,
    word: u32,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> tensor: array<Cell>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    for (var cell = thread; cell * PER_CELL < p.len; cell += p.threads) {
        tensor[cell] = cell_of(select(vec4(0u), vec4(p.word & ELEMENT_MASK), members_of(cell, p.len)));
    }
}
