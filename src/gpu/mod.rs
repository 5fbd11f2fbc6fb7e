//! Adapters, buffers, and launching our shaders.

pub(crate) mod adapter;
pub(crate) mod executor;
pub(crate) mod kernel;
mod params;
pub(crate) mod session;
#[cfg(test)]
pub(crate) mod tests;
