// A gain for each column, whose gradient is summed in two passes through partial sums.
// FLAW 1: the ragged last chunk is never summed, so a fully written gradient reads unwritten scratch.
// FLAW 2: the last column is not written.
// FLAW 3: each column sums the partials of the next.
// FLAW 4: only the first chunk is added.

override FLAW: u32 = 0;
const ROWS = 30u;
const COLS = 20u;
const CHUNKS = 4u;

@group(0) @binding(0) var<storage, read> gain: array<f32>;
@group(0) @binding(1) var<storage, read_write> dgain: array<f32>;
@group(0) @binding(2) var<storage, read> x: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<storage, read> dy: array<f32>;
@group(0) @binding(5) var<storage, read_write> partial: array<f32>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= ROWS * COLS) { return; }
    y[i] = x[i] * gain[i % COLS];
}

@compute @workgroup_size(64)
fn backward_chunks(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= CHUNKS * COLS) { return; }
    let first = i / COLS * 8u;
    if (FLAW == 1u && first + 8u > ROWS) { return; }
    var sum = 0.0;
    for (var r = first; r < min(first + 8u, ROWS); r++) { sum += dy[r * COLS + i % COLS] * x[r * COLS + i % COLS]; }
    partial[i] = sum;
}

@compute @workgroup_size(64)
fn backward_total(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= COLS) { return; }
    if (FLAW == 2u && i == COLS - 1u) { return; }
    var sum = 0.0;
    for (var k = 0u; k < select(CHUNKS, 1u, FLAW == 4u); k++) { sum += partial[k * COLS + (i + u32(FLAW == 3u)) % COLS]; }
    dgain[i] = sum;
}
