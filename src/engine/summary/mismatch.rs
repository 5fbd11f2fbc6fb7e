//! Describes a confirmed mismatch, with the hints that explain it.

use super::Summing;
use crate::engine::slopes::{LoneResult, Status};
use crate::host::diagnosis::{Evidence, Hint, Sample, diagnose};
use crate::host::format::{number, told_apart};
use crate::host::shape::element_name;
use crate::host::stencil::Estimate;
use crate::host::thresholds::{ABSOLUTE_SHARE, MARGIN};
use crate::report::{Finding, InputReport, Kind};

impl Summing<'_> {
    pub fn mismatch(&self, report: &InputReport) -> Vec<Finding> {
        let (slot, coverage, worst) = (self.slot, self.coverage, &self.mismatches[0]);
        let count = report
            .estimated_mismatched
            .map_or(report.mismatched.to_string(), |estimate| format!("an estimated {estimate}"));
        let place = element_name(&slot.grad_name, &slot.shape, worst.index);
        let [analytic, numeric] = told_apart(worst.analytic, worst.numeric);
        let message = format!(
            "{} is wrong in {count} of {} components: {place} is {}, and the forward gives {}",
            slot.grad_name, report.components, analytic, numeric
        );
        let mut findings = vec![Finding::new(Kind::Mismatch, message).in_buffer(&slot.grad_name)];
        if let Some(fit) = coverage.pooled {
            let message = format!(
                "{} is {} (± {}) times the true gradient, pooled over its largest components: look for a wrong constant or count",
                slot.grad_name,
                number(1.0 / fit.beta),
                number(fit.error)
            );
            findings.push(Finding::new(Kind::Hint(Hint::Scaled), message));
            return findings;
        }

        let samples = |lone: &LoneResult| -> Vec<Sample> {
            let sample = |(weight, estimate): (usize, &Estimate)| {
                let harmless = self.thresholds.rel_tol * (estimate.slope.abs() + ABSOLUTE_SHARE * report.gradient_rms);
                let slack =
                    MARGIN * estimate.uncertainty() + self.claim.noise * self.weights.amplitude(weight) + harmless;
                Sample { index: lone.index, weight, numeric: estimate.slope, slack }
            };
            lone.estimates.iter().enumerate().map(sample).collect()
        };
        let is_off = |sample: &Sample| {
            (self.claim.gradients[sample.weight].get(sample.index) - sample.numeric).abs() > sample.slack
        };
        let wrong = coverage.disagreeing.iter().map(samples).filter(|samples| samples.iter().any(is_off));
        let some_are_right =
            coverage.agreeing.iter().map(samples).any(|samples| samples.iter().any(Sample::is_telling));
        if self.mismatches.iter().all(|mismatch| mismatch.flat) || !coverage.straight_through.is_empty() {
            let mut flat = Finding::new(Kind::LocallyConstant, "the forward does not move at those elements").noted();
            // A quantiser is flat everywhere, and a mask or a clamp only in places.
            if some_are_right {
                flat.message =
                    "the forward does not move at those elements. Look for a mask or a clamp that backward leaves out"
                        .into();
            }
            findings.push(flat);
        }
        let samples: Vec<Sample> = wrong.flatten().collect();
        let implicated: Vec<u32> = self.statuses.indices(Status::disagrees).map(|index| index as u32).collect();
        let rest_is_checked = 10 * (report.certified + report.cleared + implicated.len()) >= 9 * report.components;
        let hints = diagnose(&Evidence {
            name: &slot.grad_name,
            shape: &slot.shape,
            analytic: &|weight, index| self.claim.gradients[weight].get(index),
            some_are_right,
            samples: &samples,
            implicated: &implicated,
            rest_is_checked,
        });
        findings.extend(hints.into_iter().map(|(hint, message)| Finding::new(Kind::Hint(hint), message)));
        findings
    }
}
