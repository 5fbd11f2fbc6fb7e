//! Which special values are planted in a tensor, and where.

use super::decisions::beside;
use crate::engine::executor::Executor;
use crate::engine::known::Known;
use crate::engine::signature::Slot;
use crate::engine::tensor::Tensor;
use crate::error::Result;
use crate::host::blend::Blend;
use crate::host::domain::{Domain, Form, Unlikely};
use crate::host::dtype::{Dtype, binade};
use crate::host::hash::{hash, spread_sample};
use crate::host::lanes::{Digit, Lanes, Order};
use crate::host::shape::stride;
use crate::report::Circumstance;

const MOST_REPEATS: usize = 6;
/// Values planted at one point. Most of the input stays ordinary.
const MOST_AT_ONCE: usize = 96;
/// Points over which a small input's values are spread.
const MOST_ROUNDS: usize = 8;
/// How far toward an end of its domain a whole row moves. The rest is room for its values to differ.
const ROW_REACH: f64 = 0.95;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Special {
    Zeros,
    Ties,
    /// Values of the tensor of this number, at the same places.
    Equal(usize),
    ZeroRows,
    ConstantRows,
    /// Toward the low end of the domain, or the high one.
    ExtremeRows {
        is_high: bool,
    },
    /// One round of the domain's unlikely values, as far as so many standard deviations below and above the mean.
    Magnitudes {
        round: usize,
        reach: [f64; 2],
    },
    /// What the shader compares with.
    Thresholds(Vec<f64>),
    /// Offsets with an empty sequence, whose place this turns.
    Empty(usize),
    /// Where steering has led.
    Steered,
}

/// A planted element that is worth a probe.
#[derive(Debug, Clone)]
pub(crate) struct Planted {
    /// Its place in a point.
    pub tensor: usize,
    pub index: usize,
    /// How far it may move and stay special.
    pub room: f64,
    pub special: Special,
}

/// What planting needs to know of an input or a constant.
#[derive(Clone, Copy)]
pub(super) struct Ground<'a> {
    pub tensor: usize,
    pub slot: &'a Slot,
    pub domain: &'a Domain,
    pub lanes: Option<&'a Lanes>,
    /// Reading a planted tensor back would take a wait, so values come from this one.
    pub drawn: &'a Known,
}

impl Ground<'_> {
    fn per_round(&self) -> usize {
        (self.slot.len() / 3).clamp(1, MOST_AT_ONCE)
    }

    pub fn rounds(&self) -> usize {
        self.domain.values(self.slot.dtype).len().div_ceil(self.per_round()).min(MOST_ROUNDS)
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
    pub fn name(&self) -> &'static str {
        match self {
            Self::Zeros => "exact zeros",
            Self::Ties => "tied values",
            Self::Equal(_) => "equal values in two tensors",
            Self::ZeroRows => "a row of zeros",
            Self::ConstantRows => "a constant row",
            Self::ExtremeRows { .. } => "a whole row at an extreme",
            Self::Magnitudes { .. } => "unlikely magnitudes",
            Self::Thresholds(_) => "values at the shader's thresholds",
            Self::Empty(_) => "an empty sequence",
            Self::Steered => "values steered to a decision of the shader",
        }
    }

    pub fn is_level_row(&self) -> bool {
        matches!(self, Self::ZeroRows | Self::ConstantRows)
    }

    /// All kinds of row draw one place, and then each takes a quarter of the tensor, so that they can share a point.
    fn quarter(&self) -> usize {
        match self {
            Self::ConstantRows => 1,
            Self::ExtremeRows { is_high } => 2 + usize::from(*is_high),
            _ => 0,
        }
    }

    pub fn is_row(&self) -> bool {
        self.is_level_row() || matches!(self, Self::ExtremeRows { .. })
    }

    pub fn makes_ties(&self) -> bool {
        matches!(self, Self::Ties | Self::ConstantRows)
    }

    /// Under which a finding at such values is known.
    pub fn circumstance(&self) -> Circumstance {
        if matches!(self, Self::Zeros | Self::ZeroRows) { Circumstance::Zeros } else { Circumstance::Unlikely }
    }

    /// Plants values in a tensor of `point`, and says which to probe, the most telling first.
    pub(super) fn plant(
        &self,
        executor: &dyn Executor,
        point: &mut [Tensor],
        ground: Ground,
        seed: u32,
    ) -> Result<Vec<Planted>> {
        let Ground { tensor, slot, domain, drawn, .. } = ground;
        let (x, few) = (&point[tensor], spread_sample(seed, slot.len(), (slot.len() / 3).clamp(1, MOST_REPEATS)));
        let planted = |index, room| Planted { tensor, index, room, special: self.clone() };
        let (values, probed): (Vec<(usize, f64)>, usize) = match *self {
            _ if domain.form == Form::Listed || (domain.form == Form::Offsets) != matches!(self, Self::Empty(_)) => {
                return Ok(Vec::new());
            }
            Self::Zeros | Self::ZeroRows if !domain.zero => return Ok(Vec::new()),
            Self::Zeros => (few.into_iter().map(|index| (index, 0.0)).collect(), MOST_REPEATS),
            // The extremes are what a maximum, a minimum or a pooling picks. Each ties with its neighbours.
            Self::Ties => {
                let ends = if domain.is_continuous() {
                    [drawn.summary().highest, drawn.summary().lowest]
                } else {
                    domain.ends()
                };
                let tie = |(at, &index): (usize, &usize)| {
                    let neighbours = (0..slot.shape.len()).map(move |axis| index + stride(&slot.shape, axis));
                    neighbours
                        .chain([index])
                        .filter(|&index| index < slot.len())
                        .map(move |index| (index, ends[at % 2]))
                };
                (few.iter().enumerate().flat_map(tie).collect(), MOST_AT_ONCE)
            }
            Self::Equal(other) => {
                let row = slot.shape.last().copied().filter(|_| slot.shape.len() > 1).unwrap_or(1);
                let of_row = (few[0] / row * row..).take(row);
                let places: Vec<usize> = few.iter().copied().chain(of_row).collect();
                let places = places
                    .iter()
                    .copied()
                    .zip(point[other].pick(places.clone()).wait()?.into_iter().map(|value| slot.dtype.round(value)));
                (places.filter(|&(_, value)| domain.contains(value)).collect(), 2)
            }
            Self::ZeroRows | Self::ConstantRows | Self::ExtremeRows { .. } => {
                let (slices, index) =
                    ground.slices((hash(seed, 0) as usize + self.quarter() * slot.len() / 4) % slot.len());
                let level = |x: &Tensor, level| {
                    slices.iter().fold(x.clone(), |x, order| x.with_runs(order, &[(order.lane_of(index), level)]))
                };
                point[tensor] = match *self {
                    Self::ExtremeRows { is_high } if domain.is_continuous() => {
                        let shift = level(
                            &executor.zeros(Dtype::F32, slot.len()),
                            ROW_REACH * (domain.ends()[usize::from(is_high)] - domain.centre),
                        );
                        x.blended(&[shift], Blend::Moved { bounds: domain.ends() }, slot.dtype)
                    }
                    Self::ExtremeRows { is_high } => level(x, domain.ends()[usize::from(is_high)]),
                    Self::ZeroRows => level(x, 0.0),
                    _ => level(x, plain_value(drawn.sample()[index % drawn.sample().len()].1, domain)),
                };
                return Ok(slices.first().map(|_| planted(index, f64::INFINITY)).into_iter().collect());
            }
            Self::Magnitudes { round, reach: [below, above] } => {
                let all = domain.values(slot.dtype);
                let placed = spread(
                    all.chunks(ground.per_round()).nth(round).unwrap_or_default(),
                    ground,
                    hash(seed, round as u32),
                );
                let kept: Vec<(usize, Unlikely)> =
                    placed.into_iter().filter(|(_, unlikely)| (-below..=above).contains(&unlikely.deviation)).collect();
                point[tensor] = x.with(kept.iter().map(|&(index, unlikely)| (index, unlikely.value)));
                return Ok(kept.into_iter().map(|(index, unlikely)| planted(index, unlikely.room)).collect());
            }
            Self::Thresholds(ref values) => {
                let placed = spread(&values[..values.len().min(ground.per_round())], ground, seed);
                point[tensor] = x.with(placed.iter().copied());
                return Ok(placed
                    .into_iter()
                    .map(|(index, value)| {
                        planted(index, (beside(slot.dtype) * value / 2.0).abs().max(f64::MIN_POSITIVE))
                    })
                    .collect());
            }
            // The first and the last offset are fixed, so a sequence is emptied by moving an inner one.
            Self::Empty(_) if slot.len() < 3 => return Ok(Vec::new()),
            Self::Empty(turn) => match turn % (slot.len() - 1) {
                0 => (vec![(1, drawn.at(0).wait()?)], 1),
                sequence => (vec![(sequence, drawn.at(sequence + 1).wait()?)], 1),
            },
            Self::Steered => return Ok(Vec::new()),
        };
        point[tensor] = x.with(values.iter().copied());
        Ok(values.into_iter().take(probed).map(|(index, _)| planted(index, f64::INFINITY)).collect())
    }
}

/// Gives values places all over a tensor. Each has several, since whether it matters may depend on what else is there.
fn spread<T: Copy>(values: &[T], ground: Ground, seed: u32) -> Vec<(usize, T)> {
    let values = values.repeat((ground.per_round() / values.len().max(1)).min(3));
    spread_sample(seed, ground.slot.len(), values.len()).into_iter().zip(values).collect()
}

/// Near `x`, with so few bits that a row's mean is exact.
fn plain_value(x: f64, domain: &Domain) -> f64 {
    if x == 0.0 || !domain.is_continuous() {
        return x;
    }
    let unit = binade(x) / 8.0;
    Some((x / unit).round() * unit).filter(|&plain| domain.contains(plain)).unwrap_or(x)
}
