// What several ops share.

fn sigmoid(v: f32) -> f32 {
    return 1.0 / (1.0 + exp(-v));
}

// tanh(v), which some drivers let overflow.
fn safe_tanh(v: f32) -> f32 {
    return tanh(clamp(v, -15.0, 15.0));
}

fn sech_squared(v: f32) -> f32 {
    return 4.0 * sigmoid(2.0 * v) * sigmoid(-2.0 * v);
}

fn gelu_argument(v: f32) -> f32 {
    return kept(0.7978846 * kept(v + kept(0.044715 * v * v * v)));
}

// The first column that holds the row's maximum.
fn arg_max() -> u32 {
    var best = 0u;
    for (var c = 1u; c < size.cols; c++) { best = select(best, c, x_at(c) > x_at(best)); }
    return best;
}

struct Softmax { top: f32, sum: f32 }

fn softmax() -> Softmax {
    let top = x_at(arg_max());
    var sum = 0.0;
    for (var c = 0u; c < size.cols; c++) { sum += kept(exp(kept(x_at(c) - top))); }
    return Softmax(top, kept(sum));
}

fn probability(s: Softmax, c: u32) -> f32 {
    return kept(exp(kept(x_at(c) - s.top))) / s.sum;
}

struct Norm { centre: f32, gain: f32 }

// What brings the row to a mean square of one about `centre`.
fn norm_about(centre: f32) -> Norm {
    var squares = 0.0;
    for (var c = 0u; c < size.cols; c++) { squares += (x_at(c) - centre) * (x_at(c) - centre); }
    return Norm(centre, kept(inverseSqrt(squares / f32(size.cols) + 1e-5)));
}

fn row_mean() -> f32 {
    var sum = 0.0;
    for (var c = 0u; c < size.cols; c++) { sum += x_at(c); }
    return kept(sum / f32(size.cols));
}

fn normalized(n: Norm, c: u32) -> f32 {
    return kept(kept(x_at(c) - n.centre) * n.gain);
}
