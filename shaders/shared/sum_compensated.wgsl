// Four running sums in f32, each with the error of its roundings (TwoSum).

struct Sum {
    high: vec4<f32>,
    low: vec4<f32>,
}

// Shader compilers may reassociate floats, which turns TwoSum's error term into 0. They cannot see
// through an XOR with a zero that is read at run time.
fn pinned(value: vec4<f32>, zero: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(bitcast<vec4<u32>>(value) ^ vec4(zero));
}

fn add(sum: Sum, loose_term: vec4<f32>, zero: u32) -> Sum {
    let term = pinned(loose_term, zero);
    let high = pinned(sum.high + term, zero);
    let term_kept = pinned(high - sum.high, zero);
    let high_kept = pinned(high - term_kept, zero);
    let lost = pinned(sum.high - high_kept, zero) + pinned(term - term_kept, zero);
    return Sum(high, sum.low + lost);
}

fn high_part(sum: Sum, zero: u32) -> vec4<f32> {
    return sum.high;
}

fn low_part(sum: Sum, zero: u32) -> vec4<f32> {
    return sum.low;
}
