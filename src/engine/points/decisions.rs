//! Reads which way the shader's decisions go at a point, and keeps count over all points.

use std::cmp::Reverse;
use std::ops::Range;

use super::plants::Ground;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::executor::{Shadow, Stack};
use crate::engine::op::Point;
use crate::engine::shadows::{Decision, Shadows};
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::host::batch::Probe;
use crate::host::decision::{DecisionKind, Nearest, Record, Side, sides_taken};
use crate::host::dtype::Dtype;
use crate::report::{Decisions, Finding, Kind, Location};

/// How far beside a threshold a value lies, as a share of it: for f32, and for halves.
const BESIDE: [f64; 2] = [1.0 / 64.0, 1.0 / 16.0];

/// Thresholds that are fewer ulps apart are one number, spelled in two ways.
const NARROWEST_BAND: f64 = 64.0;

pub(super) fn beside(dtype: Dtype) -> f64 {
    BESIDE[usize::from(dtype.is_half())]
}

/// Elements of an input that move together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Part {
    pub input: usize,
    pub run: Range<usize>,
}

/// For each decision, the instance that came nearest on each side.
type Instances = Vec<[Option<Nearest>; 3]>;

/// The decisions at one point.
pub(super) struct Seen {
    pub nearest: Instances,
    /// The same instances as each part moves, for their slopes.
    pub moving: Vec<Instances>,
}

/// The sides that each decision has taken so far.
pub(super) struct Taken {
    pub decisions: Vec<Decision>,
    shadows: Shadows,
    pub nearest: Instances,
    /// Whether some branch went only one way at the drawn point.
    pub had_untaken_way: bool,
}
impl Taken {
    /// `None` if nothing that we can see depends on the data.
    pub fn new(case: &Case) -> Option<Self> {
        let (decisions, shadows) = case.shadowing()?.ok()?.decisions()?;
        Some(Self { nearest: vec![[None; 3]; decisions.len()], decisions, shadows, had_untaken_way: false })
    }

    pub fn order(&self, case: &Case, point: &Point, parts: &[Part]) -> Measured<Ticket<Seen>> {
        case.budget.afford(1 + parts.len())?;
        let shadowing =
            case.shadowing().and_then(|shadowing| shadowing.ok()).expect("only an op with shadows has decisions");
        let (cotangents, stride) = (case.cotangents(&[(0, 1.0)])?, self.shadows.stacking.stride);
        let (mut first, mut ordered) = (None, Vec::new());
        for parts in [&[][..]].into_iter().chain(parts.chunks(case.budget.capacity(self.shadows.stacking, parts.len())))
        {
            let replicas = parts.len().max(1);
            case.budget.announce(case.executor(), replicas)?;
            let pool = Stack::single(
                case.executor().allocate_zeroed(size_of::<f32>() * stride * replicas),
                Dtype::F32,
                stride,
            );
            for (input, &start) in self
                .shadows
                .inputs
                .iter()
                .enumerate()
                .filter(|(input, _)| parts.iter().any(|part| part.input == *input))
            {
                let own = (0..).zip(parts).filter(|(_, part)| part.input == input);
                let probes: Vec<Probe> =
                    own.map(|(replica, part)| Probe { replica, ..Probe::new(part.run.clone(), 1.0) }).collect();
                Shadow { pool: &pool, start }.seed(
                    case.executor(),
                    &point[input],
                    &case.whole_lanes(input),
                    &probes,
                )?;
            }
            let records = shadowing.run_decisions(point, &cotangents, &pool, replicas, first.as_ref())?;
            let (size, dtypes): (_, Vec<Dtype>) =
                (records.size(), self.decisions.iter().map(|decision| decision.dtype).collect());
            let instances = move |bytes: &[u8]| -> Instances {
                bytes
                    .chunks(size_of::<Record>())
                    .zip(&dtypes)
                    .map(|(record, &dtype)| sides_taken(&bytemuck::pod_read_unaligned(record), dtype))
                    .collect()
            };
            ordered.push(
                case.executor()
                    .download(&records.buffer, size * replicas)
                    .map(move |bytes| bytes.chunks(size).map(instances).collect::<Vec<_>>()),
            );
            first.get_or_insert(records);
        }
        Ok(ticket::all(ordered).map(|runs| {
            let mut moving = runs.concat();
            Seen { nearest: moving.remove(0), moving }
        }))
    }

    /// Says whether any side is new, or any band has been entered.
    pub fn enter(&mut self, seen: &Seen) -> bool {
        let before = self.progress();
        for (known, seen) in self.nearest.iter_mut().flatten().zip(seen.nearest.iter().flatten()) {
            *known = known.iter().chain(seen).copied().min_by(|a, b| a.gap.abs().total_cmp(&b.gap.abs()));
        }
        self.progress() > before
    }

    fn progress(&self) -> (usize, Reverse<usize>) {
        let goals = (0..self.decisions.len()).flat_map(|at| Side::ALL.map(|side| (at, side)));
        let bands = goals.filter(|&(at, side)| self.untried_band(at, side).is_some());
        (self.nearest.iter().flatten().flatten().count(), Reverse(bands.count()))
    }

    /// Where forward and backward branch at nearly the same threshold, only values between the two can show a mistake.
    /// The width of that band, if it lies on this side of the decision and no value has been in it.
    pub fn untried_band(&self, decision: usize, side: Side) -> Option<f64> {
        let threshold = |at: usize| {
            let Decision { kind, is_fixed, dtype, .. } = self.decisions[at];
            let is_branch = matches!(kind, DecisionKind::Branch(_)) && is_fixed && dtype.is_float();
            Some(self.nearest[at].iter().flatten().next().filter(|_| is_branch)?.threshold)
        };
        let (own, Decision { is_in_backward, dtype, .. }) = (threshold(decision)?, &self.decisions[decision]);
        let others = (0..self.decisions.len()).filter(|&at| self.decisions[at].is_in_backward != *is_in_backward);
        let width = side.sign()
            * others.filter_map(threshold).map(|other| other - own).min_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let is_untried = self.nearest[decision][side as usize].is_some_and(|nearest| nearest.gap.abs() >= width);
        (is_untried && width > NARROWEST_BAND * dtype.ulp(own)).then_some(width)
    }

    pub fn has(&self, decision: usize, side: Side) -> bool {
        self.nearest[decision][side as usize].is_some()
    }

    /// Whether a branch has yet to go the way that this side leads.
    pub fn lacks_way(&self, decision: usize, side: Side) -> bool {
        let DecisionKind::Branch(single) = self.decisions[decision].kind else { return false };
        !Side::ALL.into_iter().any(|other| (other == single) == (side == single) && self.has(decision, other))
    }

    pub fn is_one_sided(&self, decision: usize) -> bool {
        Side::ALL.into_iter().any(|side| self.lacks_way(decision, side))
    }

    /// Each fixed threshold that a tensor's values could meet as they are, with the number of its decision. `constant`
    /// is the tensor's number among those, if it is one.
    fn thresholds(&self, ground: &Ground, constant: Option<usize>) -> impl Iterator<Item = (usize, f64)> {
        let is_near = move |decision: &Decision| {
            decision.is_fixed
                && decision.kind != DecisionKind::Pole
                && decision.dtype.is_float() == ground.slot.dtype.is_float()
                && constant.is_none_or(|constant| decision.constants.contains(&constant))
        };
        (0..self.decisions.len())
            .filter(move |&at| is_near(&self.decisions[at]))
            .filter_map(|at| Some((at, self.nearest[at].iter().flatten().next()?.threshold)))
    }

    /// Values on and beside the thresholds, within the tensor's domain.
    pub fn thresholds_inside(&self, ground: &Ground, constant: Option<usize>) -> Vec<f64> {
        let (dtype, mut values) = (ground.slot.dtype, Vec::new());
        for (at, threshold) in self.thresholds(ground, constant) {
            let step = if dtype.is_float() { beside(dtype) * threshold } else { 1.0 };
            let near = match self.decisions[at].kind {
                DecisionKind::Overflow => vec![threshold + step],
                _ if step == 0.0 => Vec::new(),
                _ => vec![threshold, threshold + step, threshold - step],
            };
            // Floats often meet a threshold by their magnitude.
            for value in near.into_iter().flat_map(|value| [value, if dtype.is_float() { -value } else { value }]) {
                if ground.domain.contains(value)
                    && ground.domain.contains(dtype.round(value))
                    && !values.contains(&value)
                {
                    values.push(value);
                }
            }
        }
        values
    }

    /// Values outside an integer constant's domain that would lead a branch the way that it has not gone.
    pub fn integers_outside(&self, ground: &Ground, constant: usize) -> Vec<f64> {
        let ([low, high], mut values) = (ground.domain.outskirts(), Vec::new());
        for (at, threshold) in self.thresholds(ground, Some(constant)) {
            // An ignored label may lie anywhere, but a far value that a loop runs to would never end.
            let is_near =
                |value: f64| (low..=high).contains(&value) || self.decisions[at].kind == DecisionKind::Branch(Side::On);
            let leading = [Side::On, Side::Below, Side::Above]
                .into_iter()
                .filter(|&side| self.lacks_way(at, side))
                .map(|side| threshold + side.sign());
            let mut storable = leading.filter(|&value| is_near(value) && ground.slot.dtype.round(value) == value);
            values.extend(storable.next().filter(|value| !ground.domain.contains(*value) && !values.contains(value)));
        }
        values
    }

    /// The count, and a note for each branch that went one way only. A function that several passes call counts once.
    pub fn summary(&self) -> (Decisions, Vec<Finding>) {
        let mut branches: Vec<(&Decision, bool)> = Vec::new();
        for (at, decision) in
            self.decisions.iter().enumerate().filter(|(_, decision)| matches!(decision.kind, DecisionKind::Branch(_)))
        {
            match branches.iter_mut().find(|(known, _)| {
                known.location.is_some() && (&known.location, known.kind) == (&decision.location, decision.kind)
            }) {
                Some((_, is_one_sided)) => *is_one_sided &= self.is_one_sided(at),
                None => branches.push((decision, self.is_one_sided(at))),
            }
        }
        let one_sided = || branches.iter().filter(|(_, is_one_sided)| *is_one_sided);
        let mut places: Vec<_> = one_sided().filter_map(|(decision, _)| decision.location.clone()).collect();
        places.dedup();
        let note = |place: Location| {
            Finding::new(Kind::OneSided, format!("no point took the decision at {place} both ways")).at(Some(place))
        };
        (
            Decisions { total: branches.len(), both_ways: branches.len() - one_sided().count() },
            places.into_iter().map(note).collect(),
        )
    }
}
