//! Makes one tensor from others, element by element. `shaders/blend.wgsl` is the twin.

use super::dtype::{Dtype, binade};
use super::hash::hash;
use super::values::Values;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Blend {
    /// The largest of `least` and the sources' magnitudes, each times its factor. One that is not finite is `unknown`.
    Largest { factors: [f64; 4], least: f64, unknown: f64 },
    /// `numerator` over the magnitude, within `bounds`, as a power of two. Unless `seed` is zero, signs are random.
    Inverse { numerator: f64, bounds: [f64; 2], seed: u32 },
    /// The source times `factor`.
    Scaled { factor: f64 },
    /// The first source moved by the second, and by that not past `bounds`.
    Moved { bounds: [f64; 2] },
    /// Moves each element up or down by `ulps` or by `reach`, and up to twice that. Only a zero changes its sign.
    Nudged { seed: u32, ulps: f64, reach: f64, is_mirrored: bool },
    /// Keeps a random half of the runs of `run` elements, or else the other half. The rest are zero.
    Masked { seed: u32, run: u32, is_complement: bool },
    /// The elements of four sources in turn.
    Interleaved,
}

impl Blend {
    pub fn len(self, source_len: usize) -> usize {
        if matches!(self, Self::Interleaved) { 4 * source_len } else { source_len }
    }

    /// There are one to four `sources`.
    pub fn apply(self, dtype: Dtype, sources: &[&Values]) -> Values {
        let source = |number: usize, index| sources.get(number).map_or(0.0, |values| values.get(index));
        let sign = |bits: u32| if bits & 16 == 0 { 1.0 } else { -1.0 };
        Values::from_fn(dtype, self.len(sources[0].len()), |index| {
            let (x, bits) = (|| source(0, index), |seed| hash(seed, index as u32));
            match self {
                Self::Largest { factors, least, unknown } => {
                    let size = |(values, factor): (&&Values, f64)| {
                        Some(values.get(index)).filter(|x| x.is_finite()).map_or(unknown, |x| factor * x.abs())
                    };
                    sources.iter().zip(factors).map(size).fold(least, f64::max)
                }
                Self::Inverse { numerator, bounds: [low, high], seed } => {
                    let size = if x().is_finite() { x().abs().max(numerator / high) } else { f64::MAX };
                    binade((numerator / size).max(low)) * if seed == 0 { 1.0 } else { sign(bits(seed)) }
                }
                Self::Scaled { factor } => factor * x(),
                Self::Moved { bounds: [low, high] } => (x() + source(1, index)).min(high.max(x())).max(low.min(x())),
                Self::Nudged { seed, ulps, reach, is_mirrored } => {
                    let least = if x() == 0.0 { reach } else { reach.min(x().abs() / 8.0).max(ulps * dtype.ulp(x())) };
                    // Of many sizes, so that equal values part.
                    x() + least
                        * (1.0 + f64::from(bits(seed) >> 16) / 65_536.0)
                        * sign(bits(seed) ^ (16 * u32::from(is_mirrored)))
                }
                Self::Masked { seed, run, is_complement } => {
                    if (hash(seed, index as u32 / run) & 16 == 0) == is_complement { 0.0 } else { x() }
                }
                Self::Interleaved => source(index % 4, index / 4),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nudge_parts_a_row_of_equal_values() {
        let nudge = Blend::Nudged { seed: 3, ulps: 4.0, reach: 1e-2, is_mirrored: false };
        let nudged = nudge.apply(Dtype::F32, &[&Values::from_fn(Dtype::F32, 40, |_| 0.75)]);
        assert_eq!(nudged.iter().map(f64::to_bits).collect::<std::collections::HashSet<_>>().len(), 40);
    }
}
