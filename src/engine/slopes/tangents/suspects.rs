//! Tries suspects again: more closely, and then at nearby points.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::{Answer, Claims, Sidedness, Weighed};
use super::gradients::Gradients;
use super::runs::{Moves, Tangents};
use super::search::Search;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::nudge::Nudge;
use crate::engine::op::{Fill, Request};
use crate::engine::slopes::confirm::{Fate, GROSS, LONE_MARGIN, Nearby, fate, range};
use crate::engine::slopes::coverage::Mismatch;
use crate::engine::slopes::differences::{Prober, is_lipschitz, is_smooth};
use crate::engine::slopes::statuses::Status;
use crate::host::batch::Probe;
use crate::host::pooling::Fit;

/// Further samples of backward's rounding, before an error that it might explain counts.
const FURTHER_SAMPLES: usize = 5;

/// Suspects that are tried at nearby points: at first, and at most.
const TRIED: [usize; 2] = [3, 24];
/// How far the far points lie, over the input's spread: some hundred ulps of an f32, or a few of a half.
const FAR: [f64; 2] = [1.0 / 16_384.0, 1.0 / 64.0];
/// Each is a pair of points, on both sides: one near, and the others far.
const PAIRS: usize = 3;

/// What a nearby point shows of one suspect.
#[derive(Clone, Copy)]
struct Beside {
    is_near: bool,
    claimed: f64,
    slope: f64,
    /// The slope of its lane, as all inputs move. It changes from point to point beside any kink.
    joint: f64,
}

impl Search {
    pub(crate) fn confirm(&mut self, case: &Case, tangents: &mut Tangents, gradients: &mut Gradients) -> Measured<()> {
        if self.suspects.is_empty() {
            return Ok(());
        }
        let suspects = self.look_closer(case, tangents, gradients)?;
        let mut suspects = self.unless_shaky(case, tangents, suspects)?;
        let difference = |(answer, at): &(Answer, usize)| {
            self.bounds.residual(answer, &answer.under[*at]) / answer.under[*at].amplitude
        };
        suspects.sort_by(|a, b| difference(b).total_cmp(&difference(a)));
        let (mut waiting, mut tried) = (suspects, 0);
        while !waiting.is_empty()
            && tried < TRIED[1]
            && (!self.has_mismatch() || (tried == 0 && self.found.coverage.mismatches.len() < TRIED[0]))
        {
            let chunk: Vec<_> = waiting.drain(..(TRIED[0] + tried).min(waiting.len())).collect();
            tried += chunk.len();
            for ((answer, at), besides) in chunk.iter().zip(self.besides(case, tangents, gradients.fill, &chunk)?) {
                self.settle(case, tangents, answer, *at, &besides)?;
            }
            if self.found.coverage.lanes_leak {
                return Ok(());
            }
            waiting.retain(|(answer, _)| !self.singular.contains(&self.lane(answer)));
        }
        if !self.found.coverage.mismatches.is_empty() {
            for (answer, _) in &waiting {
                self.found.coverage.statuses.move_to(self.index(answer), Status::Mismatched);
                self.wrong.push(answer.clone());
            }
        }
        Ok(())
    }

    fn lane(&self, answer: &Answer) -> usize {
        answer.probe.start as usize / self.found.lanes.input.lane_size
    }

    fn index(&self, answer: &Answer) -> usize {
        self.found.lanes.input.index(answer.probe.start as usize)
    }

    /// Measures the suspects from both sides, and their rounding again. Returns those that remain, each with the
    /// weight that rejects it.
    fn look_closer(
        &mut self,
        case: &Case,
        tangents: &mut Tangents,
        gradients: &mut Gradients,
    ) -> Measured<Vec<(Answer, usize)>> {
        let suspects = std::mem::take(&mut self.suspects);
        let excesses: Vec<(usize, f64)> = suspects.iter().filter_map(|answer| self.bounds.excess(answer)).collect();
        let is_slight =
            !excesses.is_empty() && excesses.iter().all(|&(_, excess)| excess < GROSS) && !self.has_mismatch();
        if is_slight {
            for at in excesses.iter().map(|&(at, _)| at).collect::<BTreeSet<_>>() {
                case.budget.afford(FURTHER_SAMPLES)?;
                gradients.sample(case, tangents, at, FURTHER_SAMPLES)?;
            }
            self.claims = Claims::new(gradients, tangents, self.claims.input, &self.bounds);
        }
        let probes: Vec<Probe> = suspects.iter().map(|answer| answer.probe).collect();
        let answers = match self.sides == Sidedness::Around && !is_slight {
            true => suspects.clone(),
            false => self.claims.order(case, tangents, &self.found.lanes, &probes, Sidedness::Around)?.wait()?,
        };
        let (mut remaining, mut excused) = (Vec::new(), Vec::new());
        for (answer, mut first) in answers.into_iter().zip(suspects) {
            if let Some((at, _)) = self.bounds.excess(&answer) {
                remaining.push((answer, at));
                continue;
            }
            self.clear(&answer);
            first.under.iter_mut().zip(&answer.under).for_each(|(first, closer)| first.rounding = closer.rounding);
            excused.extend(
                self.bounds
                    .excess(&first)
                    .filter(|_| self.sides == Sidedness::AtThePoint)
                    .map(|(at, excess)| (excess, (first, at))),
            );
        }
        // Curvature or a kink nearby excuses no error that stays all around.
        excused.sort_by(|a, b| b.0.total_cmp(&a.0));
        let excused: Vec<_> = excused.into_iter().take(TRIED[0]).map(|(_, suspect)| suspect).collect();
        if remaining.is_empty() && !excused.is_empty() && !self.has_mismatch() {
            let besides = self.besides(case, tangents, gradients.fill, &excused)?;
            let persists = |((answer, at), besides): &((Answer, usize), Vec<Beside>)| {
                self.fate(answer, &answer.under[*at], besides) == Fate::Persists
            };
            remaining.extend(excused.into_iter().zip(besides).filter(persists).map(|(suspect, _)| suspect));
        }
        Ok(remaining)
    }

    /// Clears the suspects whose slopes are too uncertain to speak against backward.
    fn unless_shaky(
        &mut self,
        case: &Case,
        tangents: &mut Tangents,
        suspects: Vec<(Answer, usize)>,
    ) -> Measured<Vec<(Answer, usize)>> {
        if suspects.is_empty() || self.has_mismatch() {
            return Ok(suspects);
        }
        let mut answers: Vec<Answer> = suspects.into_iter().map(|(answer, _)| answer).collect();
        self.claims.widen_by_shaking(case, tangents, &self.found.lanes, &mut answers)?;
        let mut remaining = Vec::new();
        for answer in answers {
            match self.bounds.excess(&answer) {
                Some((at, _)) => remaining.push((answer, at)),
                None => self.clear(&answer),
            }
        }
        Ok(remaining)
    }

    fn clear(&mut self, answer: &Answer) {
        let mark = self.mark(answer);
        self.found.coverage.kinked |= mark.status == Status::Rough;
        self.found.coverage.statuses.set(self.index(answer), mark.status, mark.limit);
    }

    /// Runs backward and each suspect's tangent at points all around, without lanes.
    fn besides(
        &self,
        case: &Case,
        tangents: &mut Tangents,
        fill: Fill,
        suspects: &[(Answer, usize)],
    ) -> Measured<Vec<Vec<Beside>>> {
        let (input, lanes, quads) = (self.claims.input, &self.found.lanes, tangents.quads.len());
        let indices: Vec<usize> = suspects.iter().map(|(answer, _)| self.index(answer)).collect();
        let weights: Vec<usize> = suspects.iter().map(|(_, at)| self.claims.weights[*at]).collect();
        let (whole, draw, others) = (case.whole_lanes(input), tangents.draw(), tangents.draw());
        let lone: Vec<Probe> = indices.iter().map(|&index| Probe::new(index..index + 1, 1.0)).collect();
        let joint: Vec<Probe> =
            indices.iter().map(|&index| Probe { draw, ..Probe::new(lanes.input.lane_of(index), 1.0) }).collect();
        let (far, mut ordered) = (FAR[usize::from(case.signature.precision(input).is_half())], Vec::new());
        for pair in 0..PAIRS {
            let seed = tangents.draw();
            for is_mirrored in [false, true] {
                let point =
                    Nudge { share: if pair == 0 { 0.0 } else { far }, is_mirrored }.of(case, &self.claims.point, seed);
                let lone = tangents.order(case, Moves::exact(&point, input, &whole, &lone), quads)?;
                let joint =
                    tangents.order(case, Moves { others, ..Moves::exact(&point, input, lanes, &joint) }, quads)?;
                let mut claimed = BTreeMap::new();
                for &weight in weights.iter().collect::<BTreeSet<_>>() {
                    claimed.insert(
                        weight,
                        case.gradients_under(&point, Request::new(&tangents.weights[weight].tensors, fill))?[input]
                            .pick(indices.clone()),
                    );
                }
                ordered.push((pair == 0, lone, joint, claimed));
            }
        }
        let mut besides = vec![Vec::new(); suspects.len()];
        for (is_near, lone, joint, claimed) in ordered {
            let (lone, joint) = (lone.wait()?, joint.wait()?);
            let claimed: BTreeMap<usize, Vec<f64>> =
                claimed.into_iter().map(|(weight, picked)| Ok((weight, picked.wait()?))).collect::<Measured<_>>()?;
            for (at, weight) in weights.iter().enumerate() {
                let place = tangents.weights[*weight].place;
                let [lone, joint] = [&lone, &joint].map(|sums| sums[at * quads + place / 4]);
                let beside = Beside {
                    is_near,
                    claimed: claimed[weight][at],
                    slope: lone.odd[place % 4],
                    joint: joint.odd[place % 4],
                };
                besides[at].extend((lone.broken == 0 && beside.claimed.is_finite()).then_some(beside));
            }
        }
        Ok(besides)
    }

    fn fate(&self, answer: &Answer, under: &Weighed, besides: &[Beside]) -> Fate {
        let pairing = |claimed, slope| self.bounds.pairing(answer, &Weighed { claimed, slope, spread: 0.0, ..*under });
        let nearby =
            |beside: &Beside| Nearby { is_near: beside.is_near, pairing: pairing(beside.claimed, beside.slope) };
        fate(
            pairing(under.claimed, under.slope),
            &besides.iter().map(nearby).collect::<Vec<_>>(),
            self.sides == Sidedness::Around,
        )
    }

    /// Whether the slope is the same all around, beside a `gap` to the claim.
    fn is_steady(&self, gap: f64, besides: &[Beside]) -> bool {
        let ([low, high], [least, most]) =
            (range(besides.iter().map(|beside| beside.slope)), range(besides.iter().map(|beside| beside.joint)));
        high - low < gap / LONE_MARGIN && most - least < gap / LONE_MARGIN + self.bounds.thresholds.rel_tol * most.abs()
    }

    fn settle(
        &mut self,
        case: &Case,
        tangents: &Tangents,
        answer: &Answer,
        at: usize,
        besides: &[Beside],
    ) -> Measured<()> {
        let (index, under) = (self.index(answer), &answer.under[at]);
        let fate = self.fate(answer, under, besides);
        tracing::debug!(input = self.claims.input, index, weight = self.claims.weights[at], ?under, ?fate, "suspect");
        let mismatch = self.mismatch(tangents, answer, at);
        // Where one output has one input, there is one kink, and no slope outside its two sides is right. Among
        // several, backward may take a side of each.
        let lanes = &self.found.lanes;
        let is_one_kink =
            lanes.input.lane_size == 1 && lanes.outputs.iter().map(|order| order.lane_size).sum::<usize>() == 1;

        // Where one ulp is a long way, as in bf16 far from zero, there is no "right beside".
        let x = &self.claims.point[self.claims.input];
        let is_coarse = x.dtype().ulp(x.at(index).wait()?) > FAR[1] * case.scales[self.claims.input];
        let has_mismatch = match fate {
            Fate::Persists => true,
            Fate::OnlyHere if is_coarse => false,
            Fate::OnlyHere if is_one_kink => {
                is_lipschitz(&mut Prober::new(case, &self.claims.point, self.claims.input)?, index)?
            }
            Fate::Narrow | Fate::OnlyHere if fate == Fate::Narrow || self.is_steady(mismatch.difference(), besides) => {
                is_smooth(&mut Prober::new(case, &self.claims.point, self.claims.input)?, index)?
            }

            _ => false,
        };
        let (limit, coverage) = (self.bounds.limit(answer, self.found.lead), &mut self.found.coverage);
        let status = match fate {
            _ if has_mismatch => Status::Mismatched,
            Fate::Wavers => Status::Suspected,
            _ => Status::Rough,
        };
        coverage.statuses.set(index, status, limit);
        let [low, high] = range(besides.iter().map(|beside| beside.slope));
        coverage.lanes_leak |=
            fate == Fate::Right && self.found.lanes.count > 1 && LONE_MARGIN * (high - low) < mismatch.difference();
        if self.sides == Sidedness::Around && status == Status::Rough {
            self.singular.insert(self.lane(answer));
        }
        if has_mismatch {
            self.wrong.push(answer.clone());
            (if fate == Fate::OnlyHere { &mut self.found.wrong_here } else { &mut self.found.coverage.mismatches })
                .push(mismatch);
        }
        Ok(())
    }

    fn mismatch(&self, tangents: &Tangents, answer: &Answer, at: usize) -> Mismatch {
        let (under, weight) = (&answer.under[at], self.claims.weights[at]);
        Mismatch {
            index: self.index(answer),
            weight,
            weight_name: tangents.weights[weight].name.clone(),
            analytic: under.claimed,
            numeric: under.slope,
            uncertainty: under.error() + self.bounds.rounding(answer, under),
            flat: !answer.has_moved,
            ladder: Vec::new(),
        }
    }

    /// Follows up a factor that all components share, and that is too small to show in any one, on the largest.
    pub(crate) fn try_shared_factor(&mut self, case: &Case, tangents: &mut Tangents, first: &[Answer]) -> Measured<()> {
        let (thresholds, outputs) = (self.bounds.thresholds, case.signature.output_lens().iter().sum());
        let rejecting = |answers: &[Answer]| {
            let unders = answers.iter().step_by(answers.len() / 4096 + 1).flat_map(|answer| &answer.under);
            Fit::of(&unders.map(|under| (under.claimed, under.estimate())).collect::<Vec<_>>(), outputs)
                .filter(|fit| fit.rejects(thresholds.rel_tol))
        };
        if rejecting(first).is_none() {
            return Ok(());
        }
        let (gradient, lead) = (self.claims.gradients[self.found.lead].known().wait()?, self.found.lead);
        let mut largest: Vec<(usize, f64)> =
            gradient.sample().iter().copied().filter(|(_, value)| value.is_finite()).collect();
        largest.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let positions =
            largest.iter().take(thresholds.pooled).map(|&(index, _)| self.found.lanes.input.position(index));
        let probes: Vec<Probe> = positions.map(|position| Probe::new(position..position + 1, 1.0)).collect();
        let answers = self.claims.order(case, tangents, &self.found.lanes, &probes, Sidedness::AtThePoint)?.wait()?;
        let Some(fit) = rejecting(&answers) else { return Ok(()) };
        for answer in answers {
            let Weighed { slope, claimed, .. } = answer.under[lead];
            if (slope - fit.beta * claimed).abs() < (slope - claimed).abs() {
                let mismatch = self.mismatch(tangents, &answer, lead);
                self.found.coverage.statuses.move_to(mismatch.index, Status::Mismatched);
                self.found.coverage.mismatches.push(mismatch);
                self.wrong.push(answer);
            }
        }
        self.found.coverage.pooled = Some(fit);
        self.found.coverage.estimated_mismatched = Some(gradient.len() - gradient.summary().zeros);
        Ok(())
    }
}
