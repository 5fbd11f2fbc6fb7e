//! The counter hash behind every sign and weight. `shaders/shared/hash.wgsl` is its twin.

#[inline]
pub(crate) fn scramble(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x7feb_352d);
    bits = (bits ^ (bits >> 15)).wrapping_mul(0x846c_a68b);
    bits ^ (bits >> 16)
}

#[inline]
pub(crate) fn hash(seed: u32, counter: u32) -> u32 {
    scramble(scramble(counter).wrapping_add(seed))
}

/// An independent, non-zero stream for one purpose of a seeded run.
pub(crate) fn stream(seed: u64, purpose: &str) -> u32 {
    let start = hash(hash(0x9e37_79b9, seed as u32), (seed >> 32) as u32);
    purpose.bytes().fold(start, |state, byte| hash(state, byte.into())) | 1
}

/// Uniform in `[0, 1)`.
pub(crate) fn unit(seed: u32, counter: usize) -> f64 {
    f64::from(hash(seed, counter as u32)) / 4_294_967_296.0
}

/// `count` distinct, ascending indices below `len`: one from each of `count` equal strata.
pub(crate) fn spread_sample(seed: u32, len: usize, count: usize) -> Vec<usize> {
    let count = count.min(len);
    let edge = |stratum: usize| stratum * len / count;
    (0..count).map(|at| edge(at) + hash(seed, at as u32) as usize % (edge(at + 1) - edge(at))).collect()
}
