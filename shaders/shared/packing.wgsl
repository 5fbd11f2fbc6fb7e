// Where an element lies in its word. The low half comes first.

const ELEMENT_MASK: u32 = 0xffffffffu >> (32u - 32u / PER_WORD);

fn shift_of(index: u32) -> u32 {
    return index % PER_WORD * 16u;
}

fn element_of(word: u32, index: u32) -> u32 {
    return (word >> shift_of(index)) & ELEMENT_MASK;
}
