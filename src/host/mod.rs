//! Pure numerics and report data. Nothing here touches a GPU or a framework.

pub(crate) mod batch;
pub(crate) mod diagnosis;
pub(crate) mod dtype;
pub(crate) mod hash;
pub(crate) mod ladder;
pub(crate) mod lanes;
pub(crate) mod pattern;
pub(crate) mod pooling;
pub(crate) mod report;
pub(crate) mod rule;
pub(crate) mod shape;
pub(crate) mod stats;
pub(crate) mod stencil;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod twins;
pub(crate) mod values;
pub(crate) mod verdict;
pub(crate) mod weights;
