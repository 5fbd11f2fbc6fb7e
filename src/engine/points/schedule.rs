//! Which plants share a point, and what is tried in place of a point at which the op is undefined.

use super::decisions::Taken;
use super::plants::{Ground, Planted, Special};
use crate::engine::executor::Executor;
use crate::engine::job::Job;
use crate::engine::op::Point;
use crate::engine::signature::Signature;
use crate::engine::slopes::Baseline;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::error::Result;
use crate::host::digest::Summary;
use crate::host::domain::Form;
use crate::host::format::number;
use crate::host::hash::stream;
use crate::host::shape::element_name;
use crate::report::Circumstance;

const WHOLE_REACH: f64 = f64::INFINITY;
/// How far to go on a side where the forward overflows, in standard deviations.
const RETREATS: [f64; 2] = [22.0, 7.0];
/// With this many lanes, several kinds of plant fit one point.
const ROOMY: usize = 8;
/// Points with an integer outside its domain.
const MOST_BEYOND: usize = 4;

/// Plants, each with the number of its tensor.
pub(super) type Recipe = Vec<(Special, usize)>;

/// A point with special values.
#[derive(Clone)]
pub(super) struct Planting {
    /// Empty for one that steering made.
    pub recipe: Recipe,
    pub point: Point,
    pub planted: Vec<Planted>,
    pub may_be_beyond: bool,
}

/// The inputs and then the constants.
pub(super) struct Schedule<'a> {
    pub grounds: Vec<Ground<'a>>,
    inputs: usize,
    is_small: bool,
    seed: u64,
}

impl<'a> Schedule<'a> {
    pub fn new(job: &'a Job, signature: &'a Signature, baselines: &'a [Option<Baseline>]) -> Self {
        let slots = signature.inputs.iter().chain(&signature.constants).zip(&job.drawn);
        let ground = |(tensor, (slot, drawn))| Ground {
            tensor,
            slot,
            drawn,
            domain: &job.domains[tensor],
            lanes: baselines.get(tensor).and_then(Option::as_ref).map(|baseline: &Baseline| &baseline.approach.lanes),
        };
        Self {
            grounds: slots.enumerate().map(ground).collect(),
            inputs: job.point.len(),
            is_small: signature.is_small(),
            seed: job.settings.seed,
        }
    }

    /// The fixed list, and the thresholds that lie inside the domains. Plants may `share` points if all components are probed.
    pub fn recipes(&self, taken: Option<&Taken>, share: bool) -> Vec<Recipe> {
        let (inputs, constants) = self.grounds.split_at(self.inputs);
        let each = |grounds: &[Ground], special: Special| {
            grounds.iter().map(|ground| (special.clone(), ground.tensor)).collect::<Recipe>()
        };
        let thresholds = |grounds: &[Ground]| -> Recipe {
            let of = |ground: &Ground| {
                Some((
                    Special::Thresholds(taken?.thresholds_inside(ground, ground.tensor.checked_sub(self.inputs))),
                    ground.tensor,
                ))
            };
            grounds.iter().filter_map(of).collect()
        };
        let magnitudes = |grounds: &[Ground]| -> Vec<Recipe> {
            let rounds = grounds.iter().map(Ground::rounds).max().unwrap_or(0);
            (0..rounds).map(|round| each(grounds, Special::Magnitudes { round, reach: [WHOLE_REACH; 2] })).collect()
        };
        let [low, high] = [false, true].map(|is_high| Special::ExtremeRows { is_high });
        let rows = |grounds| {
            [Special::ConstantRows, low.clone(), high.clone(), Special::ZeroRows].map(|special| each(grounds, special))
        };
        let empty = |round: usize| {
            constants.iter().map(|ground| (Special::Empty(ground.tensor + round), ground.tensor)).collect::<Recipe>()
        };

        let exact = vec![each(inputs, Special::Zeros), each(inputs, Special::Ties), thresholds(inputs)];
        let of_constants =
            [each(constants, Special::Zeros), each(constants, Special::Ties), thresholds(constants), empty(0)].concat();
        if share && !self.is_small {
            let rows = [rows(inputs).concat(), rows(constants).concat(), empty(1)].concat();
            return [[exact.concat(), of_constants].concat(), rows]
                .into_iter()
                .chain(magnitudes(&self.grounds).into_iter().take(1))
                .collect();
        }
        let [_, low, high, zero] = rows(constants);
        // A row at the low end is often one of zeros.
        let zero = zero.into_iter().filter(|(_, tensor)| self.grounds[*tensor].domain.ends()[0] != 0.0).collect();
        let edges = [of_constants, [low, empty(1)].concat(), [high, empty(2)].concat(), zero];
        // Plants in lanes of their own cannot hide each other. Ties are judged by moving all elements, which zeros would blur.
        let has_room = |ground: &Ground| ground.lanes.is_some_and(|lanes| lanes.count >= ROOMY);
        let (exact, rows) = match share && inputs.iter().all(has_room) {
            true => (vec![[&exact[0][..], &exact[2]].concat(), exact[1].clone()], vec![rows(inputs).concat()]),
            false => (exact, rows(inputs).into()),
        };
        [
            exact,
            self.equalities(),
            magnitudes(inputs),
            rows,
            edges.into(),
            magnitudes(constants).into_iter().take(1).collect(),
        ]
        .concat()
    }

    /// Each float tensor takes values of the first before it that has its shape, and of the last.
    fn equalities(&self) -> Vec<Recipe> {
        let peers = |ground: &Ground| -> Vec<usize> {
            let is_peer = |other: &&Ground| {
                other.slot.shape == ground.slot.shape && other.slot.dtype.is_float() && other.tensor < self.inputs
            };
            self.grounds[..ground.tensor].iter().filter(is_peer).map(|other| other.tensor).collect()
        };
        let movable = || self.grounds.iter().filter(|ground| ground.domain.is_continuous() && self.is_small);
        let taking = |peer: fn(&[usize]) -> Option<&usize>| {
            movable()
                .filter_map(|ground| Some((Special::Equal(*peer(&peers(ground))?), ground.tensor)))
                .collect::<Recipe>()
        };
        let mut recipes = vec![taking(<[usize]>::first), taking(<[usize]>::last)];
        recipes.dedup();
        recipes
    }

    /// Integers that the shader compares with, which the case never gives.
    pub fn beyond(&self, taken: &Taken) -> Vec<Recipe> {
        let integers = self.grounds[self.inputs..].iter().filter(|ground| ground.domain.form == Form::Integers);
        let recipes = |ground: &Ground| {
            let (values, tensor) = (taken.integers_outside(ground, ground.tensor - self.inputs), ground.tensor);
            values.into_iter().map(move |value| vec![(Special::Thresholds(vec![value]), tensor)])
        };
        integers.flat_map(recipes).take(if self.is_small { MOST_BEYOND } else { 1 }).collect()
    }

    /// `None` if there is nothing to plant.
    pub fn plant(&self, executor: &dyn Executor, recipe: Recipe, may_be_beyond: bool) -> Result<Option<Planting>> {
        let mut point: Vec<Tensor> = self.grounds.iter().map(|ground| ground.drawn.tensor.clone()).collect();
        let (mut kept, mut planted) = (Recipe::new(), Vec::new());
        for (special, tensor) in recipe {
            let kind = if special.is_row() { "rows" } else { special.name() };
            let new = special.plant(
                executor,
                &mut point,
                self.grounds[tensor],
                stream(self.seed, &format!("{kind} {tensor}")),
            )?;
            kept.extend((!new.is_empty()).then_some((special, tensor)));
            planted.extend(new);
        }
        Ok((!planted.is_empty()).then(|| Planting { recipe: kept, point: point.into(), planted, may_be_beyond }))
    }

    /// What was planted, for a finding about an input, or about its component at `index`. A value is quoted unless the
    /// finding will.
    pub fn circumstance(
        &self,
        planting: &Planting,
        input: usize,
        index: Option<usize>,
    ) -> Result<(Circumstance, String)> {
        let own = &self.grounds[input];
        let nearness = |planted: &&Planted| {
            let is_alike = self.grounds[planted.tensor].slot.shape == own.slot.shape;
            let shares_lane =
                |index| own.lanes.is_some_and(|lanes| lanes.input.lane_of(index) == lanes.input.lane_of(planted.index));
            (!(is_alike && index == Some(planted.index)), !(is_alike && index.is_some_and(shares_lane)))
        };
        // A later plant may have replaced an earlier one.
        let planted = planting.planted.iter().rev().min_by_key(nearness).unwrap_or(&planting.planted[0]);
        let (slot, name) = (self.grounds[planted.tensor].slot, planted.special.name());
        if (planted.tensor, Some(planted.index)) == (input, index) {
            return Ok((planted.special.circumstance(), name.into()));
        }
        let (place, value) = (
            element_name(&slot.name, &slot.shape, planted.index),
            planting.point[planted.tensor].at(planted.index).wait()?,
        );
        Ok((planted.special.circumstance(), format!("{name} ({place} is {})", number(value))))
    }

    /// Whether a point holds a value that the case does not declare.
    pub fn is_beyond(&self, planting: &Planting) -> Result<bool> {
        if !planting.may_be_beyond {
            return Ok(false);
        }
        let strays = |(own, ground): (Summary, &Ground)| {
            let drawn = ground.drawn.summary();
            let is_outside =
                |value: f64| !ground.domain.contains(value) && !(drawn.lowest..=drawn.highest).contains(&value);
            is_outside(own.lowest) || is_outside(own.highest)
        };
        Ok(ticket::all(planting.point.iter().map(Tensor::summary)).wait()?.into_iter().zip(&self.grounds).any(strays))
    }
}

/// One plant may leave the op's domain, or be singular. That excuses no other.
pub(super) fn retreats(recipe: &Recipe) -> Vec<Recipe> {
    let nearer = |reach: f64| RETREATS.into_iter().find(|&retreat| retreat < reach);
    match recipe[..] {
        [(Special::Magnitudes { round, reach }, tensor)] => {
            let reaches = match reach {
                [0.0, above] => Vec::from_iter(nearer(above).map(|above| [0.0, above])),
                [below, 0.0] => Vec::from_iter(nearer(below).map(|below| [below, 0.0])),
                [below, above] => vec![[below, 0.0], [0.0, above]],
            };
            reaches.into_iter().map(|reach| vec![(Special::Magnitudes { round, reach }, tensor)]).collect()
        }
        [(Special::Thresholds(ref values), tensor)] if values.len() > 1 => values
            .chunks(values.len().div_ceil(2))
            .map(|part| vec![(Special::Thresholds(part.into()), tensor)])
            .collect(),
        [_] => Vec::new(),
        _ => recipe.iter().map(|plant| vec![plant.clone()]).collect(),
    }
}
