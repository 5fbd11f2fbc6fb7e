//! The plan that clears components in groups, and splits the groups that disagree down to lone probes.

use super::group_bounds::{harmless, probe_each, rule};
use super::group_design::{DRAWS, Design, MOST_READ, SCREENED_AT_ONCE, WIDTH, gradient_rms};
use super::lone::{TunedSteps, settle};
use super::lone_bounds::{LoneBounds, backward_rounding};
use super::prober::{PROBES_AT_ONCE, Prober};
use super::suspects::try_shared_factor;
use crate::engine::budget::Measured;
use crate::engine::claim::Claim;
use crate::engine::slopes::coverage::Coverage;
use crate::engine::slopes::plan::partition;
use crate::engine::slopes::statuses::{Mark, Status};
use crate::host::batch::Probe;
use crate::host::hash::spread_sample;
use crate::host::pooling::Fit;
use crate::host::screening::{GroupResult, Harmless};
use crate::host::stats::median;
use crate::host::thresholds::{ABSOLUTE_SHARE, MARGIN, Thresholds};

/// The fewest parts into which a group is split, and the most, where they lie in different lanes.
const PARTS: usize = 4;
const MOST_PARTS: usize = 64;
/// Larger groups are few, and would each keep one thread of a screening for too long.
const LARGEST_SCREENED: u32 = 4096;
/// With a fault confirmed and more groups than this still open, the extent is estimated instead.
const WIDESPREAD: usize = 24;

#[derive(Clone, Copy)]
struct Group {
    probe: Probe,
    result: GroupResult,
}

struct Splitter<'a, 'p> {
    prober: &'a mut Prober<'p>,
    coverage: &'a mut Coverage,
    claim: &'a Claim,
    thresholds: Thresholds,
    harmless: Harmless,
    /// For lone probes. Most checks never need it.
    lone: Option<(LoneBounds<'a>, f64)>,
    acceptable: f64,
    /// The size of the ordinary components.
    bulk: f64,
    /// What the lone probe that must confirm a mismatch allows on top of a group's limit.
    allowance: f64,
    effort: u64,
    alarmed: Vec<Group>,
    coarse: Vec<Group>,
}

pub(crate) fn probe_groups(
    prober: &mut Prober,
    claim: &Claim,
    thresholds: Thresholds,
    coverage: &mut Coverage,
    effort: u64,
) -> Measured<()> {
    let started = prober.responses.forwards();
    let claimed_rms = claim.gradients[prober.lead].rms();
    let rounding = (claim.noise / claimed_rms).max(0.0) + prober.slot().grad_dtype.epsilon();
    let groups = Design::choose(prober, thresholds, effort, rounding)?.groups(prober);
    let (count, draws) = (groups.len(), [(); DRAWS].map(|()| prober.draw()));
    let (first, later) = split_off_sample(groups, prober.draw());
    let probed = probe_each(prober, claim, &first, &draws)?;

    probed.iter().for_each(|one| coverage.observe(std::slice::from_ref(&one.found)));
    let measured_rms = gradient_rms(prober, probed.iter().map(|one| (&one.found, &one.reach)));
    // Few groups give the RMS only roughly. A gradient of about that size knows it better.
    let claimed_rms = claim.gradients[prober.lead].rms();
    let plausible = probed.len() < 256 && (0.25..4.0).contains(&(claimed_rms / measured_rms));
    coverage.numeric_rms = if !coverage.observed {
        0.0
    } else if plausible {
        claimed_rms
    } else {
        measured_rms
    };

    let harmless = harmless(prober, claim, thresholds.rel_tol, &probed);
    let results: Vec<GroupResult> = probed.chunks(DRAWS).map(|probed| rule(prober, &harmless, probed)).collect();
    let typical = median(results.iter().filter(|result| result.alarm <= 1.0).map(|result| result.limit));
    let acceptable =
        LoneBounds::new(prober, claim, thresholds, &[], coverage.numeric_rms).acceptable_limit(typical.unwrap_or(0.0));
    let pairs = probed
        .iter()
        .flat_map(|one| one.predictions.iter().zip(&one.found.estimates).map(|((sum, _), estimate)| (*sum, *estimate)));
    let factor = Fit::of(&pairs.collect::<Vec<_>>(), prober.output_count())
        .filter(|fit| fit.hints(thresholds.rel_tol, prober.survey.precision.is_half()));

    let bulk = claim.bulk(prober.lead, coverage.numeric_rms);
    let mut splitter = Splitter {
        bulk,
        allowance: ABSOLUTE_SHARE * thresholds.rel_tol * bulk
            + MARGIN * (backward_rounding(prober, claim, bulk) - claim.noise),
        prober,
        coverage,
        claim,
        thresholds,
        harmless,
        lone: None,
        acceptable,
        effort,
        alarmed: Vec::new(),
        coarse: Vec::new(),
    };
    splitter.sort(&first, results);
    splitter.try_groups(later, DRAWS)?;
    if 2 * splitter.alarmed.len() > count {
        splitter.sample_alarmed()?;
    }
    if let Some(fit) = factor.filter(|_| splitter.coverage.mismatches.is_empty()) {
        splitter.prepare_lone()?;
        let (bounds, _) = splitter.lone.as_ref().expect("just prepared");
        try_shared_factor(splitter.prober, bounds, splitter.coverage, fit)?;
    }
    if splitter.coverage.mismatches.is_empty() {
        splitter.coverage.estimated_mismatched = None;
        splitter.split(started)?;
    }
    Ok(())
}

/// The groups that the host reads in full, from all over the input, and the others.
fn split_off_sample(groups: Vec<Probe>, seed: u32) -> (Vec<Probe>, Vec<Probe>) {
    let read = spread_sample(seed, groups.len(), if groups.len() <= MOST_READ { MOST_READ } else { MOST_READ / 2 });
    let others = groups.iter().enumerate().filter(|(at, _)| read.binary_search(at).is_err()).map(|(_, group)| *group);
    (read.iter().map(|&at| groups[at]).collect(), others.collect())
}

impl Splitter<'_, '_> {
    /// Enters each group's members as they stand, and queues the groups that need splitting.
    fn sort(&mut self, probes: &[Probe], results: Vec<GroupResult>) {
        for (&probe, result) in probes.iter().zip(results) {
            let group = Group { probe, result };
            let limit = group.result.limit + self.allowance;
            // Only the forward's rounding excuses a limit above the one asked for, and only if lone probes cost too much.
            let can_do_better = group.result.rough
                || !group.result.moved
                || 8 * self.prober.lanes.input.lane_size as u64 <= self.effort;
            let acceptable =
                self.acceptable.min(if can_do_better { 0.9 * self.thresholds.asked * self.bulk } else { f64::MAX });
            let status = if group.result.alarm > 1.0 {
                self.alarmed.push(group);
                Status::Suspected
            } else if limit <= acceptable || self.coverage.numeric_rms == 0.0 {
                Status::Cleared
            } else {
                // Splitting cannot help where backward is not finite.
                if !result.broken {
                    self.coarse.push(group);
                }
                if group.result.rough && limit > self.thresholds.tolerated * self.coverage.numeric_rms {
                    Status::Rough
                } else {
                    Status::Cleared
                }
            };
            let limit = if status == Status::Suspected { f64::NAN } else { limit };
            self.coverage.statuses.revise(probe.positions(), |old| {
                // A part of a cleared group keeps the better of the two limits.
                let was_better = status != Status::Suspected && old.status == Status::Cleared && old.limit < limit;
                (!was_better && old.status != Status::Mismatched).then_some(Mark { status, limit })
            });
        }
    }

    fn try_groups(&mut self, mut groups: Vec<Probe>, draws: usize) -> Measured<()> {
        // The same part of many lanes fits one replica, so those travel together.
        groups.sort_by_key(|group| group.start as usize % self.prober.lanes.input.lane_size);
        let is_screened = groups.len() > MOST_READ / 2 && groups.iter().all(|group| group.len <= LARGEST_SCREENED);
        for chunk in groups.chunks(if is_screened { SCREENED_AT_ONCE } else { PROBES_AT_ONCE / DRAWS }) {
            let draws: Vec<u32> = (0..draws).map(|_| self.prober.draw()).collect();
            let results = if is_screened {
                self.prober.screen(chunk, &draws, &self.claim.gradients, self.harmless)?
            } else {
                let probed = probe_each(self.prober, self.claim, chunk, &draws)?;
                probed.chunks(draws.len()).map(|probed| rule(self.prober, &self.harmless, probed)).collect()
            };
            tracing::debug!(
                groups = chunk.len(),
                size = chunk[0].len,
                is_screened,
                forwards = self.prober.responses.forwards()
            );
            self.sort(chunk, results);
        }
        Ok(())
    }

    fn prepare_lone(&mut self) -> Measured<()> {
        if self.lone.is_none() {
            let tuned = TunedSteps::search(self.prober, self.thresholds.rel_tol)?;
            let bounds =
                LoneBounds::new(self.prober, self.claim, self.thresholds, &tuned.measured, self.coverage.numeric_rms);
            self.claim.fetch(tuned.measured.iter().map(|found| self.prober.index(&found.probe))).wait()?;
            for found in &tuned.measured {
                let index = self.prober.index(&found.probe);
                if bounds.excess(index, &found.estimates).is_none() {
                    self.coverage.keep_lone(index, &found.estimates, true);
                }
            }
            self.lone = Some((bounds, tuned.relative_step));
        }
        Ok(())
    }

    fn try_lone(&mut self, positions: &[usize]) -> Measured<()> {
        for chunk in positions.chunks(PROBES_AT_ONCE) {
            self.prepare_lone()?;
            let (bounds, step) = self.lone.as_ref().expect("just prepared");
            let probes = self.prober.lones(chunk, *step)?;
            let measured = self.prober.measure(&probes, 2)?;
            settle(self.prober, bounds, self.coverage, measured, self.acceptable, self.effort)?;
        }
        Ok(())
    }

    /// Probes a random sample of the alarmed groups' members, and estimates from it how many are wrong.
    fn sample_alarmed(&mut self) -> Measured<()> {
        let ends: Vec<usize> = self
            .alarmed
            .iter()
            .scan(0, |end, group| {
                *end += group.probe.len as usize;
                Some(*end)
            })
            .collect();
        let Some(&members) = ends.last() else { return Ok(()) };
        let position = |member: usize| {
            let group = ends.partition_point(|&end| end <= member);
            self.alarmed[group].probe.positions().end - (ends[group] - member)
        };
        let count = (4 * self.prober.lanes.count).clamp(24, 1024);
        let sample: Vec<usize> = spread_sample(self.prober.draw(), members, count).into_iter().map(position).collect();
        let known = self.coverage.statuses.count(Status::Mismatched);
        self.try_lone(&sample)?;
        let wrong = self.coverage.statuses.count(Status::Mismatched) - known;
        self.coverage.estimated_mismatched = Some(known + (wrong * members / sample.len()).max(self.alarmed.len()));
        Ok(())
    }

    /// For a group that is coarse only because its step was short: it moved nothing, or it drowns in the rounding of
    /// outputs that its parts would all move too.
    fn longer_step(&self, probe: &Probe, result: &GroupResult) -> Option<f64> {
        let is_within_lane = (2..=self.prober.lanes.input.lane_size).contains(&(probe.len as usize));
        let drowns = is_within_lane && !result.curved && !self.prober.survey.precision.is_half();
        let longer = probe.step()
            * if !result.moved {
                16.0
            } else if drowns {
                2.0
            } else {
                return None;
            };
        (result.alarm <= 1.0 && longer <= self.prober.step_range(probe).end).then_some(longer)
    }

    /// A group's parts, or else its members. Rough groups go on at a smaller step.
    fn parts(&self, groups: &[Group]) -> (Vec<Probe>, Vec<usize>) {
        let (mut parts, mut members) = (Vec::new(), Vec::new());
        for Group { probe, result } in groups {
            if let Some(longer) = self.longer_step(probe, result) {
                parts.push(probe.with_step(longer));
                continue;
            }
            if probe.len as usize <= PARTS {
                members.extend(probe.positions());
                continue;
            }
            // Slight roughness is as often rounding that the survey missed, which a shorter step makes worse.
            let is_slight =
                !self.prober.survey.precision.is_half() && result.limit <= self.thresholds.asked * self.bulk;
            let blurred = result.rough && result.alarm <= 1.0 && !is_slight;
            let step =
                if blurred { (probe.step() / 4.0).max(self.prober.step_range(probe).start) } else { probe.step() };
            let (len, lane_size) = (probe.len as usize, self.prober.lanes.input.lane_size);
            let count = (len / lane_size).min(MOST_READ / groups.len()).clamp(PARTS, MOST_PARTS);
            let runs = partition(probe.positions(), lane_size, len.div_ceil(count));
            parts.extend(runs.into_iter().map(|run| Probe {
                start: run.start as u32,
                len: run.len() as u32,
                ..probe.with_step(step)
            }));
        }
        (parts, members)
    }

    /// Follows alarms first, deepest and loudest first; then sharpens coarse groups while effort lasts.
    fn split(&mut self, started: u64) -> Measured<()> {
        let mut confirmed_at = None;
        while !self.coverage.lanes_leak {
            let spent = self.prober.responses.forwards() - started;
            if !self.coverage.mismatches.is_empty() {
                let since = spent - *confirmed_at.get_or_insert(spent);
                if self.alarmed.len() > WIDESPREAD || since > self.effort / 2 {
                    return self.sample_alarmed();
                }
            }
            if !self.alarmed.is_empty() && spent < 8 * self.effort {
                self.follow_alarms()?;
            } else if self.coarse.is_empty()
                || !self.coverage.mismatches.is_empty()
                || !self.sharpen(self.effort.saturating_sub(spent))?
            {
                break;
            }
        }
        Ok(())
    }

    fn follow_alarms(&mut self) -> Measured<()> {
        self.alarmed.sort_by(|a, b| b.probe.len.cmp(&a.probe.len).then(a.result.alarm.total_cmp(&b.result.alarm)));
        // Groups in different lanes are split by the same forwards.
        let at_once = self.prober.lanes.count.min(PROBES_AT_ONCE / DRAWS / PARTS).max(self.effort as usize / 2000);
        let followed = self.alarmed.split_off(self.alarmed.len().saturating_sub(at_once));
        let (parts, members) = self.parts(&followed);
        self.try_groups(parts, DRAWS)?;
        self.try_lone(&members)?;
        // A loud alarm that none of the group's parts repeats came from another lane.
        let unexplained = |group: &Group| {
            let is_sharp = |(_, mark): (_, Mark)| mark.status.is_covered() && mark.limit < group.result.limit / 8.0;
            group.result.alarm > 16.0 && self.coverage.statuses.within(group.probe.positions()).all(is_sharp)
        };
        self.coverage.lanes_leak |= self.prober.lanes.count > 1 && followed.iter().any(unexplained);
        Ok(())
    }

    /// Splits the coarse groups that `allowance` forwards pay for, and says whether there were any. One direction
    /// does, since two have cleared them of all but slight errors.
    fn sharpen(&mut self, allowance: u64) -> Measured<bool> {
        let mut coarse = std::mem::take(&mut self.coarse);
        coarse.sort_by(|a, b| b.result.limit.total_cmp(&a.result.limit));
        while !coarse.is_empty() {
            let (parts, members) = self.parts(&coarse);
            let lone: Vec<Probe> = members.iter().map(|&position| Probe::new(position..position + 1, 1.0)).collect();
            if WIDTH as u64 * self.prober.cost(&parts, 1) + 4 * self.prober.cost(&lone, 1) <= allowance {
                self.try_groups(parts, 1)?;
                self.try_lone(&members)?;
                return Ok(true);
            }
            coarse.truncate(coarse.len() / 2);
        }
        Ok(false)
    }
}
