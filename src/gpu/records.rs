//! What our shaders send back. Each record shows whether it was written, since a launch may fail in silence.

use bytemuck::{Pod, Zeroable};

use crate::host::batch::{Comparison, Sums, Tally};
use crate::host::digest::{Contrast, EXAMPLES, Prediction, Reach, Summary};
use crate::host::screening::GroupResult;

fn tally(count: u32, inverted_first: u32) -> Tally {
    if count == 0 { Tally::default() } else { Tally { count: count as usize, first: !inverted_first as usize } }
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
    #[inline]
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
pub(super) struct ComparisonRecord {
    counts: [u32; 3],
    inverted_firsts: [u32; 3],
    largest_change: f32,
    largest_magnitude: f32,
    visited: u32,
}

impl ComparisonRecord {
    /// `None` unless the shader saw all `len` elements.
    pub fn comparison(&self, len: usize) -> Option<Comparison> {
        let [changed, poisoned, non_finite] =
            std::array::from_fn(|kind| tally(self.counts[kind], self.inverted_firsts[kind]));
        let (largest_change, largest_magnitude) = (self.largest_change.into(), self.largest_magnitude.into());
        (self.visited as usize == len).then_some(Comparison {
            changed,
            poisoned,
            non_finite,
            largest_change,
            largest_magnitude,
        })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SummaryRecord {
    keys: [u32; 3],
    shrunk_norm: f32,
    counts: [u32; 3],
    padding: u32,
}

impl SummaryRecord {
    pub fn summary(&self) -> Option<Summary> {
        let [zeros, non_finite, len] = self.counts.map(|count| count as usize);
        let value = |ascending: u32| {
            f64::from(f32::from_bits(if ascending >> 31 == 1 { ascending & 0x7fff_ffff } else { !ascending }))
        };
        let [highest, lowest, least] = self.keys.map(|key| Some(key).filter(|&key| key != 0));
        (len > 0).then(|| Summary {
            len,
            zeros,
            non_finite,
            squares: (256.0 * f64::from(self.shrunk_norm)).powi(2),
            lowest: lowest.map_or(f64::INFINITY, |key| value(!key)),
            highest: highest.map_or(f64::NEG_INFINITY, value),
            least: least.map_or(f64::INFINITY, |key| f32::from_bits(!key).into()),
        })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ContrastRecord {
    counts: [u32; 4],
    inverted_first_broken: u32,
    inverted_examples: [u32; EXAMPLES],
}

impl ContrastRecord {
    pub fn contrast(&self, len: usize) -> Option<Contrast> {
        let [differing, changed, _, visited] = self.counts.map(|count| count as usize);
        let mut examples: Vec<usize> =
            self.inverted_examples.iter().filter(|&&key| key != 0).map(|key| !key as usize).collect();
        examples.sort_unstable();
        (visited == len).then_some(Contrast {
            differing,
            changed,
            broken: tally(self.counts[2], self.inverted_first_broken),
            examples,
        })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PredictionRecord {
    high: [f32; 4],
    low: [f32; 4],
    sizes: [f32; 4],
    least_gain: f32,
    gain_norm: f32,
    broken: u32,
    members: u32,
}

impl PredictionRecord {
    pub fn prediction(&self) -> Option<Prediction> {
        let sum = |at: usize| {
            if self.broken >> at & 1 == 1 { f64::NAN } else { f64::from(self.high[at]) + f64::from(self.low[at]) }
        };
        (self.members > 0).then(|| Prediction {
            sums: std::array::from_fn(sum),
            squares: self.sizes.map(|size| f64::from(size).powi(2)),
            reach: Reach { least: self.least_gain.into(), squares: f64::from(self.gain_norm).powi(2) },
        })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ResultRecord {
    alarm: f32,
    limit: f32,
    flags: u32,
}

impl ResultRecord {
    pub fn result(&self) -> Option<GroupResult> {
        let [rough, moved, broken, unknown, written, unwritten, curved] =
            std::array::from_fn(|bit| self.flags >> bit & 1 == 1);
        let limit = if unknown { f64::INFINITY } else { self.limit.into() };
        (written && !unwritten).then_some(GroupResult { alarm: self.alarm.into(), limit, rough, curved, moved, broken })
    }
}
