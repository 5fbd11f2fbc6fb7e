// y = f(x), given `f` and its derivative `df`.

fn forward_row() {
    for (var c = 0u; c < size.cols; c++) { put_y(c, f(x_at(c))); }
}

fn backward_row() {
    for (var c = 0u; c < size.cols; c++) { put_dx(c, dy_at(c) * df(x_at(c))); }
}
