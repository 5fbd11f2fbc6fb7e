// Cells of one output, of any type and at any index.

@group(0) @binding(1) var<storage, read_write> base: array<u32>;
@group(0) @binding(2) var<storage, read_write> plus: array<u32>;
@group(0) @binding(3) var<storage, read_write> minus: array<u32>;

const PER_CELL: u32 = 1u;
alias Cell = vec3<u32>;

fn cell_at(replica_start: u32, index: u32) -> Cell {
    let place = replica_start + index;
    return vec3(
        decode(element_of(base[index / PER_WORD], index)),
        decode(element_of(plus[place / PER_WORD], place)),
        decode(element_of(minus[place / PER_WORD], place)),
    );
}

fn has_moved(cell: Cell) -> bool {
    return any(cell.yz != cell.xx);
}

fn output_of(cell: Cell, member: u32) -> vec3<u32> {
    return cell;
}
