// Stages in which each thread takes one run of positions.

// Mirrors `Run` in src/gpu/params.rs.
struct Run {
    start: u32,
    len: u32,
    element: u32,
}

// Mirrors `Runs` in src/gpu/params.rs.
struct Params {
    threads: u32,
    zero: u32,
    order: Order,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
