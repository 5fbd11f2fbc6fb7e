//! Keeps a device's arithmetic from deciding a case.
//!
//! A driver approximates some `builtins`. Their error is measured before the case, and allowed for. An op may also compute
//! more coarsely than its tensors are, as matrix units do. That is looked for only if the case is not plainly ok: `grain`
//! measures how the op rounds, and the case is then run again at that precision.

mod builtins;
mod grain;

use self::builtins::{Allowance, Gauge};
use self::grain::coarseness;
use super::budget::within_budget;
use super::case::Case;
use super::evidence::{Evidence, InputEvidence, Stage};
use super::job::Job;
use super::op::Op;
use super::run_case;
use crate::engine::slopes;
use crate::error::Result;
use crate::report::{Finding, Kind, Outcome};
use crate::spec::settings::{Arithmetic, Settings};

/// [`run_case`] with an allowance for the forward's builtins, and again if that turns out to be too little.
pub(crate) fn run_fairly(op: Op, job: &Job, mut setting: Vec<Finding>, gauge: Gauge) -> Result<Evidence> {
    let mut allowance = Allowance::of(op, job.settings, slopes::may_be_exact(op, job.settings), gauge)?;
    let allowing = |allowance: &Allowance| Settings { builtin_error: allowance.error, ..job.settings.clone() };
    let mut evidence = run_case(op, &job.under(&allowing(&allowance)), setting.clone())?;
    let wider =
        Allowance::of(op, job.settings, evidence.inputs.iter().all(|input| input.is_exact != Some(false)), gauge)?;
    if wider.error > allowance.error && evidence.spent.is_none() {
        allowance = wider;
        evidence = run_case(op, &job.under(&allowing(&allowance)), setting.clone())?;
    }
    let settings = allowing(&allowance);
    if is_open(&evidence)
        && settings.precision.is_none()
        && let Some(coarse) = within_budget(coarseness(&Case::new(op, &job.under(&settings))?, &evidence))?.flatten()
    {
        setting.push(undeclared(coarse));
        evidence = after_coarser(
            evidence,
            run_case(op, &job.under(&Settings { precision: Some(coarse), ..settings }), setting)?,
        );
    }
    let note = allowance.note.filter(|_| !has_fault(&evidence));
    evidence.enter(Stage::Setting, note);
    Ok(Evidence { cost: op.runs().executor().meter().read(), ..evidence })
}

fn has_fault(evidence: &Evidence) -> bool {
    evidence.findings().any(|finding| finding.effect == Outcome::Fault)
}

/// Coarse arithmetic lifts a fault that is gone at that precision, and explains a doubt that is. It adds no fault.
fn after_coarser(mut first: Evidence, coarser: Evidence) -> Evidence {
    if has_fault(&first) {
        return if has_fault(&coarser) { first } else { coarser };
    }
    if let [only] = coarser.findings().filter(|finding| !finding.is_note()).collect::<Vec<_>>()[..] {
        first.enter(Stage::Setting, [only.clone()]);
    }
    first
}

/// Whether the case is not plainly ok, and only for reasons that inexact arithmetic can give.
fn is_open(evidence: &Evidence) -> bool {
    use Kind::{
        CoarseLimit, LocallyConstant, Mismatch, NonSmooth, NotLinear, Ripple, SpecialPoint, Unconfirmed, Unstable,
        WrongAtPoint,
    };
    let is_of_slopes = |finding: &&Finding| {
        matches!(
            finding.of,
            Mismatch
                | NotLinear
                | Unconfirmed
                | Unstable
                | Ripple
                | NonSmooth
                | CoarseLimit
                | SpecialPoint
                | WrongAtPoint
                | LocallyConstant
        )
    };
    let (of_slopes, others): (Vec<_>, Vec<_>) =
        evidence.findings().filter(|finding| !finding.is_note()).partition(is_of_slopes);
    // A rounding shadow allows for coarse arithmetic, but at a limit that the case did not ask for.
    let is_relaxed = |input: &InputEvidence| {
        input.is_exact == Some(true)
            && evidence.findings().any(|finding| finding.is(Kind::RelaxedLimit) && finding.is_about(&input.report.name))
    };
    let is_open = !of_slopes.is_empty() || (others.is_empty() && evidence.inputs.iter().any(is_relaxed));
    is_open && evidence.spent.is_none() && others.iter().all(|finding| finding.effect < Outcome::Fault)
}

fn undeclared(coarse: Arithmetic) -> Finding {
    let key = coarse.key();
    let message = format!("the op rounds about as coarsely as {key} does, although its tensors are wider");
    let advice = format!(
        "If that is meant, declare its precision, as with `precision = \"{key}\"`, or in Rust `.precision(Arithmetic::{coarse:?})`"
    );
    Finding::new(Kind::CoarseArithmetic, message).advising(&advice)
}
