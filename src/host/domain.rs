//! The values that an input may take, and those among them that a random draw seldom gives.

use super::dtype::Dtype;

/// Each large magnitude over the next. It is below √2, so that two fall within any doubling, and it
/// keeps them off whole numbers, where kinks tend to lie.
const SPACING: f64 = 1.37;
/// In standard deviations: what even a small draw reaches by itself.
const DRAWN: f64 = 3.0;

/// Empty for values that the user listed.
#[derive(Debug, Clone, Default)]
pub(crate) struct Domain {
    pub zero: bool,
    /// Both are excluded.
    bounds: [f64; 2],
    centre: f64,
    spread: f64,
    /// The most telling first.
    unlikely: Vec<f64>,
    /// Where the shader changes its branch.
    landmarks: Vec<f64>,
}

/// A value to try.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Trial {
    pub value: f64,
    /// How far it is from zero, the bounds and the landmarks.
    pub room: f64,
    /// How many standard deviations it is above the mean.
    pub deviation: f64,
}

impl Domain {
    pub fn normal(mean: f64, sd: f64, dtype: Dtype) -> Self {
        let (reach, zero) = (dtype.thresholds().reach, mean.abs() <= 4.0 * sd);
        // A mean far from zero is how users keep an input's sign.
        let bound = |side: f64| {
            let far = mean + side * SPACING * reach * sd;
            if zero || far / mean > 0.25 { far } else { mean / 4.0 }
        };
        let between: Vec<f64> =
            std::iter::successors(Some(reach / SPACING), |z| Some(z / SPACING)).take_while(|&z| z > DRAWN).collect();
        // Every other one comes first, in case there is no room for all.
        let every_other = |skipped| between.iter().rev().skip(skipped).step_by(2);
        let large = [&reach]
            .into_iter()
            .chain(every_other(1))
            .chain(every_other(0))
            .flat_map(|z| [mean + z * sd, mean - z * sd]);
        let small = dtype.thresholds().near.iter().take(2).filter(|_| zero).flat_map(|share| [share * sd, -share * sd]);
        let unlikely = large.chain(small).collect();
        Self { zero, bounds: [bound(-1.0), bound(1.0)], centre: mean, spread: sd, unlikely, landmarks: Vec::new() }
    }

    pub fn between(low: f64, high: f64, is_logarithmic: bool, dtype: Dtype) -> Self {
        let near_ends = |share: &f64| match is_logarithmic {
            true => [low * (1.0 + share), high / (1.0 + share)],
            false => [low + share * (high - low), high - share * (high - low)],
        };
        let unlikely = dtype.thresholds().near.iter().flat_map(near_ends).collect();
        let (zero, centre) = (low <= 0.0 && 0.0 < high, low.midpoint(high));
        Self { zero, bounds: [low, high], centre, spread: high - low, unlikely, landmarks: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.bounds[0] >= self.bounds[1]
    }

    pub fn contains(&self, x: f64) -> bool {
        self.bounds[0] < x && x < self.bounds[1]
    }

    pub fn mark(&mut self, landmarks: &[f64]) {
        self.landmarks = landmarks.iter().copied().filter(|&x| x != 0.0 && self.contains(x)).collect();
    }

    /// The farthest values, then both sides of each landmark, then the rest.
    pub fn trials(&self, dtype: Dtype) -> Vec<Trial> {
        let edges = || self.landmarks.iter().chain(&self.bounds).chain(&[0.0]);
        let beside = |mark: f64, side: f64| {
            let gap = edges().map(|edge| side * (edge - mark)).filter(|&gap| gap > 0.0).fold(f64::INFINITY, f64::min);
            mark + side * (gap / 2.0).min(mark.abs() / SPACING / 3.0)
        };
        let sides = self.landmarks.iter().flat_map(|&mark| [beside(mark, 1.0), beside(mark, -1.0)]);
        let (farthest, rest) = self.unlikely.split_at(self.unlikely.len().min(2));
        let mut trials: Vec<Trial> = Vec::new();
        for value in farthest.iter().copied().chain(sides).chain(rest.iter().copied()).map(|x| dtype.round(x)) {
            let room = edges().map(|edge| (edge - value).abs()).fold(f64::INFINITY, f64::min);
            if self.contains(value) && room > 4.0 * dtype.ulp(value) && trials.iter().all(|known| known.value != value)
            {
                trials.push(Trial { value, room, deviation: (value - self.centre) / self.spread });
            }
        }
        trials
    }
}
