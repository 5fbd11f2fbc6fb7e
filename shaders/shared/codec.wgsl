// Elements as they are stored. `CODEC` says which of these the stage works on, and compilers fold the
// others away. Twin: src/host/values.rs.

const WORD: u32 = 0u;
const F16: u32 = 1u;
const BF16: u32 = 2u;

const PER_WORD: u32 = 1u + min(CODEC, 1u);
const ELEMENT_MASK: u32 = 0xffffffffu >> (32u - 32u / PER_WORD);

// Where an element lies in its word. The low half comes first.
fn shift_of(index: u32) -> u32 {
    return index % PER_WORD * 16u;
}

fn element_of(word: u32, index: u32) -> u32 {
    return (word >> shift_of(index)) & ELEMENT_MASK;
}

// The bits of an f32.
fn decode(element: u32) -> u32 {
    return decode_as(CODEC, element);
}

fn decode_as(codec: u32, element: u32) -> u32 {
    if (codec == F16) { return decode_f16(element); }
    return select(element, element << 16u, codec == BF16);
}

fn encode(value: f32) -> u32 {
    if (CODEC == F16) { return encode_f16(value); }
    let bits = bitcast<u32>(value);
    return select(bits, (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, CODEC == BF16);
}

// Written with integers, because pack2x16float leaves its rounding to the driver.
fn decode_f16(element: u32) -> u32 {
    let magnitude = element & 0x7fffu;
    var bits = (magnitude << 13u) + select(0x38000000u, 0x70000000u, magnitude >= 0x7c00u);
    if (magnitude < 0x400u) { bits = bitcast<u32>(f32(magnitude) * 0x1p-24f); }
    return ((element & 0x8000u) << 16u) | bits;
}

fn encode_f16(value: f32) -> u32 {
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
