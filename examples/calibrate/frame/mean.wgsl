// y = mean of f(x), given `f` and its derivative `df`. The sum is serial, and as noisy as that is.

fn forward_row() {
    var sum = 0.0;
    for (var c = 0u; c < size.cols; c++) { sum += f(x_at(c)); }
    put_y(0u, sum / f32(size.cols));
}

fn backward_row() {
    for (var c = 0u; c < size.cols; c++) { put_dx(c, dy_at(0u) * df(x_at(c)) / f32(size.cols)); }
}
