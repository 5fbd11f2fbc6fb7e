// An output's values are (y, y⁺, y⁻), as f32 bits: from the unperturbed forward, and from the forwards
// moved up and down. A `load_*.wgsl` binds those, and loads them a cell of neighbours at a time.

@group(0) @binding(4) var<storage, read_write> noise: array<f32>;

fn all_finite(y: vec3<u32>) -> bool {
    return is_finite(y.x) && is_finite(y.y) && is_finite(y.z);
}

// y⁺ − 2y + y⁻
fn bend(bits: vec3<u32>) -> f32 {
    let y = bitcast<vec3<f32>>(bits);
    return (y.y - y.x) + (y.z - y.x);
}
