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
