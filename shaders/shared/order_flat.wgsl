// Positions are flat indices. This is apart from order_digits.wgsl because lavapipe runs a loop's
// body even when no invocation enters it.

fn index_at(position: u32) -> u32 {
    return position;
}
