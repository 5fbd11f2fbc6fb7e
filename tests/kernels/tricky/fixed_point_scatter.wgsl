// Sums squares into cells by fixed-point integer atomics, and converts them back in a second pass.
// FLAW 1: backward lacks the 2 of the square.
// FLAW 2: the gradient is zero, as if rounding to fixed point stopped it.

override FLAW: u32 = 0;
const N = 192u;
const CELLS = 24u;
const ONE = 4194304.0;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read> cell: array<u32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<storage, read> dy: array<f32>;
@group(0) @binding(5) var<storage, read_write> counts: array<atomic<i32>>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    atomicAdd(&counts[cell[i]], i32(round(x[i] * x[i] * ONE)));
}

@compute @workgroup_size(64)
fn forward_convert(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= CELLS) { return; }
    y[i] = f32(atomicLoad(&counts[i])) / ONE;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    dx[i] = select(dy[cell[i]] * x[i] * select(2.0, 1.0, FLAW == 1u), 0.0, FLAW == 2u);
}
