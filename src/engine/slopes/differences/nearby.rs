//! Tries what its ladder rejects again, after a small move of all inputs.

use super::ladders::{is_smooth, readings};
use super::prober::Prober;
use super::responses::Responses;
use crate::engine::budget::Measured;
use crate::engine::nudge::Nudge;
use crate::engine::op::{Fill, Point};
use crate::engine::slopes::confirm::{Fate, Nearby, fate};
use crate::engine::slopes::coverage::{Coverage, Mismatch};
use crate::engine::slopes::statuses::Status;
use crate::engine::ticket;
use crate::host::format::told_apart;
use crate::host::hash::stream;
use crate::host::rule::Pairing;
use crate::host::shape::element_name;
use crate::host::stencil::Estimate;
use crate::host::thresholds::CLEAR_MARGIN;
use crate::report::{Finding, Kind};

/// Nudges, where one does not settle it.
const ROUNDS: usize = 4;

/// What became of a mismatch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tried {
    /// Whether backward gives another value when it is asked again.
    pub races: bool,
    pub fate: Fate,
}

impl Tried {
    pub fn is_wrong(self) -> bool {
        self.races || self.fate == Fate::Persists
    }
}

fn claims_at(prober: &Prober, point: &Point, fill: Fill, mismatches: &[Mismatch]) -> Measured<Vec<f64>> {
    let claim = |mismatch: &Mismatch| {
        Ok(prober.responses.case.gradients(point, &[(mismatch.weight, 1.0)], fill)?[prober.input].at(mismatch.index))
    };
    Ok(ticket::all(mismatches.iter().map(claim).collect::<Measured<Vec<_>>>()?).wait()?)
}

/// The claim and the slope of each after one nudge, in which it moves by no more than `room`.
fn nudged(
    prober: &Prober,
    fill: Fill,
    mismatches: &[Mismatch],
    room: f64,
    round: usize,
) -> Measured<Vec<(f64, Estimate)>> {
    let Responses { case, point, input, .. } = &prober.responses;
    let seed = stream(case.settings.seed, &format!("nudge {round}"));
    let mut moved = Nudge::by(case.thresholds(*input).nudge).of(case, point, seed).to_vec();
    let indices: Vec<usize> = mismatches.iter().map(|mismatch| mismatch.index).collect();
    let [own, there] = [&point[*input], &moved[*input]].map(|x| x.pick(indices.clone()));
    let within_room = |(&index, (x, there)): (&usize, (f64, f64))| {
        let room = room.max(2.0 * point[*input].dtype().ulp(x));
        (index, x + (there - x).clamp(-room, room))
    };
    moved[*input] = moved[*input].with(indices.iter().zip(own.wait()?.into_iter().zip(there.wait()?)).map(within_room));
    let moved = Point::from(moved);
    let claims = claims_at(prober, &moved, fill, mismatches)?;
    let slopes = readings(&mut prober.beside(&moved)?, &indices)?.into_iter().zip(mismatches);
    Ok(claims.into_iter().zip(slopes.map(|(readings, mismatch)| readings[mismatch.weight].best.estimate)).collect())
}

fn pairing(mismatch: &Mismatch) -> Pairing {
    Pairing::new([(mismatch.analytic, 0.0), (mismatch.numeric, mismatch.uncertainty)], 0.0)
}

/// A nudge moves a difference's own error too, so what counts there is a share of the first gap.
fn nearby(mismatch: &Mismatch, (claim, estimate): (f64, Estimate), is_slight: bool) -> Nearby {
    let (before, blur) = (mismatch.difference(), 1.5 * estimate.uncertainty());
    // A nudge may also land on a kink or leave the domain, which says nothing if backward has not changed.
    if estimate.uncertainty() > (16.0 * mismatch.uncertainty).max(before / 16.0)
        && (claim - mismatch.analytic).abs() < before / 2.0
    {
        return Nearby { is_near: false, pairing: pairing(mismatch) };
    }
    let allowed = if is_slight {
        (before * (estimate.slope / mismatch.numeric).abs().min(1.0) - 2.0 * blur).max(before / 8.0)
    } else {
        // A huge error that has shrunk to a large one is not gone.
        let size =
            if mismatch.numeric.abs() > mismatch.uncertainty { 4.0 * mismatch.numeric.abs() } else { f64::INFINITY };
        (2.0 * blur).max(before.min(size) / 8.0)
    };
    Nearby { is_near: false, pairing: Pairing::new([(claim, allowed), (estimate.slope, 0.0)], 0.0) }
}

/// A slight error must stay as it is under several nudges, which rounding does not.
pub(crate) fn try_nearby(prober: &Prober, fill: Fill, mismatches: &[Mismatch], room: f64) -> Measured<Vec<Tried>> {
    let share = prober.responses.case.thresholds(prober.input).rounding_share;
    let rounds = if mismatches.iter().any(|mismatch| mismatch.is_slight(share)) { ROUNDS } else { 1 };
    let rounds =
        (0..rounds).map(|round| nudged(prober, fill, mismatches, room, round)).collect::<Measured<Vec<_>>>()?;
    let tried = |(at, mismatch): (usize, &Mismatch)| {
        let around: Vec<Nearby> =
            rounds.iter().map(|round| nearby(mismatch, round[at], mismatch.is_slight(share))).collect();
        // The nudges are far and few, so only the error's size tells rounding from a special point.
        let fate = match fate(pairing(mismatch), &around, false) {
            Fate::Persists => Fate::Persists,
            _ if mismatch.is_slight(share) => Fate::Wavers,
            _ => Fate::OnlyHere,
        };
        Tried { races: false, fate }
    };
    let mut all: Vec<Tried> = mismatches.iter().enumerate().map(tried).collect();
    if all.iter().any(|tried| tried.fate != Fate::Persists) {
        for ((tried, mismatch), again) in
            all.iter_mut().zip(mismatches).zip(claims_at(prober, &prober.responses.point, fill, mismatches)?)
        {
            tried.races = (again - mismatch.analytic).abs() > mismatch.difference() / 2.0 && !mismatch.is_slight(share);
        }
    }
    Ok(all)
}

/// Keeps the mismatches that persist, and returns the one with the gravest other fate. If none persists, or the budget
/// ends, nothing is a mismatch.
fn sift(prober: &Prober, fill: Fill, coverage: &mut Coverage) -> Measured<Option<(Mismatch, Tried)>> {
    let mismatches = std::mem::take(&mut coverage.mismatches);
    let (tried, mut others) = (try_nearby(prober, fill, &mismatches, f64::INFINITY), Vec::new());
    for (mismatch, &tried) in mismatches.into_iter().zip(tried.iter().flatten()) {
        if tried.is_wrong() {
            coverage.mismatches.push(mismatch.clone())
        } else {
            coverage.statuses.move_to(mismatch.index, Status::Rough)
        }
        others.extend((tried.races || !tried.is_wrong()).then_some((mismatch, tried)));
    }
    if coverage.mismatches.is_empty() {
        coverage.withdraw();
    }
    tried.map(|_| others.into_iter().max_by_key(|(_, tried)| *tried))
}

/// Confirms the mismatches of a plan. The finding says what else there is to it.
pub(crate) fn confirm(prober: &mut Prober, fill: Fill, coverage: &mut Coverage) -> Measured<Option<Finding>> {
    if coverage.mismatches.is_empty() || coverage.pooled.is_some() {
        return Ok(None);
    }
    let Some((first, Tried { races, fate })) = sift(prober, fill, coverage)? else { return Ok(None) };
    let slot = prober.slot().clone();
    let place = element_name(&slot.grad_name, &slot.shape, first.index);
    let [analytic, numeric] = told_apart(first.analytic, first.numeric);
    let seen = format!("{place} is {analytic} and the forward gives {numeric}");
    let finding = match fate {
        _ if races => {
            Finding::new(Kind::Nondeterministic, format!("{} changes from one backward to the next", slot.grad_name))
        }
        _ if !coverage.mismatches.is_empty() => return Ok(None),
        Fate::Wavers => Finding::new(
            Kind::Unconfirmed,
            format!("{seen}, but that changes like rounding when the inputs move a little"),
        )
        .advising("Choose an `init` at which backward cancels less"),
        _ if first.numeric.abs() > CLEAR_MARGIN * first.uncertainty && is_smooth(prober, first.index)? => Finding::new(
            Kind::WrongAtPoint,
            format!("{seen}, although the forward is smooth there and both agree right beside it"),
        ),
        _ => {
            let message = format!(
                "{seen}, but that is gone once the inputs move a little: the point has a tie, a kink or an exact zero"
            );
            Finding::new(Kind::SpecialPoint, message).advising("Choose an `init` without those")
        }
    };
    Ok(Some(finding.about(&slot.name)))
}
