//! Two runs of backward that should give the same gradient, and whether their difference matters.

use crate::engine::signature::Slot;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::engine::ticket::{Shared, Ticket};
use crate::error::Result;
use crate::host::batch::Tally;
use crate::host::digest::{Contrast, Likeness};
use crate::host::dtype::Dtype;
use crate::host::format::number;
use crate::host::shape::element_name;
use crate::report::{Circumstance, Finding, Kind};

/// Components in which two gradients that should be equal are not.
#[derive(Clone)]
pub(crate) struct Disagreement {
    pub count: usize,
    /// Whether any differs at all, if only in its last bit.
    pub is_changed: bool,
    /// Those that are not finite, and should be.
    pub broken: Tally,
    /// Index, expected and got, for some.
    examples: Vec<(usize, f64, f64)>,
}

impl Disagreement {
    pub fn of(got: &Tensor, parts: [&Tensor; 2], likeness: Likeness) -> Ticket<Self> {
        let tensors = [got, parts[0], parts[1]].map(Tensor::clone);
        got.contrast(parts, likeness).and_then(move |Contrast { differing, changed, broken, examples }| {
            let picked = ticket::all(tensors.map(|tensor| tensor.pick(examples.clone()))).wait()?;
            let expected = |at: usize| 0.0 + likeness.factors[0] * picked[1][at] + likeness.factors[1] * picked[2][at];
            let examples =
                examples.iter().enumerate().map(|(at, &index)| (index, expected(at), picked[0][at])).collect();
            Ok(Self { count: differing, is_changed: changed > 0, broken, examples })
        })
    }

    /// `typical` is the RMS of `expected`.
    pub fn between(expected: &Tensor, typical: f64, got: &Tensor, precision: Dtype) -> Ticket<Self> {
        let share = precision.thresholds().rounding_share;
        Self::of(got, [expected; 2], Likeness { factors: [1.0, 0.0], share, typical, ceiling: f64::MAX })
    }

    /// For where something is amiss already, so that waits no longer matter.
    pub fn now(expected: &Tensor, got: &Tensor, precision: Dtype) -> Result<Self> {
        Self::between(expected, expected.summary().wait()?.rms(), got, precision).wait()
    }

    /// From the index, the expected value and the one got, of all that differ.
    pub fn listed(examples: Vec<(usize, f64, f64)>) -> Self {
        Self { count: examples.len(), is_changed: !examples.is_empty(), broken: Tally::default(), examples }
    }

    /// The clearest example that matters.
    pub fn described(&self, slot: &Slot, matters: impl Fn(usize, f64) -> bool) -> Option<String> {
        let gap =
            |&(_, expected, got): &(usize, f64, f64)| if got.is_nan() { f64::INFINITY } else { (got - expected).abs() };
        let matters = |example: &&(usize, f64, f64)| matters(example.0, gap(example));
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
#[derive(Clone)]
pub(crate) struct RunDifference {
    pub input: usize,
    pub kind: Kind,
    pub disagreement: Shared<Disagreement>,
    /// The cotangent's size, over that of the lead weight.
    pub scale: f64,
    pub circumstance: String,
    pub layout: Option<Circumstance>,
    /// Beside the kind's own.
    pub advice: Option<&'static str>,
    /// The buffer to blame, if it is not the gradient's.
    pub buffer: Option<String>,
}

impl RunDifference {
    pub fn new(input: usize, kind: Kind, disagreement: Ticket<Disagreement>, circumstance: impl Into<String>) -> Self {
        Self {
            input,
            kind,
            disagreement: disagreement.shared(),
            layout: None,
            scale: 1.0,
            circumstance: circumstance.into(),
            advice: None,
            buffer: None,
        }
    }

    /// `matters` says whether a gap of some size in a component is one that the forward could tell too.
    pub fn finding(&self, slot: &Slot, matters: impl Fn(usize, f64) -> bool) -> Result<Option<Finding>> {
        let finding = |evidence| {
            let finding = Finding {
                circumstance: self.layout,
                ..Finding::new(self.kind, format!("{}, {evidence}", self.circumstance))
            };
            self.advice
                .into_iter()
                .fold(finding, Finding::advising)
                .about(&slot.name)
                .in_buffer(self.buffer.as_ref().unwrap_or(&slot.grad_name))
        };
        Ok(self.disagreement.wait()?.described(slot, |index, gap| matters(index, gap / self.scale)).map(finding))
    }
}
