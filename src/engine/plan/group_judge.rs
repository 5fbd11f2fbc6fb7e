//! Compares groups with what the gradient predicts for them. A group clears or is split; it never convicts.

use super::group_design::{DRAWS, Reach, WIDTH};
use crate::engine::claim::Claim;
use crate::engine::measure::{Measured, Measurement, Prober};
use crate::host::batch::Probe;
use crate::host::stats::median;
use crate::host::values::Values;

/// One group moved along one direction.
pub(crate) struct Trial {
    pub found: Measurement,
    pub reach: Reach,
    /// For each weight, `Σ aᵢvᵢ` and the root of `Σ (aᵢvᵢ)²`, with each member's own realized step.
    pub predictions: Vec<(f64, f64)>,
}

/// [`DRAWS`] trials of each group in turn.
pub(crate) fn run_trials(prober: &mut Prober, claim: &Claim, groups: &[Probe]) -> Measured<Vec<Trial>> {
    let draws = [(); DRAWS].map(|()| prober.draw());
    let probes: Vec<Probe> = groups.iter().flat_map(|group| draws.map(|draw| Probe { draw, ..*group })).collect();
    let measured = prober.measure(&probes, WIDTH)?;
    Ok(measured.into_iter().map(|found| Trial::predict(prober, &claim.gradients, found)).collect())
}

impl Trial {
    pub fn predict(prober: &Prober, gradients: &[Values], found: Measurement) -> Self {
        let mut reach = Reach::NONE;
        let mut predictions = vec![(0.0, 0.0); gradients.len()];
        for index in found.probe.positions().map(|position| prober.lanes.input.index(position)) {
            let gain = prober.realized_gain(&found.probe, index);
            reach = reach.with(gain);
            for ((sum, squares), gradient) in predictions.iter_mut().zip(gradients) {
                let term = gain * gradient.get(index);
                *sum += term;
                *squares += term * term;
            }
        }
        predictions.iter_mut().for_each(|(_, squares)| *squares = f64::sqrt(*squares));
        Self { found, reach, predictions }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct GroupRuling {
    /// The largest residual over its threshold. Above one, the group is split.
    pub alarm: f64,
    /// The error in one member that would have raised the alarm.
    pub limit: f64,
    pub rough: bool,
    /// Whether no output moved.
    pub flat: bool,
}

pub(crate) struct GroupJudge {
    /// A harmless factor shared by all components, which would otherwise split every group.
    factor: f64,
    /// The relative size of harmless errors that differ from component to component.
    scatter: f64,
    backward_noise: f64,
}

impl GroupJudge {
    /// Learns what is harmless from medians, which a few wrong groups do not move.
    pub fn new(prober: &Prober, claim: &Claim, rel_tol: f64, trials: &[Trial]) -> Self {
        let samples = || {
            let each = trials.iter().flat_map(|trial| trial.found.estimates.iter().zip(&trial.predictions));
            each.filter(|(estimate, (_, size))| *size > 4.0 * estimate.uncertainty())
        };
        let ratios = samples()
            .filter(|(_, (sum, size))| sum.abs() > size / 2.0)
            .map(|(estimate, (sum, _))| estimate.slope / sum);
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
        // One tangent's two sides may round alike by chance, so the other groups speak for it too.
        let two_sided =
            samples().filter(|_| prober.has_tangents()).map(|(estimate, (_, size))| estimate.roughness / size);
        let scatter = scatter.max(1.5 * median(two_sided).unwrap_or(0.0));
        let rounding = prober.slot().grad_dtype.epsilon() / 3.0;
        Self { factor, scatter: scatter.max(rounding), backward_noise: claim.noise.max(prober.cancellation) }
    }

    /// Rules on one group from all its trials.
    pub fn rule(&self, prober: &Prober, trials: &[Trial]) -> GroupRuling {
        let mut ruling =
            GroupRuling { alarm: 0.0, limit: 0.0, rough: false, flat: trials.iter().all(|trial| !trial.found.moved) };
        for Trial { found, reach, predictions } in trials {
            for (weight, (estimate, (sum, size))) in found.estimates.iter().zip(predictions).enumerate() {
                let backward = self.backward_noise * prober.laws[weight].amplitude * reach.squares.sqrt();
                let threshold = 1.5 * estimate.uncertainty() + backward + 5.0 * self.scatter * size;
                let residual = (estimate.slope - self.factor * sum).abs();
                ruling.alarm = ruling.alarm.max(residual / threshold);
                if weight == prober.lead {
                    // The coarser trial counts: two errors may cancel in the finer one.
                    let limit = (threshold + residual + estimate.uncertainty() / 2.0) / reach.least;
                    ruling.limit = ruling.limit.max(if limit.is_nan() { f64::INFINITY } else { limit });
                    ruling.rough |= estimate.is_rough();
                }
            }
        }
        ruling
    }
}
