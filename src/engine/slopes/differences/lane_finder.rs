//! Finds lanes from the forward alone: move some slices, and see that the others' outputs stand still.

use super::prober::Prober;
use crate::engine::budget::Measured;
use crate::engine::slopes::lanes::{blocks, slicings_along, taking_turns};
use crate::host::batch::Probe;
use crate::host::lanes::{Lanes, Slicing};

/// The finest lanes that pass every one.
pub(crate) fn find_lanes(prober: &mut Prober) -> Measured<Lanes> {
    let (len, output_lens) = (prober.x.len(), prober.signature.output_lens());
    let cut = |slicings: &[Slicing]| Lanes::cut(len, &output_lens, slicings);

    let mut found = prober.whole();
    if let Some(lanes) = cut(&[blocks(&prober.signature, prober.input)]).filter(|lanes| lanes.count > 1)
        && holds(prober, &lanes, 2)?
    {
        found = lanes;
    }
    if found.input.lane_size == 1 {
        return Ok(found);
    }

    let mut accepted: Vec<Slicing> = Vec::new();
    for axis in 0..prober.slot().shape.len() {
        for slicing in slicings_along(&prober.signature, prober.input, axis) {
            accepted.push(slicing);
            if match cut(&accepted) {
                Some(lanes) => holds(prober, &lanes, 1)?,
                None => false,
            } {
                break;
            }
            accepted.pop();
        }
    }
    match cut(&accepted).filter(|lanes| lanes.count > found.count) {
        Some(lanes) if holds(prober, &lanes, 2)? => Ok(lanes),
        _ => Ok(found),
    }
}

fn holds(prober: &mut Prober, lanes: &Lanes, turns: usize) -> Measured<bool> {
    let (seed, quads) = (prober.draw(), prober.weights.quads());
    for turn in 0..turns {
        // A long step, so that a weak coupling is not lost to rounding.
        let probes = taking_turns(lanes, seed, turn, prober.survey.scale / 2.0);
        let sums = prober.sums_in(lanes, &probes, prober.route)?;
        if (0..probes.len()).any(|at| probes[at].step == 0.0 && sums[at * quads].is_stirred()) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether these lone probes stir outputs of other lanes than their own. Lanes that hold at ordinary values may
/// leak at special ones, as when a norm starts to clip.
pub(crate) fn leak(prober: &mut Prober, probes: &[Probe]) -> Measured<bool> {
    let (size, quads) = (prober.lanes.input.lane_size, prober.weights.quads());
    let lane = |probe: &Probe| probe.start as usize / size;
    let mut moving = probes.to_vec();
    moving.sort_by_key(lane);
    moving.dedup_by_key(|probe| lane(probe));
    let starts = [0].into_iter().chain(moving.iter().map(|probe| lane(probe) + 1));
    let ends = moving.iter().map(lane).chain([prober.lanes.count]);
    let gaps = starts.zip(ends).filter(|(start, end)| start < end);
    let still: Vec<Probe> = gaps.map(|(start, end)| Probe::new(start * size..end * size, 0.0)).collect();
    if moving.is_empty() || still.is_empty() {
        return Ok(false);
    }
    let sums = prober.sums(&[&still[..], &moving].concat())?;
    Ok((0..still.len()).any(|at| sums[at * quads].is_stirred()))
}
