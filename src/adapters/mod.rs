//! The kinds of op that can be checked.
//!
//! Each turns one point of a sweep into something that runs forward and backward. Shaders are run by gradprobe itself. A
//! closure of burn, CubeCL or your own is called, and on wgpu its launches are recorded and become shaders too.

#[cfg(feature = "burn")]
pub mod burn;
#[cfg(feature = "cubecl")]
pub mod cubecl;
pub(crate) mod kind;
mod memory;
pub(crate) mod record;
pub mod runtime;
pub(crate) mod wgsl;
