//! Adapters, buffers, and launching our shaders.

pub(crate) mod adapter;
pub(crate) mod executor;
pub(crate) mod kernel;
pub(crate) mod launcher;
mod params;
mod records;
mod resident;
pub(crate) mod session;
#[cfg(test)]
pub(crate) mod tests;
