//! The three-way rule that every comparison goes through.

use super::thresholds::ABSOLUTE_SHARE;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
    /// Nothing of this magnitude or less is certified.
    pub floor: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ruling {
    Pass,
    Abstain,
    Mismatch,
}

impl Tolerance {
    /// Additive terms that follow the gradient's median magnitude, so that one huge element hides nothing.
    pub fn scaled(relative: f64, median: f64) -> Self {
        let absolute = ABSOLUTE_SHARE * relative * median;
        Self { relative, absolute, floor: 2.0 * absolute }
    }

    /// The difference above which a pair is rejected.
    pub fn bound(&self, analytic: f64, numeric: f64, uncertainty: f64) -> f64 {
        self.absolute + self.relative * analytic.abs().max(numeric.abs()) + uncertainty
    }

    /// Additive terms may excuse a difference. Only the relative term certifies.
    pub fn rule(&self, analytic: f64, numeric: f64, uncertainty: f64) -> Ruling {
        let magnitude = analytic.abs().max(numeric.abs());
        let difference = (analytic - numeric).abs();
        let allowed = self.relative * magnitude;
        if difference > self.bound(analytic, numeric, uncertainty) {
            Ruling::Mismatch
        } else if magnitude > self.floor && difference <= allowed && uncertainty <= allowed {
            Ruling::Pass
        } else {
            Ruling::Abstain
        }
    }
}
