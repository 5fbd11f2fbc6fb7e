//! What backward gave.

use crate::host::hash::spread_sample;
use crate::host::stats::quantile;
use crate::host::thresholds::{BULK, CLEAR_MARGIN};
use crate::host::values::Values;

/// One input's gradients.
pub(crate) struct Claim {
    /// One for each weight.
    pub gradients: Vec<Values>,
    /// Backward's own rounding noise, under a weight of amplitude one.
    pub noise: f64,
    pub form: Form,
}

impl Claim {
    /// A sample of the components that are more than backward's rounding, each with its magnitude.
    pub fn significant(&self, weight: usize) -> impl Iterator<Item = (usize, f64)> {
        let gradient = &self.gradients[weight];
        let sample =
            spread_sample(1, gradient.len(), 1 << 14).into_iter().map(|index| (index, gradient.get(index).abs()));
        sample.filter(|&(_, size)| size > CLEAR_MARGIN * self.noise)
    }

    /// `rms`, or less if a few huge components make up most of it. A wrong claim can only make a check stricter.
    pub fn bulk(&self, weight: usize, rms: f64) -> f64 {
        quantile(self.significant(weight).map(|(_, size)| size), 0.75).map_or(rms, |upper| rms.min(BULK * upper))
    }

    pub fn largest(&self, weight: usize) -> f64 {
        self.gradients[weight]
            .iter()
            .filter(|value| value.is_finite())
            .fold(0.0, |largest, value| value.abs().max(largest))
    }
}

/// Unless a gradient was given, zeros stand in for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Given,
    /// Probes still tell whether there should be one.
    Missing,
    WrongShape,
}
