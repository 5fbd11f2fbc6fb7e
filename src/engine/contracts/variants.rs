//! Presents the same values in other layouts and graphs. Neither the outputs nor the gradient may change.

use super::backward::BackwardContracts;
use super::forward::{differs, extent};
use super::run_difference::{Disagreement, RunDifference};
use crate::engine::case::Case;
use crate::engine::claim::Form;
use crate::engine::executor::Buffer;
use crate::engine::known::Known;
use crate::engine::op::{Gradient, Graph, Op, Point, Request, Variant};
use crate::engine::signature::Slot;
use crate::engine::tensor::Tensor;
use crate::engine::ticket::Ticket;
use crate::error::{ErrorKind, Result, catch_panic};
use crate::host::batch::{Comparison, Probe};
use crate::host::digest::{Motion, Prediction, Summary};
use crate::host::format::number;
use crate::host::hash::spread_sample;
use crate::host::lanes::{Digit, Order};
use crate::report::{Circumstance, Finding, Kind};

/// The elements of a broadcast slice whose sums are compared, beside its last one.
const MOST_SUMS: usize = 4096;

#[derive(Default)]
pub(crate) struct Variants {
    pub differences: Vec<RunDifference>,
    pub findings: Vec<Finding>,
}

fn circumstance(variant: Variant, inputs: &[Slot]) -> String {
    match variant {
        Variant::Plain => "as given".into(),
        Variant::Transposed => "with transposed inputs".into(),
        Variant::Sliced => "with inputs that are slices of larger tensors".into(),
        Variant::Broadcast => "with broadcast inputs".into(),
        Variant::StridedCotangent => "with a strided cotangent".into(),
        Variant::Widened => "in f32".into(),
        Variant::UsedTwice => "when the inputs are used twice".into(),
        Variant::Checkpointed => "with gradient checkpointing".into(),
        Variant::Alone(input) => format!("when only {} is tracked", inputs[input].name),
    }
}

fn kind(variant: Variant) -> Kind {
    match variant {
        Variant::UsedTwice => Kind::UsedTwice,
        Variant::Checkpointed => Kind::Checkpointed,
        Variant::Alone(_) => Kind::PartlyTracked,
        _ => Kind::Layout,
    }
}

fn layout(variant: Variant) -> Option<Circumstance> {
    match variant {
        Variant::Transposed => Some(Circumstance::Transposed),
        Variant::Sliced => Some(Circumstance::Sliced),
        Variant::Broadcast => Some(Circumstance::Broadcast),
        Variant::StridedCotangent => Some(Circumstance::StridedCotangent),
        _ => None,
    }
}

/// The size of one slice along the first axis that has several.
fn slice_len(shape: &[usize]) -> usize {
    shape.iter().skip_while(|&&size| size == 1).skip(1).product()
}

/// Runs every variant that the op has.
pub(crate) fn variants(case: &Case, backward: &BackwardContracts) -> Result<Variants> {
    let (Op::Graph(graph), mut found) = (case.op, Variants::default()) else { return Ok(Variants::default()) };
    let ((reachable, unreachable), inputs) = (graph.variants(), &case.signature.inputs);
    if !unreachable.is_empty() {
        let list: Vec<_> = unreachable.iter().map(|&variant| circumstance(variant, inputs)).collect();
        let message = format!("not checked {}: the backend makes those dense first", list.join(", or "));
        found.findings.push(Finding::new(Kind::LayoutUnreachable, message));
    }
    for variant in reachable {
        let circumstance = circumstance(variant, inputs);
        tracing::debug!(?variant, "variant");
        let point =
            if variant == Variant::Broadcast { repeating(&case.job.point, inputs) } else { case.job.point.clone() };
        let run = Run { case, graph, point, variant, circumstance: &circumstance };
        // A framework may launch the op, and panic, only when its results are read.
        match catch_panic("the op", || found.try_variant(&run, backward)).flatten() {
            // An op may refuse a layout loudly. That is its right, and no wrong gradient.
            Err(error) if error.kind() == ErrorKind::Panic && kind(variant) == Kind::Layout => {
                found
                    .findings
                    .push(Finding::new(Kind::LayoutUnreachable, format!("not checked {circumstance}: {error}")));
            }
            other => other.map_err(|error| error.within(&circumstance))?,
        }
    }
    Ok(found)
}

/// The point at which each input repeats its first slice.
fn repeating(point: &Point, slots: &[Slot]) -> Point {
    point.iter().zip(slots).map(|(x, slot)| x.repeating(slice_len(&slot.shape))).collect()
}

/// Slices tie with each other, so only their sum is the same under every layout.
fn summed_disagreement(
    slot: &Slot,
    dense: &Tensor,
    got: &Tensor,
    ordinary: Summary,
    share: f64,
) -> Ticket<Disagreement> {
    let len = slice_len(&slot.shape);
    let order = Order::along(slot.len(), Digit { count: len, stride: 1 });
    let mut indices = spread_sample(1, len, MOST_SUMS);
    indices.extend(Some(len - 1).filter(|last| !indices.contains(last)));
    let across: Vec<Probe> = indices.iter().map(|&index| Probe::new(order.lane_of(index), 1.0)).collect();
    let differs = move |index: usize, sums: Prediction, typical: f64| {
        let ((expected, size), got) = (sums.under(0), sums.sums[1]);
        // Rounding adds up in squares.
        let size = size + expected.abs() + typical;
        (expected.is_finite() && (got.is_nan() || (got - expected).abs() > share * size))
            .then_some((index, expected, got))
    };
    let (sums, summary) =
        (dense.predict(&[dense.clone(), got.clone()], &order, &across, Motion::Nominal), dense.summary());
    sums.and_then(move |sums| {
        let typical = summary.wait()?.joined(&ordinary).rms();
        Ok(Disagreement::listed(
            indices.into_iter().zip(sums).filter_map(|(index, sums)| differs(index, sums, typical)).collect(),
        ))
    })
}

/// One variant at its point.
struct Run<'a> {
    case: &'a Case<'a>,
    graph: &'a dyn Graph,
    point: Point,
    variant: Variant,
    circumstance: &'a str,
}

impl Run<'_> {
    fn finding(&self, seen: String) -> Finding {
        Finding {
            circumstance: layout(self.variant),
            ..Finding::new(kind(self.variant), format!("{}, {seen}", self.circumstance))
        }
    }

    /// The first of these outputs that is not the plain forward's, and how.
    fn first_change(&self, outputs: &[Buffer]) -> Result<Option<(String, String)>> {
        let case = self.case;
        let comparisons = case.compare(outputs, &case.base(&self.point)?.outputs).wait()?;
        // An output that is all cancellation, as a normalised constant is, changes by its whole size with the order of a sum.
        let inputs = case.job.drawn.iter().map(Known::rms).fold(f64::INFINITY, f64::min);
        let change = |(slot, comparison): (&Slot, Comparison)| {
            let how = if comparison.non_finite.any() {
                format!("is not finite in {}", extent(comparison.non_finite, &slot.name, &slot.shape))
            } else if differs(slot, &comparison)
                && comparison.largest_change > 64.0 * slot.dtype.epsilon().min(1e-3) * inputs.min(1.0)
            {
                format!("changes {} by up to {}", slot.name, number(comparison.largest_change))
            } else {
                return None;
            };
            Some((slot.name.clone(), how))
        };
        Ok(case.signature.outputs.iter().zip(comparisons).find_map(change))
    }

    fn forward_change(&self, only: Option<usize>) -> Result<Option<(String, String)>> {
        self.case.budget.count(1, 0);
        self.first_change(&self.graph.forward_as(&self.point, self.variant, only)?)
    }

    /// A forward that is wrong under a layout may still have the right gradient. Blames the inputs whose
    /// layout alone shows it.
    fn compare_forwards(&self) -> Result<Vec<Finding>> {
        let Some((output, how)) = self.forward_change(None)? else { return Ok(Vec::new()) };
        let (inputs, mut blamed) = (&self.case.signature.inputs, Vec::new());
        for (input, slot) in inputs.iter().enumerate() {
            blamed.extend(self.forward_change(Some(input))?.map(|_| slot));
        }
        if blamed.is_empty() {
            blamed.extend(inputs);
        }
        let finding = self.finding(format!("the forward {how}")).in_buffer(&output);
        Ok(blamed.into_iter().map(|slot| finding.clone().about(&slot.name)).collect())
    }
}

impl Variants {
    fn try_variant(&mut self, run: &Run, backward: &BackwardContracts) -> Result<()> {
        let (&Run { case, ref point, variant, .. }, lead, mut dense) = (run, [(0, 1.0)], None);
        if variant == Variant::Broadcast {
            if case.base(point)?.comparisons.wait()?.iter().any(|comparison| comparison.non_finite.any()) {
                return Ok(());
            }
            dense = Some(case.gradients(point, &lead, backward.fill)?);
        }
        if matches!(variant, Variant::Transposed | Variant::Sliced | Variant::Broadcast) {
            self.findings.extend(run.compare_forwards()?);
        }
        let got = case.backward(point, Request::new(&case.cotangents(&lead)?, backward.fill), variant)?;
        if let Some(recomputed) = got.tracked_outputs.filter(|_| variant == Variant::Checkpointed)
            && let Some((output, how)) = run.first_change(&recomputed)?
        {
            let finding = run.finding(format!("recomputing the op {how}")).in_buffer(&output);
            self.findings.extend(case.signature.inputs.iter().map(|slot| finding.clone().about(&slot.name)));
        }
        for (input, got) in got.gradients.into_iter().map(Gradient::found).enumerate() {
            let (slot, claim) = (&case.signature.inputs[input], &backward.claims[input]);
            if claim.form != Form::Given || matches!(variant, Variant::Alone(other) if other != input) {
                continue;
            }
            let Some(got) = got else {
                self.findings.push(
                    run.finding(format!("{} is missing or has the wrong shape", slot.grad_name)).about(&slot.name),
                );
                continue;
            };
            let usual = &claim.gradients[0];
            let disagreement = match &dense {
                None => Disagreement::between(usual, usual.rms(), &got, case.signature.precision(input)),
                Some(dense) => summed_disagreement(
                    slot,
                    &dense[input],
                    &got,
                    usual.summary(),
                    case.thresholds(input).rounding_share,
                ),
            };
            self.differences.push(RunDifference {
                layout: layout(variant),
                ..RunDifference::new(input, kind(variant), disagreement, run.circumstance)
            });
        }
        Ok(())
    }
}
