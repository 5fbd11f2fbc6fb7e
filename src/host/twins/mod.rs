//! Each shader stage in plain Rust. Tensors on the host are worked on by these, and tests hold the
//! shaders against them.

mod probing;
mod tensors;

pub(crate) use self::probing::*;
pub(crate) use self::tensors::*;
