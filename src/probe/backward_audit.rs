//! What must hold of a backward whatever it computes: it writes every gradient, leaves its inputs
//! alone, repeats itself, and is linear in its cotangent.

use super::disagreement::{Charge, Disagreement, rounding_share};
use super::executor::Executor;
use super::forward_audit::extent;
use super::judge::Claim;
use super::oracle::Rig;
use super::subject::{Backward, Buffer, Fill, Gradient, Slot, Subject, Variant};
use crate::error::Result;
use crate::host::batch::{Census, Tally};
use crate::host::dtype::{Dtype, binade};
use crate::host::hash::spread_sample;
use crate::host::report::{Finding, number};
use crate::host::stats::{quantile, rms};
use crate::host::values::Values;

impl<S: Subject> Rig<'_, S> {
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

pub(crate) struct BackwardAudit {
    /// `None` for an input whose gradient is missing or of the wrong shape.
    pub claims: Vec<Option<Claim>>,
    /// Zero if backward leaves poison in a gradient, so that the rest of it can still be judged.
    pub fill: Fill,
    pub charges: Vec<Charge>,
}

pub(crate) const RACE_ADVICE: &str =
    "Look for a missing barrier, a sum into shared elements that is not atomic, or memory that is never written";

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
        let mix = [(0, -0.75 * size), (last, 0.5 * size * binade(relative(0) / relative(last)))];
        let amplitude = relative(0);
        let mixed = rig.gradients(&mix, self.fill, Variant::Plain)?;
        for (input, (claim, mixed)) in self.claims.iter_mut().zip(mixed).enumerate() {
            let (Some(claim), Some(mixed)) = (claim, mixed) else { continue };
            let terms =
                mix.map(|(weight, factor)| (&claim.gradients[weight], factor, rms(claim.gradients[weight].iter())));
            let expected = |index| {
                let parts = terms.map(|(gradient, factor, _)| factor * gradient.get(index));
                // The mixture may rightly overflow where its parts do not.
                if parts[0].abs() + parts[1].abs() < mixed.dtype().largest() / 4.0 {
                    parts[0] + parts[1]
                } else {
                    f64::NAN
                }
            };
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
