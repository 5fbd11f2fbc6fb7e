//! Adapters, buffers, and launching our shaders.
//!
//! A `launcher` gets buffers and dispatches to a device: a `session` on wgpu itself, or a CubeCL client. The `executor` is
//! the same on both. It launches each `kernel` with its `params`, and hands out a ticket for each of the `records` that
//! those leave. The `batch` holds the open tickets, and one readback serves them all.
//!
//! A device may drop work in silence. So every record shows whether it was written, and every submission ends in a `receipt`.

pub(crate) mod adapter;
pub(crate) mod alarms;
mod batch;
mod commands;
pub(crate) mod executor;
pub(crate) mod kernel;
pub(crate) mod launcher;
mod param_page;
mod params;
mod quirks;
mod receipt;
mod records;
mod resident;
pub(crate) mod session;
pub(crate) mod stepwise;
#[cfg(test)]
pub(crate) mod tests;
