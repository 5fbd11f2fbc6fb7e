fn forward_row() {
    put_y(0u, x_at(arg_max()));
}

fn backward_row() {
    let best = arg_max();
    for (var c = 0u; c < size.cols; c++) { put_dx(c, select(0.0, dy_at(0u), c == best)); }
}
