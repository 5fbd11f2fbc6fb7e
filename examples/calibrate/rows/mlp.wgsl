// y = relu(x·Aᵀ)·Bᵀ. `w` holds A, which is [HIDDEN, cols], and then B, which is [outs, HIDDEN].

const HIDDEN = 8u;

fn b_at(o: u32, h: u32) -> f32 {
    return w_at(HIDDEN * size.cols + o * HIDDEN + h);
}

fn hidden(h: u32) -> f32 {
    var sum = 0.0;
    for (var c = 0u; c < size.cols; c++) { sum += x_at(c) * w_at(h * size.cols + c); }
    return max(kept(sum), 0.0);
}

// The gradient just before the relu.
fn d_hidden(h: u32) -> f32 {
    var sum = 0.0;
    for (var o = 0u; o < size.outs; o++) { sum += dy_at(o) * b_at(o, h); }
    return select(0.0, sum, hidden(h) > 0.0);
}

fn forward_row() {
    var units: array<f32, HIDDEN>;
    for (var h = 0u; h < HIDDEN; h++) { units[h] = hidden(h); }
    for (var o = 0u; o < size.outs; o++) {
        var sum = 0.0;
        for (var h = 0u; h < HIDDEN; h++) { sum += units[h] * b_at(o, h); }
        put_y(o, sum);
    }
}

fn backward_row() {
    for (var c = 0u; c < size.cols; c++) {
        var sum = 0.0;
        for (var h = 0u; h < HIDDEN; h++) { sum += d_hidden(h) * w_at(h * size.cols + c); }
        put_dx(c, sum);
    }
}

fn row_dw(index: u32) -> f32 {
    if index < HIDDEN * size.cols { return d_hidden(index / size.cols) * x_at(index % size.cols); }
    let in_b = index - HIDDEN * size.cols;
    return dy_at(in_b / HIDDEN) * hidden(in_b % HIDDEN);
}
