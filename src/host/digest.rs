//! The few numbers that stand for a whole tensor, where the tensor itself stays on the device.

use super::batch::Tally;

/// The elements that one [`Summary`] from the device covers.
pub(crate) const BLOCK: usize = 1 << 14;
/// The most differing elements that a [`Contrast`] names.
pub(crate) const EXAMPLES: usize = 128;
/// The bins of a histogram, which has fewer edges than this.
pub(crate) const BINS: usize = 128;

/// All but `non_finite` and `len` is of the finite elements alone.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Summary {
    pub len: usize,
    pub zeros: usize,
    pub non_finite: usize,
    pub squares: f64,
    pub lowest: f64,
    pub highest: f64,
    /// The least magnitude that is not zero.
    pub least: f64,
}

impl Summary {
    pub const EMPTY: Self = Self {
        len: 0,
        zeros: 0,
        non_finite: 0,
        squares: 0.0,
        lowest: f64::INFINITY,
        highest: f64::NEG_INFINITY,
        least: f64::INFINITY,
    };

    #[must_use]
    pub fn joined(self, other: &Self) -> Self {
        Self {
            len: self.len + other.len,
            zeros: self.zeros + other.zeros,
            non_finite: self.non_finite + other.non_finite,
            squares: self.squares + other.squares,
            lowest: self.lowest.min(other.lowest),
            highest: self.highest.max(other.highest),
            least: self.least.min(other.least),
        }
    }

    pub fn rms(&self) -> f64 {
        (self.squares / (self.len - self.non_finite).max(1) as f64).sqrt()
    }

    pub fn largest(&self) -> f64 {
        self.highest.max(-self.lowest).max(0.0)
    }
}

/// What a gradient should be: a sum of multiples of two others, to within rounding.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Likeness {
    pub factors: [f64; 2],
    /// Rounding is this share of the two parts' magnitudes and `typical` together.
    pub share: f64,
    pub typical: f64,
    /// Elements whose parts are larger than this are not judged.
    pub ceiling: f64,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Contrast {
    pub differing: usize,
    /// Elements whose bits are not those of the first of the two.
    pub changed: usize,
    /// Differing elements that are not finite.
    pub broken: Tally,
    /// Ascending. A hash puts each differing element in one of [`EXAMPLES`] classes, and these are the first of each.
    pub examples: Vec<usize>,
}

/// How far a group's members move per step.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reach {
    /// The member that moves least sets the group's detection limit.
    pub least: f64,
    pub squares: f64,
}

/// What four gradients predict for one probe.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Prediction {
    /// `Σ aᵢvᵢ`, which is not finite if some `aᵢ` is not.
    pub sums: [f64; 4],
    /// `Σ (aᵢvᵢ)²`.
    pub squares: [f64; 4],
    pub reach: Reach,
}

impl Prediction {
    pub const NONE: Self =
        Self { sums: [0.0; 4], squares: [0.0; 4], reach: Reach { least: f64::INFINITY, squares: 0.0 } };

    #[must_use]
    pub fn joined(self, other: Self) -> Self {
        Self {
            sums: std::array::from_fn(|at| self.sums[at] + other.sums[at]),
            squares: std::array::from_fn(|at| self.squares[at] + other.squares[at]),
            reach: Reach {
                least: self.reach.least.min(other.reach.least),
                squares: self.reach.squares + other.reach.squares,
            },
        }
    }

    /// One gradient's sum, and the size that its rounding follows.
    pub fn under(&self, member: usize) -> (f64, f64) {
        (self.sums[member], self.squares[member].sqrt())
    }
}

/// Which `v` a prediction is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Motion {
    /// The probe's own gains, as tangents take them.
    Nominal,
    /// What the stored elements really move by in a stencil.
    Realized,
}
