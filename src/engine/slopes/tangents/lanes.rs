//! Finds lanes by tangents. Every candidate is tried at once, and those that hold are combined afterwards.

use super::joint::spans_inputs;
use super::runs::{Moves, Tangents};
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::op::Point;
use crate::engine::slopes::lanes::{blocks, slicings_along, taking_turns};
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::host::lanes::{Lanes, Slicing};

/// Of fewer elements, each may as well have a replica of its own.
const FEWEST_ELEMENTS: usize = 9;
/// Where groups can span inputs, those serve a smaller one for fewer forwards than finding its lanes takes.
const LARGER_THAN_A_PARAMETER: usize = 1 << 12;

/// Among this many runs of lanes, half are enough to show any coupling.
const MANY_LANES: usize = 64;

pub(crate) fn order(case: &Case, tangents: &mut Tangents, point: &Point, input: usize) -> Measured<Ticket<Lanes>> {
    let (signature, whole) = (case.signature.clone(), case.whole_lanes(input));
    let (len, output_lens) = (point[input].len(), signature.output_lens());
    if len < if spans_inputs(case) { LARGER_THAN_A_PARAMETER } else { FEWEST_ELEMENTS } {
        return Ok(Ticket::ready(whole));
    }
    let cut = move |slicings: &[Slicing]| Lanes::cut(len, &output_lens, slicings).filter(|lanes| lanes.count > 1);
    let axes = (0..signature.inputs[input].shape.len()).flat_map(|axis| slicings_along(&signature, input, axis));
    let mut candidates: Vec<(Slicing, Lanes)> = Vec::new();
    for slicing in axes.chain([blocks(&signature, input)]) {
        let lanes =
            cut(std::slice::from_ref(&slicing)).filter(|lanes| candidates.iter().all(|(_, known)| known != lanes));
        candidates.extend(lanes.map(|lanes| (slicing, lanes)));
    }
    let mut results = Vec::new();
    for (_, lanes) in &candidates {
        let (seed, turns) = (tangents.draw(), if signature.is_small() || lanes.count < MANY_LANES { 2 } else { 1 });
        let mut turn = |turn| {
            let probes = taking_turns(lanes, seed, turn, 1.0);
            let sums = tangents.order(case, Moves::exact(point, input, lanes, &probes), 1)?;
            Ok(sums
                .map(move |sums| probes.iter().zip(sums).all(|(probe, sums)| probe.step != 0.0 || !sums.is_stirred())))
        };
        results.push(ticket::all((0..turns).map(&mut turn).collect::<Measured<Vec<Ticket<bool>>>>()?));
    }
    Ok(ticket::all(results).map(move |results| {
        let holding: Vec<_> = candidates
            .into_iter()
            .zip(results)
            .filter(|(_, turns)| !turns.contains(&false))
            .map(|(candidate, _)| candidate)
            .collect();
        let mut together: Vec<Slicing> = Vec::new();
        for (slicing, _) in &holding {
            together.push(slicing.clone());
            if cut(&together).is_none() {
                together.pop();
            }
        }
        holding
            .into_iter()
            .map(|(_, lanes)| lanes)
            .chain(cut(&together))
            .max_by_key(|lanes| lanes.count)
            .unwrap_or(whole)
    }))
}
