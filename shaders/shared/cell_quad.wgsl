// Cells of four whole words, where the length is a multiple of four. One load then does for all.

alias Cell = vec4<u32>;
const PER_CELL: u32 = 4u;

fn elements_of(cell: Cell) -> vec4<u32> {
    return cell;
}

fn cell_of(elements: vec4<u32>) -> Cell {
    return elements;
}
