//! Moves the inputs until each decision has been below, on and above its threshold, and between it and a
//! nearby threshold of the other pass.
//!
//! A run tells which instance of a decision came nearest, and how its gap changes as each part of the inputs moves.
//! That gives a Newton step. Steps that move different parts share a point, and the next round looks more finely at
//! the parts that moved.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::decisions::{Part, Seen, Taken, beside};
use super::plants::{Planted, Special};
use super::schedule::Planting;
use crate::engine::budget::{Measured, within_budget};
use crate::engine::case::Case;
use crate::engine::job::Job;
use crate::engine::signature::Signature;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::error::Result;
use crate::host::blend::Blend;
use crate::host::decision::{DecisionKind, Side};
use crate::host::domain::Form;
use crate::host::dtype::Dtype;
use crate::host::lanes::Order;
use crate::host::values::Values;

/// Each takes one wait.
const ROUNDS: usize = 3;
/// New points in a round, for a small op. A large one has one.
const MOST_POINTS: usize = 12;
/// The elements that finding slopes at one point may compute, and the fewest and most parts into which that is cut.
const WORK: usize = 1 << 18;
const PARTS: [usize; 2] = [4, 512];
/// A step that fell short shows a gap that flattens out, so the next goes this much further.
const OVERSHOOT: f64 = 1.5;

/// A gap that keeps this share of its size after a step will not close.
const STALLED: f64 = 0.9;
/// An input with a range moves this much more readily than one without, whose Newton step may go anywhere.
const WITHIN_A_RANGE: f64 = 16.0;

/// A point that steering has come to.
struct Stop {
    planting: Planting,
    parts: Vec<Part>,
    seen: Seen,
    /// The inputs of a small op.
    values: Vec<Rc<Values>>,
}

/// How far each part of a stop moves.
#[derive(Clone)]
struct Step {
    stop: usize,
    moves: Vec<(usize, f64)>,
    may_leave: bool,
    /// Whether it goes where the forward may fail, which would spoil the point for other steps.
    is_risky: bool,
}

/// What has become of the wish to see a decision on a side.
#[derive(Clone, Copy)]
struct Pursuit {
    distance: f64,
    may_leave: bool,
}

pub(crate) struct Steering {
    taken: Taken,
    parts: Vec<Part>,
    first: Ticket<Seen>,
}

fn cut(signature: &Signature, parts: &[Part]) -> Vec<Part> {
    let size = parts
        .iter()
        .map(|part| part.run.len())
        .sum::<usize>()
        .div_ceil((WORK / signature.work()).clamp(PARTS[0], PARTS[1]))
        .max(1);
    parts
        .iter()
        .flat_map(|Part { input, run }| {
            run.clone().step_by(size).map(move |start| Part { input: *input, run: start..run.end.min(start + size) })
        })
        .collect()
}

fn everything(signature: &Signature) -> Vec<Part> {
    cut(
        signature,
        &signature
            .inputs
            .iter()
            .enumerate()
            .map(|(input, slot)| Part { input, run: 0..slot.len() })
            .collect::<Vec<_>>(),
    )
}

impl Steering {
    /// So that it shares the probes' wait. A budget is kept for those.
    pub fn queue_early(case: &Case) -> Result<Option<Self>> {
        if !case.settings.special_values || case.settings.has_budget() {
            return Ok(None);
        }
        Ok(within_budget(Self::queue(case))?.flatten())
    }

    pub(super) fn queue(case: &Case) -> Measured<Option<Self>> {
        let Some(taken) = Taken::new(case) else { return Ok(None) };
        // Among many elements, most decisions go both ways by themselves.
        let parts = if case.signature.is_small() { everything(&case.signature) } else { Vec::new() };
        Ok(Some(Self { first: taken.order(case, &case.job.point, &parts)?, taken, parts }))
    }

    /// The points at which some decision took a new side.
    pub(super) fn run(self, case: &Case) -> Measured<(Taken, Vec<Planting>)> {
        let (Self { mut taken, mut parts, first }, is_small) = (self, case.signature.is_small());
        let (job, mut seen) = (case.job, first.wait()?);
        taken.enter(&seen);
        taken.had_untaken_way = (0..taken.decisions.len()).any(|at| taken.is_one_sided(at));
        let goals = |taken: &Taken| -> Vec<(usize, Side)> {
            let all = [Side::Above, Side::Below, Side::On]
                .into_iter()
                .flat_map(|side| (0..taken.decisions.len()).map(move |at| (at, side)));
            let is_wanted = |&(at, side): &(usize, Side)| {
                taken.decisions[at].dtype.is_float()
                    && match taken.decisions[at].kind {
                        DecisionKind::Branch(_) if !is_small => side != Side::On && taken.lacks_way(at, side),
                        DecisionKind::Branch(_) => !taken.has(at, side) || taken.untried_band(at, side).is_some(),
                        DecisionKind::Overflow => is_small && side == Side::Above && !taken.has(at, side),
                        DecisionKind::Pole => is_small && side == Side::On && !taken.has(at, side),
                    }
            };
            all.filter(is_wanted).collect()
        };
        if !is_small && !goals(&taken).is_empty() {
            parts = everything(&case.signature);
            seen = taken.order(case, &job.point, &parts)?.wait()?;
        }
        let drawn =
            Planting { recipe: Vec::new(), point: job.point.clone(), planted: Vec::new(), may_be_beyond: false };
        let (mut stops, mut pursuits, mut found) =
            (vec![Stop::new(case, drawn, parts, seen)?], BTreeMap::new(), Vec::new());
        for round in 0..if is_small { ROUNDS } else { 1 } {
            let steps =
                goals(&taken).into_iter().filter_map(|goal| step(case, job, &taken, &stops, goal, &mut pursuits));
            let mut ordered = Vec::new();
            for step in merged(steps).into_iter().take(if is_small { MOST_POINTS } else { 1 }) {
                let (planting, moved) = stops[step.stop].after(case, job, &step);
                let parts = if is_small && round + 1 < ROUNDS { cut(&case.signature, &moved) } else { Vec::new() };
                ordered.push((taken.order(case, &planting.point, &parts)?, planting, parts));
            }
            stops.clear();
            // What a point inside the case has shown needs none beyond it.
            ordered.sort_by_key(|(_, planting, _)| planting.may_be_beyond);
            for (seen, planting, parts) in ordered {
                let seen = seen.wait()?;
                found.extend(taken.enter(&seen).then(|| planting.clone()));
                stops.push(Stop::new(case, planting, parts, seen)?);
            }
        }
        Ok((taken, found))
    }
}

/// The Newton step toward a goal from the stop that is nearest to it. `None` once steps no longer help.
fn step(
    case: &Case,
    job: &Job,
    taken: &Taken,
    stops: &[Stop],
    goal @ (decision, side): (usize, Side),
    pursuits: &mut BTreeMap<(usize, Side), Pursuit>,
) -> Option<Step> {
    // Beyond the case, a branch is tried for its other way, but no single value is.
    let may_start = |(_, stop): &(usize, &Stop)| side != Side::On || !stop.planting.may_be_beyond;
    let instances = stops
        .iter()
        .enumerate()
        .filter(may_start)
        .flat_map(|(at, stop)| (0..3).filter_map(move |from| Some((at, from, stop.seen.nearest[decision][from]?))));
    let (at, from, nearest) = instances.min_by(|a, b| a.2.gap.abs().total_cmp(&b.2.gap.abs()))?;
    let (stop, distance, is_branch) =
        (&stops[at], nearest.gap.abs(), matches!(taken.decisions[decision].kind, DecisionKind::Branch(_)));
    let earlier = pursuits.get(&goal).copied();

    let slope = |part: usize| Some((part, stop.seen.moving[part][decision][from]?.slope));
    let movable = (0..stop.parts.len()).filter(|&part| job.domains[stop.parts[part].input].is_continuous());
    let mut slopes: Vec<(usize, f64)> = movable.filter_map(slope).filter(|(_, slope)| slope.is_normal()).collect();
    let effect = |&(part, slope): &(usize, f64)| case.scales[stop.parts[part].input] * slope.abs();
    slopes.sort_by(|a, b| effect(b).total_cmp(&effect(a)));
    let steepest = slopes.first()?;
    let size = if distance == 0.0 { effect(steepest) } else { distance };
    let margin = beside(case.signature.precision(stop.parts[steepest.0].input)) * nearest.threshold.abs().max(size);
    let band = taken.untried_band(decision, side);
    let change = side.sign() * band.map_or(margin, |width| width / 2.0) - nearest.gap;

    let levers = |may_leave| {
        slopes.iter().map(|&(part, slope)| stop.lever(case, job, part, slope, change, may_leave)).collect::<Vec<_>>()
    };
    let is_out_of_reach = levers(false).iter().map(Lever::reach).sum::<f64>() <= distance;
    let may_leave =
        earlier.is_some() && is_out_of_reach && is_branch && side != Side::On && band.is_none() && job.settings.beyond;
    if !change.is_finite()
        || earlier.is_some_and(|earlier| earlier.may_leave == may_leave && distance > STALLED * earlier.distance)
    {
        return None;
    }
    pursuits.insert(goal, Pursuit { distance, may_leave });
    let mut levers = levers(may_leave);
    // One part can meet a threshold exactly, where several would each round their own way.
    if let Some(&lever) = levers.iter().find(|lever| side == Side::On && lever.reach() >= distance) {
        levers = vec![lever];
    }
    let may_overshoot = side != Side::On && band.is_none() && earlier.is_some() && !may_leave;
    let moves = share_out(levers, change * if may_overshoot { OVERSHOOT } else { 1.0 });
    Some(Step { stop: at, moves, may_leave, is_risky: !is_branch })
}

/// A part that can close a gap.
#[derive(Clone, Copy)]
struct Lever {
    part: usize,
    slope: f64,
    /// The unit in which its move counts.
    unit: f64,
    /// How far it can move in the way that helps.
    room: f64,
}

impl Lever {
    fn reach(&self) -> f64 {
        self.slope.abs() * self.room
    }
}

/// The shortest moves that change a gap by `change`. What one has no room for, the others take over.
fn share_out(mut levers: Vec<Lever>, change: f64) -> Vec<(usize, f64)> {
    let pull = |lever: &Lever| lever.unit * lever.unit * lever.slope.abs();
    levers.sort_by(|a, b| (a.room / pull(a)).total_cmp(&(b.room / pull(b))));
    let mut left = change.abs();
    let moves = levers.iter().enumerate().map(|(at, lever)| {
        let others: f64 = levers[at..].iter().map(|lever| pull(lever) * lever.slope.abs()).sum();
        let by = (left * (pull(lever) / others)).min(lever.room);
        left = (left - by * lever.slope.abs()).max(0.0);
        (lever.part, by.copysign(change * lever.slope))
    });
    let mut moves: Vec<_> = moves.collect();
    moves.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    moves
}

/// Joins steps that agree on every part that both move.
fn merged(steps: impl Iterator<Item = Step>) -> Vec<Step> {
    let mut all: Vec<Step> = Vec::new();
    for step in steps {
        let of = |known: &Step, part: usize| known.moves.iter().find(|(other, _)| *other == part).map(|&(_, by)| by);
        let fits = |known: &&mut Step| {
            (known.stop, known.may_leave, known.is_risky) == (step.stop, step.may_leave, step.is_risky)
                && step.moves.iter().all(|&(part, by)| of(known, part).map_or(!step.is_risky, |other| other == by))
        };
        match all.iter_mut().find(fits) {
            Some(known) => {
                let new: Vec<_> = step.moves.iter().filter(|(part, _)| of(known, *part).is_none()).collect();
                known.moves.extend(new);
            }
            None => all.push(step),
        }
    }
    all
}

impl Stop {
    fn new(case: &Case, planting: Planting, parts: Vec<Part>, seen: Seen) -> Result<Self> {
        let values =
            ticket::all(planting.point.iter().filter(|_| case.signature.is_small()).map(Tensor::values)).wait()?;
        Ok(Self { planting, parts, seen, values })
    }

    fn lever(&self, case: &Case, job: &Job, part: usize, slope: f64, change: f64, may_leave: bool) -> Lever {
        let Part { input, ref run } = self.parts[part];
        let (domain, is_rising) = (&job.domains[input], change * slope > 0.0);
        let end = if may_leave { domain.outskirts() } else { domain.ends() }[usize::from(is_rising)];
        let room = |index| (end - self.values[input].get(index)) * if is_rising { 1.0 } else { -1.0 };
        Lever {
            part,
            slope,
            unit: case.scales[input] * if domain.form == Form::Range { WITHIN_A_RANGE } else { 1.0 },
            room: if case.signature.is_small() { run.clone().map(room).fold(0.0, f64::max) } else { f64::INFINITY },
        }
    }

    /// The point that a step leads to, and the parts that it moved.
    fn after(&self, case: &Case, job: &Job, step: &Step) -> (Planting, Vec<Part>) {
        let mut point = self.planting.point.to_vec();
        for (input, x) in point.iter_mut().enumerate() {
            let own = step.moves.iter().filter(|(part, _)| self.parts[*part].input == input);
            let runs: Vec<_> = own
                .map(|&(part, by)| (self.parts[part].run.clone(), by.clamp(f32::MIN.into(), f32::MAX.into())))
                .collect();
            if runs.is_empty() {
                continue;
            }
            let shift = case.executor().zeros(Dtype::F32, x.len()).with_runs(&Order::flat(x.len()), &runs);
            let bounds = if step.may_leave { job.domains[input].outskirts() } else { job.domains[input].ends() };
            *x = x.blended(&[shift], Blend::Moved { bounds }, x.dtype());
        }
        let moved: Vec<Part> = step.moves.iter().map(|&(part, _)| self.parts[part].clone()).collect();
        let planted = moved.iter().map(|part| Planted {
            tensor: part.input,
            index: part.run.start,
            room: f64::INFINITY,
            special: Special::Steered,
        });
        let may_be_beyond = step.may_leave || self.planting.may_be_beyond;
        (
            Planting {
                recipe: Vec::new(),
                point: point.into(),
                planted: planted.chain(self.planting.planted.clone()).collect(),
                may_be_beyond,
            },
            moved,
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Lever, share_out};
    use crate::host::tests::seeded;

    proptest! {
        #![proptest_config(seeded(256))]
        #[test]
        fn moves_close_the_gap_as_far_as_their_room_allows(
            parts in prop::collection::vec((0.1..9.0, any::<bool>(), 0.1..9.0, 0.0..2.0), 1..6),
            change in -9.0..9.0_f64,
        ) {
            let lever = |(part, (size, is_falling, unit, room)): (usize, (f64, bool, f64, f64))| {
                Lever { part, slope: if is_falling { -size } else { size }, unit, room }
            };
            let levers: Vec<Lever> = parts.into_iter().enumerate().map(lever).collect();
            let moves = share_out(levers.clone(), change);
            let closed: f64 = moves.iter().map(|&(part, by)| by * levers[part].slope).sum();
            let wanted = change.abs().min(levers.iter().map(Lever::reach).sum()).copysign(change);
            prop_assert!((closed - wanted).abs() < 1e-9);
            prop_assert!(moves.iter().all(|&(part, by)| by.abs() <= levers[part].room));
        }
    }
}
