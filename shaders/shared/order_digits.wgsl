// The flat index at a lane-major position. Twin: `Order::index` in src/host/lanes.rs.

fn index_at(position: u32) -> u32 {
    var rest = position;
    var index = 0u;
    for (var digit = 0u; digit < params.order.digit_count; digit++) {
        let count = params.order.digits[2u * digit];
        index += rest % count * params.order.digits[2u * digit + 1u];
        rest /= count;
    }
    return index;
}
