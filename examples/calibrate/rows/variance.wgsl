// E[x²] − E[x]², which cancels badly on inputs with an offset.

fn forward_row() {
    var squares = 0.0;
    for (var c = 0u; c < size.cols; c++) { squares += x_at(c) * x_at(c); }
    let mean = row_mean();
    put_y(0u, squares / f32(size.cols) - mean * mean);
}

fn backward_row() {
    let mean = row_mean();
    for (var c = 0u; c < size.cols; c++) { put_dx(c, dy_at(0u) * 2.0 * (x_at(c) - mean) / f32(size.cols)); }
}
