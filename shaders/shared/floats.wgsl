// WGSL may assume that NaN and infinity do not occur, so these look at the bits.

fn is_finite(bits: u32) -> bool {
    return (bits & 0x7f800000u) != 0x7f800000u;
}

// The largest power of two that is at most the magnitude.
fn binade(bits: u32) -> f32 {
    return bitcast<f32>(bits & 0x7f800000u);
}

// sqrt(a² + b²) for a, b >= 0, without squares that overflow or vanish.
fn hypot(a: f32, b: f32) -> f32 {
    let large = max(a, b);
    let ratio = min(a, b) / max(large, 1.2e-38);
    return large * sqrt(1.0 + ratio * ratio);
}

fn hypot_all(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return vec4(hypot(a.x, b.x), hypot(a.y, b.y), hypot(a.z, b.z), hypot(a.w, b.w));
}

fn are_finite(bits: vec4<u32>) -> vec4<bool> {
    return (bits & vec4(0x7f800000u)) != vec4(0x7f800000u);
}

// These bits order as the magnitudes do.
fn magnitudes(bits: vec4<u32>) -> vec4<u32> {
    return bits & vec4(0x7fffffffu);
}

// The noise that rounding alone gives an output. Twin, with the reason: `least_noise` in src/host/twins/probing.rs.
fn least_noise(output: u32, epsilon: f32, smallest_gap: f32) -> f32 {
    return 0.4 * max(binade(output) * epsilon, smallest_gap);
}
