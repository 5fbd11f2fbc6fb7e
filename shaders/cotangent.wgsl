// Writes a sum of multiples of two weight vectors. Twin: `cotangent` in src/host/twins/tensors.rs.

// Mirrors `Ingredient` in src/host/weights.rs.
struct Ingredient {
    seed: u32,
    keep: u32,
    force: u32,
    member: u32,
    factor: f32,
}

// Mirrors `Cotangent` in src/gpu/params.rs.
struct Params {
    len: u32,
    threads: u32,
    first: Ingredient,
    second: Ingredient,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> cotangent: array<Cell>;

fn part(ingredient: Ingredient, first: u32) -> vec4<f32> {
    let words = (hash_all(ingredient.seed, first) & vec4(ingredient.keep)) | vec4(ingredient.force);
    return ingredient.factor * weights_of(words >> vec4(8u * ingredient.member));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    for (var cell = thread; cell * PER_CELL < p.len; cell += p.threads) {
        let sum = part(p.first, cell * PER_CELL) + part(p.second, cell * PER_CELL);
        cotangent[cell] = encode_all(sum, members_of(cell, p.len));
    }
}
