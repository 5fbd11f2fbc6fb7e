//! Measures single components over a whole ladder of steps, on the user's own forward.

use super::approach::survey;
use super::prober::Prober;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::op::{Point, Route};
use crate::engine::slopes::coverage::Mismatch;
use crate::host::batch::Probe;
use crate::host::dtype::binade;
use crate::host::ladder::{Ladder, converges};
use crate::host::reading::Reading;

/// The ladder never starts further below the input's scale than this many doublings.
const MOST_RUNGS: i32 = 40;

/// The ladders of each component at `indices`, one for each weight.
pub(crate) fn ladders(prober: &mut Prober, indices: &[usize]) -> Measured<Vec<Vec<Ladder>>> {
    prober.x.fetch(indices.iter().copied()).wait()?;
    let survey = prober.survey;
    let steps = |index: usize| {
        let x = prober.x.get(index);
        let natural = survey.natural_step(x);
        let longest = natural * if prober.takes_long_steps() { 4096.0 } else { 32.0 };
        // Far below the input's scale and below one, and far below the value itself, in case zero is a pole.
        let unit = survey.unit(x).min(1.0);
        let fine = (survey.least_step(unit) / 16.0).min(if x == 0.0 { f64::MAX } else { binade(x) / 256.0 });
        let least = if x == 0.0 { survey.least_step(unit) } else { survey.least_step(x) };
        let least = least.max(fine).max(unit / 2f64.powi(MOST_RUNGS));
        let least = if survey.dtype.is_half() { least } else { 4.0 * least };
        let mut steps: Vec<f64> = std::iter::successors(Some(least), |step| Some(2.0 * step))
            .take_while(|&step| step <= longest.max(4.0 * least))
            .take(2 * MOST_RUNGS as usize)
            .collect();
        steps.push(8.0 * steps[steps.len() - 1]);
        steps
    };
    let steps: Vec<Vec<f64>> = indices.iter().map(|&index| steps(index)).collect();
    let probes = indices
        .iter()
        .zip(&steps)
        .flat_map(|(&index, steps)| steps.iter().map(move |&step| Probe::new(index..index + 1, step)));
    let whole = prober.whole();
    let sums = prober.responses.measure(&whole, &probes.collect::<Vec<_>>(), Route::Queued)?;

    let output_ulp = prober.signature.output_precision().widest_ulp(prober.output_size);
    // Where the forward rounds at one, the outputs' own size says nothing of their rounding.
    let most_rounding =
        if survey.rounds_at_one { f64::INFINITY } else { 4.0 * survey.precision.widest_ulp(prober.output_size) };
    let mut first = 0;
    let of_component = |(&index, steps): (&usize, &Vec<f64>)| {
        let x = prober.x.get(index);
        let ladder = |weight: usize| Ladder {
            rungs: steps.iter().enumerate().map(|(at, &step)| prober.rung(&sums, first + at, step, weight)).collect(),
            gains: steps.iter().map(|&step| survey.dtype.realized_span(x, step) / (2.0 * step)).collect(),
            natural_step: survey.natural_step(x),
            takes_long_steps: prober.takes_long_steps(),
            half_precision: survey.precision.is_half(),
            most_rounding: prober.laws[weight].amplitude * most_rounding,
            idle_noise: prober.laws[weight].amplitude * output_ulp,
            input_rounding: survey.input_rounding(x),
            swing: prober.laws[weight].amplitude * prober.output_size / 16.0,
        };
        let ladders = (0..prober.laws.len()).map(ladder).collect();
        first += steps.len();
        ladders
    };
    Ok(indices.iter().zip(&steps).map(of_component).collect())
}

/// Whether the forward has one slope at a component under every weight, on some scale however small.
/// It asks nothing of the noise survey, which such a fine scale would spoil.
pub(crate) fn is_smooth(prober: &mut Prober, index: usize) -> Measured<bool> {
    prober.x.fetch([index]).wait()?;
    let (x, survey, whole) = (prober.x.get(index), prober.survey, prober.whole());
    let doubling = |least: f64| std::iter::successors(Some(least), |step| Some(2.0 * step));
    let longest = survey.scale.min(1.0) * survey.relative_step(3);
    let least = survey.least_step(x).min(longest / 16.0).max(survey.dtype.ulp(x));
    // Below an eps of 1e-12, and above where squares vanish.
    let deepest = Some(2f64.powi(-48)).filter(|&step| step >= survey.dtype.ulp(x));
    let runs = [
        Some(doubling(least).take_while(|&step| step <= longest).collect()),
        deepest.map(|step| doubling(step).take(5).collect()),
    ];
    prober.survey_noise(0)?;
    for (steps, may_be_flat) in runs.into_iter().flatten().zip([true, false]) {
        let steps: Vec<f64> = steps;
        let probes: Vec<Probe> = steps.iter().map(|&step| Probe::new(index..index + 1, step)).collect();
        let sums = prober.responses.measure(&whole, &probes, Route::Queued)?;
        let under = |weight| {
            steps.iter().enumerate().map(|(at, &step)| prober.rung(&sums, at, step, weight)).collect::<Vec<_>>()
        };
        let is_flat = may_be_flat && !sums.is_empty() && sums.iter().all(|sums| sums.moved == 0);
        let mut telling = (0..prober.laws.len()).filter(|&weight| weight == 0 || prober.laws[weight].in_squares);
        if is_flat || telling.all(|weight| converges(&under(weight), survey.precision.is_half())) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the forward neither jumps nor has a pole at a component.
pub(crate) fn is_lipschitz(prober: &mut Prober, index: usize) -> Measured<bool> {
    prober.survey_noise(2)?;
    Ok(ladders(prober, &[index])?[0].iter().all(Ladder::is_lipschitz))
}

/// The best that can be known of each component at `indices`, under each weight, on the unbatched forward.
pub(crate) fn readings(prober: &mut Prober, indices: &[usize]) -> Measured<Vec<Vec<Reading>>> {
    Ok(ladders(prober, indices)?.iter().map(|ladders| ladders.iter().map(Ladder::read).collect()).collect())
}

/// Whether differences side with backward against the worst of these mismatches by tangents. Its ladder is kept for
/// the report. Long steps count only for one who `trusts_trends`, since they also reach past a clamp that backward forgot.
pub(crate) fn are_overruled(prober: &mut Prober, mismatches: &mut [Mismatch], trusts_trends: bool) -> Measured<bool> {
    survey(prober)?;
    let fine_step = prober.survey.scale.min(1.0) / 16.0;
    let Some(worst) = mismatches.iter_mut().max_by(|a, b| a.difference().total_cmp(&b.difference())) else {
        return Ok(false);
    };
    // Differences know only the case's own weights.
    let Some(reading) = readings(prober, &[worst.index])?.swap_remove(0).into_iter().nth(worst.weight) else {
        return Ok(false);
    };
    worst.ladder = reading.rungs();
    let reading = if trusts_trends { reading } else { reading.up_to(fine_step) };
    Ok(reading.overrules(worst.numeric, worst.analytic, fine_step))
}

/// The slope of one component under one weight, from its ladder.
pub(crate) fn slope_at(case: &Case, point: &Point, input: usize, index: usize, weight: usize) -> Measured<f64> {
    let mut prober = Prober::new(case, point, input)?;
    prober.survey_noise(3)?;
    Ok(readings(&mut prober, &[index])?[0][weight].best.estimate.slope)
}
