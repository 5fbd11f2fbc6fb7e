//! Describing a case: expressions, buffers and their values, and the TOML file that holds them.

pub(crate) mod declaration;
#[cfg(any(feature = "cli", feature = "harness"))]
pub(crate) mod discover;
pub(crate) mod expr;
pub(crate) mod file;
pub(crate) mod init;
pub(crate) mod params;
pub(crate) mod place;
mod tensor_file;

/// Limits on what a case may ask for. docs/case-files.md lists them.
pub(crate) mod limits {
    pub const TEXT_FILE_BYTES: u64 = 16 << 20;
    pub const TENSOR_FILE_BYTES: u64 = 8 << 30;
    pub const EXPRESSION_BYTES: usize = 1000;
    pub const EXPRESSION_DEPTH: usize = 32;
    pub const PARAMS: usize = 1000;
    pub const SWEEP_POINTS: usize = 4096;
    pub const ELEMENTS: usize = 1 << 29;
    pub const RANK: usize = 16;
}
