//! Limits on what a case may ask for. docs/case-files.md lists them.

pub(crate) const TEXT_FILE_BYTES: u64 = 16 << 20;
pub(crate) const TENSOR_FILE_BYTES: u64 = 8 << 30;
pub(crate) const EXPRESSION_BYTES: usize = 1000;
pub(crate) const EXPRESSION_DEPTH: usize = 32;
pub(crate) const PARAMS: usize = 1000;
pub(crate) const SWEEP_POINTS: usize = 4096;
pub(crate) const RANGES: usize = 8;
pub(crate) const ELEMENTS: usize = 1 << 29;
pub(crate) const RANK: usize = 16;
