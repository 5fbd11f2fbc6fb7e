//! Probes one input: surveys it, finds its lanes, runs the cheapest plan, and confirms what that convicts.

mod approach;
mod confirm;
mod group_design;
mod group_judge;
mod groups;
mod judge;
mod ledger;
mod lone;
mod nudge;

use self::approach::{adopt_stacking, survey};
pub(crate) use self::group_judge::Trial;
use self::groups::probe_groups;
pub(crate) use self::ledger::{Conviction, Ledger, Standing, Witness};
use self::lone::{probe_all, probe_tiny};
pub(crate) use self::nudge::{Fate, fates, nudged};
use super::claim::{Claim, Form};
use super::evidence::Remarks;
use super::executor::Executor;
use super::measure::{Approach, Measured, Prober, find_lanes, within_budget};
use super::rig::Rig;
use super::subject::{Fill, Point, Slot};
use crate::error::Result;
use crate::host::thresholds::Thresholds;
use crate::report::{Finding, Kind};
use crate::spec::settings::{Plan, Settings};

/// Forwards of a small op beyond which launching them one by one is most of the time.
const MANY_LAUNCHES: u64 = 2000;
/// Forwards that are cheap however the op is launched, and the most that a large input may take.
const FEW_FORWARDS: usize = 256;
const LEAST_EFFORT: usize = 880;
/// Beyond this many components, results for each one cost more than the forwards.
const MOST_LONE_COMPONENTS: usize = 1 << 16;

/// What probing one input left.
pub(crate) struct Probed {
    pub input: usize,
    pub ledger: Ledger,
    pub lead: usize,
    /// `None` if it was never probed.
    pub approach: Option<Approach>,
    /// False if the budget ran out.
    pub is_finished: bool,
    pub remarks: Remarks,
}

pub(crate) fn probe<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    input: usize,
    claim: &Claim,
    fill: Fill,
) -> Result<Probed> {
    let (settings, slot) = (rig.settings, rig.signature.inputs[input].clone());
    let _span = tracing::debug_span!("plan", input = slot.name).entered();
    let ledger = Ledger::new(slot.len());
    let mut probed = Probed { input, ledger, lead: 0, approach: None, is_finished: false, remarks: Remarks::default() };
    if claim.form == Form::WrongShape || rig.spent().is_some() {
        return Ok(probed);
    }
    let Some(mut prober) = within_budget(Prober::new(rig, point, input))? else { return Ok(probed) };
    let (before, findings) = (prober.oracle.forwards(), &mut probed.remarks.findings);
    let planned = within_budget(check_input(&mut prober, claim, settings, &mut probed.ledger, findings))?;
    let forwards = prober.oracle.forwards() - before;
    tracing::debug!(
        plan = probed.ledger.plan,
        lanes = prober.lanes.count,
        forwards,
        convictions = probed.ledger.convictions.len()
    );
    if forwards > MANY_LAUNCHES
        && slot.len() < 1 << 16
        && E::NAME == "device"
        && let Err(reason) = prober.oracle.stackable()
    {
        let message = format!("each forward was launched by itself, which took most of the time: {reason}");
        findings.push(Finding::new(Kind::Unbatched, message).about(&slot.name));
    }
    (probed.lead, probed.approach) = (prober.lead, Some(prober.approach()));
    // Also after the budget has ended, since convictions that cannot be confirmed must not count.
    let confirmed = within_budget(nudge::confirm(rig, point, fill, input, &mut probed.ledger))?;
    probed.is_finished = planned.and(confirmed.as_ref()).is_some();
    probed.remarks.findings.extend(confirmed.flatten());
    Ok(probed)
}

fn check_input(
    prober: &mut Prober,
    claim: &Claim,
    settings: &Settings,
    ledger: &mut Ledger,
    findings: &mut Vec<Finding>,
) -> Measured<()> {
    survey(prober)?;
    if settings.plan != Plan::Exhaustive && prober.x.len() > 8 {
        prober.lanes = find_lanes(prober)?;
    }
    run_plan(prober, claim, settings, ledger, findings)?;
    if ledger.lanes_leak && ledger.convictions.is_empty() {
        prober.lanes = prober.whole();
        *ledger = Ledger::new(prober.x.len());
        run_plan(prober, claim, settings, ledger, findings)?;
    }
    Ok(())
}

fn run_plan(
    prober: &mut Prober,
    claim: &Claim,
    settings: &Settings,
    ledger: &mut Ledger,
    findings: &mut Vec<Finding>,
) -> Measured<()> {
    let len = prober.x.len();
    let signature = &prober.signature;
    let elements: usize = signature.inputs.iter().chain(&signature.outputs).map(Slot::len).sum();
    let stackable = settings.batched && prober.oracle.stackable().is_ok();
    // An op that is launched once a forward costs as much as a large one, however small it is.
    let work = if stackable { elements } else { elements.max(1 << 16) };
    let lone_forwards = 4 * prober.lanes.input.lane_size;
    let alone = match settings.plan {
        Plan::Exhaustive => true,
        Plan::Grouped => len == 1,
        Plan::Auto => len <= MOST_LONE_COMPONENTS && lone_forwards <= FEW_FORWARDS.max((1 << 24) / work),
    };
    // Stacking costs a compilation, which only many forwards repay.
    if stackable && if alone { lone_forwards > FEW_FORWARDS / 4 } else { elements < 1 << 16 } {
        findings.extend(adopt_stacking(prober)?);
    }
    let thresholds = settings.thresholds(prober.survey.precision);
    let effort = ((1 << 28) / work).clamp(LEAST_EFFORT, 1 << 17) as u64;
    if !alone {
        ledger.plan = "grouped";
        probe_groups(prober, claim, thresholds, ledger, effort)?;
        // Groups are no use where kinks lie thick, as in a sort. Lone probes may still be within reach.
        let within_reach = len <= MOST_LONE_COMPONENTS && lone_forwards as u64 <= 4 * effort;
        if settings.plan != Plan::Auto || !within_reach || !falls_short(ledger, claim, prober.lead, thresholds) {
            return probe_tiny(prober, claim, ledger);
        }
        *ledger = Ledger::new(len);
    }
    ledger.plan = if prober.lanes.count > 1 { "lanes" } else { "exhaustive" };
    probe_all(prober, claim, thresholds, ledger, effort)
}

fn falls_short(ledger: &Ledger, claim: &Claim, lead: usize, thresholds: Thresholds) -> bool {
    let len = ledger.standings.len();
    let is_settled = |&index: &usize| {
        ledger.standings[index].is_covered() && ledger.limit(index) <= thresholds.tolerated * ledger.numeric_rms
    };
    let unsettled = len - (0..len).filter(is_settled).count();
    let is_coarse = unsettled as f64 > thresholds.max_unchecked * len as f64
        || ledger.drowned_share(claim, lead, thresholds.tolerated) > 0.5;
    ledger.observed && ledger.convictions.is_empty() && is_coarse
}
