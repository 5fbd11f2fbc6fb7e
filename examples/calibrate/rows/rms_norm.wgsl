fn forward_row() {
    let n = norm_about(0.0);
    for (var c = 0u; c < size.cols; c++) { put_y(c, normalized(n, c)); }
}

fn backward_row() {
    let n = norm_about(0.0);
    var along = 0.0;
    for (var c = 0u; c < size.cols; c++) { along += dy_at(c) * normalized(n, c); }
    along /= f32(size.cols);
    for (var c = 0u; c < size.cols; c++) { put_dx(c, n.gain * (dy_at(c) - along * normalized(n, c))); }
}
