//! Moves each probe's step toward its least uncertainty, judging by the forward alone.

use super::prober::{Measurement, Prober};
use crate::engine::budget::Measured;
use crate::host::dtype::binade;
use crate::host::stencil::Estimate;

/// How far past its natural step a probe may go, while its response keeps growing.
const REACH: f64 = 2048.0;

struct StepSearch {
    best: Measurement,
    /// The smallest step so far, with its estimate.
    lowest: (f64, Estimate),
    tried: Vec<f32>,
}

impl StepSearch {
    fn next_step(&self, prober: &Prober, width: usize) -> Option<f64> {
        let best = self.best.estimates[prober.lead];
        let (best_step, last_step) = (self.best.probe.step(), f64::from(self.tried[self.tried.len() - 1]));
        let range = prober.step_range(&self.best.probe);
        let half = prober.survey.precision.is_half();
        let (lowest_step, lowest) = self.lowest;
        let longer = (4.0 * best_step).min(range.end);
        let order = if width == 2 { 3.0 } else { 5.0 };
        let descent = binade(1.5 * (lowest.roughness / (4.0 * lowest.noise)).powf(1.0 / order)).clamp(2.0, 16.0);
        // Kinks that lie closer together than the step, as in a sort, look like a jump until a step fits between them.
        let may_be_crowded = lowest.is_kinked()
            && !lowest.is_resolved()
            && !best.is_resolved()
            && lowest_step > range.start
            && 6.0 * descent * lowest.noise < best.uncertainty();
        let step = if lowest.is_rough()
            && !may_be_crowded
            && lowest.roughness > 1.5 * best.roughness
            && longer > best_step
            && !self.tried.contains(&(longer as f32))
        {
            // Roughness that grows as the step shrinks is a jump, or rounding that the survey missed.
            longer
        } else if lowest.is_rough() && best_step <= f64::from(self.tried[0]) && lowest_step > range.start {
            // A kink stays rough until the step is past it, so this goes on without any gain.
            lowest_step / descent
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
        if found.probe.step() < self.lowest.0 {
            self.lowest = (found.probe.step(), new);
        }
        self.tried.push(found.probe.step);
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
    let begin = |first: Measurement| StepSearch {
        tried: vec![first.probe.step],
        lowest: (first.probe.step(), first.estimates[prober.lead]),
        best: first,
    };
    let mut searches: Vec<StepSearch> = start.into_iter().map(begin).collect();
    for _ in 0..rounds {
        let open = searches.iter().enumerate().filter(|(_, tried)| !good_enough(prober, &tried.best));
        let next =
            |(at, tried): (usize, &StepSearch)| Some((at, tried.best.probe.with_step(tried.next_step(prober, width)?)));
        let (places, probes): (Vec<_>, Vec<_>) = open.filter_map(next).unzip();
        if probes.is_empty() {
            break;
        }
        for (at, found) in places.into_iter().zip(prober.measure(&probes, width)?) {
            searches[at].record(found, prober.lead);
        }
    }
    Ok(searches.into_iter().map(|tried| tried.best).collect())
}
