//! Reports as people and programs read them.

mod html;
#[cfg(feature = "cli")]
pub(crate) mod junit;
pub(crate) mod text;
