//! The strict verdict of the classic interface. These types are frozen.

/// What a comparison showed, for one component or for a whole gradient.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// The two gradients agree, and are large enough for that to mean something.
    Pass,
    /// They differ by more than every allowance.
    Mismatch,
    /// The comparison shows neither.
    Unchecked(UncheckedReason),
    /// There was nothing valid to compare.
    Invalid {
        /// Where the bad value arose.
        stage: Stage,
        /// What was wrong with it.
        reason: InvalidReason,
    },
    /// The gradients differ in length, or are empty.
    StructuralMismatch,
}

impl Verdict {
    /// The graver of two verdicts, and `self` if they are equally grave.
    #[must_use]
    pub fn combine(self, other: Self) -> Self {
        if other.gravity() > self.gravity() { other } else { self }
    }

    /// Whether this is [`Verdict::Pass`].
    pub fn is_pass(&self) -> bool {
        *self == Self::Pass
    }

    fn gravity(&self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Unchecked(_) => 1,
            Self::Mismatch => 2,
            Self::Invalid { .. } => 3,
            Self::StructuralMismatch => 4,
        }
    }

    /// The spelling in JSON reports.
    pub(crate) fn key(&self) -> &'static str {
        ["pass", "unchecked", "mismatch", "invalid", "structural_mismatch"][usize::from(self.gravity())]
    }
}

/// Why a comparison abstained.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum UncheckedReason {
    /// Too small to certify, and too close to reject.
    AmbiguousAtFloor,
    /// The forward's rounding hides the derivative.
    BelowResolution,
    /// The forward has a kink or a jump there.
    NonSmooth,
    /// The framework made the layout dense before the op saw it.
    LayoutUnreachable,
    /// Estimates at different steps contradict each other.
    NumericalInstability,
    /// Only some components were passed or rejected.
    Partial {
        /// How many were.
        checked: u32,
        /// How many there are.
        total: u32,
    },
}

/// The part of a check that produced an invalid value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The data given.
    Input,
    /// The unperturbed forward pass.
    Forward,
    /// The backward pass.
    Analytic,
    /// A finite difference.
    Probe,
    /// The tolerances or the step.
    Comparator,
    /// A negative control.
    Calibration,
}

/// What made a value invalid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InvalidReason {
    /// It is NaN or infinite.
    NonFinite,
    /// The step vanishes when it is added to the input.
    Unrepresentable,
}
