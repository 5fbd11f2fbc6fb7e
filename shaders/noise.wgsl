// Raises each output's noise to what the fourth difference along a line shows. `plus` and `minus` are
// one step along it, and the far ones two.
// Twin, with the reasons for the constants: `noise` in src/host/twins/probing.rs.

// Mirrors `Noise` in src/gpu/params.rs.
struct Params {
    len: u32,
    threads: u32,
    near_start: u32,
    far_start: u32,
    capped: u32,
    epsilon: f32,
    smallest_gap: f32,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(5) var<storage, read_write> far_plus: array<u32>;
@group(0) @binding(6) var<storage, read_write> far_minus: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    for (var index = thread; index < p.len; index += p.threads) {
        let near = cell_at(p.near_start, index);
        let place = p.far_start + index;
        let word = place / PER_WORD;
        let far = vec3(near.x, decode(element_of(far_plus[word], place)), decode(element_of(far_minus[word], place)));
        let known = max(noise[index], least_noise(near.x, p.epsilon, p.smallest_gap));
        let cap = 4.0 * known;
        var seen = abs(bend(far) - 4.0 * bend(near)) / 8.366600265;
        if (p.capped != 0u) { seen = min(seen, cap); }
        if (!all_finite(near) || !all_finite(far)) { seen = cap; }
        noise[index] = max(known, seen);
    }
}
