//! Covers one input with probes, and splits the groups that disagree down to single components.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::bounds::Bounds;
use super::compare::{Answer, Claims, Sidedness};
use super::gradients::Gradients;
use super::runs::Tangents;
use crate::engine::budget::{Halt, Measured};
use crate::engine::case::Case;
use crate::engine::slopes::confirm::GROSS;
use crate::engine::slopes::coverage::{Coverage, Mismatch, Probing};
use crate::engine::slopes::packing::Packing;
use crate::engine::slopes::plan::partition;
use crate::engine::slopes::statuses::{Mark, Status};
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::error::Result;
use crate::host::batch::Probe;
use crate::host::hash::spread_sample;
use crate::host::lanes::Lanes;
use crate::host::stats::rms;
use crate::host::stencil::Estimate;
use crate::host::thresholds::{BULK, CLEAR_MARGIN};
use crate::report::{Failure, Slope};

/// The fewest parts into which a group is split, and the most, where they lie in different lanes.
const PARTS: [usize; 2] = [4, 64];
/// With more groups than this in alarm, the extent of a fault is estimated from a sample.
const WIDESPREAD: usize = 24;
/// The slopes of fewer groups than this may all be small by chance.
const FEW_GROUPS: usize = 4;
/// Right lone results that are kept to diagnose a fault.
const MOST_KEPT: usize = 2048;
/// An alarm this loud which none of the group's parts repeats came from another lane.
const LOUD: f64 = 16.0;

/// What a search found.
pub(crate) struct Found {
    pub coverage: Coverage,
    pub lanes: Lanes,
    pub lead: usize,
    /// Components that are wrong at this very point alone, where no other value is right.
    pub wrong_here: Vec<Mismatch>,
    /// Whether some tangent was not finite.
    pub is_lost: bool,
    pub failure: Option<Arc<Failure>>,
}

/// How finely a search starts, and how far it goes.
pub(crate) struct Extent {
    /// The members of a first group.
    pub size: usize,
    /// Runs of positions that share no group with others. Each is a lane, or lies within one.
    pub apart: Vec<Range<usize>>,
    /// The forwards that following up may take.
    pub effort: u64,
}

pub(crate) struct Search {
    pub(crate) claims: Claims,
    pub(crate) bounds: Bounds,
    pub(crate) found: Found,
    pub(crate) sides: Sidedness,
    /// Whether no step moves the outputs, so that its slopes may be mere rounding.
    pub is_idle: bool,
    is_small: bool,
    extent: Extent,
    pub ordered: Vec<Ticket<Vec<Answer>>>,
    /// Runs of positions, with how loud they are.
    alarmed: Vec<(Range<usize>, f64)>,
    coarse: Vec<Range<usize>>,
    /// The lanes of a special point in which the forward has no one slope, so that probing them further tells nothing.
    pub(crate) singular: BTreeSet<usize>,
    pub(crate) suspects: Vec<Answer>,
    pub(crate) right: Vec<Answer>,
    pub(crate) wrong: Vec<Answer>,
}

impl Search {
    /// Nothing is ordered yet.
    pub fn new(
        case: &Case,
        tangents: &Tangents,
        gradients: &Gradients,
        (input, lanes): (usize, &Lanes),
        bounds: Bounds,
        sides: Sidedness,
        extent: Extent,
    ) -> Self {
        let claims = Claims::new(gradients, tangents, input, &bounds);
        let coverage = Coverage { plan: Probing::Grouped, ..Coverage::new(&lanes.input, gradients.point[input].len()) };
        let found =
            Found { coverage, lanes: lanes.clone(), lead: 0, wrong_here: Vec::new(), is_lost: false, failure: None };
        let (singular, ordered, alarmed, coarse, suspects, right, wrong) = Default::default();
        Self {
            claims,
            bounds,
            found,
            sides,
            is_idle: false,
            is_small: case.signature.is_small(),
            extent,
            singular,
            ordered,
            alarmed,
            coarse,
            suspects,
            right,
            wrong,
        }
    }

    /// Orders probes over the whole input, as far as the budget goes.
    pub fn order_all(&mut self, case: &Case, tangents: &mut Tangents) -> Measured<()> {
        let (len, lane_size) = (self.claims.point[self.claims.input].len(), self.found.lanes.input.lane_size);
        self.found.coverage = Coverage::new(&self.found.lanes.input, len);
        self.found.coverage.plan = match (self.extent.size, self.found.lanes.count) {
            (2.., _) => Probing::Grouped,
            (_, 1) => Probing::Exhaustive,
            _ => Probing::Lanes,
        };
        let starts = partition(0..len, lane_size, self.extent.size).into_iter().map(|run| run.start);
        let cuts = self.extent.apart.iter().flat_map(|run| {
            [run.start / lane_size * lane_size, run.start, run.end, run.end.next_multiple_of(lane_size)]
        });
        let edges = Vec::from_iter(starts.chain(cuts).chain([len]).collect::<BTreeSet<usize>>());
        let mut runs: Vec<_> = edges.windows(2).map(|pair| pair[0]..pair[1]).collect();
        // The same part of many lanes fits one replica, so those travel together.
        runs.sort_by_key(|run| run.start % lane_size);
        let at_once = (case.budget.forwards_at_once() / 4).max(1).saturating_mul(self.found.lanes.count);
        for runs in runs.chunks(at_once) {
            match self.order(case, tangents, runs) {
                Err(Halt::Budget) if !self.ordered.is_empty() => break,
                ticket => self.ordered.push(ticket?),
            }
        }
        Ok(())
    }

    fn order(&self, case: &Case, tangents: &mut Tangents, runs: &[Range<usize>]) -> Measured<Ticket<Vec<Answer>>> {
        let draws = [(); 2].map(|()| tangents.draw());
        let probes = |run: &Range<usize>| {
            if run.len() == 1 { vec![Probe::new(run.clone(), 1.0)] } else { self.sides.directions(run.clone(), draws) }
        };
        self.claims.order(
            case,
            tangents,
            &self.found.lanes,
            &runs.iter().flat_map(probes).collect::<Vec<_>>(),
            self.sides,
        )
    }

    /// Moves all elements of each of these runs alike, which keeps ties tied. Orders the first along which backward is off.
    pub fn order_shifts(
        &self,
        case: &Case,
        tangents: &mut Tangents,
        runs: &[Range<usize>],
    ) -> Measured<Ticket<Option<Range<usize>>>> {
        let (shifts, bounds): (Vec<Probe>, _) =
            (runs.iter().map(|run| Probe::new(run.clone(), 1.0)).collect(), self.bounds);
        let first_off = move |answers: Vec<Answer>| {
            answers.iter().find(|answer| bounds.excess(answer).is_some()).map(|answer| answer.probe.positions())
        };
        Ok(self.claims.order(case, tangents, &self.found.lanes, &shifts, Sidedness::AtThePoint)?.map(first_off))
    }

    /// What was found stands even if the budget ends.
    pub fn finish(mut self, case: &Case, tangents: &mut Tangents, gradients: &mut Gradients) -> (Found, Measured<()>) {
        let mut result = self.run(case, tangents, gradients);
        if result.is_ok() && self.found.coverage.lanes_leak && self.found.coverage.mismatches.is_empty() {
            // Without lanes, probes of that size would each take a replica.
            self.extent.size = self
                .extent
                .size
                .max(self.found.lanes.input.lane_size * self.found.lanes.count * 16 / self.extent.effort as usize);
            self.found.lanes = case.whole_lanes(self.claims.input);
            self.extent.apart.clear();
            (self.alarmed, self.coarse, self.suspects, self.right, self.wrong) = Default::default();
            result = self.order_all(case, tangents).and_then(|()| self.run(case, tangents, gradients));
        }
        let kept = self.keep_evidence(case, tangents);
        (self.found, result.and(kept.map_err(Halt::from)))
    }

    fn run(&mut self, case: &Case, tangents: &mut Tangents, gradients: &mut Gradients) -> Measured<()> {
        let mut first = ticket::all(std::mem::take(&mut self.ordered)).wait()?.concat();
        self.part_ways(case, tangents, &mut first)?;
        self.survey(case, &first)?;
        self.enter(&first);
        case.budget.afford(0)?;
        let started = case.budget.forwards();
        let mut is_sampled = false;
        loop {
            self.confirm(case, tangents, gradients)?;
            self.alarmed.retain(|(run, _)| {
                !self.singular.contains(&(run.start / self.found.lanes.input.lane_size))
                    || run.len() > self.found.lanes.input.lane_size
            });
            let (spent, has_mismatch) = (case.budget.forwards() - started, self.has_mismatch());
            if self.found.coverage.lanes_leak || (has_mismatch && self.sides == Sidedness::Around) {
                break;
            }
            if self.alarmed.len() > WIDESPREAD && !is_sampled {
                is_sampled = true;
                self.sample_alarmed(case, tangents, gradients)?;
            } else if has_mismatch && (self.alarmed.len() > WIDESPREAD || spent > self.extent.effort) {
                break;
            } else if !self.alarmed.is_empty() && spent < 8 * self.extent.effort {
                self.follow_alarms(case, tangents)?;
            } else if has_mismatch
                || self.sides == Sidedness::Around
                || !self.sharpen(case, tangents, self.extent.effort.saturating_sub(spent))?
            {
                break;
            }
        }
        if self.sides == Sidedness::AtThePoint && !self.has_mismatch() {
            self.try_shared_factor(case, tangents, &first)?;
        }
        Ok(())
    }

    /// Probes by itself each part of a group that spans inputs, unless that group has cleared it.
    fn part_ways(&mut self, case: &Case, tangents: &mut Tangents, first: &mut Vec<Answer>) -> Measured<()> {
        self.found.coverage.numeric_rms = self.bounds.typical;
        let states_the_limit = |answer: &Answer| self.sides == Sidedness::Around || answer.probe.least_magnitude == 0.0;
        let is_open = |answer: &&Answer| {
            answer.is_joint
                && (self.bounds.excess(answer).is_some()
                    || (states_the_limit(answer) && self.mark(answer).status == Status::Rough)
                    || answer.under.iter().any(|under| !under.claimed.is_finite() || !under.slope.is_finite()))
        };
        let mut runs: Vec<_> = first.iter().filter(is_open).map(|answer| answer.probe.positions()).collect();
        runs.dedup();
        if !runs.is_empty() {
            tracing::debug!(input = self.claims.input, ?runs, "parts of joint groups");
            first.retain(|answer| !runs.contains(&answer.probe.positions()));
            first.extend(self.order(case, tangents, &runs)?.wait()?);
        }
        Ok(())
    }

    pub(crate) fn has_mismatch(&self) -> bool {
        !self.found.coverage.mismatches.is_empty() || !self.found.wrong_here.is_empty()
    }

    /// Learns from the first probes which weight sees the op, and how large the gradient is.
    fn survey(&mut self, case: &Case, first: &[Answer]) -> Measured<()> {
        let sees = |at: &usize| {
            let above = |margin: f64| {
                first.iter().filter(|answer| answer.under[*at].slope.abs() > margin * answer.under[*at].error()).count()
            };
            if self.is_idle { 2 * above(GROSS) > first.len() } else { above(CLEAR_MARGIN) > 0 }
        };
        let lead = (0..self.claims.weights.len()).filter(|&at| self.claims.weights[at] < case.weights.len()).find(sees);
        let (Found { coverage, .. }, at) = (&mut self.found, lead.unwrap_or(0));
        coverage.observed = lead.is_some();
        coverage.moved = first.iter().any(|answer| answer.has_moved);
        let plain = || first.iter().filter(|answer| answer.probe.least_magnitude == 0.0);
        // Random signs make a group's squared slope an estimate of its members' summed squares.
        let measured = rms(plain().map(|answer| answer.under[at].slope / answer.reach.squares.sqrt()));
        // Few groups give that only roughly. A gradient of about that size, or one that they agree with, knows it better.
        let claimed = self.bounds.typical.max(if self.sides == Sidedness::AtThePoint {
            self.claims.gradients[at].summary().wait()?.rms()
        } else {
            0.0
        });
        let is_by_chance =
            plain().count() < FEW_GROUPS && first.iter().all(|answer| self.bounds.excess(answer).is_none());
        let is_plausible = self.extent.size > 1 && (is_by_chance || (0.25..4.0).contains(&(claimed / measured)));
        coverage.numeric_rms = if !coverage.observed {
            0.0
        } else if is_plausible {
            claimed
        } else {
            measured
        };
        self.found.lead = at;
        if self.extent.size > 1 {
            self.bounds.learn(first);
        }
        Ok(())
    }

    /// The limit that is worth real effort.
    fn asked(&self) -> f64 {
        // A few huge components may make up most of the RMS. Serving the others too is worth it only where forwards are cheap.
        let bulk = if self.is_small { BULK * self.bounds.typical } else { f64::INFINITY };
        self.bounds.thresholds.asked * self.found.coverage.numeric_rms.min(bulk)
    }

    fn enter(&mut self, answers: &[Answer]) {
        self.found.is_lost |= answers.iter().any(|answer| answer.is_lost);
        let mut marks = Vec::new();
        for of_run in answers.chunk_by(|a, b| a.probe.start == b.probe.start) {
            let (answer, run) = (&of_run[0], of_run[0].probe.positions());
            let loudest = of_run
                .iter()
                .filter_map(|answer| self.bounds.excess(answer))
                .map(|(_, excess)| excess)
                .reduce(f64::max);
            let mut mark = self.mark(answer);
            if answer.is_lone()
                && (loudest.is_some()
                    || (mark.status == Status::Rough && self.sides == Sidedness::AtThePoint && !answer.is_lost))
            {
                self.suspects.push(answer.clone());
                mark.status = Status::Suspected;
            } else if answer.is_lone() {
                self.right.extend((self.right.len() < MOST_KEPT).then(|| answer.clone()));
            } else if let Some(loudest) = loudest {
                tracing::debug!(?run, loudest, weights = ?of_run.iter().map(|answer| self.bounds.excess(answer)).collect::<Vec<_>>(), "alarm");
                self.alarmed.push((run.clone(), loudest));
                mark = Mark { status: Status::Suspected, limit: f64::NAN };
            } else if mark.limit > self.asked() && self.found.coverage.observed && answer.under[0].claimed.is_finite() {
                self.coarse.push(run.clone());
            }
            marks.push((run, mark));
        }
        for (run, mark) in marks {
            self.found.coverage.statuses.revise(run, |old| (old.status != Status::Mismatched).then_some(mark));
        }
    }

    /// How a probe's members stand if nothing rejects them.
    pub(crate) fn mark(&self, answer: &Answer) -> Mark {
        let (limit, under) = (self.bounds.limit(answer, self.found.lead), &answer.under[self.found.lead]);
        let is_kinked =
            under.spread > (self.bounds.allowed(answer, under) - under.spread).max(self.asked() * answer.reach.least);
        let status = match answer.is_lone() && self.bounds.certifies(answer) {
            true => Status::Certified,
            false if is_kinked || limit.is_infinite() => Status::Rough,
            false => Status::Cleared,
        };
        Mark { status, limit }
    }

    fn probe(&mut self, case: &Case, tangents: &mut Tangents, runs: &[Range<usize>]) -> Measured<()> {
        let answers = self.order(case, tangents, runs)?.wait()?;
        self.enter(&answers);
        Ok(())
    }

    fn parts(&self, run: &Range<usize>) -> Vec<Range<usize>> {
        let lane_size = self.found.lanes.input.lane_size;
        partition(run.clone(), lane_size, run.len().div_ceil((run.len() / lane_size).clamp(PARTS[0], PARTS[1])))
    }

    /// The smallest and loudest first.
    fn follow_alarms(&mut self, case: &Case, tangents: &mut Tangents) -> Measured<()> {
        self.alarmed.sort_by(|a, b| b.0.len().cmp(&a.0.len()).then(a.1.total_cmp(&b.1)));
        // Groups in different lanes are split by the same forwards.
        let at_once = self.found.lanes.count.min(MOST_KEPT / PARTS[0]).max(self.extent.effort as usize / 2000);
        let followed = self.alarmed.split_off(self.alarmed.len().saturating_sub(at_once));
        self.probe(case, tangents, &followed.iter().flat_map(|(run, _)| self.parts(run)).collect::<Vec<_>>())?;
        let statuses = &self.found.coverage.statuses;
        let is_unexplained = |(run, excess): &(Range<usize>, f64)| {
            *excess > LOUD && statuses.within(run.clone()).all(|(_, mark)| mark.status.is_covered())
        };
        self.found.coverage.lanes_leak |= self.found.lanes.count > 1 && followed.iter().any(is_unexplained);
        Ok(())
    }

    /// Probes a random sample of the alarmed groups' members, and estimates from it how many are wrong.
    fn sample_alarmed(&mut self, case: &Case, tangents: &mut Tangents, gradients: &mut Gradients) -> Measured<()> {
        let ends: Vec<usize> = self
            .alarmed
            .iter()
            .scan(0, |end, (run, _)| {
                *end += run.len();
                Some(*end)
            })
            .collect();
        let members = ends[ends.len() - 1];
        let lone = |member: usize| {
            let group = ends.partition_point(|&end| end <= member);
            let position = self.alarmed[group].0.end - (ends[group] - member);
            position..position + 1
        };
        let count = (4 * self.found.lanes.count).clamp(WIDESPREAD, MOST_KEPT / 2);
        let sample: Vec<_> = spread_sample(tangents.draw(), members, count).into_iter().map(lone).collect();
        let known = self.found.coverage.statuses.count(Status::Mismatched);
        self.probe(case, tangents, &sample)?;
        self.confirm(case, tangents, gradients)?;
        let wrong = self.found.coverage.statuses.count(Status::Mismatched) - known;
        self.found.coverage.estimated_mismatched =
            Some(known + (wrong * members / sample.len()).max(self.alarmed.len()));
        Ok(())
    }

    /// Splits the coarse groups if `allowance` forwards pay for that, and says whether it did.
    fn sharpen(&mut self, case: &Case, tangents: &mut Tangents, allowance: u64) -> Measured<bool> {
        let parts: Vec<_> = std::mem::take(&mut self.coarse).iter().flat_map(|run| self.parts(run)).collect();
        let probes: Vec<Probe> = parts.iter().map(|run| Probe::new(run.clone(), 1.0)).collect();
        let is_worth_it = !parts.is_empty()
            && parts.len() <= MOST_GROUPS
            && 4 * Packing::new(&self.found.lanes, &probes).replicas() as u64 <= allowance;
        if is_worth_it {
            self.probe(case, tangents, &parts)?;
        }
        Ok(is_worth_it)
    }

    /// Hands on the lone results that a diagnosis and the search for a cause build on.
    fn keep_evidence(&mut self, case: &Case, tangents: &mut Tangents) -> Result<()> {
        let Some(worst) =
            self.found.coverage.mismatches.iter().chain(&self.found.wrong_here).next().map(|worst| worst.weight)
        else {
            self.keep_lone(case);
            return Ok(());
        };
        if self.extent.size > 1 {
            let (lanes, len) = (&self.found.lanes, self.claims.point[self.claims.input].len());
            let sample = spread_sample(tangents.draw(), len, lanes.count.clamp(PARTS[0], PARTS[1]))
                .into_iter()
                .map(|at| at..at + 1);
            // The verdict does not need them, so neither an error nor the budget's end matters.
            let answers =
                self.order(case, tangents, &sample.collect::<Vec<_>>()).ok().and_then(|ticket| ticket.wait().ok());
            self.right.extend(answers.into_iter().flatten().filter(|answer| self.bounds.excess(answer).is_none()));
        }
        self.keep_lone(case);
        let at = self.claims.weights.iter().position(|&weight| weight == worst).unwrap_or(0);
        let slope = |answer: &Answer| Slope {
            index: self.found.lanes.input.index(answer.probe.start as usize),
            slope: answer.under[at].slope,
            allowed: self.bounds.allowed(answer, &answer.under[at]),
        };
        let slopes = self.wrong.iter().chain(&self.right).map(slope).collect();
        if case.settings.causes {
            let values =
                |tensors: &[Tensor]| ticket::all(tensors.iter().map(|tensor| tensor.values().map(Rc::unwrap_or_clone)));
            let (point, cotangents) = (values(&self.claims.point), values(&tangents.weights[worst].tensors));
            self.found.failure = Some(Failure { point: point.wait()?, cotangents: cotangents.wait()?, slopes }.into());
        }
        Ok(())
    }

    fn keep_lone(&mut self, case: &Case) {
        for (answers, agrees) in [(&self.right, true), (&self.wrong, false)] {
            for answer in answers {
                let estimates: Vec<Estimate> =
                    answer.under.iter().take(case.weights.len()).map(|under| under.estimate()).collect();
                self.found.coverage.keep_lone(
                    self.found.lanes.input.index(answer.probe.start as usize),
                    &estimates,
                    agrees,
                );
            }
        }
    }
}

/// Each group's sums come to the host, some hundred bytes in all.
pub(crate) const MOST_GROUPS: usize = 1 << 13;
