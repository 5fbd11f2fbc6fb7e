//! What must hold of a forward whatever it computes: it writes all its results, leaves its inputs
//! alone, and repeats itself.

use std::time::Instant;

use super::disagreement::rounding_share;
use super::executor::{Executor, Pair, Stack};
use super::oracle::Rig;
use super::subject::{Buffer, Fill, Guard, Slot, Subject};
use crate::error::Result;
use crate::host::batch::{Census, Tally};
use crate::host::report::{Finding, number};
use crate::host::shape::element_name;
use crate::host::values::Values;

pub(crate) fn extent(tally: Tally, name: &str, shape: &[usize]) -> String {
    let first = element_name(name, shape, tally.first);
    if tally.count == 1 { first } else { format!("{} elements of {name} (the first is {first})", tally.count) }
}

impl<S: Subject> Rig<'_, S> {
    pub fn compare_outputs(&self, outputs: &[Buffer<S>]) -> Result<Vec<Census>> {
        let pair = |((slot, base), other): ((&Slot, &Buffer<S>), &Buffer<S>)| Pair {
            subject: Stack::single(base.clone(), slot.dtype, slot.len()),
            reference: other.clone(),
        };
        self.subject
            .executor()
            .census(&self.signature.outputs.iter().zip(&self.base).zip(outputs).map(pair).collect::<Vec<_>>())
    }

    /// The largest magnitude among the outputs at the loaded point, if all are finite.
    pub fn output_size(&self) -> Result<Option<f64>> {
        let censuses = self.compare_outputs(&self.base)?;
        Ok(censuses
            .iter()
            .try_fold(0.0, |size: f64, census| (!census.non_finite.any()).then(|| size.max(census.largest_magnitude))))
    }

    pub fn mutations(&self, pass: &str, guards: Vec<Guard<Buffer<S>>>) -> Result<Vec<Finding>> {
        if guards.is_empty() {
            return Ok(Vec::new());
        }
        let censuses =
            self.subject.executor().census(&guards.iter().map(|guard| guard.pair.clone()).collect::<Vec<_>>())?;
        let finding = |(guard, census): (&Guard<Buffer<S>>, Census)| {
            let changed = extent(census.changed, &guard.name, &guard.shape);
            let message = format!(
                "{pass} overwrote {changed}, which its caller still needs. If that is meant, declare it `in_place`"
            );
            let input = guard.input.map(|input| self.signature.inputs[input].name.clone());
            Finding { input, ..Finding::fault("input_mutated", message).in_buffer(&guard.name) }
        };
        Ok(guards.iter().zip(censuses).filter(|(_, census)| census.changed.any()).map(finding).collect())
    }

    /// Runs the forward three times. Returns the outputs' size if it is fit to be probed.
    pub fn audit_forward(&mut self, point: &[Values], findings: &mut Vec<Finding>) -> Result<Option<f64>> {
        self.subject.load(point)?;
        let first = self.subject.forward(Fill::Poison)?;
        self.base = first.outputs;
        let mutations = self.mutations("forward", first.guards)?;
        let zeroed = self.subject.forward(Fill::Zero)?.outputs;
        let against_zeroed = self.compare_outputs(&zeroed)?;
        drop(zeroed);
        let started = Instant::now();
        let again = self.subject.forward(Fill::Poison)?.outputs;
        let against_repeat = self.compare_outputs(&again)?;
        self.forward_time = started.elapsed();
        self.subject.executor().meter().add(|cost| cost.forwards += 3);

        let mut fit = mutations.is_empty() || self.subject.restores_inputs();
        findings.extend(mutations);
        for ((slot, repeat), zeroed) in self.signature.outputs.iter().zip(&against_repeat).zip(against_zeroed) {
            let differs =
                |census: &Census| census.largest_change > rounding_share(slot.dtype) * census.largest_magnitude;
            let place = |tally| extent(tally, &slot.name, &slot.shape);
            let finding = if differs(repeat) {
                let (changed, by) = (place(repeat.changed), number(repeat.largest_change));
                Finding::fault(
                    "nondeterministic",
                    format!(
                        "two forwards on the same inputs differ by up to {by} in {changed}: look for a missing barrier or a write that is not atomic"
                    ),
                )
            } else if zeroed.poisoned.any()
                || differs(&zeroed)
                || (zeroed.non_finite.any() && zeroed.changed.count > repeat.changed.count)
            {
                let unwritten = place(if zeroed.poisoned.any() { zeroed.poisoned } else { zeroed.changed });
                Finding::fault(
                    "unwritten",
                    format!(
                        "forward leaves {unwritten} unwritten, or reads memory that it never wrote. {}",
                        self.signature.zeroing_advice
                    ),
                )
            } else if repeat.non_finite.any() {
                let message = format!(
                    "forward gives NaN or infinity in {}. Choose an `init` inside the op's domain",
                    place(repeat.non_finite)
                );
                Finding::doubt("forward_non_finite", message)
            } else if repeat.changed.any() {
                Finding::note(
                    "reordered",
                    format!("{} varies within rounding from run to run, as sums by float atomics do", slot.name),
                )
            } else {
                continue;
            };
            fit &= finding.kind == "reordered";
            findings.push(finding.in_buffer(&slot.name));
        }
        Ok(fit.then(|| against_repeat.iter().map(|census| census.largest_magnitude).fold(0.0, f64::max)))
    }
}
