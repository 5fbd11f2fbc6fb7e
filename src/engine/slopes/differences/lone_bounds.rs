//! How far one component may be from its difference, under every weight.

use super::prober::{Measurement, Prober};
use crate::engine::claim::Claim;
use crate::host::dtype::Dtype;
use crate::host::rule::{Fits, Pairing, Tolerance};
use crate::host::stats::median;
use crate::host::stencil::Estimate;
use crate::host::thresholds::{HEADROOM, MARGIN, Thresholds};

pub(crate) struct LoneBounds<'a> {
    pub claim: &'a Claim,
    pub thresholds: Thresholds,
    pub lead: usize,
    pub tolerances: Vec<Tolerance>,
    pub amplitudes: Vec<f64>,
    /// The root mean square of the numeric gradient under the lead weight.
    pub rms: f64,
    /// The same, without the few huge components that may make up most of it.
    pub bulk: f64,
    /// What backward may be off by in any component, under a weight of amplitude one.
    pub rounding: f64,
}

/// Saturated outputs hide terms of up to this many times the largest component.
const MOST_CANCELLED: f64 = 16.0;

/// Differences are too coarse to see backward's cancellation, but finer slopes must allow for it.
pub(crate) fn backward_rounding(prober: &Prober, claim: &Claim, bulk: f64) -> f64 {
    if !prober.is_fine() {
        // A small component may be the difference of two terms that are as large as any.
        let largest = claim.largest(prober.lead) / prober.laws[prober.lead].amplitude;
        let terms = prober.saturation().min(MOST_CANCELLED * largest).max(largest);
        return claim.noise.max(Dtype::F32.epsilon().min(prober.slot().grad_dtype.epsilon()) * terms);
    }
    let precision = prober.signature.precision(prober.input);
    let mut large = claim.largest(prober.lead).min(4.0 * bulk) / prober.laws[prober.lead].amplitude;
    if precision.is_half() {
        large = large.max(prober.saturation());
    }
    claim
        .noise
        .max(precision.thresholds().cancellation * precision.epsilon() * large)
        .max(prober.slot().grad_dtype.smallest_gap())
}

/// How far a component is beyond its rejection bound, and under which weight.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Excess {
    pub weight: usize,
    pub difference: f64,
    pub over_bound: f64,
}

impl<'a> LoneBounds<'a> {
    /// Takes its scale from lone measurements, never from the claim.
    pub fn new(prober: &Prober, claim: &'a Claim, thresholds: Thresholds, measured: &[Measurement], rms: f64) -> Self {
        let typical = |weight: usize| {
            let resolved = measured.iter().map(|found| found.estimates[weight]).filter(Estimate::is_resolved);
            median(resolved.map(|estimate| estimate.slope.abs()))
        };
        let amplitudes: Vec<f64> = prober.laws.iter().map(|law| law.amplitude).collect();
        // With nothing resolved, only a gradient that is large for outputs of this size can be refuted.
        let unseen = 10.0 * prober.output_size / prober.survey.natural_step(0.0);
        let bulk = claim.bulk(prober.lead, rms);
        let lead =
            typical(prober.lead).or((rms > 0.0).then_some(bulk)).map_or(unseen, |size| size / amplitudes[prober.lead]);
        let tolerance = |weight| {
            Tolerance::scaled(thresholds.rel_tol, typical(weight).unwrap_or(0.0).max(lead * amplitudes[weight]))
        };
        Self {
            claim,
            thresholds,
            lead: prober.lead,
            tolerances: (0..amplitudes.len()).map(tolerance).collect(),
            amplitudes,
            rms,
            bulk,
            rounding: backward_rounding(prober, claim, bulk),
        }
    }

    pub fn analytic(&self, weight: usize, index: usize) -> f64 {
        self.claim.gradients[weight].get(index)
    }

    /// The forward's uncertainty and the backward's together.
    pub fn uncertainty(&self, weight: usize, estimate: &Estimate) -> f64 {
        estimate.uncertainty() + self.rounding * self.amplitudes[weight]
    }

    /// The weights under which a component is rejected, with `margin` times its uncertainty allowed.
    pub fn rejections(&self, index: usize, estimates: &[Estimate], margin: f64) -> impl Iterator<Item = Excess> {
        estimates.iter().enumerate().filter_map(move |(weight, estimate)| {
            let (analytic, tolerance) = (self.analytic(weight, index), self.tolerances[weight]);
            let claim = (analytic, tolerance.absolute + margin * self.rounding * self.amplitudes[weight]);
            let pairing = Pairing::new([claim, (estimate.slope, margin * estimate.uncertainty())], tolerance.relative);
            // What is not finite is judged by itself.
            (pairing.excess() > 1.0 && analytic.is_finite()).then(|| Excess {
                weight,
                difference: pairing.gap().abs(),
                over_bound: pairing.excess(),
            })
        })
    }

    /// The first weight that rejects a component with the margin that a mismatch needs.
    pub fn excess(&self, index: usize, estimates: &[Estimate]) -> Option<Excess> {
        self.rejections(index, estimates, MARGIN)
            .reduce(|first, other| if other.over_bound > 8.0 * first.over_bound { other } else { first })
    }

    /// The analytic value and the estimate under each weight, for pooling.
    pub fn pairs(&self, index: usize, estimates: &[Estimate]) -> impl Iterator<Item = (f64, Estimate)> {
        estimates.iter().enumerate().map(move |(weight, estimate)| (self.analytic(weight, index), *estimate))
    }

    pub fn certifies(&self, index: usize, estimates: &[Estimate]) -> bool {
        estimates.iter().enumerate().any(|(weight, estimate)| {
            self.tolerances[weight].rule(
                self.analytic(weight, index),
                estimate.slope,
                self.uncertainty(weight, estimate),
            ) == Fits::Yes
        })
    }

    /// The error that a lone probe with this estimate shows, if the claim were otherwise exact.
    pub fn resolution(&self, estimate: &Estimate) -> f64 {
        self.tolerances[self.lead].absolute + MARGIN * self.uncertainty(self.lead, estimate)
    }

    /// The detection limit of one component: an error may first have to undo the present difference.
    pub fn limit(&self, index: usize, estimates: &[Estimate]) -> f64 {
        let estimate = &estimates[self.lead];
        self.resolution(estimate) + (self.analytic(self.lead, index) - estimate.slope).abs()
    }

    /// The limit above which one result stands out from results whose typical limit is `typical`.
    pub fn acceptable_limit(&self, typical: f64) -> f64 {
        let Thresholds { aim, asked, tolerated, .. } = self.thresholds;
        let ceiling =
            [asked, tolerated].into_iter().map(|share| HEADROOM * share * self.bulk).find(|&ceiling| typical < ceiling);
        (2.0 * typical).max(HEADROOM * aim * self.bulk).min(ceiling.unwrap_or(f64::INFINITY))
    }
}
