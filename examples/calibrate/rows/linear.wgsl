// y = x·wᵀ, where `w` is [outs, cols].

fn forward_row() {
    for (var o = 0u; o < size.outs; o++) {
        var sum = 0.0;
        for (var c = 0u; c < size.cols; c++) { sum = kept(sum + x_at(c) * w_at(o * size.cols + c)); }
        put_y(o, sum);
    }
}

fn backward_row() {
    for (var c = 0u; c < size.cols; c++) {
        var sum = 0.0;
        for (var o = 0u; o < size.outs; o++) { sum += dy_at(o) * w_at(o * size.cols + c); }
        put_dx(c, sum);
    }
}

fn row_dw(index: u32) -> f32 {
    return dy_at(index / size.cols) * x_at(index % size.cols);
}
