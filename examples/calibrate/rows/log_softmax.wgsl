fn forward_row() {
    let s = softmax();
    for (var c = 0u; c < size.cols; c++) { put_y(c, x_at(c) - s.top - log(s.sum)); }
}

fn backward_row() {
    let s = softmax();
    var total = 0.0;
    for (var c = 0u; c < size.cols; c++) { total += dy_at(c); }
    for (var c = 0u; c < size.cols; c++) { put_dx(c, dy_at(c) - probability(s, c) * total); }
}
