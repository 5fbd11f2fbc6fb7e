//! The stages that move inputs and sum outputs.

use crate::host::batch::{Comparison, Probe, Sums, Tally};
use crate::host::dtype::Dtype;
use crate::host::lanes::{Lanes, Order};
use crate::host::values::{POISON, load, store};
use crate::host::weights::Recipe;

/// `√70`: the noise of a fourth difference over that of one value.
const FOURTH_DIFFERENCE_GAIN: f64 = 8.366_600_265;
/// What a capped line may multiply the noise by: kinks grow with the step, and noise does not.
const CAPPED_GROWTH: f64 = 4.0;

/// Rounding alone gives 0.29 ulp. This leaves room for a second rounding.
fn least_noise(dtype: Dtype, output: f64) -> f64 {
    0.4 * dtype.ulp(output)
}

/// Replicas of a tensor, `stride` elements apart.
#[derive(Clone, Copy)]
pub(crate) struct Replicas<'a> {
    pub dtype: Dtype,
    pub bytes: &'a [u8],
    pub stride: usize,
}

impl Replicas<'_> {
    #[inline]
    fn at(&self, replica: usize, index: usize) -> f64 {
        load(self.dtype, self.bytes, replica * self.stride + index)
    }
}

/// `shaders/tile.wgsl`: copies `size` bytes into `count` places, `stride` bytes apart.
pub(crate) fn tile(source: &[u8], size: usize, target: &mut [u8], stride: usize, count: usize) {
    (0..count).for_each(|replica| target[replica * stride..][..size].copy_from_slice(&source[..size]));
}

/// `shaders/perturb.wgsl`: moves the probes' elements in both stacks, or moves them back.
pub(crate) fn perturb(base: Replicas, order: &Order, probes: &[Probe], sides: [&mut [u8]; 2], undo: bool) {
    for (side, sign) in sides.into_iter().zip([1.0, -1.0]) {
        for probe in probes {
            for index in probe.positions().map(|position| order.index(position)) {
                let x = base.at(0, index);
                let moved = if undo || probe.step == 0.0 { x } else { x + sign * probe.step() * probe.gain(index, x) };
                store(base.dtype, side, probe.replica as usize * base.stride + index, moved);
            }
        }
    }
}

/// One output of the unperturbed forward, of the forwards moved up, and of those moved down.
pub(crate) struct Outputs<'a> {
    pub base: Replicas<'a>,
    pub plus: Replicas<'a>,
    pub minus: Replicas<'a>,
}

/// `shaders/noise.wgsl`: raises each output's noise to what a line shows. `steps` hold the outputs one
/// step along it and two, in the given replicas.
pub(crate) fn noise(steps: [&Outputs; 2], replicas: [usize; 2], noise: &mut [f32], capped: bool) {
    let base = steps[0].base;
    for (index, noise) in noise.iter_mut().enumerate() {
        let y = base.at(0, index);
        let bend = |step: usize| {
            (steps[step].plus.at(replicas[step], index) - y) + (steps[step].minus.at(replicas[step], index) - y)
        };
        let known = f64::from(*noise).max(least_noise(base.dtype, y));
        let sample = (bend(1) - 4.0 * bend(0)).abs() / FOURTH_DIFFERENCE_GAIN;
        let cap = CAPPED_GROWTH * known;
        let sample = if !sample.is_finite() {
            cap
        } else if capped {
            sample.min(cap)
        } else {
            sample
        };
        *noise = known.max(sample) as f32;
    }
}

pub(crate) struct Weighting<'a> {
    pub recipe: Recipe,
    pub table: Option<&'a [[f32; 4]]>,
}

impl Weighting<'_> {
    fn at(&self, index: usize) -> [f64; 4] {
        self.table.map_or_else(|| self.recipe.weights_at(index), |table| table[index].map(f64::from))
    }
}

/// `shaders/reduce.wgsl` and `shaders/fold.wgsl`: adds one output's response to a probe into `sums`.
pub(crate) fn reduce(
    outputs: &Outputs,
    noise: &[f32],
    weighting: &Weighting,
    lanes: &Lanes,
    output: usize,
    probe: &Probe,
    sums: &mut Sums,
) {
    let replica = probe.replica as usize;
    let mut squares = sums.noise_rss.powi(2);
    for index in lanes.reached(output, probe.positions()) {
        let (y, up, down) =
            (outputs.base.at(0, index), outputs.plus.at(replica, index), outputs.minus.at(replica, index));
        if up.to_bits() == y.to_bits() && down.to_bits() == y.to_bits() {
            continue;
        }
        let noise = f64::from(noise[index]).max(least_noise(outputs.base.dtype, y));
        sums.moved += 1;
        sums.noise_sum += noise;
        squares += noise * noise;
        if !(y.is_finite() && up.is_finite() && down.is_finite()) {
            sums.broken += 1;
            continue;
        }
        let weights = weighting.at(index);
        for (at, weight) in weights.into_iter().enumerate() {
            sums.odd[at] += weight * (up - down);
            sums.even[at] += weight * ((up - y) + (down - y));
        }
    }
    sums.noise_rss = squares.sqrt();
}

/// `shaders/seed.wgsl`: `shadows` are f32, and begin at the input's own.
pub(crate) fn seed(base: Replicas, order: &Order, probes: &[Probe], shadows: &mut [u8], stride: usize) {
    for probe in probes {
        for index in probe.positions().map(|position| order.index(position)) {
            let tangent = probe.step() * probe.gain(index, base.at(0, index));
            store(Dtype::F32, shadows, probe.replica as usize * stride + index, tangent);
        }
    }
}

/// `shaders/project.wgsl` and `shaders/fold.wgsl`: adds one output's tangents into `sums`. Each has the
/// noise of one rounding.
pub(crate) fn project(
    shadows: Replicas,
    weighting: &Weighting,
    lanes: &Lanes,
    output: usize,
    probe: &Probe,
    sums: &mut Sums,
) {
    for index in lanes.reached(output, probe.positions()) {
        let tangent = shadows.at(probe.replica as usize, index);
        sums.moved += u32::from(tangent != 0.0);
        if !tangent.is_finite() {
            sums.broken += 1;
            continue;
        }
        let noise = Dtype::F32.epsilon() * tangent.abs();
        (sums.noise_sum, sums.noise_rss) = (sums.noise_sum + noise, sums.noise_rss.hypot(noise));
        sums.odd.iter_mut().zip(weighting.at(index)).for_each(|(sum, weight)| *sum += weight * tangent);
    }
}

/// `shaders/compare.wgsl`: compares the first `len` elements of `subject` with `reference`.
pub(crate) fn compare(dtype: Dtype, len: usize, subject: &[u8], reference: &[u8]) -> Comparison {
    let size = dtype.size();
    let poison = POISON.to_le_bytes().repeat(2);
    let span = |index: usize| index * size..(index + 1) * size;
    let value = |index| load(dtype, subject, index);
    let largest = |values: &mut dyn Iterator<Item = f64>| values.filter(|x| x.is_finite()).fold(0.0, f64::max);
    Comparison {
        changed: Tally::of((0..len).filter(|&index| subject[span(index)] != reference[span(index)])),
        poisoned: Tally::of((0..len).filter(|&index| subject[span(index)] == poison[..size])),
        non_finite: Tally::of((0..len).filter(|&index| !value(index).is_finite())),
        largest_change: largest(&mut (0..len).map(|index| (value(index) - load(dtype, reference, index)).abs())),
        largest_magnitude: largest(&mut (0..len).map(|index| value(index).abs())),
    }
}
