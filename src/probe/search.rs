//! Moves each probe's step toward its least uncertainty, judging by the forward alone.

use super::oracle::Measured;
use super::prober::{Measurement, Prober};
use crate::host::dtype::binade;
use crate::host::stencil::Estimate;

/// How far past its natural step a probe may go, while its response keeps growing.
const REACH: f64 = 2048.0;

struct Hunt {
    best: Measurement,
    last: Measurement,
    tried: Vec<f32>,
}

impl Hunt {
    fn next_step(&self, prober: &Prober, width: usize) -> Option<f64> {
        let [best, last] = [&self.best, &self.last].map(|measurement| measurement.estimates[prober.lead]);
        let [best_step, last_step] = [&self.best, &self.last].map(|measurement| measurement.probe.step());
        let range = prober.step_range(&self.best.probe);
        let half = prober.survey.precision.is_half();
        let step = if last_step <= best_step && last.is_rough() {
            // A kink stays rough until the step is past it, so this goes on without any gain.
            let order = if width == 2 { 3.0 } else { 5.0 };
            last_step / binade(1.5 * (last.roughness / (4.0 * last.noise)).powf(1.0 / order)).clamp(2.0, 16.0)
        } else if last_step != best_step {
            // The last move overshot: try halfway, once.
            if last_step > best_step { 2.0 * best_step } else { best_step / 2.0 }
        } else if best.roughness <= 4.0 * best.noise {
            let longest = if self.best.stands_out && prober.takes_long_steps() { REACH * range.end } else { range.end };
            (best_step * if half && best.is_resolved() { 2.0 } else { 4.0 }).min(longest.max(best_step))
        } else {
            best_step / 2.0
        };
        Some(step.max(range.start)).filter(|&step| !self.tried.contains(&(step as f32)))
    }

    fn record(&mut self, found: Measurement, lead: usize) {
        let (new, old): (Estimate, Estimate) = (found.estimates[lead], self.best.estimates[lead]);
        let finer = new.uncertainty() < old.uncertainty();
        // Where two steps disagree, the smaller is believed.
        let better = if new.agrees_with(&old) { finer } else { found.probe.step < self.best.probe.step };
        if better || (!old.uncertainty().is_finite() && found.probe.step < self.best.probe.step) {
            self.best = found.clone();
        }
        self.tried.push(found.probe.step);
        self.last = found;
    }
}

/// Measures again, for up to `rounds` rounds, whatever is not yet `good_enough`.
pub(crate) fn search(
    prober: &mut Prober,
    start: Vec<Measurement>,
    width: usize,
    rounds: usize,
    good_enough: impl Fn(&Prober, &Measurement) -> bool,
) -> Measured<Vec<Measurement>> {
    let begin = |first: Measurement| Hunt { tried: vec![first.probe.step], last: first.clone(), best: first };
    let mut hunts: Vec<Hunt> = start.into_iter().map(begin).collect();
    for _ in 0..rounds {
        let open = hunts.iter().enumerate().filter(|(_, hunt)| !good_enough(prober, &hunt.best));
        let next = |(at, hunt): (usize, &Hunt)| Some((at, hunt.best.probe.with_step(hunt.next_step(prober, width)?)));
        let (places, probes): (Vec<_>, Vec<_>) = open.filter_map(next).unzip();
        if probes.is_empty() {
            break;
        }
        for (at, found) in places.into_iter().zip(prober.measure(&probes, width)?) {
            hunts[at].record(found, prober.lead);
        }
    }
    Ok(hunts.into_iter().map(|hunt| hunt.best).collect())
}
