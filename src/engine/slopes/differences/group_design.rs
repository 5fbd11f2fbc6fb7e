//! Chooses how large groups are and how far they move, from the forward alone.

use std::ops::Range;

use super::lone::choose_lead;
use super::prober::{Measurement, Prober};
use super::step_search::search;
use crate::engine::budget::Measured;
use crate::engine::slopes::plan::partition;
use crate::host::batch::Probe;
use crate::host::digest::{Motion, Reach};
use crate::host::hash::spread_sample;
use crate::host::stats::{median, rms};
use crate::host::thresholds::{HEADROOM, Thresholds};

/// Groups take the three-rung stencil: the curvature of all their members adds up.
pub(crate) const WIDTH: usize = 3;
/// Each group moves along this many directions, in case two errors cancel along one.
pub(crate) const DRAWS: usize = 2;
/// What a limit finer than the one asked for may cost.
const CHEAP_FORWARDS: u64 = 200;
const FEWEST_GROUPS: usize = 4;
/// Up to this many groups at once come to the host. More are ruled on where their sums are.
pub(crate) const MOST_READ: usize = 2048;
/// Bounds the memory that such a screening takes.
pub(crate) const SCREENED_AT_ONCE: usize = 1 << 17;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Design {
    pub size: usize,
    pub step: f64,
    pub least_magnitude: f32,
    /// The limit that such groups reach, as a share of the gradient's RMS.
    limit: f64,
    /// That RMS, as a few of them show it.
    rms: f64,
}

impl Design {
    pub fn probe(&self, positions: Range<usize>) -> Probe {
        Probe { least_magnitude: self.least_magnitude, ..Probe::new(positions, self.step) }
    }

    pub fn groups(&self, prober: &Prober) -> Vec<Probe> {
        partition(0..prober.x.len(), prober.lanes.input.lane_size, self.size)
            .into_iter()
            .map(|run| self.probe(run))
            .collect()
    }

    pub fn cost(&self, prober: &Prober) -> u64 {
        let (size, lanes) = (prober.lanes.input.lane_size, prober.lanes.count);
        let groups =
            if self.size >= size { lanes.div_ceil(self.size / size) } else { lanes * size.div_ceil(self.size) };
        (2 * WIDTH * DRAWS * size.div_ceil(self.size).max(groups.div_ceil(SCREENED_AT_ONCE))) as u64
    }

    /// The largest groups that reach the limit, or else the best that `effort` forwards buy. `rounding` is
    /// backward's own, over the gradient's RMS.
    pub fn choose(prober: &mut Prober, thresholds: Thresholds, effort: u64, rounding: f64) -> Measured<Self> {
        let size = prober.x.len().div_ceil(prober.lanes.count.clamp(FEWEST_GROUPS, 8 * MOST_READ)).max(2);
        let step = prober.survey.relative_step(WIDTH);
        let first =
            Self { size, step: step * prober.survey.scale, least_magnitude: 0.0, limit: f64::INFINITY, rms: 0.0 };

        let mut best = first.tune(prober, thresholds)?;
        if let Some(least) = prober.survey.wide_from.filter(|_| best.limit > thresholds.aim) {
            let proportional =
                Self { step: step.min(1.0 / 16.0), least_magnitude: least as f32, ..best }.tune(prober, thresholds)?;
            if proportional.limit < best.limit {
                best = proportional;
            }
        }
        while best.limit > 0.6 * thresholds.aim && best.size > 2 {
            let finer = Self { size: (best.size / 4).max(2), ..best };
            if finer.cost(prober) > if best.limit > 0.6 * thresholds.asked { effort * 7 / 8 } else { CHEAP_FORWARDS } {
                break;
            }
            let finer = finer.tune(prober, thresholds)?;
            // Few groups give the RMS only roughly, which is no reason to stop short of the limit asked for.
            let gains_anyway = best.limit > thresholds.asked && finer.limit * finer.rms < 0.6 * best.limit * best.rms;
            if finer.limit > 0.8 * best.limit && !gains_anyway {
                break;
            }
            best = finer;
        }
        Ok(if prober.is_fine() { best.within_rounding(prober, thresholds, effort, rounding) } else { best })
    }

    /// Fine slopes have next to no noise. What is left is backward's rounding, which adds up in squares.
    fn within_rounding(mut self, prober: &Prober, thresholds: Thresholds, effort: u64, rounding: f64) -> Self {
        let limit = |design: &Self| 2.0 * rounding * (design.size as f64).sqrt();
        while limit(&self) > 0.6 * thresholds.aim && self.size > 2 {
            let finer = Self { size: (self.size * 2).div_ceil(3).min(self.size - 1), ..self };
            let is_free = finer.cost(prober) == self.cost(prober);
            if !is_free
                && (limit(&self) <= HEADROOM * thresholds.asked.min(4.0 * thresholds.aim)
                    || finer.cost(prober) > effort * 7 / 8)
            {
                break;
            }
            self = finer;
        }
        self
    }

    /// Searches the step on a few groups of this size.
    fn tune(self, prober: &mut Prober, thresholds: Thresholds) -> Measured<Self> {
        let groups = partition(0..prober.x.len(), prober.lanes.input.lane_size, self.size);
        let picks = spread_sample(prober.draw(), groups.len(), prober.lanes.count.clamp(3, 32));
        let draw = prober.draw();
        let probes: Vec<Probe> = picks.into_iter().map(|at| Probe { draw, ..self.probe(groups[at].clone()) }).collect();
        let first = prober.measure(&probes, WIDTH)?;
        choose_lead(prober, &first);
        let limit = |prober: &Prober, found: &Measurement, reach: &Reach| {
            3.0 * found.estimates[prober.lead].uncertainty() / reach.least
        };
        let reaches: Vec<Reach> = prober
            .x
            .predict(&[], &prober.lanes.input, &probes, Motion::Nominal)
            .wait()?
            .iter()
            .map(|found| found.reach)
            .collect();
        let goal = 0.4 * thresholds.aim * gradient_rms(prober, first.iter().zip(&reaches));
        let reach_of = |found: &Measurement| &reaches[probes.partition_point(|probe| probe.start < found.probe.start)];
        let some_moved = first.iter().any(|found| found.estimates[prober.lead].is_resolved());
        let tuned = search(prober, first, WIDTH, 5, |prober, found| {
            limit(prober, found, reach_of(found)) <= goal || (some_moved && !found.moved)
        })?;

        let moved = || tuned.iter().zip(&reaches).filter(|(found, _)| found.moved);
        let limit = median(moved().map(|(found, reach)| limit(prober, found, reach))).unwrap_or(f64::INFINITY);
        let step = median(moved().map(|(found, _)| found.probe.step())).unwrap_or(self.step);
        let rms = gradient_rms(prober, tuned.iter().zip(&reaches));
        let limit = limit / rms;
        tracing::debug!(size = self.size, step, limit, forwards = prober.responses.forwards(), "tuned");
        let limit = if tuned.iter().any(|found| found.moved) { limit.min(f64::MAX) } else { 0.0 };
        Ok(Self { step, limit, rms, ..self })
    }
}

/// Random signs make a group's squared slope an estimate of its members' summed squares.
pub(crate) fn gradient_rms<'a>(prober: &Prober, groups: impl Iterator<Item = (&'a Measurement, &'a Reach)>) -> f64 {
    let alike = |weight: &usize| {
        *weight == prober.lead || (prober.laws[*weight].in_squares && prober.laws[prober.lead].in_squares)
    };
    rms(groups.flat_map(|(found, reach)| {
        let estimates = (0..prober.laws.len()).filter(alike).map(|weight| found.estimates[weight]);
        estimates
            .filter(|estimate| estimate.roughness.is_finite())
            .map(|estimate| estimate.slope / reach.squares.sqrt())
    }))
}
