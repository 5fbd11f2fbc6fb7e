//! The values that an input may take.

/// The special values that an input's `init` could have given.
#[derive(Debug, Clone, Default)]
pub(crate) struct Domain {
    pub zero: bool,
    pub ties: bool,
    /// The largest first.
    pub extremes: Vec<f64>,
}
