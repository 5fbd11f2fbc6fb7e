//! What backward gave.

use crate::host::values::Values;

/// One input's gradients.
pub(crate) struct Claim {
    /// One for each weight.
    pub gradients: Vec<Values>,
    /// Backward's own rounding noise, under a weight of amplitude one.
    pub noise: f64,
    pub form: Form,
}

/// Unless a gradient was given, zeros stand in for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Given,
    /// Probes still tell whether there should be one.
    Missing,
    WrongShape,
}
