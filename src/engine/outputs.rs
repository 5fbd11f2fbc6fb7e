//! Judges each output by itself, for an input whose slopes are not exact. In the weighted sum of all, the path through a
//! small one is then never seen.

use super::budget::{Measured, within_budget};
use super::case::Case;
use super::evidence::Remarks;
use super::op::Fill;
use super::slopes::{Slopes, probe_again};
use crate::engine::contracts::BackwardRuns;
use crate::engine::slopes::{Baseline, needs_own_probes};
use crate::engine::{points, summary};
use crate::error::Result;
use crate::report::{Fault, Finding, Kind};

/// What the outputs show one by one about each input that has a baseline, unless the budget ended first.
pub(super) fn each_alone(case: &Case, fill: Fill, baselines: &[Option<Baseline>]) -> Result<Vec<Option<Remarks>>> {
    let mut found: Vec<Option<Remarks>> =
        baselines.iter().map(|baseline| baseline.as_ref().map(|_| Remarks::default())).collect();
    let is_needed = baselines.iter().flatten().any(|baseline| !baseline.approach.is_exact());
    // A user who gave all the weights has said which outputs count.
    let outputs = if case.settings.weights == 0 || !is_needed { 0 } else { case.signature.outputs.len() };
    for output in (0..outputs).filter(|&output| outputs > 1 && case.weights.can_isolate(output)) {
        let _span = tracing::debug_span!("alone", output).entered();
        if within_budget(check_output(&case.variation(case.op, Some(output)), fill, baselines, &mut found))?.is_none() {
            return Ok(found.into_iter().map(|remarks| remarks.filter(|remarks| !remarks.are_notes())).collect());
        }
    }
    Ok(found)
}

fn check_output(
    case: &Case,
    fill: Fill,
    baselines: &[Option<Baseline>],
    found: &mut [Option<Remarks>],
) -> Measured<()> {
    case.budget.afford(1)?;
    let mut open = Vec::new();
    for (input, gradient) in case.gradients(&case.job.point, &[(0, 1.0)], fill)?.iter().enumerate() {
        if let Some(baseline) = baselines[input].as_ref().filter(|baseline| !baseline.approach.is_exact())
            && found[input].as_ref().is_some_and(Remarks::are_notes)
            && needs_own_probes(case, input, gradient, baseline)?
        {
            open.push(input);
        }
    }
    if open.is_empty() {
        return Ok(());
    }
    let claims = BackwardRuns::queue(case)?.read(case)?.claims;
    let mut own_baselines: Vec<Option<Baseline>> = baselines.iter().map(|_| None).collect();
    for input in open {
        let probed = probe_again(case, input, &claims[input], fill)?;
        let (report, findings) = summary::of(case, &claims[input], &probed)?;
        let remarks = Remarks { findings, faults: report.faults.clone(), failure: None };
        own_baselines[input] = Baseline::of(&report, &claims[input], probed).filter(|_| remarks.are_notes());
        found[input].get_or_insert_default().extend(attributed(case, input, remarks));
    }
    for (input, remarks) in
        points::try_all(case, fill, &own_baselines, &mut Slopes::default(), None)?.remarks.into_iter().enumerate()
    {
        if let Some((found, remarks)) = found[input].as_mut().zip(remarks) {
            found.extend(attributed(case, input, remarks));
        }
    }
    case.budget.afford(0)
}

/// Says which output showed it, and leaves out the notes that the check of all outputs gives.
fn attributed(case: &Case, input: usize, Remarks { findings, faults, .. }: Remarks) -> Remarks {
    let output = &case.signature.outputs[0].name;
    let is_telling =
        |finding: &Finding| !finding.is_note() || matches!(finding.of, Kind::Hint(_) | Kind::TinyComponents);
    let finding = |finding: Finding| {
        let message = format!("with a cotangent on {output} alone, {}", finding.message);
        // Only the check of all outputs can find that an input has no effect.
        if finding.is(Kind::Unobservable) {
            Finding::new(Kind::CoarseLimit, message).about(&case.signature.inputs[input].name)
        } else {
            Finding { message, ..finding }
        }
    };
    let fault = |fault: &Fault| Fault { weight: format!("{} on {output}", fault.weight), ..fault.clone() };
    Remarks {
        findings: findings.into_iter().filter(is_telling).map(finding).collect(),
        faults: faults.iter().map(fault).collect(),
        failure: None,
    }
}
