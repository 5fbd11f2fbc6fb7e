// Counts the work that has run to its end.

@group(0) @binding(0) var<storage, read_write> stamps: u32;

@compute @workgroup_size(1)
fn main() {
    stamps += 1u;
}
