//! Slopes by finite differences, which need nothing but the forward.
//!
//! A [`Prober`] turns probes of one input at one point into estimates, each with the noise and roughness that its stencil
//! shows. No one step suits every forward, so steps are searched, and a suspect gets a whole ladder of them. `choice` takes
//! lone probes or groups. The other modules guard against what only differences can get wrong: a ripple that the steps
//! alias, a tie, or an output that moves by less than its ulp.

mod alone;
mod approach;
mod choice;
mod group_bounds;
mod group_design;
mod groups;
mod ladders;
mod lane_finder;
mod lone;
mod lone_bounds;
mod nearby;
mod non_finite;
mod prober;
mod responses;
mod ripple;
mod screen;
mod special;
mod step_search;
mod suspects;
mod ties;

pub(crate) use self::alone::needs_own_probes;
use self::approach::survey;
use self::choice::check_input;
pub(crate) use self::ladders::{are_overruled, is_lipschitz, is_smooth, slope_at};
use self::lane_finder::find_lanes;
pub(crate) use self::non_finite::{Excuse, broken_components, non_finite};
pub(crate) use self::prober::{Measurement, Prober};
pub(crate) use self::responses::{Responses, noise_laws};
pub(crate) use self::ties::tie_sum;
use super::plan::{MANY_LAUNCHES, launched_one_by_one};
use super::probed::Probed;
use super::statuses::Status;
use crate::engine::budget::{Measured, within_budget};
use crate::engine::case::Case;
use crate::engine::claim::{Claim, Form};
use crate::engine::op::{Fill, Graph, Op, Variant};
use crate::engine::signature::Slot;
use crate::error::{ErrorKind, Result};
use crate::host::batch::Comparison;
use crate::spec::settings::Plan;

/// Surveys an input at the drawn point, finds its lanes, runs the cheapest plan, and confirms what that rejects.
pub(crate) fn probe(case: &Case, input: usize, claim: &Claim, fill: Fill) -> Result<Probed> {
    let _span = tracing::debug_span!("differences", input = case.signature.inputs[input].name).entered();
    let mut probed = Probed::new(input, case.job.point[input].len());
    if claim.form == Form::WrongShape || case.budget.spent().is_some() {
        return Ok(probed);
    }
    if let Some(probed) = in_f32(case, input, claim, fill)? {
        return Ok(probed);
    }
    within_budget(cover(case, claim, fill, &mut probed))?;
    Ok(probed)
}

/// Whether the op gives its own outputs when it runs in f32.
fn can_be_widened(case: &Case, graph: &dyn Graph) -> Result<bool> {
    case.budget.count(1, 0);
    let outputs = match graph.forward_as(&case.job.point, Variant::Widened, None) {
        Err(error) if error.kind() == ErrorKind::Panic => return Ok(false),
        other => case.received_outputs(other?)?,
    };
    let matches = |(slot, found): (&Slot, Comparison)| {
        !found.non_finite.any() && found.largest_change <= slot.dtype.thresholds().rel_tol * found.largest_magnitude
    };
    Ok(case
        .signature
        .outputs
        .iter()
        .zip(case.compare(&outputs, &case.base(&case.job.point)?.outputs).wait()?)
        .all(matches))
}

/// Differences of a half-precision op, taken in f32. `None` if that leaves a doubt, as it does where the two
/// round to different sides of a kink.
fn in_f32(case: &Case, input: usize, claim: &Claim, fill: Fill) -> Result<Option<Probed>> {
    let Op::Graph(graph) = case.op else { return Ok(None) };
    // Wider tensors would not make declared arithmetic any finer.
    if !case.signature.precision(input).is_half()
        || case.signature.arithmetic.is_some()
        || !can_be_widened(case, graph)?
    {
        return Ok(None);
    }
    let (mut probed, wide) = (Probed::new(input, case.job.point[input].len()), graph.widened());
    within_budget(cover(&case.variation(Op::Graph(&*wide), case.only()), claim, fill, &mut probed))?;
    let is_clear = probed.remarks.are_notes()
        && (!probed.coverage.mismatches.is_empty() || probed.coverage.statuses.count(Status::Suspected) == 0);
    Ok((is_clear || !probed.is_finished).then_some(probed))
}

fn cover(case: &Case, claim: &Claim, fill: Fill, probed: &mut Probed) -> Measured<()> {
    let mut prober = Prober::new(case, &case.job.point, probed.input)?;
    survey(&mut prober)?;
    if case.settings.plan != Plan::Exhaustive && prober.x.len() > 8 {
        prober.lanes = find_lanes(&mut prober)?;
    }
    let (before, Probed { coverage, remarks, .. }) = (case.budget.forwards(), &mut *probed);
    let mut planned = check_input(&mut prober, claim, case.settings, coverage, &mut remarks.findings);
    let forwards = case.budget.forwards() - before;
    tracing::debug!(plan = ?coverage.plan, lanes = prober.lanes.count, before, forwards, mismatches = coverage.mismatches.len());
    if forwards > MANY_LAUNCHES
        && prober.x.len() < 1 << 16
        && !case.executor().is_host()
        && let Err(reason) = prober.responses.stackable()
    {
        remarks.findings.push(launched_one_by_one(prober.slot(), &reason));
    }
    if ripple::is_finer_than_the_type(&prober, coverage) {
        coverage.doubt();
    }
    if planned.is_ok() && coverage.mismatches.is_empty() && coverage.observed {
        let asked = case.thresholds(prober.input).asked * coverage.numeric_rms;
        let found = ripple::look_closer(&mut prober, claim, asked);
        planned = found.map(|found| remarks.findings.extend(found));
    }
    (probed.lead, probed.approach) = (prober.lead, Some(prober.approach()));
    // Also after the budget has ended, since mismatches that cannot be confirmed must not count.
    probed.remarks.findings.extend(nearby::confirm(&mut prober, fill, &mut probed.coverage)?);
    planned?;
    probed.is_finished = true;
    Ok(())
}
