//! Two runs of backward that should give the same gradient, and whether their difference matters.

use crate::engine::subject::Slot;
use crate::host::dtype::Dtype;
use crate::host::format::number;
use crate::host::shape::element_name;
use crate::host::stats::rms;
use crate::host::values::Values;
use crate::report::{Finding, Kind};

/// Components in which two gradients that should be equal are not.
pub(crate) struct Disagreement {
    pub count: usize,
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
            precision.thresholds().rounding_share,
            |index| expected.get(index),
            |index| expected.get(index).abs() + typical,
        )
    }

    /// The clearest example that matters.
    fn described(&self, slot: &Slot, matters: impl Fn(usize, f64) -> bool) -> Option<String> {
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
pub(crate) struct Charge {
    pub input: usize,
    pub kind: Kind,
    pub disagreement: Disagreement,
    /// The cotangent's size, over that of the lead weight.
    pub scale: f64,
    pub circumstance: String,
    /// Beside the kind's own.
    pub advice: Option<&'static str>,
    /// The buffer to blame, if it is not the gradient's.
    pub buffer: Option<String>,
}

impl Charge {
    pub fn new(input: usize, kind: Kind, disagreement: Disagreement, circumstance: impl Into<String>) -> Self {
        Self { input, kind, disagreement, scale: 1.0, circumstance: circumstance.into(), advice: None, buffer: None }
    }

    /// `matters` says whether a gap of some size in a component is one that the forward could tell too.
    pub fn finding(&self, slot: &Slot, matters: impl Fn(usize, f64) -> bool) -> Option<Finding> {
        let evidence = self.disagreement.described(slot, |index, gap| matters(index, gap / self.scale))?;
        let finding = Finding::new(self.kind, format!("{}, {evidence}", self.circumstance));
        Some(
            self.advice
                .into_iter()
                .fold(finding, Finding::advising)
                .about(&slot.name)
                .in_buffer(self.buffer.as_ref().unwrap_or(&slot.grad_name)),
        )
    }
}
