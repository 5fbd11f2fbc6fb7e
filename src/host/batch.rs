//! The plain data that goes to an executor and comes back from it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::dtype::{Dtype, binade};
use super::hash::hash;
use super::lanes::Lanes;
use super::stencil::RICHARDSON;

/// A move of a run of input positions, made once up and once down. Mirrors `Probe` in
/// `shaders/shared/probe.wgsl`.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Probe {
    /// Which copy of the input it moves. Set by [`pack`].
    pub replica: u32,
    pub start: u32,
    pub len: u32,
    /// Picks each element's sign, and its size too if odd. Zero moves all of them alike.
    pub draw: u32,
    /// A power of two, so that the host and the device agree on every move exactly.
    pub step: f32,
    /// If not zero, each element moves in proportion to its magnitude, taken as at least this.
    pub least_magnitude: f32,
}

impl Probe {
    pub fn new(positions: Range<usize>, step: f64) -> Self {
        let (start, len) = (positions.start as u32, positions.len() as u32);
        Self { replica: 0, start, len, draw: 0, step: step as f32, least_magnitude: 0.0 }
    }

    pub fn positions(&self) -> Range<usize> {
        self.start as usize..(self.start + self.len) as usize
    }

    pub fn step(&self) -> f64 {
        self.step.into()
    }

    #[must_use]
    pub fn with_step(self, step: f64) -> Self {
        Self { step: step as f32, ..self }
    }

    /// How many steps the element at flat `index`, of value `x`, moves. The twin of `gain` in
    /// `shaders/shared/gain.wgsl`. Sizes vary so that two equal errors in a group seldom cancel.
    #[inline]
    pub fn gain(&self, index: usize, x: f64) -> f64 {
        let magnitude = if self.least_magnitude == 0.0 { 1.0 } else { binade(x).max(self.least_magnitude.into()) };
        if self.draw == 0 {
            return magnitude;
        }
        let bits = hash(self.draw, index as u32);
        magnitude * f64::from(16 + (bits & 15) * (self.draw & 1)) / if bits & 16 == 0 { 16.0 } else { -16.0 }
    }

    /// What that element really moves by in a stencil once it is stored, per nominal step. Zero if it does not move.
    #[inline]
    pub fn realized_gain(&self, index: usize, x: f64, dtype: Dtype) -> f64 {
        let shift = self.step() * self.gain(index, x);
        let (near, far) = (dtype.realized_span(x, shift), dtype.realized_span(x, 2.0 * shift));
        if near == 0.0 { 0.0 } else { (RICHARDSON[0] * near + RICHARDSON[1] * far / 2.0) / (2.0 * self.step()) }
    }
}

/// Gives probes as few replicas as their lanes allow. Returns their numbers in replica order.
pub(crate) fn pack(lanes: &Lanes, probes: &mut [Probe]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..probes.len()).collect();
    order.sort_by_cached_key(|&at| lanes.touched(probes[at].positions()).start);
    let mut free_from: BinaryHeap<Reverse<(usize, u32)>> = BinaryHeap::new();
    for &at in &order {
        let touched = lanes.touched(probes[at].positions());
        probes[at].replica = match free_from.peek() {
            Some(&Reverse((lane, replica))) if lane <= touched.start => {
                free_from.pop();
                replica
            }
            _ => free_from.len() as u32,
        };
        free_from.push(Reverse((touched.end, probes[at].replica)));
    }
    order.sort_by_key(|&at| probes[at].replica);
    order
}

/// What one probe did to the outputs it can reach, under one quad of weights.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Sums {
    /// `Σ w (y⁺ − y⁻)`, or `Σ w ẏ` for tangents.
    pub odd: [f64; 4],
    /// `Σ w (y⁺ − 2y + y⁻)`, and zero for tangents.
    pub even: [f64; 4],
    /// The noise of the outputs that moved, added in squares.
    pub noise_rss: f64,
    /// The same, added plainly.
    pub noise_sum: f64,
    pub moved: u32,
    /// Outputs that stopped being finite.
    pub broken: u32,
}

impl Sums {
    /// Whether the outputs moved by more than the flicker of reordered atomics.
    pub fn is_stirred(&self) -> bool {
        let flicker = 8.0 * self.noise_sum.min(8.0 * self.noise_rss);
        self.broken > 0 || self.odd.iter().chain(&self.even).any(|sum| sum.abs() > flicker)
    }
}

/// A comparison of a buffer with a reference, element by element.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Comparison {
    pub changed: Tally,
    pub poisoned: Tally,
    pub non_finite: Tally,
    /// Among the pairs that are both finite.
    pub largest_change: f64,
    pub largest_magnitude: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub count: usize,
    /// Zero when `count` is.
    pub first: usize,
}

impl Tally {
    pub fn of(indices: impl IntoIterator<Item = usize>) -> Self {
        let mut indices = indices.into_iter();
        indices.next().map_or_else(Self::default, |first| Self { count: 1 + indices.count(), first })
    }

    pub fn any(&self) -> bool {
        self.count > 0
    }
}

/// How a run with shadows disturbs them. The default leaves tangents exact.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Jitter {
    pub seed: u32,
    /// Each operation adds a random share of its own rounding error, times this.
    pub rounding: f32,
    /// Each sum of two tangents is off by a random share of the smaller, times this.
    pub cancellation: f32,
    /// The epsilon of the arithmetic that the user declared.
    pub least_epsilon: f32,
    /// What the device's approximate builtins were measured to be off by.
    pub builtin_error: f32,
}
