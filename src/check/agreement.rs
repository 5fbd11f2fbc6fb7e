//! Compares two ops, or one op on two backends. Both may be wrong alike, so this says "agrees", never "correct".

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use super::Check;
use super::sweep::validated_points;
use crate::adapters::kind::OpKind;
use crate::engine::case::Case;
use crate::engine::op::{Fill, Gradient, Request, Variant};
use crate::engine::signature::{Signature, Slot};
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::host::format::number;
use crate::host::rule::{Fits, Tolerance};
use crate::host::shape::element_name;
use crate::host::stats::{median, rms};
use crate::host::values::Values;
use crate::spec::settings::Settings;

/// An op's outputs and gradients at one point, from a check's `evaluate`.
#[derive(Debug, Clone)]
pub struct Evaluation {
    label: String,
    settings: Settings,
    signature: Signature,
    point: Vec<Values>,
    outputs: Vec<Values>,
    /// Each weight's name, with each input's gradient under it.
    gradients: Vec<(String, Vec<Option<Values>>)>,
}

pub(crate) fn evaluate<K: OpKind>(check: &Check<K>, with_gradients: bool) -> Result<Evaluation> {
    let [point] = &validated_points(check)?[..] else {
        return Err(Error::case("an evaluation is of one point; choose one of the sweep with `param`"));
    };
    check.kind.with_op(&check.spec, point, |op, job, setting| {
        let (label, weights) = (
            format!("{} on {}", check.spec.name, setting.adapter.name),
            if with_gradients { job.weights.len() } else { 0 },
        );
        let point = ticket::all(job.point.iter().map(|x| x.values().map(Rc::unwrap_or_clone)));
        let evaluation = Evaluation::of(&Case::new(op, job)?, label, 0..weights)?;
        Ok(Evaluation { point: point.wait()?, ..evaluation })
    })
}

impl Evaluation {
    /// With the gradients under these `weights`.
    pub(super) fn of(case: &Case, label: String, weights: Range<usize>) -> Result<Self> {
        let (point, values) = (&case.job.point, |tensor: &Tensor| tensor.values().map(Rc::unwrap_or_clone));
        let outputs = ticket::all(case.outputs(point)?.iter().map(values));
        let under = |weight| {
            let cotangents = case.cotangents(&[(weight, 1.0)])?;
            let gradients = case.backward(point, Request::new(&cotangents, Fill::Poison), Variant::Plain)?.gradients;
            let found =
                |gradient: Gradient| gradient.found().map_or(Ticket::ready(None), |found| values(&found).map(Some));
            let name = case.weights.name(weight);
            Ok(ticket::all(gradients.into_iter().map(found)).map(|gradients| (name, gradients)))
        };
        let gradients = ticket::all(weights.map(under).collect::<Result<Vec<_>>>()?).wait()?;
        let (settings, signature) = (case.settings.clone(), Signature::clone(&case.signature));
        Ok(Self { label, settings, signature, point: Vec::new(), outputs: outputs.wait()?, gradients })
    }

    /// The first output or gradient that a replay of the same kernels does not give again. What is not finite must be so
    /// on both sides: a kernel that leaves poison behind is replayed faithfully.
    pub(super) fn unlike_replay(&self, replay: &Self) -> Option<String> {
        /// Of `rel_tol`. Only the order of atomic sums, and what a compiler fuses, may differ.
        const SHARE: f64 = 1.0 / 8.0;
        let precisions = (0..self.signature.inputs.len()).map(|input| self.signature.precision(input));
        let rel_tol = SHARE * precisions.fold(Dtype::F64, Dtype::coarser).thresholds().rel_tol;
        let differs = |name: &str, shape: &[usize], both @ [a, b]: [&Values; 2], least_scale: f64| {
            let is_lost = |at: usize| !a.get(at).is_finite() && !b.get(at).is_finite();
            let [a, b] = both.map(|side| {
                Values::from_fn(side.dtype(), side.len(), |at| if is_lost(at) { 0.0 } else { side.get(at) })
            });
            compare_values(String::new(), name, shape, [&a, &b], rel_tol, least_scale).worst
        };
        let mut outputs = self.signature.outputs.iter().zip(self.outputs.iter().zip(&replay.outputs));
        let of_weight = |ours: &[Option<Values>], theirs: &[Option<Values>]| {
            self.signature.inputs.iter().enumerate().find_map(|(input, slot)| match (&ours[input], &theirs[input]) {
                (Some(a), Some(b)) => {
                    let least_scale = self.gradients[0].1[input].as_ref().map_or(0.0, typical);
                    differs(&slot.grad_name, &slot.shape, [a, b], least_scale)
                }
                _ => Some(format!("{} is missing", slot.grad_name)),
            })
        };
        outputs.find_map(|(slot, (a, b))| differs(&slot.name, &slot.shape, [a, b], 0.0)).or_else(|| {
            self.gradients.iter().zip(&replay.gradients).find_map(|(ours, theirs)| of_weight(&ours.1, &theirs.1))
        })
    }
}

/// One output or gradient of two evaluations, side by side.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Comparison {
    /// The output's name, or the gradient's with its weight.
    pub name: String,
    /// How many elements it has.
    pub components: usize,
    /// How many differ by more than the tolerance. NaN agrees with nothing.
    pub differing: usize,
    /// The element that differs most, with both values.
    pub worst: Option<String>,
}

/// Whether two evaluations agree.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[must_use = "an agreement fails no test until `assert_agrees` is called"]
pub struct Agreement {
    /// What was compared: each op, and where it ran.
    pub sides: [String; 2],
    /// The outputs, and then the gradients if both sides have them.
    pub comparisons: Vec<Comparison>,
}

impl Evaluation {
    /// Compares the outputs, and the gradients if both sides have them, within this side's `rel_tol`.
    ///
    /// # Errors
    /// Unless both sides had the same inputs, seed and weights, and outputs of the same sizes.
    pub fn compare(&self, other: &Self) -> Result<Agreement> {
        let sizes = |side: &Self| {
            [&side.signature.inputs, &side.signature.outputs]
                .map(|slots| slots.iter().map(Slot::len).collect::<Vec<_>>())
        };
        if sizes(self) != sizes(other) {
            return Err(Error::case(format!(
                "the two sides' inputs and outputs have different sizes: {:?} and {:?}",
                sizes(self),
                sizes(other)
            )));
        }
        let same_values = |(a, b): (&Values, &Values)| {
            let coarser = a.dtype().coarser(b.dtype());
            a.iter().zip(b.iter()).all(|(a, b)| coarser.round(a) == coarser.round(b))
        };
        let same_weights = self.gradients.iter().zip(&other.gradients).all(|(a, b)| a.0 == b.0);
        if self.settings.seed != other.settings.seed
            || !same_weights
            || !self.point.iter().zip(&other.point).all(same_values)
        {
            return Err(Error::case(
                "the two sides had different values; give their inputs the same names and `init`, and both the same seed and weights",
            ));
        }
        let slots =
            [self, other].into_iter().flat_map(|side| side.signature.inputs.iter().chain(&side.signature.outputs));
        let declared = [self, other].into_iter().filter_map(|side| Some(side.settings.precision?.like()));
        let rel_tol = self
            .settings
            .thresholds(slots.fold(declared.fold(Dtype::F64, Dtype::coarser), |precision, slot| {
                precision.coarser(slot.dtype).coarser(slot.grad_dtype)
            }))
            .rel_tol;

        let outputs = self.signature.outputs.iter().zip(self.outputs.iter().zip(&other.outputs));
        let mut comparisons: Vec<Comparison> = outputs
            .map(|(slot, (a, b))| compare_values(slot.name.clone(), &slot.name, &slot.shape, [a, b], rel_tol, 0.0))
            .collect();
        for ((weight, ours), (_, theirs)) in self.gradients.iter().zip(&other.gradients) {
            for (input, slot) in self.signature.inputs.iter().enumerate() {
                // Under all ones a gradient may be nothing but cancellation, so the first weight sets a least scale.
                let least_scale = self.gradients[0].1[input].as_ref().map_or(0.0, typical);
                let absent = Values::poisoned(Dtype::F32, slot.len());
                let both = [&ours[input], &theirs[input]].map(|gradient| gradient.as_ref().unwrap_or(&absent));
                comparisons.push(compare_values(
                    format!("{} under {weight}", slot.grad_name),
                    &slot.grad_name,
                    &slot.shape,
                    both,
                    rel_tol,
                    least_scale,
                ));
            }
        }
        Ok(Agreement { sides: [self.label.clone(), other.label.clone()], comparisons })
    }
}

fn typical(values: &Values) -> f64 {
    median(values.iter().map(f64::abs).filter(|&size| size > 0.0))
        .unwrap_or(0.0)
        .max(values.dtype().epsilon().sqrt() * rms(values.iter()))
}

fn compare_values(
    name: String,
    tensor: &str,
    shape: &[usize],
    [a, b]: [&Values; 2],
    rel_tol: f64,
    least_scale: f64,
) -> Comparison {
    let tolerance = Tolerance::scaled(rel_tol, 5.0 * typical(b).max(least_scale));
    let differs = |&index: &usize| {
        let (a, b) = (a.get(index), b.get(index));
        a != b && (!(a - b).is_finite() || tolerance.rule(a, b, 0.0) == Fits::No)
    };
    let gap = |index: &usize| (a.get(*index) - b.get(*index)).abs();
    let worst = (0..a.len()).filter(differs).max_by(|x, y| gap(x).total_cmp(&gap(y)));
    let worst = worst.map(|index| {
        format!("{} is {} against {}", element_name(tensor, shape, index), number(a.get(index)), number(b.get(index)))
    });
    Comparison { name, components: a.len(), differing: (0..a.len()).filter(differs).count(), worst }
}

impl Agreement {
    /// Whether nothing differs.
    pub fn agrees(&self) -> bool {
        self.comparisons.iter().all(|comparison| comparison.differing == 0)
    }

    /// # Panics
    /// Unless the two sides agree.
    #[track_caller]
    pub fn assert_agrees(&self) {
        assert!(self.agrees(), "{self}");
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {}",
            self.sides[0],
            if self.agrees() { "agrees with" } else { "differs from" },
            self.sides[1]
        )?;
        for Comparison { name, components, differing, worst } in &self.comparisons {
            worst.iter().try_for_each(|worst| write!(f, "\n  {name}: {differing} of {components} differ; {worst}"))?;
        }
        Ok(())
    }
}
