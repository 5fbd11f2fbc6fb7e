// The energy of a chain of soft springs whose two ends are pinned by very stiff ones.
// FLAW 1: the quartic term of the soft springs is halved.
// FLAW 2: the spring between nodes 127 and 128 is lost at a tile edge.

override FLAW: u32 = 0;
const N = 200u;
const REST = 0.05;
const PIN = 1e6;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read_write> energy: array<f32>;
@group(0) @binding(3) var<storage, read> denergy: array<f32>;

fn tension(k: u32) -> f32 {
    if (FLAW == 2u && k == 127u) { return 0.0; }
    let d = x[k + 1u] - x[k] - REST;
    return d + select(0.1, 0.05, FLAW == 1u) * d * d * d;
}

@compute @workgroup_size(1)
fn forward() {
    let ends = vec2(x[0] + 5.0, x[N - 1u] - 5.0);
    var sum = 0.5 * PIN * dot(ends, ends);
    for (var k = 0u; k < N - 1u; k++) {
        let d = x[k + 1u] - x[k] - REST;
        sum += 0.5 * d * d + 0.025 * d * d * d * d;
    }
    energy[0] = sum;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    var g = 0.0;
    if (i > 0u) { g += tension(i - 1u); } else { g += PIN * (x[i] + 5.0); }
    if (i < N - 1u) { g -= tension(i); } else { g += PIN * (x[i] - 5.0); }
    dx[i] = denergy[0] * g;
}
