//! Says why an input that has no fault is no plain "ok".

use super::Summing;
use crate::engine::slopes::{Probing, Status};
use crate::error::Result;
use crate::host::format::{number, percent};
use crate::host::shape::element_name;
use crate::report::{Finding, InputReport, Kind, Outcome};

impl Summing<'_> {
    /// The cause of an inconclusive result, with the one thing to change.
    pub fn doubt(&self, report: &InputReport, reached: f64) -> Option<Finding> {
        let (coverage, name) = (self.coverage, &self.slot.name);
        let place = |index| element_name(name, &self.slot.shape, index);
        let finer_type = if self.precision.is_half() {
            "Check the op in f32"
        } else {
            "Check a smaller size, or the terms before they are summed"
        };
        if let Some(&index) = coverage.straight_through.first() {
            return Some(Finding::new(
                Kind::LocallyConstant,
                format!(
                    "the forward is constant around {}, while backward follows its trend over longer steps",
                    place(index)
                ),
            ));
        }
        if let Some(index) = self.statuses.indices(|status| status == Status::Suspected).next() {
            let message = format!(
                "{} components, from {} on, disagree with the forward by too little to confirm any. {finer_type}",
                self.statuses.count(Status::Suspected),
                place(index)
            );
            return Some(Finding::new(Kind::Unconfirmed, message));
        }
        if let Some(beta) = coverage.unconfirmed_factor {
            return Some(Finding::new(
                Kind::Unconfirmed,
                format!(
                    "the gradient seems {} times the true one, but lone probes cannot confirm that. {finer_type}",
                    number(1.0 / beta)
                ),
            ));
        }
        if !coverage.observed {
            let cause = if !coverage.moved {
                format!(
                    "no output moves when {name} does. Choose an `init` at which one does, or declare `expect = \"zero\"` if none should"
                )
            } else if self.weights.are_free() && !(0..self.weights.len()).any(|weight| self.weights.is_random(weight)) {
                format!(
                    "outputs move with {name}, but cancel under these weights, as a softmax does under ones. Add the default weights"
                )
            } else {
                format!(
                    "outputs move with {name} by no more than their rounding or roughness. {finer_type}, or declare `expect = \"zero\"` if {name} has no effect"
                )
            };
            return Some(Finding::new(Kind::Unobservable, format!("the objective cannot see the op: {cause}")));
        }
        if report.unchecked as f64 <= self.thresholds.max_unchecked * report.components as f64 {
            let drowned = coverage.drowned_share(self.claim, self.lead, self.thresholds.drowning);
            let message = format!(
                "the detection limit is above {} of the components of {}, since a few huge ones set it",
                percent(drowned),
                self.slot.grad_name
            );
            let advice = "Choose an `init` under which they are more alike in size";
            return (drowned > 0.5 && !self.sees_small)
                .then(|| Finding::new(Kind::CoarseLimit, message).advising(advice));
        }
        let share = format!(
            "{} of {} components are unchecked, more than the {} allowed",
            report.unchecked,
            report.components,
            percent(self.thresholds.max_unchecked)
        );
        let [rough, unstable] = [Status::Rough, Status::Unstable].map(|status| self.statuses.count(status));
        Some(if 2 * rough >= report.unchecked {
            Finding::new(Kind::NonSmooth, format!("{share}: they lie on kinks, jumps, ties or an edge of the domain"))
        } else if 2 * unstable >= report.unchecked {
            Finding::new(
                Kind::Unstable,
                format!("{share}: the forward's slope changes with the step, so it loses digits to cancellation"),
            )
        } else if report.gradient_rms == 0.0 {
            Finding::new(
                Kind::CoarseLimit,
                format!("{share}: backward gives only zeros, so there is no scale to judge by. Choose another `init`"),
            )
        } else if coverage.plan == Probing::Grouped && report.components <= 1 << 16 {
            let reached = percent(reached / report.gradient_rms);
            Finding::new(
                Kind::CoarseLimit,
                format!(
                    "{share}: groups resolve only errors of {reached} of the gradient's RMS. Use the exhaustive plan"
                ),
            )
        } else {
            let (reached, asked) = (percent(reached / report.gradient_rms), percent(self.thresholds.tolerated));
            Finding::new(
                Kind::CoarseLimit,
                format!(
                    "{share}: the {} forward resolves errors of {reached} of the gradient's RMS, not {asked}. {finer_type}",
                    self.precision
                ),
            )
        })
    }

    pub fn remarks(&self, report: &InputReport) -> Result<Vec<Finding>> {
        let mut remarks = Vec::new();
        if let Some(&(index, analytic, numeric)) =
            self.coverage.tiny.iter().max_by(|a, b| a.2.abs().total_cmp(&b.2.abs()))
        {
            let message = format!(
                "{} components below the detection limit were seen to be off by a large factor: {} is {}, and the forward gives {}",
                self.coverage.tiny.len(),
                element_name(&self.slot.grad_name, &self.slot.shape, index),
                number(analytic),
                number(numeric)
            );
            remarks.push(Finding::new(Kind::TinyComponents, message));
        }
        let large = self.unchecked_by_size(&[(report.gradient_rms as f32).next_up()]).wait()?[1];
        if large > 0 && self.coverage.observed {
            remarks.push(Finding::new(Kind::LargeAbstentions, format!("warning: {large} of the unchecked components are larger than the gradient's RMS, and nothing is claimed for them")));
        }
        if let Some(limit) = report
            .detection_limit
            .map(|limit| limit / report.gradient_rms)
            .filter(|&limit| limit > self.thresholds.asked && limit.is_finite())
        {
            let relaxed = Finding::new(
                Kind::RelaxedLimit,
                format!("the forward allows a detection limit of only {} of the gradient's RMS", percent(limit)),
            );
            // The author of a shader counts on the limit of tangents, and can get it back.
            let advice = "Check a smaller size, or accept that limit with `detection_limit` under [check]";
            remarks.push(if self.fell_back {
                Finding { effect: Outcome::Inconclusive, ..relaxed.advising(advice) }
            } else {
                relaxed
            });
        }
        Ok(remarks)
    }
}
