//! Checks one input: surveys it, finds its lanes, and runs the cheapest plan.

use super::group_design::WIDTH;
use super::groups::probe_groups;
use super::judge::Claim;
use super::lane_finder::find_lanes;
use super::ledger::Ledger;
use super::lone::probe_all;
use super::oracle::{Halt, Measured};
use super::prober::Prober;
use super::subject::{Route, Slot};
use super::survey::Survey;
use crate::error::ErrorKind;
use crate::host::batch::Probe;
use crate::host::hash::spread_sample;
use crate::host::report::Finding;
use crate::settings::{Plan, Settings, Targets};

/// Forwards that are cheap however the op is launched, and the most that a large input may take.
const FEW_FORWARDS: usize = 256;
const LEAST_EFFORT: usize = 880;
/// Beyond this many components, results for each one cost more than the forwards.
const MOST_LONE_COMPONENTS: usize = 1 << 16;

pub(crate) fn check_input(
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

/// Measures the outputs' noise, and what a probe that moves none of them may hide.
fn survey(prober: &mut Prober) -> Measured<()> {
    prober.survey_noise(3)?;
    let Survey { scale, precision, .. } = prober.survey;
    let steps =
        if scale < 1.0 / 16.0 { &[scale / 4.0, 64.0 * precision.epsilon() * scale][..] } else { &[scale / 4.0] };
    let probes: Vec<Probe> =
        steps.iter().map(|&step| Probe { draw: prober.draw(), ..Probe::new(0..prober.x.len(), step) }).collect();
    let mut sums = prober.sums(&probes)?;
    // Tiny inputs that meet a number near one, as in `log(1 + x)`, are rounded at that number's scale.
    if sums.get(prober.context.weights.quads()).is_some_and(|slight| 2 * slight.moved <= sums[0].moved) {
        prober.survey.rounds_at_one = true;
        prober.survey_noise(3)?;
        sums = prober.sums(&[probes[0].with_step(scale.max(32.0 * precision.epsilon()) / 4.0)])?;
    }
    if sums[0].moved > 0 {
        prober.idle_noise = sums[0].noise_sum / f64::from(sums[0].moved);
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
    let signature = prober.context.signature;
    let elements: usize = signature.inputs.iter().chain(&signature.outputs).map(Slot::len).sum();
    let stackable = settings.batched && prober.oracle.stackable(prober.input).is_ok();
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
    let targets = settings.targets(prober.survey.precision);
    let effort = ((1 << 28) / work).clamp(LEAST_EFFORT, 1 << 17) as u64;
    if !alone {
        ledger.plan = "grouped";
        probe_groups(prober, claim, targets, ledger, effort)?;
        // Groups are no use where kinks lie thick, as in a sort. Lone probes may still be within reach.
        let within_reach = len <= MOST_LONE_COMPONENTS && lone_forwards as u64 <= 4 * effort;
        if settings.plan != Plan::Auto || !within_reach || !falls_short(ledger, targets) {
            return Ok(());
        }
        *ledger = Ledger::new(len);
    }
    ledger.plan = if prober.lanes.count > 1 { "lanes" } else { "exhaustive" };
    probe_all(prober, claim, targets, ledger, effort)
}

fn falls_short(ledger: &Ledger, targets: Targets) -> bool {
    let len = ledger.standings.len();
    let is_settled = |&index: &usize| {
        ledger.standings[index].is_covered() && ledger.limit(index) <= targets.tolerated * ledger.numeric_rms
    };
    let unsettled = len - (0..len).filter(is_settled).count();
    ledger.observed && ledger.convictions.is_empty() && unsettled as f64 > targets.max_unchecked * len as f64
}

/// Switches to the stacked forward if it matches the user's own on perturbed inputs.
fn adopt_stacking(prober: &mut Prober) -> Measured<Option<Finding>> {
    let (whole, len) = (prober.whole(), prober.x.len());
    let step = prober.survey.relative_step(WIDTH) * prober.survey.scale;
    // Neighbouring replicas differ widely, and one stands still, so that any leak between them shows.
    let mut probes: Vec<Probe> =
        [step, 0.0, 4.0 * step].map(|step| Probe { draw: prober.draw(), ..Probe::new(0..len, step) }).into();
    probes
        .extend(spread_sample(prober.draw(), len, 2).into_iter().map(|index| Probe::new(index..index + 1, 4.0 * step)));
    let queued = prober.oracle.measure(&whole, &probes, Route::Queued)?;
    let refusal = |why: String| {
        Finding::note("unbatched", format!("{why}, so each forward was queued by itself"))
            .about(&prober.context.signature.inputs[prober.input].name)
    };
    let stacked = match prober.oracle.measure(&whole, &probes, Route::Stacked) {
        Err(Halt::Failed(error)) if error.kind() == ErrorKind::Panic => return Ok(Some(refusal(error.to_string()))),
        other => other?,
    };
    let matches = queued.iter().zip(&stacked).all(|(a, b)| {
        let slack =
            16.0 * a.noise_sum.max(b.noise_sum) * prober.laws.iter().map(|law| law.amplitude).fold(0.0, f64::max);
        let close = |(a, b): (&f64, &f64)| (a - b).abs() <= slack + 1e-5 * a.abs();
        a.broken == b.broken && a.odd.iter().zip(&b.odd).all(close) && a.even.iter().zip(&b.even).all(close)
    });
    if matches {
        prober.route = Route::Stacked;
    }
    Ok((!matches).then(|| refusal("the batched forward does not match the op's own on perturbed inputs".into())))
}
