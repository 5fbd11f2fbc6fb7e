fn product_without(skipped: u32) -> f32 {
    var product = 1.0;
    for (var c = 0u; c < size.cols; c++) { product *= select(x_at(c), 1.0, c == skipped); }
    return product;
}

fn forward_row() {
    put_y(0u, product_without(size.cols));
}

fn backward_row() {
    for (var c = 0u; c < size.cols; c++) { put_dx(c, dy_at(0u) * product_without(c)); }
}
