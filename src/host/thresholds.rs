//! What a check demands and allows in each precision. docs/method.md says how these are used.

use super::dtype::Dtype;

/// Limits are shares of the gradient's RMS.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Thresholds {
    /// The relative error that a right component may have: some thousand ulps in f32, where kernels take
    /// short cuts with constants and builtins, and a dozen or so in half precision.
    pub rel_tol: f64,
    /// The limit worth reaching where that is cheap: about what differences reach on a smooth op.
    pub aim: f64,
    /// The same where slopes are finer than this type, so that only backward's own rounding is left.
    pub fine_aim: f64,
    /// The limit worth real effort.
    pub asked: f64,
    /// The limit accepted where the forward allows no better, as a loss over many elements does not.
    pub tolerated: f64,
    /// A component is drowned under a limit of this many times its own size. Few halves are resolved that finely.
    pub drowning: f64,
    /// The share of components that may stay unchecked. Wide steps land on more kinks.
    pub max_unchecked: f64,
    /// The share of a value by which two runs may differ through rounding alone, as sums in another order do.
    pub rounding_share: f64,
    /// Steps that balance noise against curvature, over the scale on which the function bends: for a
    /// stencil of two steps, and of three. They are powers of two, so that moves are exact.
    pub steps: [f64; 2],
    /// How far a nudge goes, over the input's spread. Kinks that happen to cancel within one stencil must
    /// land elsewhere, and half precision's stencils are wide.
    pub nudge: f64,
    /// The error that counts at a special value, over the component's size. Backward rounds badly out there.
    pub gross_share: f64,
    /// The same under tangents, which leave only backward's own rounding.
    pub fine_gross_share: f64,
    /// What harmless errors may add up to when all elements move alike, over the largest components.
    pub tie_share: f64,
    /// The size of the cotangent that tests linearity. A large one exposes clipping, where the type has the range.
    pub mixture: f64,
    /// The largest special value, in standard deviations: past where `exp` overflows in the type.
    pub reach: f64,
    /// How near special values come to zero and to the ends of a range, over the spread: as near as a large draw does.
    pub near: &'static [f64],
    /// How many components' ladders confirm a shared factor. Noisy ones must be more.
    pub pooled: usize,
    /// What backward may lose to cancellation, as `1 − y²` does from a rounded `y`: in ulps of its large components.
    /// f32 builtins are good to a few ulps, while halves are rounded once.
    pub cancellation: f64,
    /// How near a plain difference must come to a tangent to validate it. One step seldom does better on
    /// a loss with many kinks.
    pub validating: f64,
    /// The ratio between the steps at which that is tried. Halves have few to choose from.
    pub step_ratio: f64,
}

const SINGLE: Thresholds = Thresholds {
    rel_tol: 1e-3,
    aim: 0.0025,
    fine_aim: 0.0025,
    asked: 0.01,
    tolerated: 0.25,
    drowning: 1.0,
    max_unchecked: 0.01,
    rounding_share: 0.008,
    steps: [1.0 / 128.0, 1.0 / 32.0],
    nudge: 1e-3,
    gross_share: 0.1,
    fine_gross_share: 0.1,
    tie_share: 0.02,
    mixture: 16.0,
    reach: 100.0,
    near: &[1.3e-2, 1.3e-3, 1.3e-5],
    pooled: 32,
    cancellation: 4.0,
    validating: 1.0 / 16.0,
    step_ratio: 8.0,
};

const DOUBLE: Thresholds = Thresholds {
    rel_tol: 1e-6,
    aim: 2e-6,
    fine_aim: 2e-6,
    asked: 1e-4,
    steps: [1.0 / 65_536.0, 1.0 / 1024.0],
    ..SINGLE
};

const HALF: Thresholds = Thresholds {
    rel_tol: 0.03,
    aim: 0.15,
    fine_aim: 0.02,
    asked: 0.5,
    tolerated: 0.5,
    drowning: 2.0,
    max_unchecked: 0.05,
    rounding_share: 0.25,
    steps: [0.125; 2],
    nudge: 1.0 / 16.0,
    gross_share: 0.5,
    fine_gross_share: 0.125,
    tie_share: 0.25,
    mixture: 1.0,
    reach: 16.0,
    near: &[1.3e-2],
    pooled: 64,
    cancellation: 0.5,
    validating: 0.25,
    step_ratio: 2.0,
};

const BRAIN: Thresholds = Thresholds {
    rel_tol: 0.1,
    aim: 0.4,
    fine_aim: 0.1,
    fine_gross_share: 0.25,
    asked: 1.0,
    tolerated: 1.0,
    drowning: 4.0,
    steps: [0.25; 2],
    ..HALF
};

impl Dtype {
    pub(crate) fn thresholds(self) -> &'static Thresholds {
        match self {
            Self::F64 => &DOUBLE,
            Self::F16 => &HALF,
            Self::Bf16 => &BRAIN,
            Self::F32 | Self::U32 | Self::I32 => &SINGLE,
        }
    }
}

/// How far past its uncertainty a component must be, to be a suspect.
pub(crate) const MARGIN: f64 = 2.0;
/// Among many estimates of zero, a few stray past [`MARGIN`]. None strays this far.
pub(crate) const CLEAR_MARGIN: f64 = 4.0;
/// Roughness of this many times the noise is a kink or a jump, even where the survey has missed most of the rounding.
pub(crate) const KINKED: f64 = 256.0;
/// The absolute tolerance, over `rel_tol` times the median component. It forgives cancellation in small ones.
pub(crate) const ABSOLUTE_SHARE: f64 = 0.1;
/// Plans aim this far inside a limit, since the reported one is the worst of many.
pub(crate) const HEADROOM: f64 = 0.8;
/// The RMS stands for the ordinary components while it is at most this many times their upper quartile.
pub(crate) const BULK: f64 = 16.0;
