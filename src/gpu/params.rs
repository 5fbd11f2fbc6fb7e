//! The structs that our shaders read and write. Each mirrors the struct of its stage's file.

use bytemuck::{Pod, Zeroable};

use crate::host::batch::{Census, Sums, Tally};
use crate::host::lanes::{self, MAX_DIGITS};
use crate::host::weights::Recipe;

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
    pub undo: u32,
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
pub(super) struct CensusParams {
    pub len: u32,
    pub threads: u32,
    pub poison: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Record {
    odd_high: [f32; 4],
    odd_low: [f32; 4],
    even: [f32; 4],
    noise_rss: f32,
    noise_sum: f32,
    moved_plus_one: u32,
    broken: u32,
}

impl Record {
    /// `None` if no shader wrote the record.
    pub fn sums(&self) -> Option<Sums> {
        Some(Sums {
            odd: std::array::from_fn(|at| f64::from(self.odd_high[at]) + f64::from(self.odd_low[at])),
            even: self.even.map(f64::from),
            noise_rss: self.noise_rss.into(),
            noise_sum: self.noise_sum.into(),
            moved: self.moved_plus_one.checked_sub(1)?,
            broken: self.broken,
        })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CensusRecord {
    counts: [u32; 3],
    inverted_firsts: [u32; 3],
    largest_change: f32,
    largest_magnitude: f32,
    visited: u32,
}

impl CensusRecord {
    /// `None` unless the shader saw all `len` elements.
    pub fn census(&self, len: usize) -> Option<Census> {
        let [changed, poisoned, non_finite] = std::array::from_fn(|kind| match self.counts[kind] {
            0 => Tally::default(),
            count => Tally { count: count as usize, first: !self.inverted_firsts[kind] as usize },
        });
        let (largest_change, largest_magnitude) = (self.largest_change.into(), self.largest_magnitude.into());
        (self.visited as usize == len).then_some(Census {
            changed,
            poisoned,
            non_finite,
            largest_change,
            largest_magnitude,
        })
    }
}
