//! Sums up what the probes left of each input, as its report and its findings.
//!
//! The limit that an input states is the worst among its covered components, so those far above the rest count as
//! unchecked instead. A mismatch gets its hints. An input without one that is not plainly covered gets the one cause of
//! that, with what to change. None of this is an outcome yet.

mod doubt;
mod mismatch;
mod picture;

use super::case::Case;
use super::claim::{Claim, Form};
use super::evidence::{Evidence, InputStage, Stage};
use super::op::Route;
use super::signature::Slot;
use super::ticket::Ticket;
use crate::engine::contracts::RunDifference;
use crate::engine::slopes::{Approach, Baseline, Coverage, Mark, Mismatch, Probed, Probing, Status, Statuses};
use crate::error::Result;
use crate::host::dtype::Dtype;
use crate::host::lanes::Order;
use crate::host::thresholds::Thresholds;
use crate::host::weights::Weights;
use crate::report::{Abstentions, Finding, InputReport, Kind, Outcome, Picture};

pub(crate) struct Summing<'a> {
    slot: &'a Slot,
    claim: &'a Claim,
    coverage: &'a Coverage,
    /// The coverage's, once limits that are too coarse no longer count.
    statuses: Statuses,
    /// Worst first.
    mismatches: Vec<Mismatch>,
    weights: &'a Weights,
    thresholds: Thresholds,
    precision: Dtype,
    lead: usize,
    /// Whether small components were judged by their own size, also within groups.
    sees_small: bool,
    fell_back: bool,
}

/// Enters each input, with those of the `differences` that its forward could tell too. Returns what the later stages
/// build on, for the inputs that are in order so far.
pub(super) fn enter_all(
    case: &Case,
    evidence: &mut Evidence,
    claims: &[Claim],
    probed: Vec<Probed>,
    differences: &[RunDifference],
) -> Result<Vec<Option<Baseline>>> {
    let enter = |(claim, probed): (&Claim, Probed)| {
        let (input, (report, findings)) = (probed.input, of(case, claim, &probed)?);
        // A gradient that is all cancellation differs from run to run by its whole size, and at a kink either side's slope is right.
        let matters = |index, gap| {
            let limit = probed.coverage.limit(index);
            if limit.is_nan() { probed.coverage.observed } else { gap > limit }
        };
        let own = differences.iter().filter(|difference| difference.input == input);
        let differing =
            own.filter_map(|difference| difference.finding(&case.signature.inputs[input], matters).transpose());
        evidence.enter(Stage::Input(input, InputStage::Runs), differing.collect::<Result<Vec<_>>>()?);
        evidence.enter(Stage::Input(input, InputStage::Probes), findings);
        evidence.inputs[input].is_exact = probed.approach.as_ref().map(|approach| approach.is_exact());
        let baseline = Baseline::of(&report, claim, probed).filter(|_| evidence.is_clean(input));
        evidence.inputs[input].report = report;
        Ok(baseline)
    };
    claims.iter().zip(probed).map(enter).collect()
}

pub(super) fn of(case: &Case, claim: &Claim, probed: &Probed) -> Result<(InputReport, Vec<Finding>)> {
    let (slot, coverage, thresholds) =
        (&case.signature.inputs[probed.input], &probed.coverage, case.thresholds(probed.input));
    let mut findings = probed.remarks.findings.clone();
    if claim.form == Form::Missing && (coverage.observed || coverage.plan == Probing::None) {
        let message = format!("backward gives no gradient for {}: the op detaches it or never uses it", slot.name);
        findings.push(Finding::new(Kind::MissingGradient, message).about(&slot.name).in_buffer(&slot.grad_name));
        return Ok((unprobed(slot, thresholds.rel_tol), findings));
    }
    let Some(approach) = &probed.approach else {
        return Ok((unprobed(slot, thresholds.rel_tol), findings));
    };
    let mut mismatches = coverage.mismatches.clone();
    mismatches.sort_by(|a, b| b.difference().total_cmp(&a.difference()));
    let summary = Summing {
        slot,
        claim,
        coverage,
        statuses: coverage.statuses.clone(),
        mismatches,
        weights: case.weights,
        thresholds,
        precision: case.signature.precision(probed.input),
        lead: probed.lead,
        fell_back: probed.fell_back(),
        sees_small: approach.is_exact(),
    };
    // The hints and the picture read components from all over.
    let shown = if coverage.mismatches.is_empty() {
        coverage.agreeing.iter().chain(&coverage.disagreeing).map(|lone| lone.index).collect()
    } else {
        Vec::from_iter(0..slot.len())
    };
    claim.fetch(shown.into_iter()).wait()?;
    let report = summary.report(probed.is_finished, &mut findings)?;
    let faults = [&report.faults[..], &probed.remarks.faults].concat();
    Ok((
        InputReport {
            method: approach.method_key(),
            lanes: if coverage.plan == Probing::Exhaustive { 1 } else { approach.lanes.count },
            batched: approach.route == Route::Stacked,
            faults,
            failure: probed.remarks.failure.clone(),
            ..report
        },
        findings,
    ))
}

/// The report of an input that was never probed.
pub(crate) fn unprobed(slot: &Slot, rel_tol: f64) -> InputReport {
    InputReport {
        name: slot.name.clone(),
        shape: slot.shape.clone(),
        dtype: slot.dtype,
        outcome: Outcome::Inconclusive,
        plan: Probing::None.key(),
        method: Approach::UNPROBED,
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
        failure: None,
    }
}

impl Summing<'_> {
    /// `finished` is false if the budget ran out, which is then the only cause worth naming.
    fn report(mut self, finished: bool, findings: &mut Vec<Finding>) -> Result<InputReport> {
        let gradient = &self.claim.gradients[self.lead];
        let len = gradient.len();
        let faulty = self.statuses.count(Status::Mismatched) > 0;
        let gradient_rms = if faulty || !self.coverage.observed { self.coverage.numeric_rms } else { gradient.rms() };
        let reached =
            self.statuses.limit_at(1.0 - self.thresholds.max_unchecked / 2.0, Status::is_covered).unwrap_or(0.0);
        let cut = if reached <= self.thresholds.asked * gradient_rms {
            self.thresholds.asked * gradient_rms
        } else {
            (2.0 * reached).min(self.thresholds.tolerated * gradient_rms)
        };

        let cut = cut.max(self.coverage.harmless_limit);
        self.statuses.regrade(|Mark { status, limit }| match status {
            Status::Rough if limit <= cut => Some(Status::Cleared),
            Status::Cleared if limit > cut || !self.coverage.observed => Some(Status::Unreached),
            _ => None,
        });
        let limit = self
            .statuses
            .runs()
            .filter(|(_, mark)| mark.status.is_covered())
            .map(|(_, mark)| mark.limit)
            .reduce(f64::max);
        let [certified, cleared, mismatched] =
            [Status::Certified, Status::Cleared, Status::Mismatched].map(|status| self.statuses.count(status));
        let below = |limit: f64| {
            gradient.sample().iter().filter(|(_, value)| value.abs() < limit).count() as f64
                / gradient.sample().len() as f64
        };
        let report = InputReport {
            plan: self.coverage.plan.key(),
            certified,
            cleared,
            mismatched,
            unchecked: len - certified - cleared - mismatched,
            estimated_mismatched: self
                .coverage
                .estimated_mismatched
                .filter(|_| faulty)
                .map(|estimate| estimate.clamp(mismatched, len)),
            gradient_rms,
            detection_limit: limit,
            share_below_limit: limit.map(below),
            abstentions: self.abstentions()?,
            faults: self.mismatches.iter().map(|mismatch| mismatch.fault()).collect(),
            observed: self.coverage.observed,
            constant_within: self.constant_within(),
            largest_claim: self.largest_claim(),
            picture: self.picture(),
            ..unprobed(self.slot, self.thresholds.rel_tol)
        };
        let own = if !self.mismatches.is_empty() {
            self.mismatch(&report)
        } else if finished && !faulty {
            self.doubt(&report, reached).into_iter().chain(self.remarks(&report)?).collect()
        } else {
            Vec::new()
        };
        findings.extend(own.into_iter().map(|finding| finding.about(&self.slot.name)));
        Ok(report)
    }

    /// Components on a kink, or never reached, may have any slope.
    fn constant_within(&self) -> f64 {
        if !self.coverage.moved {
            return 0.0;
        }
        self.statuses.limit_at(1.0 - self.thresholds.max_unchecked / 2.0, |_| true).unwrap_or(f64::INFINITY)
    }

    fn largest_claim(&self) -> f64 {
        if self.coverage.observed {
            return f64::INFINITY;
        }
        (0..self.weights.len())
            .map(|weight| self.claim.largest(weight) / self.weights.amplitude(weight))
            .fold(0.0, f64::max)
    }

    /// The unchecked components, by how many of the `edges` their magnitude reaches.
    pub fn unchecked_by_size(&self, edges: &[f32]) -> Ticket<Vec<usize>> {
        let runs: Vec<_> =
            self.statuses.runs().filter(|(_, mark)| mark.status.is_unchecked()).map(|(run, _)| run).collect();
        self.claim.gradients[self.lead].histogram(&self.statuses.order, runs, edges)
    }

    fn abstentions(&self) -> Result<Vec<Abstentions>> {
        if self.statuses.count_where(|mark| mark.status.is_unchecked()) == 0 {
            return Ok(Vec::new());
        }
        let decades: Vec<f64> = (-38..=39).map(|decade| format!("1e{decade}").parse().unwrap_or(f64::MAX)).collect();
        let edges: Vec<f32> = decades[..decades.len() - 1].iter().map(|&edge| edge as f32).collect();
        let (gradient, everything) = (&self.claim.gradients[self.lead], 0..self.slot.len());
        let (unchecked, all) = (
            self.unchecked_by_size(&edges),
            gradient.histogram(&Order::flat(gradient.len()), vec![everything], &edges),
        );
        let counts = unchecked.wait()?.into_iter().zip(all.wait()?);
        let row = |(magnitude_below, (count, of))| Abstentions { magnitude_below, count, of };
        Ok(decades.into_iter().zip(counts).map(row).filter(|row| row.count > 0).collect())
    }
}
