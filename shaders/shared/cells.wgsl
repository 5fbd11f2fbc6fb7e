// Stages that pass over a whole tensor take a cell of up to four elements at a time. A `cell_*.wgsl` says
// how many.

const MEMBERS = vec4(0u, 1u, 2u, 3u);

// Which of a cell's four places hold elements of a tensor of `len`.
fn members_of(cell: u32, len: u32) -> vec4<bool> {
    return MEMBERS < vec4(min(PER_CELL, len - cell * PER_CELL));
}

// The bits of f32s.
fn decode_all(elements: vec4<u32>) -> vec4<u32> {
    return vec4(decode(elements.x), decode(elements.y), decode(elements.z), decode(elements.w));
}

fn encode_all(values: vec4<f32>, members: vec4<bool>) -> Cell {
    let elements = vec4(encode(values.x), encode(values.y), encode(values.z), encode(values.w));
    return cell_of(select(vec4(0u), elements, members));
}

fn hash_all(seed: u32, first: u32) -> vec4<u32> {
    return vec4(hash(seed, first), hash(seed, first + 1u), hash(seed, first + 2u), hash(seed, first + 3u));
}

fn count_of(found: vec4<bool>) -> u32 {
    return dot(vec4<u32>(found), vec4(1u));
}

fn largest_of(words: vec4<u32>, counted: vec4<bool>) -> u32 {
    let kept = select(vec4(0u), words, counted);
    return max(max(kept.x, kept.y), max(kept.z, kept.w));
}
