// With a gain `w` for each column.

fn forward_row() {
    let n = norm_about(row_mean());
    for (var c = 0u; c < size.cols; c++) { put_y(c, normalized(n, c) * w_at(c)); }
}

fn backward_row() {
    let n = norm_about(row_mean());
    var means = vec2(0.0);
    for (var c = 0u; c < size.cols; c++) { means += dy_at(c) * w_at(c) * vec2(1.0, normalized(n, c)); }
    means /= f32(size.cols);
    for (var c = 0u; c < size.cols; c++) {
        put_dx(c, n.gain * (dy_at(c) * w_at(c) - means.x - means.y * normalized(n, c)));
    }
}

fn row_dw(c: u32) -> f32 {
    return dy_at(c) * normalized(norm_about(row_mean()), c);
}
