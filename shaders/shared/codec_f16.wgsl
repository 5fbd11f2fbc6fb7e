// f16, two to a word. `decode` gives the bits of an f32. Twin: src/host/values.rs.
// Written with integers, because pack2x16float leaves its rounding to the driver.

const PER_WORD: u32 = 2u;

fn decode(element: u32) -> u32 {
    let magnitude = element & 0x7fffu;
    var bits = (magnitude << 13u) + select(0x38000000u, 0x70000000u, magnitude >= 0x7c00u);
    if (magnitude < 0x400u) { bits = bitcast<u32>(f32(magnitude) * 0x1p-24f); }
    return ((element & 0x8000u) << 16u) | bits;
}

fn encode(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    let magnitude = bits & 0x7fffffffu;
    var significand = magnitude - 0x38000000u;
    var dropped = 13u;
    if (magnitude < 0x38800000u) {
        significand = (magnitude & 0x7fffffu) | 0x800000u;
        dropped = min(126u - (magnitude >> 23u), 25u);
    }
    let to_nearest_even = (1u << (dropped - 1u)) - 1u + ((significand >> dropped) & 1u);
    return ((bits >> 16u) & 0x8000u) | min((significand + to_nearest_even) >> dropped, 0x7c00u);
}
