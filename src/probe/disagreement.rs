//! Two runs of backward that should give the same gradient, and whether their difference matters.

use super::ledger::Ledger;
use super::subject::Slot;
use crate::host::dtype::Dtype;
use crate::host::report::{Finding, number};
use crate::host::shape::element_name;
use crate::host::stats::rms;
use crate::host::values::Values;

/// The share of a value by which two runs may differ through rounding alone.
pub(crate) fn rounding_share(precision: Dtype) -> f64 {
    if precision.is_half() { 0.25 } else { 0.008 }
}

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
