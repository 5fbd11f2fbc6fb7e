//! The last hurdle of a conviction: it must survive a small move of all inputs.

use std::rc::Rc;

use super::ledger::{Conviction, Ledger, Standing};
use crate::engine::executor::Executor;
use crate::engine::measure::{Measured, Prober, Survey, ladders};
use crate::engine::rig::Rig;
use crate::engine::subject::{Fill, Point, Variant};
use crate::host::format::number;
use crate::host::hash::{stream, unit};
use crate::host::ladder::Ladder;
use crate::host::shape::element_name;
use crate::host::values::Values;
use crate::report::{Finding, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Survives,
    /// Backward is wrong at this very point only.
    Vanishes,
    /// Backward gives another value when it is asked again.
    Races,
}

/// Moves every value by about this share of its input's spread, and never across zero.
pub(crate) fn nudged(point: &Point, seed: u64, share: f64) -> Point {
    let nudge = |(input, x): (usize, &Rc<Values>)| {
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
    point.iter().enumerate().map(nudge).map(Rc::new).collect()
}

/// The fate of each conviction of `input`, when `point` is `moved`.
pub(crate) fn fates<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    moved: &Point,
    fill: Fill,
    input: usize,
    convictions: &[Conviction],
) -> Measured<Vec<Fate>> {
    let analytics = |rig: &mut Rig<E>, point| -> Measured<Vec<f64>> {
        rig.move_to(point)?;
        let mut values = vec![f64::NAN; convictions.len()];
        for weight in
            (0..rig.weights.len()).filter(|&weight| convictions.iter().any(|conviction| conviction.weight == weight))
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
    let there = analytics(rig, moved)?;
    let indices: Vec<usize> = convictions.iter().map(|conviction| conviction.index).collect();
    let mut prober = Prober::new(rig, moved, input)?;
    prober.survey.rounds_at_one = convictions.iter().any(|conviction| conviction.rounds_at_one);
    let ladders = ladders(&mut prober, &indices)?;

    let fate = |((conviction, ladders), analytic): ((&Conviction, Vec<Ladder>), f64)| {
        let estimate = ladders[conviction.weight].read().best.estimate;
        let difference = (analytic - estimate.slope).abs();
        let acquitted = difference <= (1.5 * estimate.uncertainty()).max(conviction.difference() / 16.0);
        // A nudge may also land on a kink or leave the domain, which says nothing if backward has not changed.
        let is_blurred = estimate.uncertainty() > 16.0 * conviction.uncertainty
            && (analytic - conviction.analytic).abs() < conviction.difference() / 2.0;
        if acquitted && !is_blurred { Fate::Vanishes } else { Fate::Survives }
    };
    let mut fates: Vec<Fate> = convictions.iter().zip(ladders).zip(there).map(fate).collect();
    if fates.contains(&Fate::Vanishes) {
        for ((fate, conviction), again) in fates.iter_mut().zip(convictions).zip(analytics(rig, point)?) {
            if (again - conviction.analytic).abs() > conviction.difference() / 2.0 {
                *fate = Fate::Races;
            }
        }
    }
    Ok(fates)
}

/// Keeps the convictions that survive a nudge. If none does, nothing is a mismatch, and the finding says why.
pub(super) fn confirm<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    fill: Fill,
    input: usize,
    ledger: &mut Ledger,
) -> Measured<Option<Finding>> {
    if ledger.convictions.is_empty() || ledger.pooled.is_some() {
        return Ok(None);
    }
    let convictions = std::mem::take(&mut ledger.convictions);
    let moved = nudged(point, rig.settings.seed, rig.thresholds(input).nudge);
    let fates = fates(rig, point, &moved, fill, input, &convictions);
    let first = convictions[0].clone();
    for (conviction, fate) in convictions.into_iter().zip(fates.iter().flatten()) {
        match fate {
            Fate::Vanishes => ledger.standings[conviction.index] = Standing::Rough,
            _ => ledger.convictions.push(conviction),
        }
    }
    if ledger.convictions.is_empty() {
        let accused = ledger
            .standings
            .iter_mut()
            .filter(|standing| matches!(standing, Standing::Mismatched | Standing::Suspected));
        accused.for_each(|standing| *standing = Standing::Unstable);
    }
    let slot = &rig.signature.inputs[input];
    let finding = if fates?.contains(&Fate::Races) {
        Finding::new(Kind::Nondeterministic, format!("{} changes from one backward to the next", slot.grad_name))
    } else if ledger.convictions.is_empty() {
        let message = format!(
            "{} is {} and the forward gives {}, but that is gone once the inputs move a little: the point has a tie, a kink or an exact zero",
            element_name(&slot.grad_name, &slot.shape, first.index),
            number(first.analytic),
            number(first.numeric)
        );
        Finding::new(Kind::SpecialPoint, message).advising("Choose an `init` without those")
    } else {
        return Ok(None);
    };
    Ok(Some(finding.about(&slot.name)))
}
