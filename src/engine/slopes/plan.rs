//! How many forwards an input is worth, and how it is cut into probes.

use std::ops::Range;

use crate::engine::signature::{Signature, Slot};
use crate::report::{Finding, Kind};
use crate::spec::settings::{Plan, Settings};

/// Forwards that are cheap however the op is launched, and the most that a large input may take.
pub(crate) const FEW_FORWARDS: usize = 256;
const LEAST_EFFORT: usize = 880;
/// Of those, for each of a module's parameters. Eight times this follows an alarm from a million components down to one.
const LEAST_SHARE: usize = 32;

/// Beyond this many components, results for each one cost more than the forwards.
pub(crate) const MOST_LONE_COMPONENTS: usize = 1 << 16;

/// Forwards of a small op beyond which launching them one by one is most of the time.
pub(crate) const MANY_LAUNCHES: u64 = 2000;

/// An op that is launched once a forward costs as much as a large one, however small it is.
fn cost_of_a_forward(signature: &Signature, is_stacked: bool) -> usize {
    signature.work().max(if is_stacked { 1 } else { 1 << 16 })
}

/// With fewer inputs or launches, probing each input by itself costs little, and tells more.
const FEWEST_INPUTS: usize = 4;
const FEWEST_LAUNCHES: usize = 9;

/// Whether the inputs share their groups and their effort.
pub(crate) fn is_module(signature: &Signature) -> bool {
    signature.inputs.len() >= FEWEST_INPUTS && signature.launches >= FEWEST_LAUNCHES
}

/// One input's share of so many `forwards`.
fn share(signature: &Signature, forwards: usize) -> usize {
    if is_module(signature) { (forwards / signature.inputs.len()).max(LEAST_SHARE) } else { forwards }
}

/// The forwards that one input is worth.
pub(crate) fn effort(signature: &Signature, is_stacked: bool) -> u64 {
    ((1 << 28) / cost_of_a_forward(signature, is_stacked)).clamp(share(signature, LEAST_EFFORT), 1 << 17) as u64
}

/// Whether each of `len` components gets a probe of its own, which takes so many `forwards`.
pub(crate) fn probes_one_by_one(
    settings: &Settings,
    signature: &Signature,
    is_stacked: bool,
    len: usize,
    forwards: usize,
) -> bool {
    match settings.plan {
        Plan::Exhaustive => true,
        Plan::Grouped => len == 1,
        Plan::Auto => {
            len <= MOST_LONE_COMPONENTS
                && forwards <= share(signature, FEW_FORWARDS).max((1 << 24) / cost_of_a_forward(signature, is_stacked))
        }
    }
}

/// Cuts `positions` into runs of about `size`. A run is whole lanes, or lies within one.
pub(crate) fn partition(positions: Range<usize>, lane_size: usize, size: usize) -> Vec<Range<usize>> {
    if size >= lane_size {
        let size = size / lane_size * lane_size;
        return positions.clone().step_by(size).map(|start| start..positions.end.min(start + size)).collect();
    }
    let within = |start: usize| {
        let len = lane_size.min(positions.end - start);
        let parts = len.div_ceil(size);
        (0..parts).map(move |part| start + part * len / parts..start + (part + 1) * len / parts)
    };
    positions.clone().step_by(lane_size).flat_map(within).collect()
}

pub(crate) fn launched_one_by_one(slot: &Slot, why: &str) -> Finding {
    Finding::new(Kind::Unbatched, format!("each forward was launched by itself, which took most of the time: {why}"))
        .about(&slot.name)
}
