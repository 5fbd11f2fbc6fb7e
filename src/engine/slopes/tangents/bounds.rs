//! How far a claim and a tangent may each be off. docs/method.md derives it.

use super::compare::{Answer, Weighed};
use crate::engine::signature::Slot;
use crate::engine::slopes::confirm::LONE_MARGIN;
use crate::engine::slopes::probed::Baseline;
use crate::host::dtype::Dtype;
use crate::host::rule::Pairing;
use crate::host::stats::median;
use crate::host::thresholds::{ABSOLUTE_SHARE, Thresholds};

/// The samples of this many members or more give their sum's error well, and need only half that margin.
const MANY_MEMBERS: u32 = 16;
/// An intended approximation, such as a polynomial `erf`, is off by up to this many times the rounding of its terms.
const APPROXIMATION: f64 = 256.0;
/// In its tail it keeps the error that it has elsewhere: some ulps of an ordinary component, up to a share of the slope.
const TAIL_ULPS: f64 = 4.0;
const TAIL_SHARE: f64 = 1.0 / 16.0;
/// A group's members share this much of one component's tolerance, for constants that are a few digits short.
const GROUP_TOLERANCE: f64 = 1.0 / 16.0;
/// An error that differs from group to group strays this many times its median.
const SCATTER_MARGIN: f64 = 7.5;
/// Below this, the factors of a product may have been flushed to zero.
const FLUSHED: f64 = 1e-30;

/// What an f16 loses where it is flushed, or has no tangent, below its normal range. The margin makes it two of those.
pub(crate) const FLUSHED_HALF: f64 = 2.0 / 16_384.0 / LONE_MARGIN;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) thresholds: Thresholds,
    /// The size of the ordinary components at the drawn point.
    pub(crate) typical: f64,
    /// What the smallest outputs may lose of their slopes, under a cotangent of one.
    pub(crate) flushed: f64,
    /// The error of storing a gradient, as a share of it.
    storage: f64,
    /// No component's error is taken to be less.
    pub(crate) least: f64,
    /// What a component is taken to be off by where that cannot be measured: a size, or a share of its own.
    pub(crate) unmeasured: [f64; 2],
    /// A factor that all components share, and the share by which they differ from group to group. Both are harmless.
    factor: f64,
    scatter: f64,
    /// The most that a group's slope is likely to be off, over its size. One group's two sides may round alike by chance.
    blur: f64,
}

impl Bounds {
    /// `unmeasured` is for a backward without shadows.
    pub(crate) fn new(thresholds: Thresholds, slot: &Slot, typical: f64, unmeasured: f64) -> Self {
        let least = (slot.grad_dtype.smallest_gap() / 4.0).max(FLUSHED * typical.min(1.0));
        // Each term of a sum in fixed point is cut to a step, which no shadow sees.
        let least = if slot.grad_step > 0.0 { least.max(slot.grad_step).max(4.0 * unmeasured) } else { least };
        Self {
            thresholds,
            typical,
            flushed: 0.0,
            storage: slot.grad_dtype.epsilon() / 4.0,
            least,
            unmeasured: [unmeasured, 0.0],
            factor: 1.0,
            scatter: 0.0,
            blur: 0.0,
        }
    }

    /// Far out, kernels rightly cut off slopes that are less than one ulp of an ordinary component.
    pub fn at_special_point(thresholds: Thresholds, slot: &Slot, baseline: &Baseline, precision: Dtype) -> Self {
        let typical = baseline.typical;
        let (bounds, share) =
            (Self::new(thresholds, slot, typical, baseline.noise / 4.0), thresholds.fine_gross_share / LONE_MARGIN);
        Self {
            least: bounds.least.max(precision.epsilon() * typical / LONE_MARGIN),
            flushed: if precision == Dtype::F16 { FLUSHED_HALF } else { 0.0 },
            unmeasured: [share * typical, share],
            ..bounds
        }
    }

    /// The most that an intended approximation excuses.
    pub(crate) fn approximation(&self) -> f64 {
        ABSOLUTE_SHARE * self.thresholds.rel_tol * self.typical
    }

    /// Backward's own error in what it predicts for a probe.
    pub(crate) fn rounding(&self, answer: &Answer, under: &Weighed) -> f64 {
        under
            .rounding
            .hypot(self.storage * under.size)
            .max(self.least.max(self.flushed * under.peak) * answer.reach.squares.sqrt())
    }

    pub(crate) fn pairing(&self, answer: &Answer, under: &Weighed) -> Pairing {
        let (rel_tol, rounding) = (self.thresholds.rel_tol, self.rounding(answer, under));
        if answer.is_lone() {
            let in_a_tail =
                (TAIL_ULPS * Dtype::F32.epsilon() * self.typical * under.amplitude).min(TAIL_SHARE * under.slope.abs());
            let approximation = (APPROXIMATION * rounding).max(in_a_tail).min(self.approximation() * under.amplitude);
            // A forward that cuts off a tail, which it could not show anyway, does not make backward wrong to keep it.
            let tail = if answer.has_moved { 0.0 } else { 4.0 * self.storage * self.typical * under.amplitude };
            return Pairing::new(
                [(under.claimed, LONE_MARGIN * rounding + approximation + tail), (under.slope, under.error())],
                rel_tol,
            );
        }
        // One error may reach all members, as that of a row's sum does, and a single sample of it be small by chance.
        let margin = match (under.is_well_sampled, answer.members < MANY_MEMBERS) {
            (false, _) => LONE_MARGIN * LONE_MARGIN / 2.0,
            (true, true) => LONE_MARGIN,
            (true, false) => LONE_MARGIN / 2.0,
        };
        let share = SCATTER_MARGIN * self.scatter + GROUP_TOLERANCE * rel_tol / f64::from(answer.members).sqrt();
        let claim = (self.factor * under.claimed, margin * rounding + share * under.size);
        Pairing::new([claim, (under.slope, under.error().max(self.blur * under.size))], 0.0)
    }

    pub(crate) fn residual(&self, answer: &Answer, under: &Weighed) -> f64 {
        self.pairing(answer, under).gap().abs()
    }

    pub(crate) fn allowed(&self, answer: &Answer, under: &Weighed) -> f64 {
        self.pairing(answer, under).allowed()
    }

    /// The weight under which a probe is furthest past what is allowed, and by what factor. What is not finite is
    /// judged by itself.
    pub(crate) fn excess(&self, answer: &Answer) -> Option<(usize, f64)> {
        let excesses = answer.under.iter().map(|under| self.pairing(answer, under).excess()).enumerate();
        let past = excesses.filter(|&(at, excess)| excess > 1.0 && answer.under[at].claimed.is_finite());
        // The case's own weights come first, since they are the ones that a user can repeat.
        past.reduce(|first, other| if other.1 > LONE_MARGIN * first.1 && first.1 < LONE_MARGIN { other } else { first })
    }

    /// The error in one member, beyond its relative tolerance, that would have been seen under a weight.
    pub(crate) fn limit(&self, answer: &Answer, at: usize) -> f64 {
        let under = &answer.under[at];
        let tolerated = if answer.is_lone() { self.thresholds.rel_tol * under.slope.abs() } else { 0.0 };
        let limit = (self.allowed(answer, under) - tolerated + self.residual(answer, under)) / answer.reach.least;
        if limit.is_nan() { f64::INFINITY } else { limit.max(self.approximation() * under.amplitude) }
    }

    pub(crate) fn certifies(&self, answer: &Answer) -> bool {
        answer.under.iter().any(|under| {
            let tolerated = self.thresholds.rel_tol * under.slope.abs();
            self.residual(answer, under).max(under.error()).max(self.rounding(answer, under)) < tolerated
        })
    }

    /// Learns what is harmless from medians, which a few wrong groups do not move.
    pub(crate) fn learn(&mut self, groups: &[Answer]) {
        let all = || groups.iter().flat_map(|answer| answer.under.iter().map(move |under| (answer, under)));
        let blurs =
            groups.iter().map(|answer| answer.under[0].error() / answer.under[0].size).filter(|blur| blur.is_finite());
        self.blur = (LONE_MARGIN / 2.0 * median(blurs).unwrap_or(0.0)).min(self.thresholds.rel_tol);
        let telling = || {
            all().filter(|(answer, under)| under.size > LONE_MARGIN * (self.rounding(answer, under) + under.error()))
        };
        let ratios = telling()
            .filter(|(_, under)| under.claimed.abs() > under.size / 2.0)
            .map(|(_, under)| under.slope / under.claimed);
        let fitted =
            median(ratios).filter(|factor| (factor - 1.0).abs() <= self.thresholds.rel_tol / 2.0).unwrap_or(1.0);
        let unexplained = |factor: f64| {
            let share = |(answer, under): (&Answer, &Weighed)| {
                ((under.slope - factor * under.claimed).abs() - self.rounding(answer, under) - under.error()).max(0.0)
                    / under.size
            };
            median(telling().map(share)).unwrap_or(0.0)
        };
        // Among few groups, the fit may rest on the one that is wrong.
        let factor = if unexplained(fitted) < unexplained(1.0) { fitted } else { 1.0 };
        (self.factor, self.scatter) = (factor, unexplained(factor).min(self.thresholds.rel_tol / 6.0));
    }
}
