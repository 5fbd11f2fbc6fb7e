//! The rounding shadow: each float operation adds a random, signed share of its own error to its result's shadow.
//!
//! The share is a hash of the result. So two invocations that compute one value also round it alike, as on a device.

use naga::{BinaryOperator as Op, Expression as E, MathFunction as M, Scalar, ScalarKind, TypeInner};

use super::shadow::is_integer;
use crate::host::builtins::named;
use crate::host::dtype::Dtype;
use crate::shader::dials::{self, Dial};
use crate::shader::rebuild::Value;

/// What WGSL allows a division, `exp`, `log` and their like, in half ulps. Drivers come near it.
const BUILTIN_ERROR: f32 = 4.0;
/// Keeps an infinite value from making a NaN of an exact tangent.
const LARGEST_SIZE: f32 = 1e30;

fn size(value: Value) -> Value {
    value.convert(Scalar::F32).math(M::Abs, &[])
}

fn larger<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    a.sized_as(b).math(M::Max, &[b.sized_as(a)])
}

fn is_plain(value: Value) -> bool {
    matches!(value.ty(), TypeInner::Scalar(scalar) | TypeInner::Vector { scalar, .. } if scalar.kind == ScalarKind::Float)
}

/// Between −1 and 1.
fn share(value: Value) -> Value {
    let bits = (value.convert(Scalar::F32).bitcast(ScalarKind::Uint) + 0x9e37_79b9_u32) * dials::seed(value.builder);
    bits.bitcast(ScalarKind::Sint).convert(Scalar::F32) * 2f32.powi(-31)
}

/// What rounding to `dtype` does to a value of this size at most, as the dial magnifies it.
fn error(size: Value, dtype: Dtype) -> Value {
    let builder = size.builder;
    let epsilon = larger(Dial::LeastEpsilon.read(builder), builder.float(dtype.epsilon() as f32));
    let least = builder.float((dtype.smallest_gap() / dtype.epsilon()) as f32);
    larger(size.min(LARGEST_SIZE), least) * (epsilon * Dial::Rounding.read(builder) * 0.5)
}

/// A sample of the error of storing `value` in `dtype`.
pub(super) fn of_narrowing(value: Value, dtype: Dtype) -> Value {
    share(value) * error(size(value), dtype)
}

/// The same for a float that was made from a word's bits. Trailing zeros show how narrow it was.
pub(super) fn of_bits(value: Value) -> Value {
    let ends_in_zeros = |count: u32| (value.bitcast(ScalarKind::Uint) << (32 - count)).equals(0);
    let as_half = ends_in_zeros(13).pick(of_narrowing(value, Dtype::F16), 0.0);
    ends_in_zeros(16).pick(of_narrowing(value, Dtype::Bf16), as_half)
}

/// Adds `error` to the shadow of a float that comes out of a word. One that has no error yet was given, not computed,
/// and is as narrow as it is by nature.
pub(super) fn unless_exact<'b>(shadow: Value<'b>, error: Value<'b>) -> Value<'b> {
    shadow + shadow.math(M::Sign, &[]).math(M::Abs, &[]) * error
}

/// A sample of the error of the operation that gave `result`. `None` for one that is exact.
pub(super) fn of_operation<'b>(expression: &E, result: Value<'b>) -> Option<Value<'b>> {
    if !is_plain(result) || result.builder.is_lean {
        return None;
    }
    let (builder, dtype) =
        (result.builder, if result.ty().scalar() == Some(Scalar::F16) { Dtype::F16 } else { Dtype::F32 });
    let (operand, own) = (|handle| size(builder.value(handle)), || size(result));
    let bound = match *expression {
        // A sum is never off by more than its smaller term, so adding zero is exact.
        E::Binary { op: Op::Add | Op::Subtract, left, right } => {
            let smaller = operand(left).sized_as(result).min(operand(right)).min(LARGEST_SIZE);
            error(own(), dtype).min(smaller * Dial::Rounding.read(builder))
        }
        E::Binary { op: Op::Multiply, left, right }
            if [left, right].iter().all(|&side| is_plain(builder.value(side))) =>
        {
            error(own(), dtype)
        }
        E::Binary { op: Op::Multiply, .. } => error(own().math(M::Length, &[]) * BUILTIN_ERROR, dtype),
        E::Binary { op: Op::Divide, .. } => error(own() * (BUILTIN_ERROR / 2.0), dtype),
        E::Binary { op: Op::Modulo, left, .. } => error(operand(left), dtype),
        E::As { expr, .. } if dtype == Dtype::F16 && !is_integer(&builder.type_of(expr)) => error(own(), dtype),
        E::Math { fun: M::QuantizeToF16, .. } => error(own(), Dtype::F16),
        E::Math { fun, arg, arg1, .. } => {
            let size = builtin_size(fun, [arg, arg1.unwrap_or(arg)].map(|handle| builder.value(handle)), result)?;
            let measured = named(&format!("{fun:?}"))
                .map(|_| size.min(LARGEST_SIZE) * (Dial::BuiltinError.read(builder) * Dial::Rounding.read(builder)));
            measured.into_iter().fold(error(size * BUILTIN_ERROR, dtype), larger)
        }
        _ => return None,
    };
    Some(share(result) * bound)
}

/// `result` with a sample of its `error`. A zero is mostly exact, and kernels test for it.
pub(super) fn shaken<'b>(result: Value<'b>, error: Value<'b>) -> Value<'b> {
    let (wide, scalar) = (result.convert(Scalar::F32), result.ty().scalar().unwrap_or(Scalar::F32));
    wide.equals(0.0).pick(wide, wide + error).convert(scalar)
}

/// The size of which a builtin's error is a share. It is more than the result's where terms may cancel inside.
fn builtin_size<'b>(fun: M, [a, b]: [Value<'b>; 2], result: Value<'b>) -> Option<Value<'b>> {
    let one = || result.builder.float(1.0);
    Some(match fun {
        M::Sqrt | M::InverseSqrt | M::Length | M::Distance | M::Normalize | M::Radians | M::Degrees | M::SmoothStep => {
            size(result)
        }
        // They are exact at zero, where a softmax has its largest term.
        M::Exp | M::Exp2 | M::Cosh => size(result) * (size(a) * 0.25 + size(a).math(M::Sign, &[])).min(LARGEST_SIZE),
        M::Pow => size(result) * (size(b) + 1.0),
        M::Log
        | M::Log2
        | M::Tan
        | M::Tanh
        | M::Sinh
        | M::Asin
        | M::Acos
        | M::Atan
        | M::Atan2
        | M::Asinh
        | M::Acosh
        | M::Atanh => larger(size(result), one() / BUILTIN_ERROR),
        M::Sin | M::Cos => larger(size(a) / BUILTIN_ERROR, one()),
        M::Dot => size(a).math(M::Dot, &[size(b)]) / BUILTIN_ERROR,
        M::Fma => larger(size(a) * size(b), size(result)) / BUILTIN_ERROR,
        M::Mix | M::Reflect | M::Refract => larger(larger(size(a), size(b)), size(result)) / BUILTIN_ERROR,
        M::Cross => size(a).math(M::Length, &[]) * size(b).math(M::Length, &[]) / BUILTIN_ERROR,
        _ => return None,
    })
}

/// Two tangents that cancel leave their own errors, which the dial lets show.
pub(super) fn jittered_sum<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    if !is_plain(a) || !is_plain(b) || a.builder.is_lean {
        return a + b;
    }
    a + b + share(a) * Dial::Cancellation.read(a.builder) * size(a).sized_as(b).min(size(b)).min(LARGEST_SIZE)
}
