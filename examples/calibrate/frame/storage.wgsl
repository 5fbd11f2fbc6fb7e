// Every buffer is an array of words, so that one source serves all three element types.

const F32 = 0u;
const F16 = 1u;
const BF16 = 2u;

// Rounds to nearest even. `pack2x16float` may truncate, and is undefined on overflow.
fn f16_bits(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    let sign = (bits >> 16u) & 0x8000u;
    let size = bits & 0x7fffffffu;
    let subnormal = u32(round(abs(value) * 0x1p24f));
    let normal = (size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u;
    let finite = select(normal, subnormal, size < 0x38800000u);
    return sign | select(select(0x7c00u, 0x7e00u, size > 0x7f800000u), finite, size < 0x477ff000u);
}

fn bf16_bits(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, 0x7fc0u, (bits & 0x7fffffffu) > 0x7f800000u);
}

fn word_of(dtype: u32, index: u32) -> u32 {
    return select(index / 2u, index, dtype == F32);
}

fn unpacked(dtype: u32, word: u32, index: u32) -> f32 {
    if dtype == F32 { return bitcast<f32>(word); }
    let bits = word >> (16u * (index & 1u));
    return select(bitcast<f32>(bits << 16u), unpack2x16float(bits).x, dtype == F16);
}

// The word with one element replaced.
fn packed(dtype: u32, word: u32, index: u32, value: f32) -> u32 {
    if dtype == F32 { return bitcast<u32>(value); }
    return insertBits(word, select(bf16_bits(value), f16_bits(value), dtype == F16), 16u * (index & 1u), 16u);
}

// An intermediate that a kernel may keep in its storage type.
fn kept(value: f32) -> f32 {
    return unpacked(KEPT_TYPE, packed(KEPT_TYPE, 0u, 0u, value), 0u);
}
