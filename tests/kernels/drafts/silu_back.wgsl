// The backward of SiLU: src0 is the cotangent, and src1 the input.

struct Params {
    ne: u32,
    offset_src0: u32,
    offset_src1: u32,
    offset_dst: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> src0: array<f32>;
@group(0) @binding(2) var<storage, read> src1: array<f32>;
@group(0) @binding(3) var<storage, read_write> dst: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.ne { return; }
    let x = src1[params.offset_src1 + id.x];
    let s = 1.0 / (1.0 + exp(-x));
    dst[params.offset_dst + id.x] = src0[params.offset_src0 + id.x] * s * (1.0 + x * (1.0 - s));
}
