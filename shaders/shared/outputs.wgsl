// One output of the unperturbed forward, and of the forwards moved up and down, as f32 bits.

@group(0) @binding(1) var<storage, read_write> base: array<u32>;
@group(0) @binding(2) var<storage, read_write> plus: array<u32>;
@group(0) @binding(3) var<storage, read_write> minus: array<u32>;
@group(0) @binding(4) var<storage, read_write> noise: array<f32>;

// (y, y⁺, y⁻)
fn outputs_at(replica_start: u32, index: u32) -> vec3<u32> {
    let place = replica_start + index;
    return vec3(
        decode(element_of(base[index / PER_WORD], index)),
        decode(element_of(plus[place / PER_WORD], place)),
        decode(element_of(minus[place / PER_WORD], place)),
    );
}

fn all_finite(y: vec3<u32>) -> bool {
    return is_finite(y.x) && is_finite(y.y) && is_finite(y.z);
}

// y⁺ − 2y + y⁻
fn bend(bits: vec3<u32>) -> f32 {
    let y = bitcast<vec3<f32>>(bits);
    return (y.y - y.x) + (y.z - y.x);
}
