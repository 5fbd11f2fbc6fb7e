//! Compares groups with what the gradient predicts for them, and learns from the first which errors are harmless.

use super::group_design::WIDTH;
use super::prober::{Measurement, Prober};
use crate::engine::budget::Measured;
use crate::engine::claim::Claim;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::host::batch::Probe;
use crate::host::digest::{Motion, Reach};
use crate::host::screening::{GroupResult, Harmless, Showing};
use crate::host::stats::median;

/// One group moved along one direction.
pub(crate) struct GroupProbe {
    pub found: Measurement,
    pub reach: Reach,
    /// For each weight, `Σ aᵢvᵢ` and the root of `Σ (aᵢvᵢ)²`, with each member's own realized step.
    pub predictions: Vec<(f64, f64)>,
}

/// A one of each group in turn along each of the `draws`.
pub(crate) fn probe_each(
    prober: &mut Prober,
    claim: &Claim,
    groups: &[Probe],
    draws: &[u32],
) -> Measured<Vec<GroupProbe>> {
    let probes: Vec<Probe> =
        groups.iter().flat_map(|group| draws.iter().map(|&draw| Probe { draw, ..*group })).collect();
    let measured = prober.measure(&probes, WIDTH)?;
    GroupProbe::predict(prober, &claim.tensors(), measured)
}

impl GroupProbe {
    pub fn predict(prober: &Prober, gradients: &[Tensor], measured: Vec<Measurement>) -> Measured<Vec<Self>> {
        let (probes, motion): (Vec<Probe>, _) = (measured.iter().map(|found| found.probe).collect(), Motion::Realized);
        let quads =
            ticket::all(gradients.chunks(4).map(|quad| prober.x.predict(quad, &prober.lanes.input, &probes, motion)))
                .wait()?;
        let one = |(at, found): (usize, Measurement)| Self {
            found,
            reach: quads[0][at].reach,
            predictions: (0..gradients.len()).map(|weight| quads[weight / 4][at].under(weight % 4)).collect(),
        };
        Ok(measured.into_iter().enumerate().map(one).collect())
    }
}

/// Learns what is harmless from medians, which a few wrong groups do not move.
pub(crate) fn harmless(prober: &Prober, claim: &Claim, rel_tol: f64, probed: &[GroupProbe]) -> Harmless {
    let samples = || {
        let each = probed.iter().flat_map(|one| one.found.estimates.iter().zip(&one.predictions));
        each.filter(|(estimate, (_, size))| *size > 4.0 * estimate.uncertainty())
    };
    let ratios =
        samples().filter(|(_, (sum, size))| sum.abs() > size / 2.0).map(|(estimate, (sum, _))| estimate.slope / sum);
    let fitted = median(ratios).filter(|factor| (factor - 1.0).abs() <= rel_tol / 2.0).unwrap_or(1.0);
    let unexplained = |factor: f64| {
        let shares = samples().map(|(estimate, (sum, size))| {
            ((estimate.slope - factor * sum).abs() - estimate.uncertainty() / 2.0).max(0.0) / size
        });
        median(shares).unwrap_or(0.0)
    };
    // Among few groups, the fit may rest on the one that is wrong.
    let factor = if unexplained(fitted) < unexplained(1.0) { fitted } else { 1.0 };
    let scatter = (1.5 * unexplained(factor)).min(rel_tol / 4.0);

    let rounding = prober.slot().grad_dtype.epsilon() / 3.0;
    Harmless { factor, scatter: scatter.max(rounding), backward_noise: claim.noise }
}

/// Rules on one group from all its probed.
pub(crate) fn rule(prober: &Prober, harmless: &Harmless, probed: &[GroupProbe]) -> GroupResult {
    let mut result = GroupResult { moved: probed.iter().any(|one| one.found.moved), ..GroupResult::default() };
    for GroupProbe { found, reach, predictions } in probed {
        for (weight, (&estimate, &(sum, size))) in found.estimates.iter().zip(predictions).enumerate() {
            let (amplitude, is_lead) = (prober.laws[weight].amplitude, weight == prober.lead);
            harmless.weigh(&mut result, Showing { estimate, sum, size, reach: *reach, amplitude, is_lead });
        }
    }
    result
}
