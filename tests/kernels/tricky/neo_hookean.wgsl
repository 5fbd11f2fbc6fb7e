// The elastic energy of 3 by 3 displacement gradients, by matrix products and a determinant.
// FLAW 1: the cofactor matrix is transposed.
// FLAW 2: the volume term lacks its offset of mu.

override FLAW: u32 = 0;
const N = 32u;
const MU = 1.5;
const LAMBDA = 4.0;

@group(0) @binding(0) var<storage, read> u: array<f32>;
@group(0) @binding(1) var<storage, read_write> du: array<f32>;
@group(0) @binding(2) var<storage, read_write> energy: array<f32>;
@group(0) @binding(3) var<storage, read> denergy: array<f32>;

fn deformation(i: u32) -> mat3x3<f32> {
    var f = mat3x3(1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0);
    for (var k = 0u; k < 9u; k++) { f[k / 3u][k % 3u] += u[9u * i + k]; }
    return f;
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let f = deformation(i);
    let c = transpose(f) * f;
    let j = determinant(f) - 1.0;
    energy[i] = 0.5 * MU * (c[0].x + c[1].y + c[2].z - 3.0) - MU * j + 0.5 * LAMBDA * j * j;
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let f = deformation(i);
    var cofactor = mat3x3(cross(f[1], f[2]), cross(f[2], f[0]), cross(f[0], f[1]));
    if (FLAW == 1u) { cofactor = transpose(cofactor); }
    let stress = f * MU + cofactor * (LAMBDA * (determinant(f) - 1.0) - select(MU, 0.0, FLAW == 2u));
    for (var k = 0u; k < 9u; k++) { du[9u * i + k] = denergy[i] * stress[k / 3u][k % 3u]; }
}
