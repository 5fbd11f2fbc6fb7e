//! What an input's values suggest about steps, before any slope is measured.

use crate::engine::known::Known;
use crate::host::batch::Probe;
use crate::host::dtype::{Dtype, binade};
use crate::host::hash::hash;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Survey {
    pub dtype: Dtype,
    /// The coarsest type between the input and the outputs.
    pub precision: Dtype,
    /// The spread of the values, as a power of two.
    pub scale: f64,
    /// The smallest magnitude, if values span decades so that steps may have to follow them.
    pub wide_from: Option<f64>,
    /// Whether the forward rounds as if the values were near one, although they are tiny.
    pub rounds_at_one: bool,
    /// The largest magnitude, if all values are whole numbers. Kinks where two of them meet then lie one apart.
    whole_up_to: Option<f64>,
}

impl Survey {
    pub fn of(x: &Known, precision: Dtype) -> Self {
        let (sample, scale, summary) = (x.few(), x.scale(), x.summary());
        let (least, most) = (summary.least, summary.largest());
        // One sign only hints at a domain that ends at zero.
        let wide = ((summary.lowest >= 0.0 || summary.highest <= 0.0) && least < scale / 16.0) || most > 1024.0 * scale;
        Self {
            rounds_at_one: false,
            dtype: x.dtype(),
            precision,
            scale,
            whole_up_to: sample.iter().all(|x| x.fract() == 0.0).then_some(most),
            wide_from: wide.then(|| binade(least).max(2f64.powi(-90))),
        }
    }

    /// The usual best step for a stencil of `width` rungs, over the scale on which the function bends.
    pub fn relative_step(&self, width: usize) -> f64 {
        self.precision.thresholds().steps[width - 2]
    }

    /// What a lone probe's step at `x` is a multiple of.
    pub fn unit(&self, x: f64) -> f64 {
        match self.wide_from {
            _ if self.rounds_at_one => self.scale.max(binade(self.precision.epsilon().sqrt())),
            Some(_) if x != 0.0 => binade(x),
            _ => self.scale,
        }
    }

    /// The step beyond which an ordinary function may have flattened out.
    pub fn natural_step(&self, x: f64) -> f64 {
        self.scale.max(1.0).max(binade(x) / 8.0) / 2.0
    }

    pub fn least_step(&self, x: f64) -> f64 {
        // Below this the probe's step, an f32, or its product with a gain would be subnormal.
        let least = if x == 0.0 { self.dtype.ulp(self.scale) } else { self.dtype.ulp(x) };
        least.max(if self.rounds_at_one { self.precision.epsilon() } else { 2f64.powi(-120) })
    }

    /// How far the forward may move `x` by rounding a product with it. A half has bits to spare in the f32 that
    /// kernels compute in, and otherwise the noise survey sees it.
    pub fn input_rounding(&self, x: f64) -> f64 {
        let wide = if self.dtype == Dtype::F64 { Dtype::F64 } else { Dtype::F32 };
        0.3 * wide.ulp(x)
    }

    /// The longest line on which no two whole numbers meet, unless that is too short to show rounding.
    fn ulps_between_kinks(&self, proportional: bool) -> f64 {
        let Some(most) = self.whole_up_to else { return f64::INFINITY };
        let ulp = self.precision.epsilon() * if proportional { binade(most) } else { self.scale };
        // Both move, each by two steps at a gain of up to two.
        Some(1.0 / (8.0 * ulp)).filter(|&ulps| ulps >= 64.0).unwrap_or(f64::INFINITY)
    }

    /// Short lines through the whole input. Moves in proportion to the values are exact, and cross no
    /// kink at zero; moves of one size reveal rounding that small values would hide.
    pub fn lines(&self, len: usize, seed: u32) -> Vec<Line> {
        let epsilon = self.precision.epsilon();
        let plan = match (self.dtype.is_half(), self.precision.is_half()) {
            (true, _) => [(1.0, true), (2.0, true), (2.0, true)],
            (false, true) => [(2.0, true), (2.0, true), (4.0, false)],
            (false, false) => [(32.0, true), (64.0, false), (4096.0, false)],
        };
        let line = |(number, (ulps, proportional)): (u32, (f64, bool))| {
            let least = self.wide_from.or(proportional.then_some(self.scale / 64.0)).filter(|_| !self.rounds_at_one);
            let step = if self.rounds_at_one {
                epsilon * f64::from(1 << number)
            } else {
                ulps.min(self.ulps_between_kinks(least.is_some()))
                    * epsilon
                    * if least.is_some() { 1.0 } else { self.scale }
            };
            // Varied sizes need four more bits than half precision has to spare.
            let draw = (hash(seed, number) & !1) | 2 | u32::from(!self.dtype.is_half() || self.rounds_at_one);
            Line {
                probe: Probe { draw, least_magnitude: least.unwrap_or(0.0) as f32, ..Probe::new(0..len, step) },
                capped: number == 2,
            }
        };
        (0..).zip(plan).map(line).collect()
    }
}

/// A line through the whole input, along which the outputs' noise is read.
pub(crate) struct Line {
    pub probe: Probe,
    /// Whether it is long enough to cross kinks, and so may raise the noise only a little.
    pub capped: bool,
}

impl Line {
    pub fn steps(&self) -> [Probe; 2] {
        [self.probe, self.probe.with_step(2.0 * self.probe.step())]
    }
}
