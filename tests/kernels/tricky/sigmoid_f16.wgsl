// A sigmoid in native f16, whose backward works from the rounded output.
// FLAW 1: the last lane of each vector takes the slope of tanh.

enable f16;

override FLAW: u32 = 0;
const N = 512u;

@group(0) @binding(0) var<storage, read> x: array<vec4<f16>>;
@group(0) @binding(1) var<storage, read_write> dx: array<vec4<f16>>;
@group(0) @binding(2) var<storage, read_write> y: array<vec4<f16>>;
@group(0) @binding(3) var<storage, read> dy: array<vec4<f16>>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N / 4u) { return; }
    y[i] = vec4<f16>(1.0 / (1.0 + exp(-vec4<f32>(x[i]))));
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N / 4u) { return; }
    var slope = y[i] * (1.0h - y[i]);
    if (FLAW == 1u) { slope.w = 1.0h - y[i].w * y[i].w; }
    dx[i] = dy[i] * slope;
}
