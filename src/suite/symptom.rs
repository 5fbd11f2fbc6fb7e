//! How a known flaw shows. A finding that fits no symptom is a new flaw, in whichever input it is.

use crate::report::{Circumstance, Fault, Finding, InputReport, Kind};

#[derive(Debug, Clone, Copy)]
pub(super) enum Symptom {
    /// Any finding of this kind.
    Any(Kind),
    /// One that took this circumstance.
    Under(Kind, Circumstance),
    /// One that comes with a wrong component that fits.
    With(Kind, fn(&Fault) -> bool),
    /// One that leaves at most so many components unchecked.
    Leaves(Kind, usize),
    /// A race can show as anything. Other cases of the op must be free of it.
    Race,
    /// A mismatch of which every confirmed component fits. The worst are always among those.
    Values(fn(&Fault) -> bool),
}

impl Symptom {
    pub fn fits(self, finding: &Finding, input: &InputReport) -> bool {
        match self {
            Self::Any(kind) => finding.is(kind),
            Self::Under(kind, circumstance) => finding.is(kind) && finding.circumstance == Some(circumstance),
            Self::With(kind, fits) => finding.is(kind) && input.faults.iter().any(fits),
            Self::Leaves(kind, most) => finding.is(kind) && input.unchecked <= most,
            Self::Race => true,
            Self::Values(fits) => {
                finding.is(Kind::Mismatch) && input.faults.iter().filter(|fault| fault.analytic.is_finite()).all(fits)
            }
        }
    }
}

pub(super) const NAN: Symptom = Symptom::With(Kind::NonFinite, |fault| fault.analytic.is_nan());
pub(super) const INFINITE: Symptom = Symptom::With(Kind::NonFinite, |fault| fault.analytic.is_infinite());
pub(super) const NAN_AT_ZEROS: Symptom = Symptom::Under(Kind::NonFinite, Circumstance::Zeros);
pub(super) const NAN_FAR_OUT: Symptom = Symptom::Under(Kind::NonFinite, Circumstance::Unlikely);
pub(super) const SHAPE: Symptom = Symptom::Any(Kind::WrongShape);
pub(super) const TRANSPOSED: Symptom = Symptom::Under(Kind::Layout, Circumstance::Transposed);
pub(super) const STRIDED_COTANGENT: Symptom = Symptom::Under(Kind::Layout, Circumstance::StridedCotangent);
pub(super) const ZERO: Symptom = Symptom::Values(|fault| fault.analytic == 0.0);
pub(super) const ZERO_AT_A_POINT: Symptom = Symptom::With(Kind::WrongAtPoint, |fault| fault.analytic == 0.0);

/// For a flaw that scrambles the gradient. Other cases of the op must be free of it.
pub(super) const ANY_VALUES: Symptom = Symptom::Values(|_| true);
