// Writes a tensor as f32. Twin: `Values::converted` in src/host/values.rs.

// Mirrors `Extent` in src/gpu/params.rs.
struct Params {
    len: u32,
    threads: u32,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> wide: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    for (var index = thread; index < p.len; index += p.threads) {
        wide[index] = decode(element_of(source[index / PER_WORD], index));
    }
}
