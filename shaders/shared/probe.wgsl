// Mirrors `Probe` in src/host/batch.rs.
struct Probe {
    replica: u32,
    start: u32,
    len: u32,
    draw: u32,
    step_size: f32,
    least_magnitude: f32,
}

// Mirrors `Order` in src/host/lanes.rs: a count and a stride for each digit.
struct Order {
    digit_count: u32,
    digits: array<u32, 16>,
}
