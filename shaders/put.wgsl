// Gives the elements of each run one value. Twin: `with` in src/host/twins/tensors.rs.

@group(0) @binding(1) var<storage, read_write> runs: array<Run>;
// Atomic, because two halves in one word may belong to different threads.
@group(0) @binding(2) var<storage, read_write> tensor: array<atomic<u32>>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let thread = thread_number(id, grid);
    if (thread >= params.threads) { return; }
    let run = runs[thread];
    for (var position = run.start; position < run.start + run.len; position++) {
        let index = index_at(position);
        let old = element_of(atomicLoad(&tensor[index / PER_WORD]), index);
        atomicXor(&tensor[index / PER_WORD], (old ^ run.element) << shift_of(index));
    }
}
