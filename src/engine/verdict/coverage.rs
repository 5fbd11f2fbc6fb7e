//! Turns an input's ledger into its report, and says why if that is no plain "ok".

use std::collections::BTreeMap;

use crate::engine::claim::{Claim, Form};
use crate::engine::evidence::Coverage;
use crate::engine::executor::Executor;
use crate::engine::plan::{Conviction, Ledger, Probed, Standing};
use crate::engine::rig::Rig;
use crate::engine::subject::{Route, Slot};
use crate::host::dtype::Dtype;
use crate::host::hash::spread_sample;
use crate::host::stats::{quantile, rms};
use crate::host::thresholds::Thresholds;
use crate::host::weights::Weights;
use crate::report::{Abstentions, Finding, InputReport, Kind, Outcome, Picture};
use crate::spec::settings::Method;

pub(super) struct Summary<'a> {
    pub slot: &'a Slot,
    pub claim: &'a Claim,
    pub ledger: &'a Ledger,
    /// The ledger's, once limits that are too coarse no longer count.
    pub standings: Vec<Standing>,
    /// Worst first.
    pub convictions: Vec<Conviction>,
    pub weights: &'a Weights,
    pub thresholds: Thresholds,
    pub precision: Dtype,
    pub lead: usize,
}

pub(crate) fn cover<E: Executor>(rig: &Rig<E>, claim: &Claim, probed: &Probed) -> Coverage {
    let (slot, ledger, thresholds) =
        (&rig.signature.inputs[probed.input], &probed.ledger, rig.thresholds(probed.input));
    let mut findings = probed.remarks.findings.clone();
    if claim.form == Form::Missing && (ledger.observed || ledger.plan == "none") {
        let message = format!("backward gives no gradient for {}: the op detaches it or never uses it", slot.name);
        findings.push(Finding::new(Kind::MissingGradient, message).about(&slot.name).in_buffer(&slot.grad_name));
        return Coverage { report: unprobed(slot, thresholds.rel_tol), findings };
    }
    let Some(approach) = &probed.approach else {
        return Coverage { report: unprobed(slot, thresholds.rel_tol), findings };
    };
    let mut convictions = ledger.convictions.clone();
    convictions.sort_by(|a, b| b.difference().total_cmp(&a.difference()));
    let summary = Summary {
        slot,
        claim,
        ledger,
        standings: ledger.standings.clone(),
        convictions,
        weights: rig.weights,
        thresholds,
        precision: rig.signature.precision(probed.input),
        lead: probed.lead,
    };
    let report = summary.report(probed.is_finished, &mut findings);
    let faults = [&report.faults[..], &probed.remarks.faults].concat();
    Coverage {
        report: InputReport {
            method: approach.method.key(),
            lanes: approach.lanes.count,
            batched: approach.route == Route::Stacked,
            faults,
            ..report
        },
        findings,
    }
}

/// The report of an input that was never probed.
pub(super) fn unprobed(slot: &Slot, rel_tol: f64) -> InputReport {
    InputReport {
        name: slot.name.clone(),
        shape: slot.shape.clone(),
        dtype: slot.dtype,
        outcome: Outcome::Inconclusive,
        plan: "none",
        method: Method::Differences.key(),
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

impl Summary<'_> {
    /// `finished` is false if the budget ran out, which is then the only cause worth naming.
    fn report(mut self, finished: bool, findings: &mut Vec<Finding>) -> InputReport {
        let gradient = &self.claim.gradients[self.lead];
        let len = gradient.len();
        let faulty = self.standings.contains(&Standing::Mismatched);
        let gradient_rms = if faulty || !self.ledger.observed { self.ledger.numeric_rms } else { rms(gradient.iter()) };
        let sample = spread_sample(1, len, 1 << 16);
        let own_limit = |&index: &usize| {
            if self.standings[index].is_covered() { self.ledger.limit(index).min(f64::MAX) } else { f64::NAN }
        };
        let reached = quantile(sample.iter().map(own_limit), 1.0 - self.thresholds.max_unchecked / 2.0).unwrap_or(0.0);
        let cut = if reached <= self.thresholds.asked * gradient_rms {
            self.thresholds.asked * gradient_rms
        } else {
            (2.0 * reached).min(self.thresholds.tolerated * gradient_rms)
        };

        let mut limit = None::<f64>;
        for index in 0..len {
            let own = self.ledger.limit(index);
            let standing = &mut self.standings[index];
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
            [Standing::Certified, Standing::Cleared, Standing::Mismatched].map(|standing| self.count(standing));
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
            faults: self.convictions.iter().map(|conviction| conviction.fault(self.weights)).collect(),
            observed: self.ledger.observed,
            constant_within: self.constant_within(&sample),
            largest_claim: self.largest_claim(),
            picture: self.picture(),
            ..unprobed(self.slot, self.thresholds.rel_tol)
        };
        let own = if !self.convictions.is_empty() {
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
        quantile(bounds, 1.0 - self.thresholds.max_unchecked / 2.0).unwrap_or(f64::INFINITY)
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

    pub fn count(&self, standing: Standing) -> usize {
        self.standings.iter().filter(|&&own| own == standing).count()
    }

    pub fn is_unchecked(&self, index: usize) -> bool {
        !self.standings[index].is_covered() && self.standings[index] != Standing::Mismatched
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
}
