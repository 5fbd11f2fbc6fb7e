// The counter hash behind every sign and weight. Twin: src/host/hash.rs.

fn scramble(start: u32) -> u32 {
    var bits = (start ^ (start >> 16u)) * 0x7feb352du;
    bits = (bits ^ (bits >> 15u)) * 0x846ca68bu;
    return bits ^ (bits >> 16u);
}

fn hash(seed: u32, counter: u32) -> u32 {
    return scramble(scramble(counter) + seed);
}
