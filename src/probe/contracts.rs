//! What must hold of a forward and a backward whatever they compute: they write all their results,
//! leave their inputs alone, repeat themselves, and backward is linear in its cotangent.

use std::time::Instant;

use super::executor::{Executor, Pair, Stack};
use super::judge::Claim;
use super::ledger::Ledger;
use super::oracle::Rig;
use super::subject::{Backward, Buffer, Fill, Gradient, Guard, Slot, Subject, Variant};
use crate::error::Result;
use crate::host::batch::{Census, Tally};
use crate::host::dtype::Dtype;
use crate::host::hash::spread_sample;
use crate::host::report::{Finding, number};
use crate::host::shape::element_name;
use crate::host::stats::{quantile, rms};
use crate::host::values::Values;

/// The share of a value by which two runs may differ through rounding alone.
pub(crate) fn rounding_share(precision: Dtype) -> f64 {
    if precision.is_half() { 0.25 } else { 0.008 }
}

fn extent(tally: Tally, name: &str, shape: &[usize]) -> String {
    let first = element_name(name, shape, tally.first);
    if tally.count == 1 { first } else { format!("{} elements of {name} (the first is {first})", tally.count) }
}

impl<S: Subject> Rig<'_, S> {
    fn compare_outputs(&self, outputs: &[Buffer<S>]) -> Result<Vec<Census>> {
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

    fn mutations(&self, pass: &str, guards: Vec<Guard<Buffer<S>>>) -> Result<Vec<Finding>> {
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

    /// Backward under a sum of multiples of the weight vectors.
    pub fn backward(&mut self, mix: &[(usize, f64)], fill: Fill, variant: Variant) -> Result<Backward<Buffer<S>>> {
        let cotangent = |(output, slot): (usize, &Slot)| {
            let terms: Vec<_> =
                mix.iter().map(|&(weight, factor)| (self.weights.entries(weight, output), factor)).collect();
            Values::from_fn(slot.grad_dtype, slot.len(), |index| {
                terms.iter().fold(0.0, |sum, (entry, factor)| sum + factor * entry(index))
            })
        };
        let cotangents: Vec<Values> = self.signature.outputs.iter().enumerate().map(cotangent).collect();
        self.subject.executor().meter().add(|cost| cost.backwards += 1);
        self.subject.backward(&cotangents, fill, variant)
    }

    /// Each input's gradient, where backward gives one of the right shape.
    pub fn gradients(&mut self, mix: &[(usize, f64)], fill: Fill, variant: Variant) -> Result<Vec<Option<Values>>> {
        Ok(self.backward(mix, fill, variant)?.gradients.into_iter().map(Gradient::found).collect())
    }
}

/// Components in which two gradients that should be equal are not.
pub(crate) struct Disagreement {
    count: usize,
    /// Index, expected and got, for the first few.
    examples: Vec<(usize, f64, f64)>,
}

impl Disagreement {
    /// `size` is the magnitude of what was added up to give a component, which its rounding follows.
    pub fn of(got: &Values, share: f64, expected: impl Fn(usize) -> f64, size: impl Fn(usize) -> f64) -> Self {
        let all = (0..got.len()).map(|index| (index, expected(index), got.get(index)));
        let mut differing = all.filter(|&(index, expected, got)| {
            expected.is_finite() && (got.is_nan() || (got - expected).abs() > share * size(index))
        });
        let examples: Vec<_> = differing.by_ref().take(64).collect();
        Self { count: examples.len() + differing.count(), examples }
    }

    pub fn between(expected: &Values, got: &Values, precision: Dtype) -> Self {
        let typical = rms(expected.iter());
        Self::of(
            got,
            rounding_share(precision),
            |index| expected.get(index),
            |index| expected.get(index).abs() + typical,
        )
    }

    /// The clearest example that the forward could tell too. A gradient that is all cancellation
    /// differs from run to run by its whole size, and at a kink either side's slope is right.
    pub fn described(&self, slot: &Slot, ledger: &Ledger, scale: f64) -> Option<String> {
        let gap =
            |&(_, expected, got): &(usize, f64, f64)| if got.is_nan() { f64::INFINITY } else { (got - expected).abs() };
        let matters = |example: &&(usize, f64, f64)| {
            let limit = ledger.limit(example.0);
            if limit.is_nan() { ledger.observed } else { gap(example) > scale * limit }
        };
        let &(index, expected, got) = self.examples.iter().filter(matters).max_by(|a, b| gap(a).total_cmp(&gap(b)))?;
        let others = if self.count > 1 { format!(" ({} elements differ)", self.count) } else { String::new() };
        Some(format!(
            "{} is {} instead of {}{others}",
            element_name(&slot.grad_name, &slot.shape, index),
            number(got),
            number(expected)
        ))
    }
}

/// A finding that stands only if the probes show that its disagreement is more than rounding.
pub(crate) struct Charge {
    pub input: usize,
    pub kind: &'static str,
    pub disagreement: Disagreement,
    /// The cotangent's size, over that of the lead weight.
    pub scale: f64,
    pub circumstance: String,
    pub advice: &'static str,
}

impl Charge {
    pub fn finding(&self, slot: &Slot, ledger: &Ledger) -> Option<Finding> {
        let evidence = self.disagreement.described(slot, ledger, self.scale)?;
        Some(
            Finding::fault(self.kind, format!("{}, {evidence}. {}", self.circumstance, self.advice))
                .about(&slot.name)
                .in_buffer(&slot.grad_name),
        )
    }
}

pub(crate) struct BackwardAudit {
    /// `None` for an input whose gradient is missing or of the wrong shape.
    pub claims: Vec<Option<Claim>>,
    /// Zero if backward leaves poison in a gradient, so that the rest of it can still be judged.
    pub fill: Fill,
    pub charges: Vec<Charge>,
}

pub(crate) const RACE_ADVICE: &str =
    "Threads race: look for a missing barrier, or a sum into shared elements that is not atomic";

impl BackwardAudit {
    /// Runs backward under every weight, then again, under zero, and under a mixture.
    pub fn run<S: Subject>(rig: &mut Rig<S>, precisions: &[Dtype], findings: &mut Vec<Finding>) -> Result<Self> {
        let mut audit = Self { claims: Vec::new(), fill: Fill::Poison, charges: Vec::new() };
        audit.first_runs(rig, precisions, findings)?;
        for weight in 1..rig.weights.len() {
            for (claim, gradient) in
                audit.claims.iter_mut().zip(rig.gradients(&[(weight, 1.0)], audit.fill, Variant::Plain)?)
            {
                *claim = claim.take().zip(gradient).map(|(mut claim, gradient)| {
                    claim.gradients.push(gradient);
                    claim
                });
            }
        }
        audit.linearity(rig, precisions)?;
        Ok(audit)
    }

    fn first_runs<S: Subject>(
        &mut self,
        rig: &mut Rig<S>,
        precisions: &[Dtype],
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let lead = [(0, 1.0)];
        let first = rig.backward(&lead, Fill::Poison, Variant::Plain)?;
        let blamed = |finding: &Finding| {
            findings.iter().any(|known| known.kind == finding.kind && known.buffer == finding.buffer)
        };
        let mutations: Vec<_> =
            rig.mutations("backward", first.guards)?.into_iter().filter(|finding| !blamed(finding)).collect();
        findings.extend(mutations);
        if let Some(tracked) = first.tracked_outputs {
            let differs = |(slot, census): &(&Slot, Census)| {
                census.largest_change > rounding_share(slot.dtype) * census.largest_magnitude
            };
            if let Some((slot, census)) = rig.signature.outputs.iter().zip(rig.compare_outputs(&tracked)?).find(differs)
            {
                let message = format!(
                    "{} differs by up to {} when the inputs are tracked, so the probes do not measure the function that backward differentiates. Make the op ignore tracking and keep no state",
                    slot.name,
                    number(census.largest_change)
                );
                findings.push(Finding::doubt("forward_differs", message).in_buffer(&slot.name));
            }
        }
        let repeated = rig.gradients(&lead, Fill::Poison, Variant::Plain)?;
        let zeroed = rig.gradients(&lead, Fill::Zero, Variant::Plain)?;

        for (input, ((gradient, repeated), zeroed)) in first.gradients.into_iter().zip(repeated).zip(zeroed).enumerate()
        {
            let slot = &rig.signature.inputs[input];
            let mut report = |finding: Finding| findings.push(finding.about(&slot.name).in_buffer(&slot.grad_name));
            match &gradient {
                Gradient::Found(_) => {}
                Gradient::Missing => report(Finding::fault(
                    "missing_gradient",
                    format!(
                        "backward gives no gradient for {}: the op detaches it or never uses it. If it has no effect, declare `expect = \"zero\"`",
                        slot.name
                    ),
                )),
                Gradient::WrongShape(shape) => report(Finding::fault(
                    "wrong_shape",
                    format!(
                        "{} has shape {shape:?}, but {} has {:?}. Sum the gradient over the axes that the forward broadcasts",
                        slot.grad_name, slot.name, slot.shape
                    ),
                )),
            }
            let (Some(mut gradient), Some(repeated), Some(zeroed)) = (gradient.found(), repeated, zeroed) else {
                self.claims.push(None);
                continue;
            };
            let stale = Tally::of(
                (0..gradient.len()).filter(|&index| !gradient.get(index).is_finite() && zeroed.get(index).is_finite()),
            );
            let racing = Disagreement::between(&gradient, &repeated, precisions[input]);
            if stale.any() {
                let message = format!(
                    "backward leaves {} unwritten, or adds to what was there. {}",
                    extent(stale, &slot.grad_name, &slot.shape),
                    rig.signature.zeroing_advice
                );
                report(Finding::fault("unwritten", message));
                self.fill = Fill::Zero;
                gradient = zeroed;
            } else if racing.count > 0 {
                let circumstance = "in a second backward on the same data".into();
                self.charges.push(Charge {
                    input,
                    kind: "nondeterministic",
                    disagreement: racing,
                    scale: 1.0,
                    circumstance,
                    advice: RACE_ADVICE,
                });
            } else if gradient != repeated {
                report(Finding::note(
                    "reordered",
                    format!("{} varies within rounding from run to run, as sums by float atomics do", slot.grad_name),
                ));
            } else {
                let (disagreement, circumstance) = (
                    Disagreement::between(&zeroed, &gradient, precisions[input]),
                    "when scratch memory does not start at zero".into(),
                );
                self.charges.push(Charge {
                    input,
                    kind: "unwritten",
                    disagreement,
                    scale: 1.0,
                    circumstance,
                    advice: rig.signature.zeroing_advice,
                });
            }
            self.claims.push(Some(Claim { gradients: vec![gradient], noise: 0.0 }));
        }
        Ok(())
    }

    /// What the mixture leaves unexplained is also the measure of backward's rounding noise.
    fn linearity<S: Subject>(&mut self, rig: &mut Rig<S>, precisions: &[Dtype]) -> Result<()> {
        let last = rig.weights.len() - 1;
        let relative = |weight| rig.weights.amplitude(weight).max(f64::MIN_POSITIVE);
        // Negative and, where the type has the range, large: that exposes `abs` and clipping too.
        let size = if precisions.iter().any(|precision| precision.is_half()) { 1.0 } else { 16.0 };
        let mix = [(0, -0.75 * size), (last, 0.5 * size * crate::host::dtype::binade(relative(0) / relative(last)))];
        let amplitude = relative(0);
        let mixed = rig.gradients(&mix, self.fill, Variant::Plain)?;
        for (input, (claim, mixed)) in self.claims.iter_mut().zip(mixed).enumerate() {
            let (Some(claim), Some(mixed)) = (claim, mixed) else { continue };
            let terms =
                mix.map(|(weight, factor)| (&claim.gradients[weight], factor, rms(claim.gradients[weight].iter())));
            let expected = |index| terms.iter().map(|(gradient, factor, _)| factor * gradient.get(index)).sum::<f64>();
            let summed = |index| {
                terms
                    .iter()
                    .map(|(gradient, factor, typical)| factor.abs() * (gradient.get(index).abs() + typical))
                    .sum()
            };
            let disagreement = Disagreement::of(&mixed, rounding_share(precisions[input]), expected, summed);
            let residuals =
                spread_sample(1, mixed.len(), 4096).into_iter().map(|index| (mixed.get(index) - expected(index)).abs());
            let noise = 2.0 * quantile(residuals, 0.75).unwrap_or(0.0) / size;
            let noise = noise.min(rounding_share(precisions[input]) / 8.0 * terms[0].2) / amplitude;
            let circumstance = format!(
                "under the cotangent {}·{} + {}·{}",
                mix[0].1,
                rig.weights.name(0),
                mix[1].1,
                rig.weights.name(last)
            );
            self.charges.push(Charge {
                input,
                kind: "not_linear",
                disagreement,
                scale: size,
                circumstance,
                advice: LINEARITY_ADVICE,
            });
            claim.noise = noise;
        }
        for (input, gradient) in rig.gradients(&[], self.fill, Variant::Plain)?.into_iter().enumerate() {
            let (Some(claim), Some(gradient)) = (&self.claims[input], gradient) else { continue };
            // NaN under every cotangent is a finding of its own.
            let disagreement = Disagreement::of(&gradient, 0.0, |index| 0.0 * claim.gradients[0].get(index), |_| 0.0);
            let circumstance = "under a cotangent of zero".into();
            self.charges.insert(
                0,
                Charge { input, kind: "not_linear", disagreement, scale: 1.0, circumstance, advice: LINEARITY_ADVICE },
            );
        }
        Ok(())
    }
}

const LINEARITY_ADVICE: &str = "Backward must be linear in its cotangent: multiply every term by it exactly once";
