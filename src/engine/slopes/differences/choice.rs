//! Chooses between lone probes and groups.

use super::approach::adopt_stacking;
use super::groups::probe_groups;
use super::lone::{probe_all, probe_tiny};
use super::prober::Prober;
use crate::engine::budget::Measured;
use crate::engine::claim::Claim;
use crate::engine::slopes::coverage::{Coverage, Probing};
use crate::engine::slopes::plan::{FEW_FORWARDS, MOST_LONE_COMPONENTS, effort, probes_one_by_one};
use crate::engine::slopes::statuses::Mark;
use crate::host::thresholds::Thresholds;
use crate::report::Finding;
use crate::spec::settings::{Plan, Settings};

/// If a result suggests a leak between the lanes, the plan runs again without them.
pub(crate) fn check_input(
    prober: &mut Prober,
    claim: &Claim,
    settings: &Settings,
    coverage: &mut Coverage,
    findings: &mut Vec<Finding>,
) -> Measured<()> {
    run_plan(prober, claim, settings, coverage, findings)?;
    if coverage.lanes_leak && coverage.mismatches.is_empty() {
        prober.lanes = prober.whole();
        run_plan(prober, claim, settings, coverage, findings)?;
    }
    Ok(())
}

fn run_plan(
    prober: &mut Prober,
    claim: &Claim,
    settings: &Settings,
    coverage: &mut Coverage,
    findings: &mut Vec<Finding>,
) -> Measured<()> {
    let len = prober.x.len();
    *coverage = Coverage::new(&prober.lanes.input, len);
    let (signature, elements) = (prober.signature.clone(), prober.signature.work());
    let stackable = settings.batched && prober.responses.stackable().is_ok();
    let lone_forwards = 4 * prober.lanes.input.lane_size;
    let alone = probes_one_by_one(settings, &signature, stackable, len, lone_forwards);
    // Stacking costs a compilation, which only many forwards repay.
    if stackable && if alone { lone_forwards > FEW_FORWARDS / 4 } else { elements < 1 << 16 } {
        findings.extend(adopt_stacking(prober)?);
    }
    let mut thresholds = settings.thresholds(prober.signature.precision(prober.input));
    if prober.is_fine() {
        thresholds.aim = thresholds.fine_aim;
    }
    let effort = effort(&signature, stackable);
    if !alone {
        coverage.plan = Probing::Grouped;
        probe_groups(prober, claim, thresholds, coverage, effort)?;
        // Groups are no use where kinks lie thick, as in a sort. Lone probes may still be within reach.
        let within_reach = len <= MOST_LONE_COMPONENTS && lone_forwards as u64 <= 4 * effort;
        if settings.plan != Plan::Auto || !within_reach || !falls_short(coverage, claim, prober.lead, thresholds) {
            return probe_tiny(prober, claim, coverage);
        }
        *coverage = Coverage::new(&prober.lanes.input, len);
    }
    coverage.plan = if prober.lanes.count > 1 { Probing::Lanes } else { Probing::Exhaustive };
    probe_all(prober, claim, thresholds, coverage, effort)
}

fn falls_short(coverage: &Coverage, claim: &Claim, lead: usize, thresholds: Thresholds) -> bool {
    let len = claim.gradients[lead].len();
    let is_settled = |mark: Mark| mark.status.is_covered() && mark.limit <= thresholds.tolerated * coverage.numeric_rms;
    let unsettled = len - coverage.statuses.count_where(is_settled);
    let is_coarse = unsettled as f64 > thresholds.max_unchecked * len as f64
        || coverage.drowned_share(claim, lead, thresholds.drowning) > 0.5;
    // Kinks may hide the only slope there is, as a close runner-up does that of a maximum.
    coverage.mismatches.is_empty() && if coverage.observed { is_coarse } else { coverage.kinked }
}
