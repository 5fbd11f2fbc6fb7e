//! Finds out whether undefined values reach a result, by running again with others in their place.

use std::collections::BTreeMap;

use crate::engine::contracts::Disagreement;
use crate::engine::instrumented::{MemoryEvent, Mode, Observed, Source, Sources, StandIn};
use crate::engine::sanitize::Reruns;
use crate::engine::signature::Signature;
use crate::error::Result;
use crate::host::values::POISON;
use crate::report::{Finding, Kind};

/// NaN survives a product with zero, and one of the huge values a `max`, a `min` or a comparison. The bits mean
/// the same in every float type. Integers stay small, since they may bound a loop.
const STAND_INS: [StandIn; 4] = [
    StandIn::Fixed([POISON, 1]),
    StandIn::Likely,
    StandIn::Fixed([0x7b00_7b00, 7]),
    StandIn::Fixed([0xfb00_fb00, 1000]),
];
pub(super) const ZERO: Mode = Mode::StandIn { sources: Sources::ALL, value: StandIn::Fixed([0; 2]) };

/// A result that a stand-in changes: an output, or the gradient of `input`.
#[derive(Clone)]
struct Change {
    name: String,
    input: Option<String>,
}

/// A fault for each source that reaches a result, and a note for a read out of bounds that does not.
pub(super) fn findings(reruns: &Reruns, events: &[MemoryEvent]) -> Result<Vec<Finding>> {
    let mut suspects: Vec<(Source, &Finding)> = Vec::new();
    for MemoryEvent { finding, source, .. } in events {
        let is_new = |source: &Source| suspects.iter().all(|(known, _)| known != source);
        suspects.extend(source.filter(is_new).map(|source| (source, finding)));
    }
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let usual = reruns.run(ZERO)?;
    let changed = |mode| changes(&reruns.case.signature, &usual, &reruns.run(mode)?);
    let mut sorted: Vec<Source> = suspects.iter().map(|(source, _)| *source).collect();
    sorted.sort();
    let mut reached = BTreeMap::new();
    for value in STAND_INS {
        let changed_by = |sources| {
            let mut changes = changed(Mode::StandIn { sources, value })?;
            let unsteady = if changes.is_empty() { Vec::new() } else { changed(ZERO)? };
            changes.retain(|change| unsteady.iter().all(|known| known.name != change.name));

            Ok(changes)
        };
        for (source, changes) in bisect(&sorted, &changed_by)? {
            reached.entry(source).or_insert(changes);
        }
        if reached.len() == sorted.len() {
            break;
        }
    }
    let verdicts = |(source, finding)| verdicts(source, finding, reached.get(&source).map_or(&[], Vec::as_slice));
    Ok(suspects.into_iter().flat_map(verdicts).collect())
}

/// Those of the `sorted` sources whose stand-ins change a result, each with what it changes.
fn bisect(
    sorted: &[Source],
    changed_by: &impl Fn(Sources) -> Result<Vec<Change>>,
) -> Result<Vec<(Source, Vec<Change>)>> {
    let Some((&first, &last)) = sorted.first().zip(sorted.last()) else { return Ok(Vec::new()) };
    let (changes, mut found) = (changed_by(Sources { first, last })?, Vec::new());
    if changes.is_empty() {
        return Ok(found);
    }
    if sorted.len() > 1 {
        let (early, late) = sorted.split_at(sorted.len() / 2);
        found = [bisect(early, changed_by)?, bisect(late, changed_by)?].concat();
    }
    // Two that are multiplied, or compared with each other, may matter only together.
    if found.is_empty() {
        found.extend(sorted.iter().map(|&source| (source, changes.clone())));
    }
    Ok(found)
}

fn verdicts(source: Source, reported: &Finding, changes: &[Change]) -> Vec<Finding> {
    let with =
        |consequence: String| Finding { message: format!("{}, {consequence}", reported.message), ..reported.clone() };
    let advice = match (source, reported.of) {
        (_, Kind::OutOfBounds) if changes.is_empty() => {
            return vec![with("but no result depends on what it gets".into()).noted()];
        }
        (_, Kind::OutOfBounds) => {
            "What such a read gives differs between devices: guard it, or drop its value with `select`"
        }
        (_, Kind::Undefined) => {
            "That is undefined even for a whole exponent, and NaN on many devices: multiply it out, or take `abs` of the base"
        }
        (Source::Site { .. }, _) => "Nothing sets it to zero, although some devices happen to: give it a first value",
        (Source::Blank(_), _) => {
            "Write those elements first; or, if the buffer is meant to start at zero, say `zeroed = true` on it"
        }
    };
    // A changed output comes first, and is about no input.
    let blamed = if changes.first().is_some_and(|change| change.input.is_none()) { &changes[..1] } else { changes };
    let fault = |Change { name, input }: &Change| Finding {
        input: input.clone(),
        ..with(format!("and {name} depends on what it gets")).advising(advice)
    };
    blamed.iter().map(fault).collect()
}

pub(super) fn are_alike(signature: &Signature, one: &Observed, other: &Observed) -> Result<bool> {
    Ok(changes(signature, one, other)?.is_empty())
}

fn changes(signature: &Signature, usual: &Observed, other: &Observed) -> Result<Vec<Change>> {
    let outputs = signature.outputs.iter().map(|slot| Change { name: slot.name.clone(), input: None });
    let gradients =
        signature.inputs.iter().map(|slot| Change { name: slot.grad_name.clone(), input: Some(slot.name.clone()) });
    let mut changes = Vec::new();
    for (change, (a, b)) in outputs
        .zip(usual.outputs.iter().zip(&other.outputs))
        .chain(gradients.zip(usual.gradients.iter().zip(&other.gradients)))
    {
        // A comparison passes over what is not finite in the tensor that it expects.
        let differ = Disagreement::now(a, b, b.dtype())?.count > 0 || Disagreement::now(b, a, a.dtype())?.count > 0;
        changes.extend(differ.then_some(change));
    }
    Ok(changes)
}
