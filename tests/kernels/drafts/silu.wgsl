// SiLU, with buffers named by their place in the dispatch.

struct Params {
    ne: u32,
    offset_src: u32,
    offset_dst: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> src: array<f32>;
@group(0) @binding(2) var<storage, read_write> dst: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.ne { return; }
    let x = src[params.offset_src + id.x];
    dst[params.offset_dst + id.x] = x / (1.0 + exp(-x));
}
