//! Turns evidence into a verdict.
//!
//! [`judge`] is the only place where an outcome is made, and it is a function of its two arguments. The outcome is the
//! gravest effect among the findings, after two changes to those. An input that nothing speaks against must still have
//! been through every stage, or it is `incomplete`. And what the case's author `expected` turns some findings into notes.

mod expected;
mod strict;
#[cfg(test)]
mod tests;

pub(crate) use self::expected::{Expected, is_wrong_gradient};
use super::evidence::{Evidence, InputEvidence, InputStage, Stage};
use crate::host::params::Params;
use crate::report::{CaseReport, Finding, InputReport, Kind, Outcome};

/// The report has no name, params or replay yet.
pub(crate) fn judge(evidence: &Evidence, expected: &Expected) -> CaseReport {
    let mut findings = distinct(evidence.findings());
    let mut inputs: Vec<InputReport> = evidence.inputs.iter().map(|input| input.report.clone()).collect();
    findings.extend(evidence.spent.map(|budget| {
        let covered: usize = inputs.iter().map(|report| report.components - report.unchecked).sum();
        let all: usize = inputs.iter().map(|report| report.components).sum();
        Finding::new(Kind::Budget, format!("the budget of {budget} ran out with {covered} of {all} components covered"))
    }));
    for (input, InputReport { name, .. }) in inputs.iter().enumerate() {
        if let Some(lack) = lack(evidence, input).filter(|_| gravest(&findings, Some(name)) == Outcome::Ok) {
            findings.push(Finding::new(Kind::Incomplete, format!("for {name}, {lack}")).about(name));
        }
    }
    let verdict = strict::verdict(&inputs, &findings);
    let findings = expected.applied_to(findings, &inputs);
    inputs.iter_mut().for_each(|input| input.outcome = gravest(&findings, Some(&input.name)));
    CaseReport {
        name: String::new(),
        params: Params::default(),
        swept: Params::default(),
        replay: String::new(),
        seed: evidence.seed,
        outcome: gravest(&findings, None),
        executor: if evidence.is_on_host { "host" } else { "device" },
        weights: evidence.weights.clone(),
        decisions: evidence.decisions,
        cost: evidence.cost.clone(),
        verdict,
        inputs,
        findings,
    }
}

/// Among the findings that bear on an input, or among all.
fn gravest(findings: &[Finding], input: Option<&str>) -> Outcome {
    let bears = |finding: &&Finding| finding.input.is_none() || input.is_none_or(|input| finding.is_about(input));
    findings.iter().filter(bears).map(|finding| finding.effect).max().unwrap_or(Outcome::Ok)
}

/// What is missing for an input to be ok. That nothing complained is not enough.
fn lack(evidence: &Evidence, input: usize) -> Option<&'static str> {
    let InputEvidence { report, max_unchecked, .. } = &evidence.inputs[input];
    let (has, own) = (|stage| evidence.found.contains_key(&stage), |stage| Stage::Input(input, stage));
    let uncovered = report.components - report.certified - report.cleared;
    let is_covered = report.observed
        && report.detection_limit.is_some()
        && uncovered as f64 <= max_unchecked * report.components as f64;
    let needs = [
        (has(Stage::Forward), "the forward's contracts were not checked"),
        (has(Stage::Sanitizer), "the sanitizer did not finish"),
        (has(Stage::Backward), "the backward's contracts were not checked"),
        (has(own(InputStage::Probes)) && is_covered, "the probes did not cover the gradient"),
        (has(own(InputStage::Runs)) && has(Stage::Variants), "runs of backward were not compared"),
        (has(own(InputStage::Outputs)), "the outputs were not judged one by one"),
        (has(own(InputStage::Points)), "special values were not tried"),
    ];
    needs.into_iter().find(|(is_met, _)| !is_met).map(|(_, lack)| lack)
}

/// Leaves out what an earlier finding has said or explains.
fn distinct<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Finding> {
    let mut kept: Vec<Finding> = Vec::new();
    for finding in findings {
        let circumstance = |finding: &Finding| finding.circumstance.filter(|_| finding.is(Kind::Layout));
        let explains = |known: &Finding| match &finding.input {
            // A race breaks every other comparison of two runs too.
            Some(input) if finding.of.compares_runs() => {
                known.is_about(input)
                    && ((known.is(finding.of) && circumstance(known) == circumstance(finding))
                        || known.is(Kind::Nondeterministic))
            }
            _ => finding.is(Kind::InputMutated) && known.is(finding.of) && known.buffer == finding.buffer,
        };
        if !kept.iter().any(explains) {
            kept.push(finding.clone());
        }
    }
    kept
}
