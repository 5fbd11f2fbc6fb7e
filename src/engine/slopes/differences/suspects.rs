//! Puts suspects through their whole ladder, alone and on the user's own forward.

use super::ladders::readings;
use super::lone_bounds::{Excess, LoneBounds};
use super::prober::{Measurement, Prober};
use crate::engine::budget::Measured;
use crate::engine::slopes::coverage::{Coverage, Mismatch};
use crate::engine::slopes::statuses::{Mark, Status};
use crate::host::pooling::Fit;
use crate::host::reading::Reading;
use crate::host::stencil::{Estimate, NoiseLaw};

/// Half precision cannot step past nearby kinks, and several may cancel under one weight; there, what
/// is rough under one random weight counts under all.
fn best_estimates(prober: &Prober, readings: &[Reading]) -> Vec<Estimate> {
    let estimate = |(reading, law): (&Reading, &NoiseLaw)| {
        let peers =
            readings.iter().zip(&prober.laws).filter(|(_, law)| law.in_squares && prober.survey.precision.is_half());
        let at_same_step =
            peers.flat_map(|(peer, _)| &peer.stencils).filter(|stencil| stencil.step == reading.best.step);
        let shared = at_same_step
            .filter(|stencil| stencil.estimate.is_rough())
            .map(|stencil| law.amplitude * stencil.estimate.roughness);
        Estimate { roughness: shared.fold(reading.best.estimate.roughness, f64::max), ..reading.best.estimate }
    };
    readings.iter().zip(&prober.laws).map(estimate).collect()
}

fn mismatch(prober: &Prober, bounds: &LoneBounds, index: usize, weight: usize, reading: &Reading) -> Mismatch {
    Mismatch {
        index,
        weight,
        weight_name: prober.weights.name(weight),
        analytic: bounds.analytic(weight, index),
        numeric: reading.best.estimate.slope,
        uncertainty: bounds.uncertainty(weight, &reading.best.estimate),
        flat: !reading.best.moved,
        ladder: reading.rungs(),
    }
}

/// Enters a component that nothing rejects.
pub(crate) fn enter_unrejected(bounds: &LoneBounds, coverage: &mut Coverage, index: usize, estimates: &[Estimate]) {
    let Mark { status, limit } = mark_unrejected(bounds, coverage, index, estimates);
    coverage.statuses.set(index, status, limit);
}

/// Enters all but its mark, which it returns.
pub(crate) fn mark_unrejected(
    bounds: &LoneBounds,
    coverage: &mut Coverage,
    index: usize,
    estimates: &[Estimate],
) -> Mark {
    let limit = bounds.limit(index, estimates);
    let status = if bounds.certifies(index, estimates) {
        Status::Certified
    } else if limit.is_nan() || (estimates[bounds.lead].is_rough() && limit > bounds.thresholds.asked * bounds.rms) {
        Status::Rough
    } else {
        Status::Cleared
    };
    coverage.keep_lone(index, estimates, true);
    let (analytic, estimate) = (bounds.analytic(bounds.lead, index), &estimates[bounds.lead]);
    coverage.weigh_tiny(index, analytic, estimate);
    let gap = (analytic - estimate.slope).abs() + estimate.uncertainty();
    if analytic.abs() < limit && gap < bounds.thresholds.rel_tol * analytic.abs() {
        coverage.tiny_and_right.insert(index);
    }
    Mark { status, limit }
}

pub(crate) struct Suspect {
    pub index: usize,
    pub excess: Excess,
    pub screening: Measurement,
}

/// Confirms the worst suspects. Once one is a mismatch, the rest stand on their lone probes; until
/// then each gets its ladder, as far as `effort` forwards go.
pub(crate) fn try_suspects(
    prober: &mut Prober,
    bounds: &LoneBounds,
    coverage: &mut Coverage,
    mut suspects: Vec<Suspect>,
    effort: u64,
) -> Measured<()> {
    suspects.sort_by(|a, b| b.excess.difference.total_cmp(&a.excess.difference));
    for suspect in &suspects {
        coverage.statuses.set(
            suspect.index,
            Status::Suspected,
            bounds.resolution(&suspect.screening.estimates[bounds.lead]),
        );
    }
    let worth_confirming = if effort > 2000 { 5 } else { 3 };
    let give_up_at = prober.responses.forwards() + 2 * effort;
    let mut waiting = suspects.as_slice();
    let mut chunk_size = worth_confirming - coverage.mismatches.len().min(worth_confirming);
    while chunk_size > 0 && !waiting.is_empty() && prober.responses.forwards() < give_up_at {
        let (chunk, rest) = waiting.split_at(chunk_size.min(waiting.len()));
        let indices: Vec<usize> = chunk.iter().map(|suspect| suspect.index).collect();
        for (suspect, readings) in chunk.iter().zip(readings(prober, &indices)?) {
            try_one(prober, bounds, coverage, suspect, &readings);
        }
        waiting = rest;
        chunk_size = if coverage.mismatches.is_empty() && !coverage.lanes_leak { (2 * chunk_size).min(32) } else { 0 };
    }
    // Where ladders cleared most, the screening is not to be trusted with the rest.
    if 2 * coverage.mismatches.len() >= (suspects.len() - waiting.len()).max(1) {
        for suspect in waiting {
            coverage.statuses.move_to(suspect.index, Status::Mismatched);
            coverage.keep_lone(suspect.index, &suspect.screening.estimates, false);
        }
    }
    Ok(())
}

fn try_one(prober: &Prober, bounds: &LoneBounds, coverage: &mut Coverage, suspect: &Suspect, readings: &[Reading]) {
    let index = suspect.index;
    let estimates = best_estimates(prober, readings);
    let limit = bounds.limit(index, &estimates);
    // Half precision cannot tell many small kinks from rounding, so a slight excess needs a wider margin.
    let convinces = |excess: &Excess| {
        let is_gross = excess.difference > estimates[excess.weight].slope.abs() / 2.0;
        !prober.survey.precision.is_half() || is_gross || bounds.rejections(index, &estimates, 3.0).next().is_some()
    };
    let Some(Excess { weight, .. }) = bounds.excess(index, &estimates).filter(convinces) else {
        let sharp = 16.0 * estimates[suspect.excess.weight].uncertainty() < suspect.excess.difference;
        coverage.lanes_leak |=
            sharp && prober.lanes.count > 1 && suspect.excess.difference > bounds.thresholds.aim * bounds.rms;
        // A ladder too blurred to show a mismatch may also be too blurred to overrule the screening.
        let asked = bounds.thresholds.asked * bounds.rms;
        let screened = &suspect.screening.estimates[suspect.excess.weight];
        let unrefuted = (suspect.excess.difference > bounds.thresholds.aim * bounds.rms || screened.is_resolved())
            && estimates[suspect.excess.weight].agrees_with(screened);
        let in_doubt = (unrefuted || bounds.rejections(index, &estimates, 1.0).next().is_some()) && limit > asked;
        return if in_doubt {
            coverage.statuses.set(index, Status::Suspected, limit)
        } else {
            enter_unrejected(bounds, coverage, index, &estimates)
        };
    };
    let natural_step = prober.survey.natural_step(prober.x.get(index));
    let reading = &readings[weight];
    if reading.vetoes(bounds.analytic(weight, index), bounds.thresholds.rel_tol, natural_step) {
        let matters = limit > bounds.thresholds.asked * bounds.rms;
        coverage.straight_through.extend((matters && !reading.best.moved).then_some(index));
        return coverage.statuses.set(index, if matters { Status::Suspected } else { Status::Unstable }, limit);
    }
    tracing::debug!(index, analytic = bounds.analytic(weight, index), ?reading, "mismatch");
    coverage.statuses.set(index, Status::Mismatched, bounds.resolution(&estimates[bounds.lead]));
    coverage.keep_lone(index, &estimates, false);
    coverage.mismatches.push(mismatch(prober, bounds, index, weight, reading));
}

/// Follows up a shared factor that the screening suggests, on the ladders of the largest components.
pub(crate) fn try_shared_factor(
    prober: &mut Prober,
    bounds: &LoneBounds,
    coverage: &mut Coverage,
    suggested: Fit,
) -> Measured<()> {
    let gradient = &bounds.claim.gradients[bounds.lead];
    let mut largest: Vec<(usize, f64)> =
        gradient.sample().iter().copied().filter(|(_, value)| value.is_finite()).collect();
    largest.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    let largest: Vec<usize> = largest.into_iter().take(bounds.thresholds.pooled).map(|(index, _)| index).collect();
    bounds.claim.fetch(largest.iter().copied()).wait()?;
    let readings = readings(prober, &largest)?;
    let estimates: Vec<_> = readings.iter().map(|readings| best_estimates(prober, readings)).collect();
    let pairs = largest.iter().zip(&estimates).flat_map(|(&index, estimates)| bounds.pairs(index, estimates));
    let fit = Fit::of(&pairs.collect::<Vec<_>>(), prober.output_count());
    let Some(fit) = fit.filter(|fit| fit.rejects(bounds.thresholds.rel_tol)) else {
        let refuted = fit.is_some_and(|fit| (fit.beta - 1.0).abs() + fit.error < (suggested.beta - 1.0).abs());
        coverage.unconfirmed_factor =
            (suggested.rejects(bounds.thresholds.rel_tol) && !refuted).then_some(suggested.beta);
        return Ok(());
    };
    for (&index, readings) in largest.iter().zip(&readings) {
        let (analytic, estimate) = (gradient.get(index), readings[bounds.lead].best.estimate);
        if estimate.is_resolved() && (estimate.slope - fit.beta * analytic).abs() < (estimate.slope - analytic).abs() {
            coverage.statuses.move_to(index, Status::Mismatched);
            coverage.mismatches.push(mismatch(prober, bounds, index, bounds.lead, &readings[bounds.lead]));
        }
    }
    coverage.pooled = Some(fit);
    coverage.estimated_mismatched = Some(gradient.len() - gradient.summary().zeros);
    Ok(())
}
