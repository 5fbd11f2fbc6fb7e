// Cells of one word, which fit a tensor of any type and length.

alias Cell = u32;
const PER_CELL: u32 = PER_WORD;

fn elements_of(cell: Cell) -> vec4<u32> {
    return vec4(element_of(cell, 0u), element_of(cell, 1u), 0u, 0u);
}

fn cell_of(elements: vec4<u32>) -> Cell {
    return elements.x | (elements.y << 16u);
}
