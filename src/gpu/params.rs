//! The structs that tell our shaders what to do. Each mirrors the struct of its stage's file.

use bytemuck::{Pod, Zeroable};

use crate::gpu::kernel::Codec;
use crate::host::blend::Blend;
use crate::host::dtype::Dtype;
use crate::host::lanes::{self, MAX_DIGITS};
use crate::host::screening::Screening;
use crate::host::weights::{Ingredient, Recipe};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Order {
    digit_count: u32,
    digits: [[u32; 2]; MAX_DIGITS],
}

impl From<&lanes::Order> for Order {
    fn from(order: &lanes::Order) -> Self {
        let digit =
            |at| order.digits.get(at).map_or([1, 0], |digit: &lanes::Digit| [digit.count as u32, digit.stride as u32]);
        Self { digit_count: order.digits.len() as u32, digits: std::array::from_fn(digit) }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Tile {
    pub len: u32,
    pub stride: u32,
    pub first: u32,
    pub count: u32,
    pub threads: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Perturb {
    pub probe_count: u32,
    pub threads_per_probe: u32,
    pub stride: u32,
    pub order: Order,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Seed {
    pub probe_count: u32,
    pub threads_per_probe: u32,
    pub stride: u32,
    pub start: u32,

    pub order: Order,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Noise {
    pub len: u32,
    pub threads: u32,
    pub near_start: u32,
    pub far_start: u32,
    pub capped: u32,
    pub epsilon: f32,
    pub smallest_gap: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Reduce {
    pub probe_count: u32,
    pub threads_per_probe: u32,
    pub stride: u32,
    pub start: u32,
    pub input_lane_size: u32,
    pub output_lane_size: u32,
    pub records_per_probe: u32,
    pub first_record: u32,
    pub seed: u32,
    pub keep: u32,
    pub force: u32,
    pub tabled: u32,
    pub zero: u32,
    pub epsilon: f32,
    pub smallest_gap: f32,
    pub order: Order,
}

impl Reduce {
    /// With where an output lies, and how it is weighted.
    pub fn of(self, stride: usize, start: usize, Recipe { seed, keep, force }: Recipe, tabled: bool) -> Self {
        Self { stride: stride as u32, start: start as u32, seed, keep, force, tabled: tabled.into(), ..self }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Fold {
    pub count: u32,
    pub run: u32,
    pub zero: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Compare {
    pub len: u32,
    pub threads: u32,
    pub poison: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Extent {
    pub len: u32,
    pub threads: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Fill {
    pub len: u32,
    pub threads: u32,
    pub word: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Cotangent {
    pub len: u32,
    pub threads: u32,
    pub mix: [Ingredient; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Contrast {
    pub len: u32,
    pub threads: u32,
    pub factors: [f32; 2],
    pub share: f32,
    pub typical: f32,
    pub ceiling: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Run {
    pub start: u32,
    pub len: u32,
    pub element: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Runs {
    pub threads: u32,
    pub zero: u32,
    pub order: Order,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Screen {
    pub amplitudes: [f32; 4],
    pub in_squares: [u32; 4],
    pub threads: u32,
    pub weights: u32,
    pub lead: u32,

    pub output_epsilon: f32,
    pub idle_noise: f32,
    pub factor: f32,
    pub scatter: f32,
    pub backward_noise: f32,
}

impl Screen {
    pub fn new(Screening { gauge, laws, lead, harmless }: &Screening, threads: usize) -> Self {
        let law = |at: usize| laws[at.min(laws.len() - 1)];
        Self {
            amplitudes: std::array::from_fn(|at| law(at).amplitude as f32),
            in_squares: std::array::from_fn(|at| law(at).in_squares.into()),
            threads: threads as u32,
            weights: laws.len() as u32,
            lead: lead.map_or(u32::MAX, |lead| lead as u32),

            output_epsilon: law(0).output_epsilon as f32,
            idle_noise: gauge.idle_noise as f32,
            factor: harmless.factor as f32,
            scatter: harmless.scatter as f32,
            backward_noise: harmless.backward_noise as f32,
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Blending {
    numbers: [f32; 4],
    codecs: [u32; 4],
    further: [f32; 2],
    words: [u32; 2],
    blend: u32,
    sources: u32,
    len: u32,
    threads: u32,
}

impl Blending {
    pub fn new(blend: Blend, dtype: Dtype, sources: &[Dtype], len: usize, threads: usize) -> Self {
        let (blend, numbers, words): (_, &[f64], _) = match blend {
            Blend::Largest { factors: [a, b, c, d], least, unknown } => (0, &[a, b, c, d, least, unknown], [0; 2]),
            Blend::Inverse { numerator, bounds: [low, high], seed } => (1, &[numerator, low, high], [seed, 0]),
            Blend::Scaled { factor } => (2, &[factor], [0; 2]),
            Blend::Moved { bounds: [low, high] } => (3, &[low, high], [0; 2]),
            Blend::Nudged { seed, ulps, reach, is_mirrored } => {
                (4, &[ulps, reach, dtype.epsilon(), dtype.smallest_gap()], [seed, 16 * u32::from(is_mirrored)])
            }
            Blend::Masked { seed, run, is_complement } => (5, &[if is_complement { 1.0 } else { -1.0 }], [seed, run]),
            Blend::Interleaved => (6, &[], [0; 2]),
        };
        let number = |at: usize| numbers.get(at).map_or(0.0, |&number| (number as f32).clamp(f32::MIN, f32::MAX));
        Self {
            numbers: std::array::from_fn(number),
            codecs: std::array::from_fn(|at| sources.get(at).map_or(0, |&dtype| Codec::from(dtype) as u32)),
            further: [4, 5].map(number),
            words,
            blend,
            sources: sources.len() as u32,
            len: len as u32,
            threads: threads as u32,
        }
    }
}
