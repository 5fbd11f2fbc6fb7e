fn forward_row() {
    var product = 1.0;
    for (var c = 0u; c < size.cols; c++) {
        product *= x_at(c);
        put_y(c, product);
    }
}

// Never divides, so that it holds at zero.
fn backward_row() {
    var before = 1.0;
    for (var c = 0u; c < size.cols; c++) {
        var after = 0.0;
        for (var k = size.cols - 1u; k > c; k--) { after = (after + dy_at(k)) * x_at(k); }
        put_dx(c, before * (dy_at(c) + after));
        before *= x_at(c);
    }
}
