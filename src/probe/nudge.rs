//! The last hurdle of a conviction: it must survive a small move of all inputs.

use super::confirm::ladders;
use super::ledger::Conviction;
use super::oracle::{Measured, Rig};
use super::prober::{Context, Prober};
use super::subject::{Fill, Subject, Variant};
use super::survey::Survey;
use crate::host::hash::{stream, unit};
use crate::host::ladder::Ladder;
use crate::host::values::Values;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Survives,
    /// Backward is wrong at this very point only.
    Vanishes,
    /// Backward gives another value when it is asked again.
    Races,
}

/// How far a nudge goes, as a share of the input's spread.
pub(crate) const SLIGHT: f64 = 1e-3;
/// Half precision's stencils are wide, and kinks that happen to cancel within one must land elsewhere.
const WIDE: f64 = 1.0 / 16.0;

/// Moves every value by about this share of its input's spread, and never across zero.
pub(crate) fn nudged(point: &[Values], seed: u64, share: f64) -> Vec<Values> {
    let nudge = |(input, x): (usize, &Values)| {
        let (seed, scale) = (stream(seed, &format!("nudge {input}")), Survey::of(x, x.dtype()).scale);
        Values::from_fn(x.dtype(), x.len(), |index| {
            let (value, draw) = (x.get(index), 2.0 * unit(seed, index) - 1.0);
            let reach = if value == 0.0 {
                share * scale
            } else {
                (share * scale).max(2.0 * x.dtype().ulp(value)).min(value.abs() / 4.0)
            };
            value + reach * (draw + draw.signum()) / 2.0
        })
    };
    point.iter().enumerate().map(nudge).collect()
}

/// The fate of each conviction of `input`. The rig must be at `point`, and is again afterwards.
pub(crate) fn fates<S: Subject>(
    rig: &mut Rig<S>,
    context: Context,
    point: &[Values],
    fill: Fill,
    input: usize,
    convictions: &[Conviction],
) -> Measured<Vec<Fate>> {
    let analytics = |rig: &mut Rig<S>| -> Measured<Vec<f64>> {
        let mut values = vec![f64::NAN; convictions.len()];
        for weight in (0..context.weights.len())
            .filter(|&weight| convictions.iter().any(|conviction| conviction.weight == weight))
        {
            let gradient = rig.gradients(&[(weight, 1.0)], fill, Variant::Plain)?.swap_remove(input);
            for (value, conviction) in
                values.iter_mut().zip(convictions).filter(|(_, conviction)| conviction.weight == weight)
            {
                *value = gradient.as_ref().map_or(f64::NAN, |gradient| gradient.get(conviction.index));
            }
        }
        Ok(values)
    };
    let moved = nudged(point, context.seed, if context.precision(input).is_half() { WIDE } else { SLIGHT });
    rig.move_to(&moved)?;
    let there = analytics(rig)?;
    let indices: Vec<usize> = convictions.iter().map(|conviction| conviction.index).collect();
    let ladders = Prober::new(rig, context, input, &moved[input]).and_then(|mut prober| {
        prober.survey.rounds_at_one = convictions.iter().any(|conviction| conviction.rounds_at_one);
        ladders(&mut prober, &indices)
    });
    rig.move_to(point)?;

    let fate = |((conviction, ladders), analytic): ((&Conviction, Vec<Ladder>), f64)| {
        let estimate = ladders[conviction.weight].read().best.estimate;
        let difference = (analytic - estimate.slope).abs();
        let acquitted = difference <= (1.5 * estimate.uncertainty()).max(conviction.difference() / 16.0);
        // A nudge may also land on a kink or leave the domain, which says nothing if backward has not changed.
        let is_blurred = estimate.uncertainty() > 16.0 * conviction.uncertainty
            && (analytic - conviction.analytic).abs() < conviction.difference() / 2.0;
        if acquitted && !is_blurred { Fate::Vanishes } else { Fate::Survives }
    };
    let mut fates: Vec<Fate> = convictions.iter().zip(ladders?).zip(there).map(fate).collect();
    if fates.contains(&Fate::Vanishes) {
        for ((fate, conviction), again) in fates.iter_mut().zip(convictions).zip(analytics(rig)?) {
            if (again - conviction.analytic).abs() > conviction.difference() / 2.0 {
                *fate = Fate::Races;
            }
        }
    }
    Ok(fates)
}
