fn forward_row() {
    let s = softmax();
    put_y(0u, s.top + log(s.sum));
}

fn backward_row() {
    let s = softmax();
    for (var c = 0u; c < size.cols; c++) { put_dx(c, dy_at(0u) * probability(s, c)); }
}
