//! The rules of the builtin functions on floats.
//!
//! At a kink, a rule gives the slope on the side to which the direction points. A direction and its
//! opposite then tell a kink from a smooth point.

use std::f32::consts::{LN_2, PI};

use naga::{Expression as E, MathFunction as M, TypeInner};

use super::shadow::{Dual, scaled, shadow_type, sum};
use super::words;
use crate::shader::Unsupported;
use crate::shader::rebuild::{Rebuilt, Value};

fn of(fun: M, x: Value) -> Value {
    x.math(fun, &[])
}

fn dot<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    if a.size().is_some() { a.math(M::Dot, &[b]) } else { a * b }
}

/// `arguments` and `result` are widened to f32.
pub(super) fn builtin<'b>(fun: M, arguments: &[Dual<'b>], result: Value<'b>) -> Rebuilt<Option<Value<'b>>> {
    let [a, b, c] = [0, 1, 2].map(|at| arguments[at.min(arguments.len() - 1)]);
    let (x, y, builder) = (a.value, result, result.builder);
    let one = || builder.float(1.0);
    let rsqrt = |x| of(M::InverseSqrt, x);
    Ok(match fun {
        M::Abs => Some(x.equals(0.0).pick(of(M::Abs, a.tangent()), a.tangent() * of(M::Sign, x))),
        M::Min | M::Max => extreme(fun, a, b).shadow,
        M::Clamp => extreme(M::Min, extreme(M::Max, a, b), c).shadow,
        M::Saturate => saturated(a).shadow,
        M::Ceil | M::Floor | M::Round | M::Trunc | M::Sign | M::Step => None,
        M::Fract | M::QuantizeToF16 => a.shadow,

        M::Sin => a.times(|| of(M::Cos, x)),
        M::Cos => a.times(|| -of(M::Sin, x)),
        M::Tan => a.times(|| y * y + 1.0),
        M::Sinh => a.times(|| of(M::Cosh, x)),
        M::Cosh => a.times(|| of(M::Sinh, x)),
        M::Tanh => a.times(|| {
            // Not 1 − y², which is all rounding once y saturates.
            let decay = of(M::Exp, of(M::Abs, x) * -2.0);
            decay * 4.0 / ((decay + 1.0) * (decay + 1.0))
        }),
        M::Asin => a.times(|| rsqrt((one() - x) * (one() + x))),
        M::Acos => a.times(|| -rsqrt((one() - x) * (one() + x))),
        M::Atan => a.times(|| one() / (x * x + 1.0)),
        M::Atan2 => {
            let squares = x * x + b.value * b.value;
            sum([a.times(|| b.value / squares), b.times(|| -x / squares)])
        }
        M::Asinh => a.times(|| rsqrt(x * x + 1.0)),
        M::Acosh => a.times(|| rsqrt((x - 1.0) * (x + 1.0))),
        M::Atanh => a.times(|| one() / ((one() - x) * (one() + x))),
        M::Radians => a.shadow.map(|da| da * (PI / 180.0)),
        M::Degrees => a.shadow.map(|da| da * (180.0 / PI)),

        M::Exp => a.times(|| y),
        M::Exp2 => a.times(|| y * LN_2),
        M::Log => a.times(|| one() / x),
        M::Log2 => a.times(|| one() / (x * LN_2)),
        M::Sqrt => a.times(|| builder.float(0.5) / y),
        M::InverseSqrt => a.times(|| y * -0.5 / x),
        M::Pow => {
            let at_zero = b.value.equals(1.0).pick(1.0, x.math(M::Pow, &[b.value - 1.0]));
            // A power may underflow where its slope does not.
            sum([
                a.times(|| scaled(b.value, (x * y).equals(0.0).pick(at_zero, y / x))),
                b.times(|| scaled(y, of(M::Log, x))),
            ])
        }
        M::Ldexp => a.shadow.map(|da| da.math(M::Ldexp, &[b.value])),
        M::Modf | M::Frexp => {
            let parts = [y.member(0), y.member(1)].map(|value| Dual { value, shadow: None });
            let fraction = if fun == M::Modf { a.tangent() } else { a.tangent().math(M::Ldexp, &[-parts[1].value]) };
            Some(builder.add(E::Compose {
                ty: shadow_type(builder, &y.ty()),
                components: vec![fraction.handle, parts[1].tangent().handle],
            }))
        }

        M::Fma => sum([a.times(|| b.value), b.times(|| x), c.shadow]),
        M::Mix => sum([a.times(|| one() - c.value), b.times(|| c.value), c.times(|| b.value - x)]),
        M::SmoothStep => {
            let width = b.value - x;
            let t = of(M::Saturate, (c.value - x) / width);
            let rise = sum([c.shadow, a.times(|| t - 1.0), b.times(|| -t)]);
            rise.map(|rise| scaled(rise, t * (one() - t) * 6.0 / width))
        }

        M::Dot | M::Cross | M::Outer => {
            sum([a.shadow.map(|da| da.math(fun, &[b.value])), b.shadow.map(|db| x.math(fun, &[db]))])
        }
        M::Length => Some(length(x, a.tangent(), y)),
        M::Distance => Some(length(x - b.value, a.tangent() - b.tangent(), y)),
        M::Normalize => a.shadow.map(|da| scaled(da - y * dot(y, da), one() / of(M::Length, x))),
        M::FaceForward => a.shadow.map(|da| dot(b.value, c.value).below(0.0).pick(da, -da)),
        M::Reflect => {
            let (di, dn) = (a.tangent(), b.tangent());
            Some(di - (b.value * (dot(dn, x) + dot(b.value, di)) + dn * dot(b.value, x)) * 2.0)
        }
        M::Refract => Some(refracted(a, b, c)),
        M::Transpose => a.shadow.map(|da| of(M::Transpose, da)),
        M::Determinant => determinant(a),
        M::Inverse => return Err(Unsupported::Operation("`inverse`")),

        M::Pack2x16float => Some(words::packed(a, y)),
        M::Unpack2x16float => Some(words::unpacked(a)),
        // These quantise, as casts to integers do.
        M::Pack4x8snorm | M::Pack4x8unorm | M::Pack2x16snorm | M::Pack2x16unorm => None,
        M::Unpack4x8snorm | M::Unpack4x8unorm | M::Unpack2x16snorm | M::Unpack2x16unorm => None,
        // These take integers.
        M::Dot4I8Packed
        | M::Dot4U8Packed
        | M::CountTrailingZeros
        | M::CountLeadingZeros
        | M::CountOneBits
        | M::ReverseBits
        | M::ExtractBits
        | M::InsertBits
        | M::FirstTrailingBit
        | M::FirstLeadingBit
        | M::Pack4xI8
        | M::Pack4xU8
        | M::Pack4xI8Clamp
        | M::Pack4xU8Clamp
        | M::Unpack4xI8
        | M::Unpack4xU8 => None,
    })
}

/// `min` or `max`. Of two that tie, the one that moves that way wins.
fn extreme<'b>(fun: M, a: Dual<'b>, b: Dual<'b>) -> Dual<'b> {
    let (value, da, db) = (a.value.math(fun, &[b.value]), a.tangent(), b.tangent());
    let shadow = a.value.equals(b.value).pick(da.math(fun, &[db]), value.equals(a.value).pick(da, db));
    Dual { value, shadow: Some(shadow) }
}

fn saturated(x: Dual) -> Dual {
    let bound = |bound| Dual { value: x.value.builder.float(bound).sized_as(x.value), shadow: None };
    extreme(M::Min, extreme(M::Max, x, bound(0.0)), bound(1.0))
}

fn length<'b>(x: Value<'b>, dx: Value<'b>, length: Value<'b>) -> Value<'b> {
    length.equals(0.0).pick(of(M::Length, dx), dot(x, dx) / length)
}

/// `η·i − (η·c + √k)·n`, with `c = n·i` and `k = 1 − η²(1 − c²)`; zero where `k` is negative.
fn refracted<'b>(incident: Dual<'b>, normal: Dual<'b>, ratio: Dual<'b>) -> Value<'b> {
    let ([i, n, eta], [di, dn, deta]) =
        ([incident, normal, ratio].map(|dual| dual.value), [incident, normal, ratio].map(Dual::tangent));
    let (c, dc) = (dot(n, i), dot(dn, i) + dot(n, di));
    let k = eta * eta * (c * c - 1.0) + 1.0;
    let root = of(M::Sqrt, k);
    let droot = (eta * deta * (c * c - 1.0) + eta * eta * c * dc) / root;
    k.below(0.0).pick(0.0, di * eta + i * deta - n * (deta * c + eta * dc + droot) - dn * (eta * c + root))
}

/// It is linear in each column, which holds at a singular matrix too.
fn determinant(matrix: Dual) -> Option<Value> {
    let ty = matrix.value.ty();
    let TypeInner::Matrix { columns, .. } = ty else { return None };
    let with_moved = |moved: u32| {
        let column = |at| if at == moved { matrix.tangent().member(at) } else { matrix.value.member(at) };
        let columns: Vec<Value> = (0..columns as u32).map(column).collect();
        Some(of(M::Determinant, matrix.value.builder.compose(ty.clone(), &columns)))
    };
    sum((0..columns as u32).map(with_moved))
}
