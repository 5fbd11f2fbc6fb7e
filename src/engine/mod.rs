//! The pipeline of one case.
//!
//! A [`Case`] is an op, its drawn values and its settings, and never changes. A stage is a function from it and a point
//! to evidence. All work joins the open batch, and gives tickets. Waiting for a ticket finishes the batch, and nothing
//! else waits, so a stage comes in two halves: one queues what it needs, and the other reads. [`gather`] puts all first
//! halves that need no answer before any second one.
//!
//! No stage decides anything, and one that did not finish leaves no entry. [`verdict::judge`] alone turns evidence into
//! an outcome. Only `slopes` knows whether a slope is a tangent or a difference.

pub(crate) mod arithmetic;
pub(crate) mod budget;
pub(crate) mod case;
mod claim;
mod contracts;
pub(crate) mod evidence;
pub(crate) mod executor;
pub(crate) mod host_executor;
pub(crate) mod instrumented;
pub(crate) mod job;
pub(crate) mod known;
pub(crate) mod meter;
mod nudge;
pub(crate) mod op;
mod outputs;
mod points;
mod sanitize;
pub(crate) mod shadows;
pub(crate) mod signature;
pub(crate) mod slopes;
mod summary;
pub(crate) mod tensor;
pub(crate) mod ticket;
pub(crate) mod verdict;

use self::case::Case;
use self::contracts::{BackwardRuns, Cotangents, ForwardRuns, Variants};
use self::evidence::{Evidence, InputStage, Stage};
use self::job::Job;
use self::op::{Op, Rewritable};
use self::points::steering::Steering;
use self::slopes::Slopes;
use crate::error::Result;
use crate::report::Finding;

/// `setting` is what the adapter noticed before anything ran.
pub(crate) fn run_case(op: Op, job: &Job, setting: Vec<Finding>) -> Result<Evidence> {
    let case = &Case::new(op, job)?;
    let mut evidence = Evidence::new(case);
    evidence.enter(Stage::Setting, setting.clone());
    gather(case, &mut evidence)?;
    // Nothing that was seen counts if the op did not run as it was written.
    if let Some(cut) = op.program().and_then(Rewritable::cut_loops) {
        evidence = Evidence { cut_rewrites: cut.rewrites, ..Evidence::new(case) };
        evidence.enter(Stage::Setting, [cut.finding].into_iter().chain(setting));
    }
    Ok(Evidence { cost: case.executor().meter().read(), ..evidence })
}

fn gather(case: &Case, evidence: &mut Evidence) -> Result<()> {
    // Trip 1: all that needs no answer.
    let (forward, backward) = (ForwardRuns::queue(case)?, BackwardRuns::queue(case)?);
    let (cotangents, watching) = (Cotangents::queue(case)?, sanitize::queue(case, &case.job.point)?);
    let survey = Slopes::queue(case, backward.under())?;

    let forward = forward.read(case)?;
    if case.op.program().and_then(Rewritable::cut_loops).is_some() {
        return Ok(());
    }
    let mut sanitized = sanitize::read(case, watching, &case.job.point)?;
    evidence.enter(Stage::Forward, forward.findings);
    evidence.enter(Stage::Sanitizer, sanitized.findings.clone());
    if !forward.is_fit || sanitized.forward_races() {
        return Ok(());
    }
    let backward = backward.read(case)?;
    evidence.enter(Stage::Backward, backward.findings.clone());
    if !backward.is_fit {
        return Ok(());
    }

    // Trip 2: other runs of backward against the first, the decisions, and the probes of every input.
    let variants = contracts::variants(case, &backward)?;
    evidence.enter(Stage::Sanitizer, sanitized.try_aliases(case, &backward)?);
    let further = contracts::under_other_cotangents(case, cotangents, &backward)?;
    let differences = [&backward.differences[..], &further, &variants.differences, &sanitized.differences].concat();
    let steering = Steering::queue_early(case)?;
    let (mut slopes, probed) = survey.probe(case, &backward)?;
    let baselines = summary::enter_all(case, evidence, &backward.claims, probed, &differences)?;
    evidence.enter(Stage::Variants, variants.findings);

    // Trips 3 and 4: each special point, and then the probes there.
    let alone = outputs::each_alone(case, backward.fill, &baselines)?;
    let special = points::try_all(case, backward.fill, &baselines, &mut slopes, steering)?;
    evidence.enter_each(InputStage::Outputs, alone);
    special.enter(evidence);
    evidence.spent = case.budget.spent();
    Ok(())
}

/// The contracts alone, for a closure whose slopes are checked on its recording.
pub(crate) fn run_contracts(case: &Case) -> Result<Vec<Finding>> {
    let (forward, backward) = (ForwardRuns::queue(case)?, BackwardRuns::queue(case)?);
    let forward = forward.read(case)?;
    if !forward.is_fit {
        return Ok(forward.findings);
    }
    let backward = backward.read(case)?;
    let variants = if backward.is_fit { contracts::variants(case, &backward)? } else { Variants::default() };
    let mut findings = [forward.findings, backward.findings].concat();
    for difference in &variants.differences {
        findings.extend(difference.finding(&case.signature.inputs[difference.input], |_, _| true)?);
    }
    Ok([findings, variants.findings].concat())
}
