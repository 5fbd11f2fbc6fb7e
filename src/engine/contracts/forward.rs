//! What must hold of a forward whatever it computes: it writes all its results, leaves its inputs
//! alone, and repeats itself.

use std::time::Instant;

use super::stale::other_cause;
use crate::engine::case::Case;
use crate::engine::executor::Buffer;
use crate::engine::op::{Fill, Guard};
use crate::engine::signature::Slot;
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::error::Result;
use crate::host::batch::{Comparison, Tally};
use crate::host::format::number;
use crate::host::shape::element_name;
use crate::report::{Finding, Kind};

pub(crate) struct ForwardContracts {
    pub findings: Vec<Finding>,
    /// Whether the forward can be probed.
    pub is_fit: bool,
}

pub(crate) fn extent(tally: Tally, name: &str, shape: &[usize]) -> String {
    let first = element_name(name, shape, tally.first);
    if tally.count == 1 { first } else { format!("{} elements of {name} (the first is {first})", tally.count) }
}

/// Whether two runs' outputs are further apart than rounding takes them.
pub(super) fn differs(slot: &Slot, comparison: &Comparison) -> bool {
    comparison.largest_change > slot.dtype.thresholds().rounding_share * comparison.largest_magnitude
}

/// Orders a finding for each guarded buffer that a pass has changed.
pub(crate) fn mutations(case: &Case, pass: &'static str, guards: &[Guard]) -> Ticket<Vec<Finding>> {
    let comparisons = ticket::all(guards.iter().map(|guard| case.executor().compare(&guard.pair)));
    let describe = |guard: &Guard| {
        (guard.name.clone(), guard.shape.clone(), guard.input.map(|input| case.signature.inputs[input].name.clone()))
    };
    let guarded: Vec<_> = guards.iter().map(describe).collect();
    let finding = move |((name, shape, input), comparison): ((String, Vec<usize>, _), Comparison)| {
        let message =
            format!("{pass} overwrote {}, which its caller still needs", extent(comparison.changed, &name, &shape));
        Finding { input, ..Finding::new(Kind::InputMutated, message).in_buffer(&name) }
    };
    comparisons.map(move |comparisons| {
        guarded.into_iter().zip(comparisons).filter(|(_, comparison)| comparison.changed.any()).map(finding).collect()
    })
}

/// The forward three times: on poison, on zeros, and on poison again.
pub(crate) struct ForwardRuns {
    started: Instant,
    on_zeros: Vec<Buffer>,
    against_zeroed: Ticket<Vec<Comparison>>,
    against_repeat: Ticket<Vec<Comparison>>,
    mutations: Ticket<Vec<Finding>>,
}

impl ForwardRuns {
    pub fn queue(case: &Case) -> Result<Self> {
        let point = &case.job.point;
        let base = &case.base(point)?.outputs;
        let on_zeros = case.forward(point, Fill::Zero)?.outputs;
        let (against_zeroed, started) = (case.compare(base, &on_zeros), Instant::now());
        let again = case.forward(point, Fill::Poison)?;
        let against_repeat = case.compare(base, &again.outputs);
        Ok(Self {
            started,
            on_zeros,
            against_zeroed,
            against_repeat,
            mutations: mutations(case, "forward", &again.guards),
        })
    }

    pub fn read(self, case: &Case) -> Result<ForwardContracts> {
        let (point, cost) = (&case.job.point, case.executor().meter().read());
        let on_zeros = self.on_zeros;
        let (against_zeroed, against_repeat, mut findings) =
            (self.against_zeroed.wait()?, self.against_repeat.wait()?, self.mutations.wait()?);
        let measured = self.started.elapsed() / (cost.forwards + cost.backwards) as u32;
        // An op whose code we hold has spent most of that time on compiling.
        case.budget
            .forward_time
            .update(|known| if case.op.program().is_some() { measured.min(known) } else { measured });
        let mut is_fit = findings.is_empty() || case.signature.restores_inputs;
        let signature = case.signature.clone();
        for (output, slot) in signature.outputs.iter().enumerate() {
            let (repeat, zeroed) = (&against_repeat[output], against_zeroed[output]);
            let place = |tally| extent(tally, &slot.name, &slot.shape);
            let finding = if differs(slot, repeat) {
                let (changed, by) = (place(repeat.changed), number(repeat.largest_change));
                Finding::new(
                    Kind::Nondeterministic,
                    format!("two forwards on the same inputs differ by up to {by} in {changed}"),
                )
            } else if zeroed.poisoned.any()
                || differs(slot, &zeroed)
                || (zeroed.non_finite.any() && zeroed.changed.count > repeat.changed.count)
            {
                let unwritten = place(if zeroed.poisoned.any() { zeroed.poisoned } else { zeroed.changed });
                let message = format!("forward leaves {unwritten} unwritten, or reads memory that it never wrote");
                let changes = |fill| {
                    let outputs = case.forward(point, fill)?.outputs;
                    let comparison = case.compare(&outputs, &on_zeros).wait()?[output];
                    Ok(differs(slot, &comparison) || (comparison.non_finite.any() && comparison.changed.any()))
                };
                other_cause(case, &slot.name, changes)?
                    .unwrap_or(Finding::new(Kind::Unwritten, message).advising(signature.zeroing_advice))
            } else if repeat.non_finite.any() {
                Finding::new(
                    Kind::ForwardNonFinite,
                    format!("forward gives NaN or infinity in {}", place(repeat.non_finite)),
                )
                .advising("Choose an `init` inside the op's domain")
            } else if repeat.changed.any() {
                reordered(&slot.name)
            } else {
                continue;
            };
            is_fit &= finding.is_note();
            findings.push(if finding.buffer.is_some() { finding } else { finding.in_buffer(&slot.name) });
        }
        tracing::debug!(is_fit, findings = findings.len(), "forward contracts");
        Ok(ForwardContracts { findings, is_fit })
    }
}

pub(super) fn reordered(buffer: &str) -> Finding {
    Finding::new(
        Kind::Reordered,
        format!("{buffer} varies within rounding from run to run, as sums by float atomics do"),
    )
}
