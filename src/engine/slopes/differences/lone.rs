//! Probes components one by one, in all lanes at once.

use super::lone_bounds::LoneBounds;
use super::prober::{Measurement, Prober};
use super::step_search::search;
use super::suspects::{Suspect, enter_unrejected, mark_unrejected, try_shared_factor, try_suspects};
use crate::engine::budget::{Halt, Measured};
use crate::engine::claim::Claim;
use crate::engine::slopes::coverage::Coverage;
use crate::host::batch::Probe;
use crate::host::hash::spread_sample;
use crate::host::pooling::Fit;
use crate::host::stats::{median, rms};
use crate::host::stencil::Estimate;
use crate::host::thresholds::Thresholds;

/// A few components whose steps were searched, to set the step of all the others.
pub(crate) struct TunedSteps {
    pub relative_step: f64,
    pub measured: Vec<Measurement>,
}

impl TunedSteps {
    pub fn search(prober: &mut Prober, rel_tol: f64) -> Measured<Self> {
        let start = prober.survey.relative_step(2);

        // Components of different lanes share their forwards.
        let positions = spread_sample(prober.draw(), prober.x.len(), prober.lanes.count.clamp(5, 64));
        let probes = prober.lones(&positions, start)?;
        let first = prober.measure(&probes, 2)?;
        choose_lead(prober, &first);
        let some_moved = first.iter().any(|found| found.estimates[prober.lead].is_resolved());
        let measured = search(prober, first, 2, 6, |prober, found| {
            let estimate = found.estimates[prober.lead];
            estimate.uncertainty() <= rel_tol / 6.0 * estimate.slope.abs() || (some_moved && !found.moved)
        })?;
        let relative =
            |found: &Measurement| found.probe.step() / prober.survey.unit(prober.x.get(prober.index(&found.probe)));
        let resolved = measured.iter().filter(|found| found.estimates[prober.lead].is_resolved());
        let relative_step = median(resolved.map(relative))
            .or_else(|| median(measured.iter().filter(|found| found.moved).map(relative)));
        Ok(Self { relative_step: relative_step.unwrap_or(start), measured })
    }
}

/// Without generated weights, the lead is the first of the user's that sees the op.
pub(crate) fn choose_lead(prober: &mut Prober, measured: &[Measurement]) {
    if prober.laws[0].in_squares {
        replace_blind_lead(prober, measured);
    } else {
        let sees = |weight: &usize| measured.iter().any(|found| found.estimates[*weight].is_resolved());
        prober.lead = (0..prober.laws.len()).find(sees).unwrap_or(0);
    }
}

/// Plain signs can cancel exactly over a few outputs, which those that vary in size do not.
fn replace_blind_lead(prober: &mut Prober, measured: &[Measurement]) {
    let sees = |weight: usize, margin: f64| {
        measured.iter().map(|found| found.estimates[weight]).any(|n| n.slope.abs() > margin * n.uncertainty())
    };
    if !sees(prober.lead, 1.0) {
        let mut random = (0..prober.laws.len()).filter(|&weight| prober.laws[weight].in_squares);
        prober.lead = random.find(|&weight| sees(weight, 4.0)).unwrap_or(prober.lead);
    }
}

/// The plan that probes every component by itself.
pub(crate) fn probe_all(
    prober: &mut Prober,
    claim: &Claim,
    thresholds: Thresholds,
    coverage: &mut Coverage,
    effort: u64,
) -> Measured<()> {
    let tuned = TunedSteps::search(prober, thresholds.rel_tol)?;
    let (size, lanes) = (prober.lanes.input.lane_size, prober.lanes.count);
    let probes = prober.lones(
        &(0..prober.x.len()).map(|at| at % lanes * size + at / lanes).collect::<Vec<_>>(),
        tuned.relative_step,
    )?;
    claim.fetch(0..prober.x.len()).wait()?;
    let (mut measured, halt) = measure_within_budget(prober, &probes)?;
    replace_blind_lead(prober, &measured);

    let slope = |found: &Measurement| {
        Some(found.estimates[prober.lead]).filter(|n| n.slope.abs() > n.uncertainty()).map_or(0.0, |n| n.slope)
    };
    coverage.numeric_rms = rms(measured.iter().map(slope));
    coverage.observe(&measured);
    let bounds = LoneBounds::new(
        prober,
        claim,
        thresholds,
        &measured,
        if coverage.observed { coverage.numeric_rms } else { 0.0 },
    );
    let pooled = measured.iter().step_by(measured.len() / 4096 + 1);
    let pairs: Vec<_> = pooled.flat_map(|found| bounds.pairs(prober.index(&found.probe), &found.estimates)).collect();
    let typical = median(measured.iter().map(|found| bounds.resolution(&found.estimates[bounds.lead])));
    let acceptable = bounds.acceptable_limit(typical.unwrap_or(0.0));
    // Entered at once, so that they count if the budget ends during the refinement.
    let mut marks = Vec::with_capacity(measured.len());
    measured.retain(|found| {
        let index = prober.index(&found.probe);
        let is_rejected = bounds.excess(index, &found.estimates).is_some();
        marks.extend((!is_rejected).then(|| (index, mark_unrejected(&bounds, coverage, index, &found.estimates))));
        is_rejected || !is_sharp(&bounds, acceptable, found)
    });
    coverage.statuses.restart(marks);
    halt.map_or(Ok(()), Err)?;
    settle(prober, &bounds, coverage, measured, acceptable, effort)?;
    match Fit::of(&pairs, prober.output_count()).filter(|fit| {
        coverage.mismatches.is_empty() && fit.hints(thresholds.rel_tol, prober.survey.precision.is_half())
    }) {
        Some(fit) => try_shared_factor(prober, &bounds, coverage, fit),
        None => Ok(()),
    }
}

/// Groups say nothing of components below their limit, so a sample of those is probed alone.
pub(crate) fn probe_tiny(prober: &mut Prober, claim: &Claim, coverage: &mut Coverage) -> Measured<()> {
    let gradient = &claim.gradients[prober.lead];
    let is_tiny =
        |&&(index, value): &&(usize, f64)| coverage.mismatches.is_empty() && value.abs() < coverage.limit(index);
    let mut tiny: Vec<usize> =
        gradient.sample().iter().filter(is_tiny).map(|&(index, _)| prober.lanes.input.position(index)).collect();
    // One in each lane, so that they share their forwards.
    if prober.lanes.count > 1 {
        tiny.sort_unstable();
        tiny.dedup_by_key(|position| *position / prober.lanes.input.lane_size);
    }
    let picks: Vec<usize> = spread_sample(prober.draw(), tiny.len(), prober.lanes.count.clamp(2, 1024))
        .into_iter()
        .map(|at| tiny[at])
        .collect();
    let probes = prober.lones(&picks, prober.survey.relative_step(2))?;
    gradient.fetch(probes.iter().map(|probe| prober.index(probe))).wait()?;
    for found in prober.measure(&probes, 2)? {
        let index = prober.index(&found.probe);
        coverage.weigh_tiny(index, gradient.get(index), &found.estimates[prober.lead]);
    }
    Ok(())
}

/// Measures as many of the probes as the budget allows, from the front.
fn measure_within_budget(prober: &mut Prober, probes: &[Probe]) -> Measured<(Vec<Measurement>, Option<Halt>)> {
    let mut measured = Vec::with_capacity(probes.len());
    let lanes = prober.lanes.count;
    while measured.len() < probes.len() {
        let count = (prober.responses.case.budget.forwards_at_once() / 4)
            .max(1)
            .saturating_mul(lanes)
            .min(probes.len() - measured.len());
        match prober.measure(&probes[measured.len()..][..count], 2) {
            Ok(more) => measured.extend(more),
            Err(halt @ Halt::Budget) => return Ok((measured, Some(halt))),
            Err(failure) => return Err(failure),
        }
    }
    Ok((measured, None))
}

/// Whether another step is not worth trying. A small component gets one if curvature alone blurs it.
fn is_sharp(bounds: &LoneBounds, acceptable: f64, found: &Measurement) -> bool {
    let (estimate, tolerance) = (found.estimates[bounds.lead], bounds.tolerances[bounds.lead]);
    let blurred = estimate.roughness
        > (32.0 * estimate.noise).max(tolerance.relative * estimate.slope.abs()).max(8.0 * tolerance.absolute);
    !blurred && (bounds.resolution(&estimate) <= acceptable || bounds.rms == 0.0)
}

/// Refines lone measurements whose limit is above `acceptable`, then clears or tries each.
pub(crate) fn settle(
    prober: &mut Prober,
    bounds: &LoneBounds,
    coverage: &mut Coverage,
    measured: Vec<Measurement>,
    acceptable: f64,
    effort: u64,
) -> Measured<()> {
    let measured = search(prober, measured, 2, 8, |_, found| is_sharp(bounds, acceptable, found))?;
    coverage.observe(&measured);
    bounds.claim.fetch(measured.iter().map(|found| prober.index(&found.probe))).wait()?;
    let mut suspects = Vec::new();
    for screening in measured {
        let index = prober.index(&screening.probe);
        match bounds.excess(index, &screening.estimates) {
            Some(excess) => suspects.push(Suspect { index, excess, screening }),
            None => enter_unrejected(bounds, coverage, index, &screening.estimates),
        }
    }
    let suspects = excuse_hidden_motion(prober, bounds, coverage, suspects, acceptable)?;
    try_suspects(prober, bounds, coverage, suspects, effort)
}

/// Outputs that move by less than their ulp bias a small component's estimate, as in a softmax. One
/// long step shows which outputs those can be, and so clears most such suspects without a ladder.
fn excuse_hidden_motion(
    prober: &mut Prober,
    bounds: &LoneBounds,
    coverage: &mut Coverage,
    suspects: Vec<Suspect>,
    acceptable: f64,
) -> Measured<Vec<Suspect>> {
    let lead_difference = |suspect: &Suspect| {
        (bounds.analytic(bounds.lead, suspect.index) - suspect.screening.estimates[bounds.lead].slope).abs()
    };
    let (slight, mut remaining): (Vec<_>, Vec<_>) =
        suspects.into_iter().partition(|suspect| lead_difference(suspect) < acceptable);
    let reach =
        |suspect: &Suspect| suspect.screening.probe.with_step(128.0 * prober.step_range(&suspect.screening.probe).end);
    let sums = prober.sums(&slight.iter().map(reach).collect::<Vec<_>>())?;
    for (at, suspect) in slight.into_iter().enumerate() {
        let step = suspect.screening.probe.step();
        let widen = |(weight, estimate): (usize, &Estimate)| {
            estimate.with_noise_at_least(prober.rung(&sums, at, step, weight).base_noise / step)
        };
        let estimates: Vec<Estimate> = suspect.screening.estimates.iter().enumerate().map(widen).collect();
        if bounds.excess(suspect.index, &estimates).is_none()
            && bounds.limit(suspect.index, &estimates) <= acceptable.max(bounds.thresholds.asked * bounds.rms)
        {
            enter_unrejected(bounds, coverage, suspect.index, &estimates);
        } else {
            remaining.push(suspect);
        }
    }
    Ok(remaining)
}
