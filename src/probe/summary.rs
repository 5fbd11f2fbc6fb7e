//! Turns an input's ledger into its report, and says why if that is no plain "ok".

use std::collections::BTreeMap;

use super::judge::Claim;
use super::ledger::{Ledger, Standing, Witness};
use super::subject::Slot;
use crate::host::diagnosis::{Evidence, Sample, diagnose};
use crate::host::dtype::Dtype;
use crate::host::hash::spread_sample;
use crate::host::report::{Abstentions, Finding, InputReport, Outcome, Picture, Shade, number, percent, told_apart};
use crate::host::shape::element_name;
use crate::host::stats::{quantile, rms};
use crate::host::verdict::{UncheckedReason, Verdict};
use crate::host::weights::Weights;
use crate::settings::Targets;

/// The most cells along each side of a heat map.
const MAP_SIDE: usize = 96;

pub(crate) struct Summary<'a> {
    pub slot: &'a Slot,
    pub claim: &'a Claim,
    pub ledger: &'a mut Ledger,
    pub weights: &'a Weights,
    pub targets: Targets,
    pub precision: Dtype,
    pub lead: usize,
}

/// The report of an input that was never probed.
pub(crate) fn unprobed(slot: &Slot, rel_tol: f64) -> InputReport {
    InputReport {
        name: slot.name.clone(),
        shape: slot.shape.clone(),
        dtype: slot.dtype,
        outcome: Outcome::Inconclusive,
        plan: "none",
        lanes: 1,
        batched: false,
        components: slot.len(),
        certified: 0,
        cleared: 0,
        mismatched: 0,
        unchecked: slot.len(),
        estimated_mismatched: None,
        gradient_rms: 0.0,
        detection_limit: None,
        share_below_limit: None,
        rel_tol,
        abstentions: Vec::new(),
        faults: Vec::new(),
        observed: false,
        constant_within: f64::INFINITY,
        largest_claim: f64::INFINITY,
        picture: Picture::default(),
    }
}

pub(crate) fn strict_verdict(report: &InputReport) -> Verdict {
    match (report.mismatched, report.certified) {
        (1.., _) => Verdict::Mismatch,
        (_, certified) if certified == report.components => Verdict::Pass,
        (_, 0) => Verdict::Unchecked(UncheckedReason::AmbiguousAtFloor),
        (_, certified) => {
            Verdict::Unchecked(UncheckedReason::Partial { checked: certified as u32, total: report.components as u32 })
        }
    }
}

impl Summary<'_> {
    /// `finished` is false if the budget ran out, which is then the only cause worth naming.
    pub fn report(self, finished: bool, findings: &mut Vec<Finding>) -> InputReport {
        let gradient = &self.claim.gradients[self.lead];
        let len = gradient.len();
        let faulty = self.ledger.standings.contains(&Standing::Mismatched);
        let gradient_rms = if faulty || !self.ledger.observed { self.ledger.numeric_rms } else { rms(gradient.iter()) };
        let sample = spread_sample(1, len, 1 << 16);
        let own_limit = |&index: &usize| {
            if self.ledger.standings[index].is_covered() { self.ledger.limit(index).min(f64::MAX) } else { f64::NAN }
        };
        let reached = quantile(sample.iter().map(own_limit), 1.0 - self.targets.max_unchecked / 2.0).unwrap_or(0.0);
        let cut = if reached <= self.targets.asked * gradient_rms {
            self.targets.asked * gradient_rms
        } else {
            (2.0 * reached).min(self.targets.tolerated * gradient_rms)
        };

        let mut limit = None::<f64>;
        for index in 0..len {
            let own = self.ledger.limit(index);
            let standing = &mut self.ledger.standings[index];
            match *standing {
                Standing::Rough if own <= cut => *standing = Standing::Cleared,
                Standing::Cleared if own > cut || !self.ledger.observed => *standing = Standing::Unreached,
                _ => {}
            }
            if standing.is_covered() {
                limit = Some(limit.map_or(own, |limit| limit.max(own)));
            }
        }
        let [certified, cleared, mismatched] =
            [Standing::Certified, Standing::Cleared, Standing::Mismatched].map(|standing| self.ledger.count(standing));
        self.ledger.convictions.sort_by(|a, b| b.difference().total_cmp(&a.difference()));
        let below = |limit: f64| {
            sample.iter().filter(|&&index| gradient.get(index).abs() < limit).count() as f64 / sample.len() as f64
        };
        let report = InputReport {
            plan: self.ledger.plan,
            certified,
            cleared,
            mismatched,
            unchecked: len - certified - cleared - mismatched,
            estimated_mismatched: self
                .ledger
                .estimated_mismatched
                .filter(|_| faulty)
                .map(|estimate| estimate.clamp(mismatched, len)),
            gradient_rms,
            detection_limit: limit,
            share_below_limit: limit.map(below),
            abstentions: self.abstentions(),
            faults: self.ledger.convictions.iter().map(|conviction| conviction.fault(self.weights)).collect(),
            observed: self.ledger.observed,
            constant_within: self.constant_within(&sample),
            largest_claim: self.largest_claim(),
            picture: self.picture(),
            ..unprobed(self.slot, self.targets.rel_tol)
        };
        let own = if !self.ledger.convictions.is_empty() {
            self.mismatch(&report)
        } else if finished && !faulty {
            self.doubt(&report, reached).into_iter().chain(self.remarks(&report)).collect()
        } else {
            Vec::new()
        };
        findings.extend(own.into_iter().map(|finding| finding.about(&self.slot.name)));
        report
    }

    /// Components on a kink, or never reached, may have any slope.
    fn constant_within(&self, sample: &[usize]) -> f64 {
        if !self.ledger.moved {
            return 0.0;
        }
        let bounds = sample.iter().map(|&index| self.ledger.limit(index).min(f64::MAX));
        quantile(bounds, 1.0 - self.targets.max_unchecked / 2.0).unwrap_or(f64::INFINITY)
    }

    fn largest_claim(&self) -> f64 {
        if self.ledger.observed {
            return f64::INFINITY;
        }
        let sizes = self.claim.gradients.iter().enumerate().flat_map(|(weight, gradient)| {
            let amplitude = self.weights.amplitude(weight);
            gradient.iter().map(move |value| value.abs() / amplitude)
        });
        sizes.fold(0.0, f64::max)
    }

    fn is_unchecked(&self, index: usize) -> bool {
        !self.ledger.standings[index].is_covered() && self.ledger.standings[index] != Standing::Mismatched
    }

    fn abstentions(&self) -> Vec<Abstentions> {
        let gradient = &self.claim.gradients[self.lead];
        if !(0..gradient.len()).any(|index| self.is_unchecked(index)) {
            return Vec::new();
        }
        let mut decades: BTreeMap<i32, (usize, usize)> = BTreeMap::new();
        for (index, value) in gradient.iter().enumerate() {
            let (count, of) =
                decades.entry(((value.abs() as f32).log10().floor() + 1.0).clamp(-38.0, 39.0) as i32).or_default();
            *count += usize::from(self.is_unchecked(index));
            *of += 1;
        }
        let row = |(decade, (count, of)): (i32, (usize, usize))| Abstentions {
            magnitude_below: format!("1e{decade}").parse().unwrap_or(f64::MAX),
            count,
            of,
        };
        decades.into_iter().filter(|(_, (count, _))| *count > 0).map(row).collect()
    }

    fn picture(&self) -> Picture {
        let len = self.slot.len();
        let width = match self.slot.shape[..] {
            [_, .., last] if last > 1 && last < len => last,
            _ => len.isqrt().next_power_of_two().min(len),
        };
        let height = len.div_ceil(width);
        let (columns, rows) = (width.min(MAP_SIDE), height.min(MAP_SIDE));
        let mut cells = vec![Shade::Empty; columns * rows];
        let column_of: Vec<usize> = (0..width).map(|column| column * columns / width).collect();
        for (row, standings) in self.ledger.standings.chunks(width).enumerate() {
            let cells = &mut cells[row * rows / height * columns..];
            standings
                .iter()
                .zip(&column_of)
                .for_each(|(standing, &column)| cells[column] = cells[column].max(standing.shade()));
        }
        let worst = self.ledger.convictions.first();
        let weight = worst.map_or(self.lead, |worst| worst.weight);
        let points = [(&self.ledger.agreeing, false), (&self.ledger.disagreeing, true)].into_iter().flat_map(
            |(witnesses, wrong)| {
                let drawn = witnesses.iter().step_by(witnesses.len().div_ceil(200).max(1));
                drawn.map(move |witness| {
                    (self.claim.gradients[weight].get(witness.index), witness.estimates[weight].slope, wrong)
                })
            },
        );
        let confirmed =
            self.ledger.convictions.iter().map(|conviction| (conviction.analytic, conviction.numeric, true));
        let scatter = points.chain(confirmed).filter(|point| point.0.is_finite()).collect();
        Picture { columns, cells, scatter, ladder: worst.map(|worst| worst.ladder.clone()).unwrap_or_default() }
    }

    fn mismatch(&self, report: &InputReport) -> Vec<Finding> {
        let (slot, ledger, worst) = (self.slot, &*self.ledger, &self.ledger.convictions[0]);
        let count = report
            .estimated_mismatched
            .map_or(report.mismatched.to_string(), |estimate| format!("an estimated {estimate}"));
        let place = element_name(&slot.grad_name, &slot.shape, worst.index);
        let [analytic, numeric] = told_apart(worst.analytic, worst.numeric);
        let message = format!(
            "{} is wrong in {count} of {} components: {place} is {}, and the forward gives {}",
            slot.grad_name, report.components, analytic, numeric
        );
        let mut findings = vec![Finding::fault("mismatch", message).in_buffer(&slot.grad_name)];
        if let Some(fit) = ledger.pooled {
            let message = format!(
                "{} is {} (± {}) times the true gradient, pooled over its largest components: look for a wrong constant or count",
                slot.grad_name,
                number(1.0 / fit.beta),
                number(fit.error)
            );
            findings.push(Finding::note("scaled", message));
            return findings;
        }
        if ledger.convictions.iter().all(|conviction| conviction.flat) || !ledger.straight_through.is_empty() {
            findings.push(Finding::note(
                "locally_constant",
                format!("the forward does not move at those elements. {SURROGATE_ADVICE}"),
            ));
        }
        let sample = |witness: &Witness| {
            let estimate = witness.estimates[worst.weight];
            let slack = 2.0 * estimate.uncertainty()
                + self.claim.noise
                + self.targets.rel_tol * (estimate.slope.abs() + report.gradient_rms / 10.0);
            Sample { index: witness.index, numeric: estimate.slope, slack }
        };
        let analytic = &self.claim.gradients[worst.weight];
        let samples: Vec<Sample> = ledger
            .disagreeing
            .iter()
            .map(sample)
            .filter(|sample| (analytic.get(sample.index) - sample.numeric).abs() > sample.slack / 2.0)
            .collect();
        let implicated = (0..)
            .zip(&ledger.standings)
            .filter(|(_, standing)| matches!(standing, Standing::Mismatched | Standing::Suspected));
        let implicated: Vec<u32> = implicated.map(|(index, _)| index).collect();
        let rest_is_checked = 10 * (report.certified + report.cleared + implicated.len()) >= 9 * report.components;
        findings.extend(diagnose(&Evidence {
            name: &slot.grad_name,
            shape: &slot.shape,
            analytic,
            samples: &samples,
            implicated: &implicated,
            rest_is_checked,
        }));
        findings
    }

    /// The cause of an inconclusive result, with the one thing to change.
    fn doubt(&self, report: &InputReport, reached: f64) -> Option<Finding> {
        let (ledger, name) = (&*self.ledger, &self.slot.name);
        let place = |index| element_name(name, &self.slot.shape, index);
        let finer_type = if self.precision.is_half() {
            "Check the op in f32"
        } else {
            "Check a smaller size, or the terms before they are summed"
        };
        if let Some(&index) = ledger.straight_through.first() {
            return Some(Finding::doubt(
                "locally_constant",
                format!(
                    "the forward is constant around {}, while backward follows its trend over longer steps. {SURROGATE_ADVICE}",
                    place(index)
                ),
            ));
        }
        if let Some(index) = ledger.standings.iter().position(|&standing| standing == Standing::Suspected) {
            let message = format!(
                "{} components, from {} on, disagree with the forward by too little to convict any. {finer_type}",
                ledger.count(Standing::Suspected),
                place(index)
            );
            return Some(Finding::doubt("unconfirmed", message));
        }
        if let Some(beta) = ledger.unconfirmed_factor {
            return Some(Finding::doubt(
                "unconfirmed",
                format!(
                    "the gradient seems {} times the true one, but lone probes cannot confirm that. {finer_type}",
                    number(1.0 / beta)
                ),
            ));
        }
        if !ledger.observed {
            let cause = if !ledger.moved {
                format!(
                    "no output moves when {name} does. Choose an `init` at which one does, or declare `expect = \"zero\"` if none should"
                )
            } else if !(0..self.weights.len()).any(|weight| self.weights.is_random(weight)) {
                format!(
                    "outputs move with {name}, but cancel under these weights, as a softmax does under ones. Add the default weights"
                )
            } else {
                format!(
                    "outputs move with {name} by no more than their rounding or roughness. {finer_type}, or declare `expect = \"zero\"` if {name} has no effect"
                )
            };
            return Some(Finding::doubt("unobservable", format!("the objective cannot see the op: {cause}")));
        }
        if report.unchecked as f64 <= self.targets.max_unchecked * report.components as f64 {
            return None;
        }
        let share = format!(
            "{} of {} components are unchecked, more than the {} allowed",
            report.unchecked,
            report.components,
            percent(self.targets.max_unchecked)
        );
        let [rough, unstable] = [Standing::Rough, Standing::Unstable].map(|standing| ledger.count(standing));
        Some(if 2 * rough >= report.unchecked {
            Finding::doubt(
                "non_smooth",
                format!(
                    "{share}: they lie on kinks, jumps, ties or an edge of the domain. Choose an `init` that keeps clear of those"
                ),
            )
        } else if 2 * unstable >= report.unchecked {
            Finding::doubt(
                "unstable",
                format!(
                    "{share}: the forward's slope changes with the step, so it loses digits to cancellation. Choose an `init` with larger values"
                ),
            )
        } else if report.gradient_rms == 0.0 {
            Finding::doubt(
                "coarse_limit",
                format!("{share}: backward gives only zeros, so there is no scale to judge by. Choose another `init`"),
            )
        } else if ledger.plan == "grouped" && report.components <= 1 << 16 {
            let reached = percent(reached / report.gradient_rms);
            Finding::doubt(
                "coarse_limit",
                format!(
                    "{share}: groups resolve only errors of {reached} of the gradient's RMS. Use the exhaustive plan"
                ),
            )
        } else {
            let (reached, asked) = (percent(reached / report.gradient_rms), percent(self.targets.tolerated));
            Finding::doubt(
                "coarse_limit",
                format!(
                    "{share}: the {} forward resolves errors of {reached} of the gradient's RMS, not {asked}. {finer_type}",
                    self.precision
                ),
            )
        })
    }

    fn remarks(&self, report: &InputReport) -> Vec<Finding> {
        let mut remarks = Vec::new();
        let gradient = &self.claim.gradients[self.lead];
        let large = (0..gradient.len())
            .filter(|&index| {
                report.unchecked > 0 && self.is_unchecked(index) && gradient.get(index).abs() > report.gradient_rms
            })
            .count();
        if large > 0 && self.ledger.observed {
            remarks.push(Finding::note("large_abstentions", format!("warning: {large} of the unchecked components are larger than the gradient's RMS, and nothing is claimed for them")));
        }
        if let Some(limit) = report
            .detection_limit
            .map(|limit| limit / report.gradient_rms)
            .filter(|&limit| limit > self.targets.asked && limit.is_finite())
        {
            remarks.push(Finding::note(
                "relaxed_limit",
                format!("the forward allows a detection limit of only {} of the gradient's RMS", percent(limit)),
            ));
        }
        remarks
    }
}

const SURROGATE_ADVICE: &str =
    "For a straight-through estimator, give the smooth function that backward differentiates as the surrogate forward";
