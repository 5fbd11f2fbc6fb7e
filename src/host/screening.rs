//! From a group's sums to a result on it. A group clears or is split; it never gives a fault.

use super::batch::Sums;
use super::digest::{Prediction, Reach};
use super::rule::Pairing;
use super::stencil::{Estimate, NoiseLaw, Rung};

/// The forwards from which one slope comes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Gauge {
    pub width: usize,
    /// A typical output's noise: what a probe that moves nothing may hide.
    pub idle_noise: f64,
}

impl Gauge {
    /// The step of each rung, over the probe's own.
    pub fn steps(self) -> &'static [f64] {
        &[1.0, 2.0, 4.0][..self.width]
    }

    /// The last rung is repeated where there are fewer than three.
    #[inline]
    pub fn rungs<'s>(self, law: &NoiseLaw, step: f64, sums: impl Fn(usize) -> &'s Sums, member: usize) -> [Rung; 3] {
        let steps = self.steps();
        let rung = |at: usize| law.rung(step * steps[at], sums(at), member);
        let second = rung(1);
        [rung(0), second, if steps.len() > 2 { rung(2) } else { second }]
    }

    /// `rounding` is how far the forward may move the input by rounding it.
    #[inline]
    pub fn estimate(self, law: &NoiseLaw, rungs: &[Rung; 3], rounding: f64) -> Estimate {
        let Self { width, idle_noise } = self;
        let idle = if rungs[0].has_moved() { 0.0 } else { idle_noise * law.amplitude / rungs[0].step };
        Estimate::from_rungs(&rungs[..width]).blurred(rounding / rungs[0].step).with_noise_at_least(idle)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct GroupResult {
    /// The largest residual over its threshold. Above one, the group is split.
    pub alarm: f64,
    /// The error in one member that would have raised the alarm.
    pub limit: f64,
    pub rough: bool,
    /// Whether curvature blurs it more than rounding does.
    pub curved: bool,
    /// Whether any output moved.
    pub moved: bool,
    /// Whether backward is not finite in some member.
    pub broken: bool,
}

/// The errors that must not split a group.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Harmless {
    /// A factor shared by all components.
    pub factor: f64,
    /// The relative size of errors that differ from component to component.
    pub scatter: f64,
    pub backward_noise: f64,
}

/// A group's slope under one weight, beside what the gradient predicts for it.
pub(crate) struct Showing {
    pub estimate: Estimate,
    pub sum: f64,
    pub size: f64,
    pub reach: Reach,
    pub amplitude: f64,
    pub is_lead: bool,
}

impl Harmless {
    pub fn weigh(&self, result: &mut GroupResult, Showing { estimate, sum, size, reach, amplitude, is_lead }: Showing) {
        let backward = self.backward_noise * amplitude * reach.squares.sqrt();
        let pairing = Pairing::new(
            [(self.factor * sum, backward + 5.0 * self.scatter * size), (estimate.slope, 1.5 * estimate.uncertainty())],
            0.0,
        );
        result.alarm = result.alarm.max(pairing.excess());
        result.broken |= !sum.is_finite();
        if is_lead {
            // The coarser trial counts: two errors may cancel in the finer one.
            let limit = (pairing.allowed() + pairing.gap().abs() + estimate.uncertainty() / 2.0) / reach.least;
            result.limit = result.limit.max(if limit.is_nan() { f64::INFINITY } else { limit });
            result.rough |= estimate.is_rough();
            result.curved |= estimate.roughness > 4.0 * estimate.noise;
        }
    }
}

/// All that it takes to rule on groups under one quad of weights.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Screening<'a> {
    /// A stencil must have three rungs.
    pub gauge: Gauge,
    pub laws: &'a [NoiseLaw],
    /// The lead weight's place in the quad, if it has one.
    pub lead: Option<usize>,
    pub harmless: Harmless,
}

impl Screening<'_> {
    /// The twin of `shaders/screen.wgsl`. `sums` are those of each rung.
    pub fn rule(&self, result: &mut GroupResult, step: f64, sums: &[Sums], prediction: &Prediction) {
        result.moved |= sums[1].moved > 0;
        for (member, law) in self.laws.iter().enumerate() {
            let estimate = self.gauge.estimate(law, &self.gauge.rungs(law, step, |rung| &sums[rung], member), 0.0);
            let ((sum, size), is_lead) = (prediction.under(member), self.lead == Some(member));
            let showing = Showing { estimate, sum, size, reach: prediction.reach, amplitude: law.amplitude, is_lead };
            self.harmless.weigh(result, showing);
        }
    }
}
