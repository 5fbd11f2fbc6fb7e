fn forward_row() {
    let s = softmax();
    for (var c = 0u; c < size.cols; c++) { put_y(c, probability(s, c)); }
}

fn backward_row() {
    let s = softmax();
    var expected = 0.0;
    for (var c = 0u; c < size.cols; c++) { expected += dy_at(c) * probability(s, c); }
    for (var c = 0u; c < size.cols; c++) { put_dx(c, probability(s, c) * (dy_at(c) - expected)); }
}
