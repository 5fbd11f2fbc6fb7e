//! Which special values are planted, and where.

use crate::engine::subject::Slot;
use crate::engine::tensor::Tensor;
use crate::host::domain::{Domain, Trial};
use crate::host::dtype::binade;
use crate::host::hash::{hash, spread_sample};
use crate::host::lanes::{Digit, Lanes, Order};
use crate::host::shape::stride;

const MOST_REPEATS: usize = 6;
/// Values planted at one point. Most of the input stays ordinary.
const MOST_AT_ONCE: usize = 96;
/// Points over which a small input's values are spread.
const MOST_ROUNDS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Special {
    Zeros,
    Ties,
    ZeroRows,
    ConstantRows,
    /// One round of the domain's trials, as far as so many standard deviations below and above the mean.
    Magnitudes {
        round: usize,
        reach: [f64; 2],
    },
}

/// A planted component that is worth a probe.
#[derive(Debug, Clone, Copy)]
pub(super) struct Planted {
    pub index: usize,
    /// How far it may move and stay special.
    pub room: f64,
}

/// What planting needs to know of an input.
#[derive(Clone, Copy)]
pub(super) struct Ground<'a> {
    pub slot: &'a Slot,
    pub domain: &'a Domain,
    pub lanes: Option<&'a Lanes>,
}

impl Ground<'_> {
    fn per_round(&self) -> usize {
        (self.slot.len() / 3).clamp(1, MOST_AT_ONCE)
    }

    pub fn rounds(&self) -> usize {
        self.domain.trials(self.slot.dtype).len().div_ceil(self.per_round()).min(MOST_ROUNDS)
    }

    /// What an op may normalise over, as orders whose lanes those are, with an element that they all hold.
    fn slices(&self, at: usize) -> (Vec<Order>, usize) {
        let (shape, len) = (&self.slot.shape, self.slot.len());
        if let Some(Lanes { input: order, count: 2.., .. }) = self.lanes {
            return (Vec::from_iter(Some(order.clone()).filter(|order| order.lane_size > 1)), order.index(at));
        }
        // Without lanes, the op may join any axes: those from some axis on, or all but one, as batch norm does.
        let row = shape.last().map_or(1, |&cols| cols);
        let all_but = |axis: usize| Digit { count: shape[axis], stride: stride(shape, axis) };
        let across = (0..shape.len()).filter(|&axis| shape.len() > 1 && shape[axis] > 1).map(all_but);
        let orders = across.chain([Digit { count: len / row, stride: row }]).map(|digit| Order::along(len, digit));
        (orders.filter(|order| order.lane_size > 1).collect(), at)
    }
}

impl Special {
    pub fn name(self) -> &'static str {
        match self {
            Self::Zeros => "exact zeros",
            Self::Ties => "tied values",
            Self::ZeroRows => "a row of zeros",
            Self::ConstantRows => "a constant row",
            Self::Magnitudes { .. } => "unlikely magnitudes",
        }
    }

    pub fn is_row(self) -> bool {
        matches!(self, Self::ZeroRows | Self::ConstantRows)
    }

    /// Plants values in `x`, and says which to probe, the most telling first.
    pub fn plant(self, x: &mut Tensor, ground: Ground, seed: u32) -> Vec<Planted> {
        let Ground { slot, domain, .. } = ground;
        let few = spread_sample(seed, x.len(), (x.len() / 3).clamp(1, MOST_REPEATS));
        let (values, probed): (Vec<(usize, f64)>, usize) = match self {
            _ if domain.is_empty() => return Vec::new(),
            Self::Zeros | Self::ZeroRows if !domain.zero => return Vec::new(),
            Self::Zeros => (few.into_iter().map(|index| (index, 0.0)).collect(), 2),
            // The extremes are what a maximum, a minimum or a pooling picks. Each ties with its neighbours.
            Self::Ties => {
                let ends = [x.summary().highest, x.summary().lowest];
                let tie = |(at, &index): (usize, &usize)| {
                    let neighbours = (0..slot.shape.len()).map(move |axis| index + stride(&slot.shape, axis));
                    neighbours
                        .chain([index])
                        .filter(|&index| index < slot.len())
                        .map(move |index| (index, ends[at % 2]))
                };
                (few.iter().enumerate().flat_map(tie).collect(), 1)
            }
            Self::ZeroRows | Self::ConstantRows => {
                let (slices, index) = ground.slices(hash(seed, 0) as usize % x.len());
                let level = if self == Self::ZeroRows { 0.0 } else { plain_value(x.get(index), domain) };
                slices.iter().for_each(|order| *x = x.with_runs(order, &[(order.lane_of(index), level)]));
                return slices.first().map(|_| Planted { index, room: f64::INFINITY }).into_iter().collect();
            }
            Self::Magnitudes { round, reach } => return plant_trials(x, ground, round, reach, seed),
        };
        *x = x.with(values.iter().copied());
        values.into_iter().take(probed).map(|(index, _)| Planted { index, room: f64::INFINITY }).collect()
    }
}

/// Near `x`, with so few bits that a row's mean is exact.
fn plain_value(x: f64, domain: &Domain) -> f64 {
    let unit = binade(x) / 8.0;
    Some((x / unit).round() * unit).filter(|&plain| domain.contains(plain)).unwrap_or(x)
}

fn plant_trials(x: &mut Tensor, ground: Ground, round: usize, [below, above]: [f64; 2], seed: u32) -> Vec<Planted> {
    let trials = ground.domain.trials(x.dtype());
    let trials = trials.chunks(ground.per_round()).nth(round).unwrap_or_default();
    // Whether a value matters may depend on what else is there.
    let trials = trials.repeat((ground.per_round() / trials.len().max(1)).min(3));
    let places = spread_sample(hash(seed, round as u32), x.len(), trials.len());
    let kept: Vec<(usize, &Trial)> =
        places.into_iter().zip(&trials).filter(|(_, trial)| (-below..=above).contains(&trial.deviation)).collect();
    *x = x.with(kept.iter().map(|&(index, trial)| (index, trial.value)));
    kept.into_iter().map(|(index, trial)| Planted { index, room: trial.room }).collect()
}
