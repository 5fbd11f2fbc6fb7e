// Moves every element a little, and never across zero. Twin: `nudged` in src/host/twins/tensors.rs.

// Mirrors `Nudge` in src/gpu/params.rs.
struct Params {
    len: u32,
    threads: u32,
    seed: u32,
    reach: f32,
    epsilon: f32,
    smallest_gap: f32,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> source: array<Cell>;
@group(0) @binding(2) var<storage, read_write> moved: array<Cell>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    for (var cell = thread; cell * PER_CELL < p.len; cell += p.threads) {
        let bits = decode_all(elements_of(source[cell]));
        let x = bitcast<vec4<f32>>(bits);
        let ulps = max(bitcast<vec4<f32>>(bits & vec4(0x7f800000u)) * p.epsilon, vec4(p.smallest_gap));
        let reach = select(min(max(vec4(p.reach), 2.0 * ulps), abs(x) / 4.0), vec4(p.reach), magnitudes(bits) == vec4(0u));
        let hashes = hash_all(p.seed, cell * PER_CELL);
        let draw = vec4<f32>(hashes) * 0x1p-31f - 1.0;
        let side = select(vec4(-1.0), vec4(1.0), hashes >= vec4(0x80000000u));
        moved[cell] = encode_all(x + reach * (draw + side) / 2.0, members_of(cell, p.len));
    }
}
