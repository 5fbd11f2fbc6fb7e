// Copies up to six tensors into neighbouring replicas, in one dispatch. Six sources, the stack and
// the params are the eight storage buffers that every adapter has.
// Twin: `tile` in src/host/twins/probing.rs, once for each source.

// Mirrors `Tile` in src/gpu/params.rs. Sizes are in words.
struct Params {
    len: u32,
    stride: u32,
    first: u32,
    count: u32,
    threads: u32,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> stack: array<u32>;
@group(0) @binding(2) var<storage, read_write> source0: array<u32>;
@group(0) @binding(3) var<storage, read_write> source1: array<u32>;
@group(0) @binding(4) var<storage, read_write> source2: array<u32>;
@group(0) @binding(5) var<storage, read_write> source3: array<u32>;
@group(0) @binding(6) var<storage, read_write> source4: array<u32>;
@group(0) @binding(7) var<storage, read_write> source5: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    for (var word = thread; word < p.len; word += p.threads) {
        let place = p.first * p.stride + word;
        stack[place] = source0[word];
        if (p.count > 1u) { stack[place + p.stride] = source1[word]; }
        if (p.count > 2u) { stack[place + 2u * p.stride] = source2[word]; }
        if (p.count > 3u) { stack[place + 3u * p.stride] = source3[word]; }
        if (p.count > 4u) { stack[place + 4u * p.stride] = source4[word]; }
        if (p.count > 5u) { stack[place + 5u * p.stride] = source5[word]; }
    }
}
