//! Floats that travel inside 32-bit integers: packed halves, bit casts, and rounding by hand.
//!
//! A word's shadow is a pair, for its low and its high half; an f32 counts as the high one, as its bf16
//! does. Each holds the tangent of that float's *magnitude*, and takes its sign again when the word is read
//! as a float. So masking or flipping a sign bit needs no rule.

use naga::{BinaryOperator as Op, MathFunction as M, Scalar, ScalarKind};

use super::shadow::{Dual, PAIR, by_component};
use crate::shader::rebuild::Value;

/// The bits of a half that a mask must keep for the float to survive: its exponent, and the top of its fraction.
const SUBSTANCE: u32 = 0x7fc0;

pub(super) fn pair<'b>(low: Value<'b>, high: Value<'b>) -> Value<'b> {
    low.builder.compose(PAIR, &[low, high])
}

fn unsigned(word: Value) -> Value {
    if word.ty().scalar_kind() == Some(ScalarKind::Uint) { word } else { word.bitcast(ScalarKind::Uint) }
}

/// Between the tangents of a word's floats and those of their magnitudes, either way.
pub(super) fn signed<'b>(shadow: Value<'b>, word: Value<'b>) -> Value<'b> {
    let sign = |bit: u32| (unsigned(word) & bit).equals(0).pick(1.0, -1.0);
    shadow * pair(sign(0x8000), sign(0x8000_0000))
}

/// What is left of a shadow under a mask.
pub(super) fn masked<'b>(shadow: Value<'b>, mask: Value<'b>) -> Value<'b> {
    let half = |at: u32| {
        (unsigned(mask) & (SUBSTANCE << (16 * at))).equals(SUBSTANCE << (16 * at)).pick(shadow.member(at), 0.0)
    };
    pair(half(0), half(1))
}

/// NaN where a tangent cannot be followed. If that reaches an output, differences take over.
fn lost(shadow: Value) -> Value {
    shadow.equals(0.0).pick(0.0, (shadow.bitcast(ScalarKind::Uint) | 0x7fc0_0000).bitcast(ScalarKind::Float))
}

/// Halves change places by 16 bits, and an f32 meets the layout of an f16 by 13. Past 22 no fraction is left.
fn shifted<'b>(op: Op, shadow: Value<'b>, by: Value<'b>) -> Value<'b> {
    let zero = shadow.builder.float(0.0);
    let moved = if op == Op::ShiftLeft { pair(zero, shadow.member(0)) } else { pair(shadow.member(1), zero) };
    let stray = lost(shadow.member(0) + shadow.member(1));
    let otherwise = by.above(22).pick(0.0, pair(stray, stray));
    by.equals(0).pick(shadow, (by.equals(16) | by.equals(13)).pick(moved, otherwise))
}

pub(super) fn binary<'b>(op: Op, a: Dual<'b>, b: Dual<'b>, result: Value<'b>) -> Value<'b> {
    by_component(result, |at| {
        let (a, b) = (a.component(at), b.component(at));
        let (da, db) = (a.tangent(), b.tangent());
        match op {
            Op::And => masked(da, b.value) + masked(db, a.value),
            // Adding rounds, or changes an exponent's bias.
            Op::InclusiveOr | Op::ExclusiveOr | Op::Add => da + db,
            Op::Subtract => da + lost(db),
            Op::ShiftLeft | Op::ShiftRight => shifted(op, da, b.value),
            Op::Multiply | Op::Divide | Op::Modulo => lost(da + db),
            Op::Equal
            | Op::NotEqual
            | Op::Less
            | Op::LessEqual
            | Op::Greater
            | Op::GreaterEqual
            | Op::LogicalAnd
            | Op::LogicalOr => da,
        }
    })
}

/// A builtin from integers to integers.
pub(super) fn builtin<'b>(fun: M, arguments: &[Dual<'b>], result: Value<'b>) -> Value<'b> {
    by_component(result, |at| {
        let argument = |number: usize| arguments[number].component(at);
        let mask = |count: Value<'b>| count.above(31).pick(u32::MAX, (result.builder.word(1) << count) - 1);
        match fun {
            M::ExtractBits => {
                masked(shifted(Op::ShiftRight, argument(0).tangent(), argument(1).value), mask(argument(2).value))
            }
            M::InsertBits => {
                let (offset, mask) = (argument(2).value, mask(argument(3).value));
                let kept = masked(argument(0).tangent(), result.builder.word(u32::MAX) - (mask << offset));
                kept + shifted(Op::ShiftLeft, masked(argument(1).tangent(), mask), offset)
            }
            M::Min | M::Max | M::Clamp => {
                let own = Dual { value: result, shadow: None }.component(at).value;
                let chosen = |later, number| argument(number).value.equals(own).pick(argument(number).tangent(), later);
                (1..arguments.len()).fold(argument(0).tangent(), chosen)
            }
            _ => lost(argument(0).tangent()),
        }
    })
}

/// A cast to or from an integer. `None` is for one that keeps nothing of a float.
pub(super) fn cast<'b>(from: Dual<'b>, result: Value<'b>, keeps_bits: bool) -> Option<Value<'b>> {
    let [source, target] = [from.value, result].map(|value| value.ty().scalar());
    let to = Dual { value: result, shadow: None };
    Some(match (source?, target?) {
        (Scalar::F32, Scalar::U32 | Scalar::I32) => by_component(result, |at| {
            signed(pair(result.builder.float(0.0), from.component(at).tangent()), to.component(at).value)
        }),
        (Scalar::U32 | Scalar::I32, Scalar::F32) if keeps_bits => {
            by_component(result, |at| signed(from.component(at).tangent(), from.component(at).value).member(1))
        }
        (_, Scalar::F32 | Scalar::F16) => by_component(result, |at| {
            let shadow = from.component(at).tangent();
            lost(shadow.member(0) + shadow.member(1))
        }),
        _ => from.shadow?,
    })
}

pub(super) fn packed<'b>(halves: Dual<'b>, word: Value<'b>) -> Value<'b> {
    signed(halves.tangent(), word)
}

pub(super) fn unpacked(word: Dual) -> Value {
    signed(word.tangent(), word.value)
}
