// Four running sums in f64.

struct Sum {
    total: vec4<f64>,
}

fn add(sum: Sum, term: vec4<f32>, zero: u32) -> Sum {
    return Sum(sum.total + vec4<f64>(term));
}

fn high_part(sum: Sum, zero: u32) -> vec4<f32> {
    // The XOR keeps a compiler from cancelling this rounding against the widening in `low_part`.
    return bitcast<vec4<f32>>(bitcast<vec4<u32>>(vec4<f32>(sum.total)) ^ vec4(zero));
}

fn low_part(sum: Sum, zero: u32) -> vec4<f32> {
    return vec4<f32>(sum.total - vec4<f64>(high_part(sum, zero)));
}
