//! Element types and what they can resolve.

use std::fmt;

use half::{bf16, f16};
use serde::Serialize;

/// What the elements of a buffer hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dtype {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
    /// IEEE double precision.
    F64,
    /// Unsigned 32-bit integers, for constants and scratch.
    U32,
    /// Signed 32-bit integers, for constants and scratch.
    I32,
}

impl Dtype {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::U32 | Self::I32 => 4,
            Self::F64 => 8,
        }
    }

    /// The size of `count` elements, padded to whole words.
    pub(crate) fn padded_size(self, count: usize) -> usize {
        (count * self.size()).next_multiple_of(4)
    }

    pub(crate) fn is_float(self) -> bool {
        !matches!(self, Self::U32 | Self::I32)
    }

    pub(crate) fn is_half(self) -> bool {
        self.size() == 2
    }

    /// The gap between 1 and the next value.
    pub(crate) fn epsilon(self) -> f64 {
        match self {
            Self::F32 => f32::EPSILON.into(),
            Self::F16 => f16::EPSILON.into(),
            Self::Bf16 => bf16::EPSILON.into(),
            Self::F64 => f64::EPSILON,
            Self::U32 | Self::I32 => 1.0,
        }
    }

    pub(crate) fn largest(self) -> f64 {
        match self {
            Self::F32 => f32::MAX.into(),
            Self::F16 => f16::MAX.into(),
            Self::Bf16 => bf16::MAX.into(),
            Self::F64 => f64::MAX,
            Self::U32 => u32::MAX.into(),
            Self::I32 => i32::MAX.into(),
        }
    }

    /// The smallest gap to rely on. GPUs flush `f32` subnormals to zero.
    pub(crate) fn smallest_gap(self) -> f64 {
        match self {
            Self::F16 => f16::MIN_POSITIVE_SUBNORMAL.into(),
            _ => 4.0 * f64::from(f32::MIN_POSITIVE),
        }
    }

    /// The gap between `x` and the next larger magnitude.
    pub(crate) fn ulp(self, x: f64) -> f64 {
        (binade(x) * self.epsilon()).max(self.smallest_gap())
    }

    /// The ulp of values up to this size, or a little more. Subnormal values all share one.
    pub(crate) fn widest_ulp(self, size: f64) -> f64 {
        if size == 0.0 { 0.0 } else { (self.epsilon() * size).max(self.ulp(size)) }
    }

    /// The value that storing `x` leaves. Halves go through `f32`, as they do in the shaders.
    pub(crate) fn round(self, x: f64) -> f64 {
        match self {
            Self::F32 => (x as f32).into(),
            Self::F16 => f16::from_f32(x as f32).into(),
            Self::Bf16 => bf16::from_f32(x as f32).into(),
            Self::F64 => x,
            Self::U32 => (x as u32).into(),
            Self::I32 => (x as i32).into(),
        }
    }

    /// What the stored values of `x + step` and `x - step` really differ by.
    pub(crate) fn realized_span(self, x: f64, step: f64) -> f64 {
        self.round(x + step) - self.round(x - step)
    }

    pub(crate) fn coarser(self, other: Self) -> Self {
        if other.epsilon() > self.epsilon() { other } else { self }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The largest power of two that is at most `|x|`, and zero for zero.
pub(crate) fn binade(x: f64) -> f64 {
    f64::from_bits(x.to_bits() & 0x7ff0_0000_0000_0000)
}
