//! Tangents are sharper than backward's own rounding, and blind to ties. What they convict is heard again.

use super::approach::survey;
use super::ledger::{Conviction, Ledger};
use super::nudge::{Fate, sift};
use super::standings::Standing;
use crate::engine::claim::Claim;
use crate::engine::executor::Executor;
use crate::engine::measure::{Measured, Prober, readings};
use crate::engine::rig::Rig;
use crate::engine::subject::{Fill, Point, Slot};
use crate::host::dtype::Dtype;
use crate::host::format::number;
use crate::host::shape::element_name;
use crate::host::thresholds::MARGIN;
use crate::report::{Finding, Kind};
use crate::spec::settings::Method;

pub(super) enum Appeal {
    /// The ledger is right as it is now.
    Settled,
    /// Backward cancels, and may be off by this much in any component, under a weight of amplitude one.
    Cancels(f64),
    /// Why differences must decide instead.
    Doubt(&'static str),
    /// Each side is right on a scale of its own, as this finding says. Differences may still convict, but not clear.
    Split(Box<Finding>),
}

pub(super) const OVERRULED: &str = "where they disagree with backward, differences side with backward";
pub(super) const ONLY_ROUNDING: &str = "backward is off them by no more than its rounding may explain";

pub(super) fn appeal<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    fill: Fill,
    claim: &Claim,
    input: usize,
    ledger: &mut Ledger,
) -> Measured<Appeal> {
    if ledger.convictions.is_empty() {
        return Ok(Appeal::Settled);
    }
    if ledger.pooled.is_none() {
        if let Some(appeal) = as_rounding(&mut Prober::new(rig, point, input)?, claim, &ledger.convictions)? {
            return Ok(appeal);
        }
        let others = sift(rig, point, fill, input, Method::Tangents, ledger)?;
        let wavering: Vec<usize> =
            others.iter().filter(|(_, fate)| *fate == Fate::Wavers).map(|(conviction, _)| conviction.index).collect();
        // Differences in half precision would pass it unseen.
        if ledger.convictions.is_empty() && !wavering.is_empty() && rig.signature.precision(input).is_half() {
            wavering.into_iter().for_each(|index| ledger.standings.move_to(index, Standing::Suspected));
            return Ok(Appeal::Settled);
        }
    }
    Ok(if ledger.convictions.is_empty() {
        Appeal::Doubt("backward is off them only at a tie or a kink, or by its rounding")
    } else if are_overruled(&mut Prober::new(rig, point, input)?, &mut ledger.convictions)? {
        match ledger.convictions.iter().find(|found| follows_a_stair(found, point[input].get(found.index))) {
            Some(conviction) => Appeal::Split(two_slopes(&rig.signature.inputs[input], conviction).into()),
            None => Appeal::Doubt(OVERRULED),
        }
    } else {
        Appeal::Settled
    })
}

/// Whether backward holds only at steps within the ulp of a half at `x`, and the tangent at longer ones. It has then
/// dropped a path that is rounded, which differences at short steps would pass.
fn follows_a_stair(conviction: &Conviction, x: f64) -> bool {
    let holds_up_to = |slope: f64| {
        let is_near = |&(_, found, _): &(f64, f64, f64)| (found - slope).abs() < conviction.difference() / 4.0;
        conviction.ladder.windows(2).rfind(|pair| pair.iter().all(is_near)).map_or(0.0, |pair| pair[0].0)
    };
    let (claimed, tangent) = (holds_up_to(conviction.analytic), holds_up_to(conviction.numeric));
    conviction.numeric != 0.0 && claimed < Dtype::Bf16.ulp(x).min(tangent)
}

fn two_slopes(slot: &Slot, conviction: &Conviction) -> Finding {
    let message = format!(
        "{} is {}, which is the forward's slope only at the shortest steps. Its tangent and longer steps give {}",
        element_name(&slot.grad_name, &slot.shape, conviction.index),
        number(conviction.analytic),
        number(conviction.numeric)
    );
    let advice = "If the forward rounds to a narrower float, backward should count that as the identity";
    Finding::new(Kind::Unconfirmed, message).advising(advice).about(&slot.name)
}

/// `None` unless backward's rounding may explain all of the convictions.
fn as_rounding(prober: &mut Prober, claim: &Claim, convictions: &[Conviction]) -> Measured<Option<Appeal>> {
    let (precision, weights) = (prober.signature.precision(prober.input), prober.weights);
    if precision.is_half() {
        return Ok(None);
    }
    // Under some weights everything cancels, as a softmax's gradient does under ones.
    let largest = (0..weights.len())
        .map(|weight| claim.largest(weight) / weights.amplitude(weight))
        .fold(prober.saturation(), f64::max);
    let rounding = precision.thresholds().cancellation * precision.epsilon() * largest;
    let is_beyond =
        |conviction: &Conviction| conviction.difference() > MARGIN * rounding * weights.amplitude(conviction.weight);
    if convictions.iter().any(is_beyond) {
        return Ok(None);
    }
    Ok(Some(if differences_see(prober, convictions)? {
        Appeal::Doubt(ONLY_ROUNDING)
    } else {
        Appeal::Cancels(rounding)
    }))
}

/// Whether differences, too, tell backward from the slope at any of these.
fn differences_see(prober: &mut Prober, convictions: &[Conviction]) -> Measured<bool> {
    survey(prober)?;
    let indices: Vec<usize> = convictions.iter().map(|conviction| conviction.index).collect();
    Ok(convictions.iter().zip(readings(prober, &indices)?).any(|(conviction, readings)| {
        let estimate = readings[conviction.weight].best.estimate;
        (estimate.slope - conviction.analytic).abs() > MARGIN * estimate.uncertainty()
    }))
}

/// Whether tangents side with backward against all of these convictions by differences, which may see only the trend
/// of a fine table. A tangent may also have lost a path, but then no run of steps leans toward it.
pub(super) fn are_contested(prober: &mut Prober, convictions: &[Conviction]) -> Measured<bool> {
    prober.method = Method::Tangents;
    let indices: Vec<usize> = convictions.iter().map(|conviction| conviction.index).collect();
    Ok(convictions.iter().zip(readings(prober, &indices)?).all(|(conviction, readings)| {
        let tangent = readings[conviction.weight].best.estimate;
        let leans =
            |&(_, slope, _): &(f64, f64, f64)| (slope - conviction.analytic).abs() < (slope - conviction.numeric).abs();
        conviction.ladder.windows(4).any(|rungs| rungs.iter().all(leans))
            && (tangent.slope - conviction.analytic).abs() + tangent.uncertainty() < conviction.difference() / 64.0
    }))
}

/// Whether differences side with backward against the worst of these convictions by tangents. Its
/// ladder is kept for the report.
pub(crate) fn are_overruled(prober: &mut Prober, convictions: &mut [Conviction]) -> Measured<bool> {
    survey(prober)?;
    let fine_step = prober.survey.scale.min(1.0) / 16.0;
    let Some(worst) = convictions.iter_mut().max_by(|a, b| a.difference().total_cmp(&b.difference())) else {
        return Ok(false);
    };
    let reading = readings(prober, &[worst.index])?.swap_remove(0).swap_remove(worst.weight);
    worst.ladder = reading.rungs();
    Ok(reading.overrules(worst.numeric, worst.analytic, fine_step))
}
