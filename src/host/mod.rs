//! Pure numerics. Nothing here touches a GPU or a framework.
//!
//! It holds the words that the other folders share: element types, lanes, probes and weights. `rule` is the one comparison
//! of a claim with a slope, and `thresholds` has its numbers for each precision. `twins` repeats each of our shaders in plain
//! Rust, for small tensors and for tests.

pub(crate) mod batch;
pub(crate) mod blend;
pub(crate) mod builtins;
pub(crate) mod decision;
pub(crate) mod diagnosis;
pub(crate) mod digest;
pub(crate) mod domain;
pub(crate) mod dtype;
pub(crate) mod format;
pub(crate) mod hash;
pub(crate) mod ladder;
pub(crate) mod lanes;
pub(crate) mod limits;
pub(crate) mod params;
pub(crate) mod pattern;
pub(crate) mod pooling;
pub(crate) mod reading;
pub(crate) mod rule;
pub(crate) mod screening;
pub(crate) mod shape;
pub(crate) mod sizes;
pub(crate) mod stats;
pub(crate) mod stencil;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod thresholds;
pub(crate) mod twins;
pub(crate) mod values;
pub(crate) mod verdict;
pub(crate) mod weights;
