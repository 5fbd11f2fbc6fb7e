// The cosine of the angle between each row and `w`.

// x·w, x·x and w·w.
fn products() -> vec3<f32> {
    var sums = vec3(0.0);
    for (var c = 0u; c < size.cols; c++) { sums += vec3(x_at(c) * w_at(c), x_at(c) * x_at(c), w_at(c) * w_at(c)); }
    return sums;
}

fn forward_row() {
    let p = products();
    put_y(0u, p.x / sqrt(p.y * p.z));
}

fn backward_row() {
    let p = products();
    for (var c = 0u; c < size.cols; c++) { put_dx(c, dy_at(0u) * (w_at(c) - x_at(c) * p.x / p.y) / sqrt(p.y * p.z)); }
}

fn row_dw(c: u32) -> f32 {
    let p = products();
    return dy_at(0u) * (x_at(c) - w_at(c) * p.x / p.z) / sqrt(p.y * p.z);
}
