// Elements that fill a word. `decode` gives the bits of an f32. Twin: src/host/values.rs.

const PER_WORD: u32 = 1u;

fn decode(element: u32) -> u32 {
    return element;
}

fn encode(value: f32) -> u32 {
    return bitcast<u32>(value);
}
