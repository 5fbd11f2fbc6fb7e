// bf16, two to a word. `decode` gives the bits of an f32. Twin: src/host/values.rs.

const PER_WORD: u32 = 2u;

fn decode(element: u32) -> u32 {
    return element << 16u;
}

fn encode(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    return (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u;
}
