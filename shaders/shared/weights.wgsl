// A weight from each low byte. Twin: `Recipe::weights_at` in src/host/weights.rs.

fn weights_of(bytes: vec4<u32>) -> vec4<f32> {
    let unit = select(vec4(-0.03125), vec4(0.03125), (bytes & vec4(128u)) == vec4(0u));
    return vec4<f32>(vec4(24u) + (bytes & vec4(15u))) * unit;
}
