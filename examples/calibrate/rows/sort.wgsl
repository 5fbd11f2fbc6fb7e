// Tied elements keep their order.
fn rank(c: u32) -> u32 {
    var before = 0u;
    for (var k = 0u; k < size.cols; k++) { before += u32(x_at(k) < x_at(c) || (x_at(k) == x_at(c) && k < c)); }
    return before;
}

fn forward_row() {
    for (var c = 0u; c < size.cols; c++) { put_y(rank(c), x_at(c)); }
}

fn backward_row() {
    for (var c = 0u; c < size.cols; c++) { put_dx(c, dy_at(rank(c))); }
}
