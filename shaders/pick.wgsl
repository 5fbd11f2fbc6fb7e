// Replaces each index in a list by the element there, as f32. Twin: `Values::get` in src/host/values.rs.

// Mirrors `Extent` in src/gpu/params.rs.
struct Params {
    len: u32,
    threads: u32,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> tensor: array<u32>;
@group(0) @binding(2) var<storage, read_write> list: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    let index = list[thread];
    list[thread] = decode(element_of(tensor[index / PER_WORD], index));
    // The word after the list shows that the launch ran to its end.
    if (thread + 1u == p.threads) { list[p.threads] = 1u; }
}
