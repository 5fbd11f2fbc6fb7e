//! Turns evidence into a verdict.

mod coverage;
mod doubt;
mod mismatch;
mod picture;
mod strict;

pub(crate) use self::coverage::cover;
use self::coverage::unprobed;
use super::contracts::Charge;
use super::evidence::Evidence;
use super::executor::Executor;
use super::job::Job;
use super::plan::Probed;
use super::rig::Rig;
use super::subject::{Signature, Slot};
use crate::host::params::Params;
use crate::report::{CaseReport, Cost, Finding, InputReport, Kind, Outcome};

pub(crate) fn judge(
    job: &Job,
    signature: &Signature,
    evidence: Evidence,
    executor: &'static str,
    cost: Cost,
) -> CaseReport {
    let mut findings = distinct(evidence.findings());
    let report = |(input, slot): (usize, &Slot)| {
        let own = &evidence.inputs[input];
        let unprobed = || unprobed(slot, job.settings.thresholds(signature.precision(input)).rel_tol);
        let mut report = own.coverage.as_ref().map_or_else(unprobed, |coverage| coverage.report.clone());
        report.faults.extend(own.special.iter().flat_map(|special| special.faults.clone()));
        report
    };
    let inputs: Vec<InputReport> = signature.inputs.iter().enumerate().map(report).collect();
    findings.extend(evidence.spent.map(|budget| {
        let covered: usize = inputs.iter().map(|report| report.components - report.unchecked).sum();
        let all: usize = inputs.iter().map(|report| report.components).sum();
        Finding::new(Kind::Budget, format!("the budget of {budget} ran out with {covered} of {all} components covered"))
    }));

    let mut report = CaseReport {
        name: String::new(),
        params: Params::default(),
        swept: Params::default(),
        seed: job.settings.seed,
        outcome: Outcome::Inconclusive,
        executor,
        weights: (0..job.weights.len()).map(|weight| job.weights.name(weight)).collect(),
        verdict: strict::verdict(&inputs, &findings),
        inputs,
        findings,
        cost,
        replay: String::new(),
    };
    report.conclude();
    tracing::debug!(outcome = %report.outcome, forwards = report.cost.forwards, "verdict");
    report
}

/// Leaves out what an earlier finding has said or explains.
fn distinct<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Finding> {
    let mut kept: Vec<Finding> = Vec::new();
    for finding in findings {
        let compares_runs = matches!(
            finding.of,
            Kind::Unwritten
                | Kind::NotLinear
                | Kind::Nondeterministic
                | Kind::Layout
                | Kind::UsedTwice
                | Kind::PartlyTracked
        );
        let explains = |known: &Finding| match &finding.input {
            // A race breaks every other comparison of two runs too.
            Some(input) if compares_runs => {
                known.is_about(input) && (known.kind == finding.kind || known.is(Kind::Nondeterministic))
            }
            _ => finding.is(Kind::InputMutated) && known.is(finding.of) && known.buffer == finding.buffer,
        };
        if !kept.iter().any(explains) {
            kept.push(finding.clone());
        }
    }
    kept
}

/// The charges against an input that its forward could tell too. A gradient that is all cancellation
/// differs from run to run by its whole size, and at a kink either side's slope is right.
pub(crate) fn weigh<'a, E: Executor>(
    rig: &Rig<E>,
    probed: &Probed,
    charges: impl Iterator<Item = &'a Charge>,
) -> Vec<Finding> {
    let matters = |index, gap| {
        let limit = probed.ledger.limit(index);
        if limit.is_nan() { probed.ledger.observed } else { gap > limit }
    };
    let own = charges.filter(|charge| charge.input == probed.input);
    own.filter_map(|charge| charge.finding(&rig.signature.inputs[probed.input], matters)).collect()
}
