// How many steps an element moves. Twin: `Probe::gain` in src/host/batch.rs.

fn gain(probe: Probe, index: u32, x: u32) -> f32 {
    let magnitude = select(max(binade(x), probe.least_magnitude), 1.0, probe.least_magnitude == 0.0);
    let bits = hash(probe.draw, index);
    let drawn = f32(16u + (bits & 15u) * (probe.draw & 1u)) * select(-0.0625, 0.0625, (bits & 16u) == 0u);
    return magnitude * select(drawn, 1.0, probe.draw == 0u);
}
