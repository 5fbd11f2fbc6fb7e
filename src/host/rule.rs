//! The one rule by which a gradient is held against a slope. docs/method.md derives it.

use super::thresholds::ABSOLUTE_SHARE;

/// A value, and how far off it may rightly be.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bounded {
    pub value: f64,
    pub error: f64,
}

/// What backward claims for a probe, beside the forward's slope along it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pairing {
    pub claim: Bounded,
    pub slope: Bounded,
    /// Zero for a group, whose members' errors may cancel.
    pub rel_tol: f64,
}

impl Pairing {
    /// Each is a value and its error.
    pub fn new([claim, slope]: [(f64, f64); 2], rel_tol: f64) -> Self {
        let bounded = |(value, error)| Bounded { value, error };
        Self { claim: bounded(claim), slope: bounded(slope), rel_tol }
    }

    pub fn gap(&self) -> f64 {
        self.claim.value - self.slope.value
    }

    /// The tolerance is relative to the true slope, so that an error cannot widen its own.
    pub fn allowed(&self) -> f64 {
        (self.rel_tol * self.slope.value.abs()).max(self.claim.error) + self.slope.error
    }

    /// Above one, the two disagree.
    pub fn excess(&self) -> f64 {
        self.gap().abs() / self.allowed()
    }
}

/// For values of which neither is the truth, and for certifying.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
    /// Nothing of this magnitude or less is certified.
    pub floor: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fits {
    Yes,
    Unsure,
    No,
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
    pub fn rule(&self, analytic: f64, numeric: f64, uncertainty: f64) -> Fits {
        let magnitude = analytic.abs().max(numeric.abs());
        let difference = (analytic - numeric).abs();
        let allowed = self.relative * magnitude;
        if difference > self.bound(analytic, numeric, uncertainty) {
            Fits::No
        } else if magnitude > self.floor && difference <= allowed && uncertainty <= allowed {
            Fits::Yes
        } else {
            Fits::Unsure
        }
    }
}
