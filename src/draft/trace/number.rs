//! A scalar of which only a range is known, and arithmetic on it.

use naga::{BinaryOperator as Op, MathFunction as Math, ScalarKind as Kind};

use super::SlotSet;
use crate::host::dtype::Dtype;

/// What is known of a number's origin.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Computed,
    /// An invocation's or a workgroup's id, divided by `divisor`.
    Id {
        axis: u8,
        divisor: u32,
    },
    /// A param that is a size, as it is.
    Size,
    /// An element of a buffer, at most shifted or clamped.
    Loaded,
    /// A word that holds floats.
    Bits(Dtype),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::draft) struct Number {
    pub(super) low: f64,
    pub(super) high: f64,
    pub(super) kind: Kind,
    /// A bit for each slot that it was computed from.
    pub(super) sources: SlotSet,
    pub(super) origin: Origin,
}

fn limits(kind: Kind) -> (f64, f64) {
    match kind {
        Kind::Uint => (0.0, u32::MAX.into()),
        Kind::Sint => (i32::MIN.into(), i32::MAX.into()),
        Kind::Bool => (0.0, 1.0),
        _ => (f64::NEG_INFINITY, f64::INFINITY),
    }
}

impl Number {
    pub(super) fn exact(kind: Kind, value: f64) -> Self {
        Self { low: value, high: value, kind, sources: 0, origin: Origin::Computed }
    }

    pub(super) fn unknown(kind: Kind, sources: SlotSet) -> Self {
        let (low, high) = limits(kind);
        Self { low, high, kind, sources, origin: Origin::Computed }
    }

    /// The integers from 0 up to, but without, `bound`.
    pub fn below(bound: f64) -> Self {
        Self { high: (bound - 1.0).max(0.0), ..Self::exact(Kind::Uint, 0.0) }
    }

    pub(super) fn known(self) -> Option<f64> {
        (self.low == self.high).then_some(self.low)
    }

    pub(super) fn is_float(self) -> bool {
        self.kind == Kind::Float
    }

    pub fn join(self, other: Self) -> Self {
        let is_bits = |number: Self| matches!(number.origin, Origin::Bits(_));
        let origin = match (self.origin == other.origin || is_bits(self), is_bits(other)) {
            (true, _) => self.origin,
            (_, true) => other.origin,
            _ => Origin::Computed,
        };
        let sources = self.sources | other.sources;
        Self { low: self.low.min(other.low), high: self.high.max(other.high), kind: self.kind, sources, origin }
    }

    /// The range of `ends`, cut to what the type holds: a guard usually keeps the rest away.
    fn spanning(kind: Kind, sources: SlotSet, ends: &[f64]) -> Self {
        let whole = Self::unknown(kind, sources);
        let low = ends.iter().copied().fold(f64::INFINITY, f64::min).max(whole.low);
        let high = ends.iter().copied().fold(f64::NEG_INFINITY, f64::max).min(whole.high);
        if low > high || ends.iter().any(|end| end.is_nan()) { whole } else { Self { low, high, ..whole } }
    }

    pub(super) fn wrapped(kind: Kind, value: i64) -> Self {
        Self::exact(kind, if kind == Kind::Sint { (value as i32).into() } else { (value as u32).into() })
    }

    pub(super) fn converted(self, kind: Kind) -> Self {
        let result = match (kind, self.known()) {
            (Kind::Float, _) => Self { kind, ..self },
            (Kind::Bool, _) => self.binary(Op::NotEqual, Self::exact(self.kind, 0.0)),
            (_, Some(value)) if !self.is_float() => Self::wrapped(kind, value as i64),
            _ => Self::spanning(kind, 0, &[self.low.trunc(), self.high.trunc()]),
        };
        let keeps_origin = self.is_float() == (kind == Kind::Float);
        Self { sources: self.sources, origin: if keeps_origin { self.origin } else { Origin::Computed }, ..result }
    }

    fn compare(self, op: Op, other: Self) -> Option<Self> {
        let same = self.known().is_some() && self.known() == other.known();
        let apart = self.high < other.low || other.high < self.low;
        let (surely, never) = match op {
            Op::Equal => (same, apart),
            Op::NotEqual => (apart, same),
            Op::Less => (self.high < other.low, self.low >= other.high),
            Op::LessEqual => (self.high <= other.low, self.low > other.high),
            Op::Greater => (self.low > other.high, self.high <= other.low),
            Op::GreaterEqual => (self.low >= other.high, self.high < other.low),
            _ => return None,
        };
        Some(Self { low: f64::from(surely), high: f64::from(!never), ..Self::unknown(Kind::Bool, 0) })
    }

    fn integer(kind: Kind, op: Op, a: i64, b: i64) -> Self {
        let value = match op {
            Op::Add => a.wrapping_add(b),
            Op::Subtract => a.wrapping_sub(b),
            Op::Multiply => a.wrapping_mul(b),
            Op::Divide => a.checked_div(b).unwrap_or(a),
            Op::Modulo => a.checked_rem(b).unwrap_or(0),
            Op::And | Op::LogicalAnd => a & b,
            Op::InclusiveOr | Op::LogicalOr => a | b,
            Op::ShiftLeft => a << (b & 31),
            Op::ShiftRight => a >> (b & 31),
            _ => a ^ b,
        };
        Self::wrapped(kind, value)
    }

    pub(super) fn binary(self, op: Op, other: Self) -> Self {
        if let Some(answer) = self.compare(op, other) {
            return answer;
        }
        let (kind, sources) = (self.kind, self.sources | other.sources);
        if let (Some(a), Some(b), Kind::Uint | Kind::Sint) = (self.known(), other.known(), kind) {
            return Self { sources, ..Self::integer(kind, op, a as i64, b as i64) };
        }
        let corners = |apply: &dyn Fn(f64, f64) -> f64| {
            let (a, b) = (self, other);
            let ends = [apply(a.low, b.low), apply(a.low, b.high), apply(a.high, b.low), apply(a.high, b.high)];
            Self::spanning(kind, sources, &ends)
        };
        let whole = |value: f64| if self.is_float() { f64::from(value as f32) } else { value.trunc() };
        match op {
            Op::Add => corners(&|a, b| whole(a + b)),
            Op::Subtract => corners(&|a, b| whole(a - b)),
            Op::Multiply => corners(&|a, b| whole(a * b)),
            Op::Divide if other.low > 0.0 || other.high < 0.0 => corners(&|a, b| whole(a / b)),
            Op::ShiftLeft => corners(&|a, b| a * b.exp2()),
            Op::ShiftRight => corners(&|a, b| (a / b.exp2()).floor()),
            Op::And | Op::LogicalAnd if kind == Kind::Bool => corners(&f64::min),
            Op::InclusiveOr | Op::LogicalOr if kind == Kind::Bool => corners(&f64::max),
            Op::Modulo if self.low >= 0.0 && !self.is_float() => {
                Self::spanning(kind, sources, &[0.0, self.high.min(other.high - 1.0)])
            }
            Op::And if self.low >= 0.0 => Self::spanning(kind, sources, &[0.0, self.high.min(other.high)]),
            _ => Self::unknown(kind, sources),
        }
    }

    /// `None` for a function whose range is not worked out.
    pub(super) fn math(self, function: Math, other: Self) -> Option<Self> {
        let span = |ends: &[f64]| Self::spanning(self.kind, self.sources | other.sources, ends);
        let rising = |apply: fn(f64) -> f64| span(&[apply(self.low), apply(self.high)]);
        Some(match function {
            Math::Min => span(&[self.low.min(other.low), self.high.min(other.high)]),
            Math::Max => span(&[self.low.max(other.low), self.high.max(other.high)]),
            Math::Abs => span(&[self.low.max(-self.high).max(0.0), self.high.max(-self.low)]),
            Math::Saturate => rising(|value| value.clamp(0.0, 1.0)),
            Math::Floor => rising(f64::floor),
            Math::Ceil => rising(f64::ceil),
            Math::Round => rising(f64::round_ties_even),
            Math::Trunc => rising(f64::trunc),
            Math::Sqrt => rising(f64::sqrt),
            Math::Log2 => rising(f64::log2),
            Math::Exp2 => rising(f64::exp2),
            Math::FirstLeadingBit if self.low >= 1.0 => rising(|value| value.log2().floor()),
            Math::CountLeadingZeros => span(&[(self.known()? as u32).leading_zeros().into()]),
            Math::CountTrailingZeros => span(&[(self.known()? as u32).trailing_zeros().into()]),
            Math::CountOneBits => span(&[(self.known()? as u32).count_ones().into()]),
            _ => return None,
        })
    }
}
