//! Groups that span inputs, so that the many parameters of a module share their forwards.
//!
//! The inputs are laid end to end and cut into groups. Each moves in inverse proportion to the size of its gradient, so
//! that all have the same say. An input's answer is then the group's slope less what the others claim. If that
//! disagrees, its search probes its own part again, and only there do the inputs part ways.

use std::ops::Range;
use std::rc::Rc;

use super::compare::{Answer, Claimed, Predicted, Runs, times};
use super::runs::{Moves, Tangents};
use super::search::Search;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::slopes::plan::is_module;
use crate::engine::ticket;
use crate::host::batch::Probe;
use crate::host::dtype::binade;
use crate::host::hash::hash;
use crate::host::stats::median;
use crate::spec::settings::Plan;

/// An input whose rounding is this many times the usual would blur the others. It is mostly one without any effect.
const ROUGHEST: f64 = 16.0;

pub(crate) fn spans_inputs(case: &Case) -> bool {
    is_module(&case.signature) && case.settings.plan != Plan::Exhaustive
}

/// Which inputs can share groups, from each one's rounding over its size. It is `None` for one that has lanes.
pub(crate) fn alike(roundings: &[Option<f64>]) -> Vec<bool> {
    let usual = median(roundings.iter().flatten().copied().filter(|share| share.is_finite()));
    roundings.iter().map(|share| share.zip(usual).is_some_and(|(share, usual)| share <= ROUGHEST * usual)).collect()
}

/// One input's part of each of the groups of `size` that it has members in, where its first element is at `first`.
fn parts(first: usize, len: usize, size: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (first / size..(first + len).div_ceil(size))
        .map(move |group| (group, (group * size).saturating_sub(first)..len.min((group + 1) * size - first)))
}

/// Orders groups of `size` over all of the `members`, each given with the size of its gradient.
pub(crate) fn order(
    case: &Case,
    tangents: &mut Tangents,
    members: &mut [(f64, &mut Search)],
    size: usize,
) -> Measured<()> {
    let Some((_, lead)) = members.first() else { return Ok(()) };
    let (sides, draws, mut len) = (lead.sides, [(); 2].map(|()| tangents.draw()), 0);
    let directions = sides.directions(0..2, draws).len();
    let mut probes: Vec<Vec<Probe>> = Vec::new();
    for (typical, search) in members.iter() {
        let (input, step) = (search.claims.input, binade(typical.recip()));
        let of_part = |(group, run)| {
            let own = sides.directions(run, draws.map(|draw| hash(draw, input as u32) | 1));
            (group * directions..)
                .zip(own)
                .map(move |(number, probe)| Probe { replica: number as u32, ..probe.with_step(step) })
        };
        probes.push(parts(len, search.claims.point[input].len(), size).flat_map(of_part).collect());
        len += search.claims.point[input].len();
    }
    let (count, all) = (len.div_ceil(size) * directions, || members.iter().map(|(_, search)| search).zip(&probes));
    let runs = lead.claims.order_runs(case, tangents, sides, |tangents, point, factor, disturbance, quads| {
        let stepped: Vec<Vec<Probe>> = probes.iter().map(|probes| times(probes, factor)).collect();
        let parts = all().zip(&stepped).map(|((search, _), probes)| Moves {
            scale: &search.claims.scale,
            disturbance,
            ..Moves::exact(point, search.claims.input, &search.found.lanes, probes)
        });
        tangents.order_spanning(case, &parts.collect::<Vec<_>>(), count, quads)
    })?;
    let predicted = ticket::all(all().map(|(search, probes)| search.claims.predict(&search.found.lanes.input, probes)));
    let answers = runs.and_then(move |runs| Ok(answers(&runs, &probes, &predicted.wait()?, count))).shared();
    for (at, (_, search)) in members.iter_mut().enumerate() {
        search.ordered.push(answers.ticket().map(move |answers| answers[at].clone()));
    }
    Ok(())
}

/// Those of each member.
fn answers(runs: &Runs, probes: &[Vec<Probe>], predicted: &[Vec<Predicted>], count: usize) -> Rc<[Vec<Answer>]> {
    let mut totals = vec![(0, vec![Claimed::default(); predicted[0][0].under.len()]); count];
    for (probe, part) in probes.iter().flatten().zip(predicted.iter().flatten()) {
        let (members, under) = &mut totals[probe.replica as usize];
        *members += probe.len;
        for (total, part) in under.iter_mut().zip(&part.under) {
            *total = Claimed {
                claimed: total.claimed + part.claimed,
                size: total.size.hypot(part.size),
                rounding: total.rounding.hypot(part.rounding),
            };
        }
    }
    let answer = |(probe, own): (&Probe, &Predicted)| {
        let (members, under) = totals[probe.replica as usize].clone();
        // A lone probe has no direction of its own, so a group of one does not count as one.
        let mut answer =
            runs.answer(probe.replica as usize, *probe, members.max(2), &Predicted { reach: own.reach, under });
        for (under, own) in answer.under.iter_mut().zip(&own.under) {
            (under.slope, under.claimed) = (under.slope - (under.claimed - own.claimed), own.claimed);
        }
        answer.is_joint = true;
        answer
    };
    probes.iter().zip(predicted).map(|(probes, predicted)| probes.iter().zip(predicted).map(answer).collect()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::host::tests::seeded(128))]
        #[test]
        fn parts_cover_an_input_once_and_stay_in_their_groups(first in 0..99_usize, len in 1..99_usize, size in 1..40_usize) {
            let members = super::parts(first, len, size).flat_map(|(group, run)| run.map(move |at| (group, at)));
            prop_assert!(members.eq((0..len).map(|at| ((first + at) / size, at))));
        }
    }
}
