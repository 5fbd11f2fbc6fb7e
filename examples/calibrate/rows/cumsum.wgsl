fn forward_row() {
    var sum = 0.0;
    for (var c = 0u; c < size.cols; c++) {
        sum = kept(sum + x_at(c));
        put_y(c, sum);
    }
}

fn backward_row() {
    var sum = 0.0;
    for (var c = size.cols; c > 0u; c--) {
        sum += dy_at(c - 1u);
        put_dx(c - 1u, sum);
    }
}
