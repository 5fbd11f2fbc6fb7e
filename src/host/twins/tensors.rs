//! The stages that make, change and sum up whole tensors.

use std::ops::Range;

use crate::host::batch::{Probe, Tally};
use crate::host::digest::{BINS, BLOCK, Contrast, EXAMPLES, Likeness, Motion, Prediction, Reach, Summary};
use crate::host::dtype::Dtype;
use crate::host::hash::scramble;
use crate::host::lanes::Order;
use crate::host::values::Values;
use crate::host::weights::Ingredient;

/// `shaders/summary.wgsl`: one for each block.
pub(crate) fn summaries(values: &Values) -> Vec<Summary> {
    let add = |mut all: Summary, x: f64| {
        if !x.is_finite() {
            all.non_finite += 1;
            return all;
        }
        all.zeros += usize::from(x == 0.0);
        all.squares += x * x;
        (all.lowest, all.highest) = (all.lowest.min(x), all.highest.max(x));
        all.least = if x == 0.0 { all.least } else { all.least.min(x.abs()) };
        all
    };
    let block = |start: usize| {
        let indices = start..values.len().min(start + BLOCK);
        indices.clone().map(|index| values.get(index)).fold(Summary { len: indices.len(), ..Summary::EMPTY }, add)
    };
    (0..values.len()).step_by(BLOCK).map(block).collect()
}

/// `shaders/contrast.wgsl`.
pub(crate) fn contrast(subject: &Values, [first, second]: [&Values; 2], likeness: &Likeness) -> Contrast {
    let (mut found, mut examples) = (Contrast::default(), [None; EXAMPLES]);
    for index in 0..subject.len() {
        let (got, a) = (subject.get(index), first.get(index));
        let parts = [likeness.factors[0] * a, likeness.factors[1] * second.get(index)];
        let size = parts[0].abs() + parts[1].abs();
        found.changed += usize::from(got.to_bits() != a.to_bits());
        let is_off =
            !got.is_finite() || (got - (parts[0] + parts[1])).abs() > likeness.share * (size + likeness.typical);
        if size <= likeness.ceiling && is_off {
            found.differing += 1;
            examples[scramble(index as u32) as usize % EXAMPLES].get_or_insert(index);
            if !got.is_finite() {
                let first = if found.broken.any() { found.broken.first } else { index };
                found.broken = Tally { count: found.broken.count + 1, first };
            }
        }
    }
    found.examples = examples.into_iter().flatten().collect();
    found.examples.sort_unstable();
    found
}

/// `shaders/predict.wgsl`.
pub(crate) fn predict(x: &Values, gradients: [&Values; 4], order: &Order, probe: &Probe, motion: Motion) -> Prediction {
    let member = |position: usize| {
        let index = order.index(position);
        let gain = match motion {
            Motion::Nominal => probe.gain(index, x.get(index)),
            Motion::Realized => probe.realized_gain(index, x.get(index), x.dtype()),
        };
        let sums = gradients.map(|gradient| gain * gradient.get(index));
        Prediction {
            sums,
            squares: sums.map(|term| term * term),
            reach: Reach { least: gain.abs(), squares: gain * gain },
        }
    };
    probe.positions().map(member).fold(Prediction::NONE, Prediction::joined)
}

/// `shaders/histogram.wgsl`. NaN lies above every edge.
pub(crate) fn histogram(values: &Values, order: &Order, runs: &[Range<usize>], edges: &[f32]) -> Vec<usize> {
    let mut counts = vec![0; BINS];
    for position in runs.iter().cloned().flatten() {
        let size = (values.get(order.index(position)) as f32).abs();
        counts[edges.partition_point(|edge| edge.total_cmp(&size).is_le())] += 1;
    }
    counts
}

/// `shaders/cotangent.wgsl`.
pub(crate) fn cotangent(dtype: Dtype, len: usize, mix: &[Ingredient]) -> Values {
    Values::from_fn(dtype, len, |index| mix.iter().fold(0.0, |sum, ingredient| sum + ingredient.at(index)))
}

/// `shaders/put.wgsl`: a copy in which each run of positions holds its value.
pub(crate) fn with(x: &Values, order: &Order, runs: &[(Range<usize>, f64)]) -> Values {
    let mut copy = x.clone();
    for (positions, value) in runs {
        positions.clone().for_each(|position| copy.set(order.index(position), *value));
    }
    copy
}
