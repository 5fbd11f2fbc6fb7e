//! What must hold of a backward whatever it computes: it writes every gradient, leaves its inputs
//! alone, repeats itself, and is linear in its cotangent.

use super::forward::{differs, extent, mutations, reordered};
use super::run_difference::{Disagreement, RunDifference};
use super::stale::{STALE_ADVICE, other_cause};
use crate::engine::case::{Case, cotangent_range};
use crate::engine::claim::{Claim, Form};
use crate::engine::known::Known;
use crate::engine::nudge::Nudge;
use crate::engine::op::{Fill, Gradient, Request, Variant};
use crate::engine::signature::Slot;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::error::Result;
use crate::host::batch::Comparison;
use crate::host::digest::Likeness;
use crate::host::dtype::binade;
use crate::host::format::number;
use crate::host::hash::stream;
use crate::host::stats::quantile;
use crate::report::{Finding, Kind};

const LEAD: [(usize, f64); 1] = [(0, 1.0)];

pub(crate) struct BackwardContracts {
    pub claims: Vec<Claim>,
    /// Zero if backward leaves poison in a gradient, so that the rest of it can still be judged.
    pub fill: Fill,
    pub differences: Vec<RunDifference>,
    pub findings: Vec<Finding>,
    /// False if backward differentiates another function than the probes measure, so that mismatches
    /// would be false alarms.
    pub is_fit: bool,
}

/// Backward under every weight, then again, under zero, and under a mixture.
pub(crate) struct BackwardRuns {
    first: Vec<Gradient>,
    lead: Vec<Tensor>,
    repeated: Vec<Tensor>,
    zeroed: Vec<Tensor>,
    mutations: Ticket<Vec<Finding>>,
    /// The outputs of a forward that tracks its inputs, against the plain ones.
    tracked: Option<Ticket<Vec<Comparison>>>,
    further: Further,
}

/// The runs that are made again on zeros, if backward turns out to leave poison.
struct Further {
    /// For each weight but the first.
    under: Vec<Vec<Tensor>>,
    mixtures: Option<Mixtures>,
    /// A few ulps from the point. None in half precision, where the gradient itself changes that fast.
    beside: Vec<Tensor>,
}

/// A tensor's digest is ordered once, so this makes it come with the first batch.
fn order_digests<'t>(gradients: impl IntoIterator<Item = &'t Tensor>) {
    gradients.into_iter().for_each(|gradient| drop(gradient.known()));
}

impl Further {
    fn queue(case: &Case, fill: Fill) -> Result<Self> {
        let point = &case.job.point;
        let under = (1..case.weights.len())
            .map(|weight| case.gradients(point, &[(weight, 1.0)], fill))
            .collect::<Result<Vec<_>>>()?;
        let (mixtures, mut beside) =
            (case.weights.are_free().then(|| Mixtures::queue(case, fill)).transpose()?, Vec::new());
        if !case.signature.inputs.iter().any(|slot| slot.dtype.is_half()) {
            beside = case.gradients(&Nudge::NEAR.of(case, point, stream(case.settings.seed, "beside")), &LEAD, fill)?;
        }
        order_digests(under.iter().flatten().chain(mixtures.iter().flat_map(|runs| &runs.mixed)).chain(&beside));
        mixtures.iter().flat_map(|runs| &runs.under_zero).for_each(|gradient| drop(gradient.summary()));
        Ok(Self { under, mixtures, beside })
    }
}

impl BackwardRuns {
    pub fn queue(case: &Case) -> Result<Self> {
        let (point, base) = (&case.job.point, case.base(&case.job.point)?);
        let first = case.backward(point, Request::new(&case.cotangents(&LEAD)?, Fill::Poison), Variant::Plain)?;
        let (repeated, zeroed) =
            (case.gradients(point, &LEAD, Fill::Poison)?, case.gradients(point, &LEAD, Fill::Zero)?);
        let lead = case.or_zeros(first.gradients.clone());
        order_digests(&lead);
        zeroed.iter().for_each(|gradient| drop(gradient.summary()));
        Ok(Self {
            mutations: mutations(case, "backward", &first.guards),
            tracked: first.tracked_outputs.map(|outputs| case.compare(&base.outputs, &outputs)),
            first: first.gradients,
            lead,
            repeated,
            zeroed,
            further: Further::queue(case, Fill::Poison)?,
        })
    }

    /// Each input's gradient under each weight.
    pub fn under(&self) -> Vec<Vec<Tensor>> {
        [self.lead.clone()].into_iter().chain(self.further.under.clone()).collect()
    }

    pub fn read(self, case: &Case) -> Result<BackwardContracts> {
        let tracked =
            self.tracked.map(Ticket::wait).transpose()?.and_then(|comparisons| changed_by_tracking(case, comparisons));
        let (is_fit, findings) = (tracked.is_none(), self.mutations.wait()?.into_iter().chain(tracked).collect());
        let mut found =
            BackwardContracts { claims: Vec::new(), fill: Fill::Poison, differences: Vec::new(), findings, is_fit };
        let compare = |input: usize| {
            let (gradient, zeroed, precision) =
                (self.lead[input].known().wait()?, &self.zeroed[input], case.signature.precision(input));
            Ok(Repeats {
                racing: Disagreement::between(&gradient, gradient.rms(), &self.repeated[input], precision),
                changed: Disagreement::between(zeroed, zeroed.summary().wait()?.rms(), &gradient, precision),
                gradient,
                zeroed: zeroed.clone(),
            })
        };
        for (input, repeats) in (0..self.first.len()).map(compare).collect::<Result<Vec<_>>>()?.into_iter().enumerate()
        {
            let form = found.form(&case.signature.inputs[input], &self.first[input]);
            let gradient =
                if form == Form::Given { found.repeatability(case, input, repeats)? } else { repeats.gradient };
            found.claims.push(Claim { gradients: vec![gradient], noise: 0.0, form });
        }
        let Further { under, mixtures, beside } =
            if found.fill == Fill::Poison { self.further } else { Further::queue(case, found.fill)? };
        for (input, gradient) in under.iter().flat_map(|gradients| gradients.iter().enumerate()) {
            found.claims[input].gradients.push(gradient.known().wait()?);
        }
        mixtures.into_iter().try_for_each(|mixtures| found.linearity(case, mixtures))?;
        found.conditioning(case, &ticket::all(beside.iter().map(Tensor::known)).wait()?);
        for claim in &mut found.claims {
            claim.allow(case.settings.builtin_error / case.weights.amplitude(0));
        }
        tracing::debug!(is_fit, findings = found.findings.len(), fill = ?found.fill, "backward contracts");
        Ok(found)
    }
}

/// A gradient against a second run, and against one on zeroed memory.
struct Repeats {
    gradient: Known,
    zeroed: Tensor,
    racing: Ticket<Disagreement>,
    changed: Ticket<Disagreement>,
}

fn changed_by_tracking(case: &Case, comparisons: Vec<Comparison>) -> Option<Finding> {
    let mut outputs = case.signature.outputs.iter().zip(comparisons);
    outputs.find(|(slot, comparison)| differs(slot, comparison)).map(|(slot, comparison)| {
        let message = format!(
            "{} differs by up to {} when the inputs are tracked, so the probes do not measure the function that backward differentiates",
            slot.name,
            number(comparison.largest_change)
        );
        Finding::new(Kind::ForwardDiffers, message).in_buffer(&slot.name) })
}

fn sampled(tensor: &Known) -> Vec<f64> {
    tensor.sample().iter().map(|&(_, value)| value).collect()
}

/// The gradients under a sum of multiples of two weights, and under zero.
struct Mixtures {
    size: f64,
    mix: [(usize, f64); 2],
    mixed: Vec<Tensor>,
    under_zero: Vec<Tensor>,
}

impl Mixtures {
    fn queue(case: &Case, fill: Fill) -> Result<Self> {
        let point = &case.job.point;
        let last = case.weights.len() - 1;
        let relative = |weight| case.weights.amplitude(weight).max(f64::MIN_POSITIVE);
        let size = (0..point.len())
            .map(|input| case.thresholds(input).mixture)
            .fold(cotangent_range(case.settings, &case.signature)[1] / 2.0, f64::min);
        // Negative, which exposes `abs` too.
        let mix = [(0, -0.75 * size), (last, 0.5 * size * binade(relative(0) / relative(last)))];
        let mixed = case.gradients(point, &mix, fill)?;
        Ok(Self { size, mix, mixed, under_zero: case.gradients(point, &[], fill)? })
    }
}

impl BackwardContracts {
    fn form(&mut self, slot: &Slot, gradient: &Gradient) -> Form {
        match gradient {
            Gradient::Found(_) => Form::Given,
            Gradient::Missing => Form::Missing,
            Gradient::WrongShape(shape) => {
                let message = format!("{} has shape {shape:?}, but {} has {:?}", slot.grad_name, slot.name, slot.shape);
                self.findings
                    .push(Finding::new(Kind::WrongShape, message).about(&slot.name).in_buffer(&slot.grad_name));
                Form::WrongShape
            }
        }
    }

    /// Returns the gradient to judge.
    fn repeatability(
        &mut self,
        case: &Case,
        input: usize,
        Repeats { gradient, zeroed, racing, changed }: Repeats,
    ) -> Result<Known> {
        let (signature, racing, changed) = (&case.signature, racing.wait()?, changed.wait()?);
        let (slot, precision, advice) =
            (&signature.inputs[input], signature.precision(input), signature.zeroing_advice);
        let changes = |fill| {
            Ok(Disagreement::now(&zeroed, &case.gradients(&case.job.point, &LEAD, fill)?[input], precision)?.count > 0)
        };

        let stale = changed.broken;
        if stale.any() {
            let message = format!(
                "backward leaves {} unwritten, or adds to what was there",
                extent(stale, &slot.grad_name, &slot.shape)
            );
            let own = Finding::new(Kind::Unwritten, message).advising(advice).in_buffer(&slot.grad_name);
            self.findings.push(other_cause(case, &slot.grad_name, changes)?.unwrap_or(own).about(&slot.name));
            self.fill = Fill::Zero;
            return zeroed.known().wait();
        } else if racing.count > 0 {
            self.differences.push(RunDifference::new(
                input,
                Kind::Nondeterministic,
                Ticket::ready(racing),
                "in a second backward on the same data",
            ));
        } else if racing.is_changed {
            self.findings.push(reordered(&slot.grad_name).about(&slot.name).in_buffer(&slot.grad_name));
        } else if changed.count > 0 {
            let cause = other_cause(case, &slot.grad_name, changes)?;
            let (kind, buffer) = cause.map_or((Kind::Unwritten, None), |cause| (cause.of, cause.buffer));
            self.differences.push(match kind {
                Kind::Unwritten => {
                    let circumstance = format!("when {} does not start at zero", buffer.as_deref().unwrap_or("memory"));
                    RunDifference {
                        advice: Some(if buffer.is_some() { STALE_ADVICE } else { advice }),
                        buffer,
                        ..RunDifference::new(input, kind, Ticket::ready(changed), circumstance)
                    }
                }
                _ => RunDifference::new(input, kind, Ticket::ready(changed), "in a third backward on the same data"),
            });
        }
        Ok(gradient)
    }

    /// A backward that cancels badly changes by its noise when the inputs are `moved` a little.
    fn conditioning(&mut self, case: &Case, moved: &[Known]) {
        for (input, (claim, moved)) in self.claims.iter_mut().zip(moved).enumerate() {
            let gradient = &claim.gradients[0];
            let changes = sampled(moved).into_iter().zip(sampled(gradient)).map(|(moved, own)| (moved - own).abs());
            let most = case.thresholds(input).rounding_share / 8.0 * gradient.rms();
            claim.noise = claim.noise.max(quantile(changes, 0.75).unwrap_or(0.0).min(most) / case.weights.amplitude(0));
        }
    }

    /// What the mixture leaves unexplained is also the measure of backward's rounding noise.
    fn linearity(&mut self, case: &Case, Mixtures { size, mix, mixed, under_zero }: Mixtures) -> Result<()> {
        let (last, amplitude) = (mix[1].0, case.weights.amplitude(0).max(f64::MIN_POSITIVE));
        for (input, (claim, mixed)) in self.claims.iter_mut().zip(mixed).enumerate() {
            if claim.form != Form::Given {
                continue;
            }
            let mixed = mixed.known().wait()?;
            let (parts, factors) = (mix.map(|(weight, _)| &claim.gradients[weight]), mix.map(|(_, factor)| factor));
            let likeness = Likeness {
                factors,
                share: case.thresholds(input).rounding_share,
                typical: factors[0].abs() * parts[0].rms() + factors[1].abs() * parts[1].rms(),
                // The mixture may rightly overflow where its parts do not.
                ceiling: mixed.dtype().largest() / 4.0,
            };
            let disagreement = Disagreement::of(&mixed, parts.map(|part| &part.tensor), likeness);
            let [got, first, second] = [&mixed, parts[0], parts[1]].map(sampled);
            let residuals = (0..got.len()).map(|at| (got[at] - factors[0] * first[at] - factors[1] * second[at]).abs());
            let noise = 2.0 * quantile(residuals, 0.75).unwrap_or(0.0) / size;
            let noise = noise.min(case.thresholds(input).rounding_share / 8.0 * parts[0].rms()) / amplitude;
            let circumstance = format!(
                "under the cotangent {}·{} + {}·{}",
                mix[0].1,
                case.weights.name(0),
                mix[1].1,
                case.weights.name(last)
            );
            self.differences.push(RunDifference {
                scale: size,
                ..RunDifference::new(input, Kind::NotLinear, disagreement, circumstance)
            });
            claim.noise = noise;
        }
        for (input, (claim, gradient)) in
            self.claims.iter().zip(under_zero).enumerate().filter(|(_, (claim, _))| claim.form == Form::Given)
        {
            let differs = |other: &Known| {
                Disagreement::between(other, other.rms(), &gradient, case.signature.precision(input))
                    .map(|found| found.count > 0)
            };
            if gradient.summary().wait()?.rms() > 0.0
                && !ticket::all(claim.gradients.iter().map(differs)).wait()?.contains(&true)
            {
                let slot = &case.signature.inputs[input];
                let message = format!("{} is the same for every cotangent", slot.grad_name);
                self.findings.push(Finding::new(Kind::IgnoresCotangent, message).about(&slot.name));
            }
            // NaN under every cotangent is a finding of its own.
            let disagreement = Disagreement::of(
                &gradient,
                [&claim.gradients[0].tensor; 2],
                Likeness { factors: [0.0; 2], share: 0.0, typical: 0.0, ceiling: f64::MAX },
            );
            self.differences
                .insert(0, RunDifference::new(input, Kind::NotLinear, disagreement, "under a cotangent of zero"));
        }
        Ok(())
    }
}
