//! Points beside a point.

use super::case::Case;
use super::op::Point;
use super::tensor::Tensor;
use crate::host::blend::Blend;
use crate::host::dtype::Dtype;
use crate::host::hash::hash;

/// Far enough from zero that a square is not flushed, over the input's scale if that is small.
const BESIDE_ZERO: f64 = 1e-12;

/// Moves every input by a few ulps, or by a share of its spread if that is more. Only a zero changes its sign.
#[derive(Clone, Copy)]
pub(crate) struct Nudge {
    pub share: f64,
    /// Whether it goes the other way than with the same seed otherwise.
    pub is_mirrored: bool,
}

impl Nudge {
    pub const NEAR: Self = Self::by(0.0);

    pub const fn by(share: f64) -> Self {
        Self { share, is_mirrored: false }
    }

    pub fn of(self, case: &Case, point: &Point, seed: u32) -> Point {
        let nudge = |(at, x): (usize, &Tensor)| {
            let (Some(scale), dtype) = (case.scales.get(at), x.dtype()) else { return x.clone() };
            // A device may flush subnormal halves.
            let least =
                if dtype == Dtype::F16 { dtype.smallest_gap() / dtype.epsilon() } else { BESIDE_ZERO * scale.min(1.0) };
            let (ulps, reach) = (if dtype.is_half() { 1.0 } else { 4.0 }, least.max(self.share * scale));
            x.blended(
                &[],
                Blend::Nudged { seed: hash(seed, at as u32), ulps, reach, is_mirrored: self.is_mirrored },
                dtype,
            )
        };
        point.iter().enumerate().map(nudge).collect()
    }
}
