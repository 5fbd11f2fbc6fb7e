// Cells of four f32 outputs, where lanes and replicas start at multiples of four.

@group(0) @binding(1) var<storage, read_write> base: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read_write> plus: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read_write> minus: array<vec4<u32>>;

const PER_CELL: u32 = 4u;

struct Cell {
    base: vec4<u32>,
    plus: vec4<u32>,
    minus: vec4<u32>,
}

fn cell_at(replica_start: u32, index: u32) -> Cell {
    let place = (replica_start + index) / PER_CELL;
    return Cell(base[index / PER_CELL], plus[place], minus[place]);
}

fn has_moved(cell: Cell) -> bool {
    return any(cell.plus != cell.base) || any(cell.minus != cell.base);
}

fn output_of(cell: Cell, member: u32) -> vec3<u32> {
    return vec3(cell.base[member], cell.plus[member], cell.minus[member]);
}
