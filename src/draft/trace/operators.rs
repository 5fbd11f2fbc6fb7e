//! The expressions that touch no memory, and what they show of how buffers are used.

use naga::{
    BinaryOperator as Op, Expression, Handle, Literal, MathFunction as Math, Module, RelationalFunction,
    ScalarKind as Kind, TypeInner, UnaryOperator,
};

use super::Storage;
use super::footprint::Trace;
use super::number::{Number, Origin};
use super::value::Value;
use crate::host::dtype::Dtype;

pub(super) struct Operators<'a> {
    pub module: &'a Module,
    pub slots: &'a [Storage],
    pub trace: &'a mut Trace,
}

fn literal(literal: Literal) -> Number {
    match literal {
        Literal::U32(value) => Number::exact(Kind::Uint, value.into()),
        Literal::I32(value) => Number::exact(Kind::Sint, value.into()),
        Literal::Bool(value) => Number::exact(Kind::Bool, value.into()),
        Literal::F32(value) => Number::exact(Kind::Float, value.into()),
        Literal::F16(value) => Number::exact(Kind::Float, value.into()),
        Literal::F64(value) | Literal::AbstractFloat(value) => Number::exact(Kind::Float, value),
        other => Number::unknown(other.scalar_kind(), 0),
    }
}

fn unary(op: UnaryOperator, number: Number) -> Number {
    let minuend = match (op, number.kind) {
        (UnaryOperator::Negate, _) => 0.0,
        (UnaryOperator::LogicalNot, _) => 1.0,
        (_, Kind::Uint) => u32::MAX.into(),
        _ => -1.0,
    };
    Number::exact(number.kind, minuend).binary(Op::Subtract, number)
}

impl Operators<'_> {
    pub fn apply(&mut self, expression: &Expression, get: &dyn Fn(Handle<Expression>) -> Value) -> Value {
        match *expression {
            Expression::Literal(value) => Value::Number(literal(value)),
            Expression::ZeroValue(ty) => Value::zero(self.module, ty),
            Expression::Compose { ty, ref components } => {
                let parts = components.iter().map(|&part| get(part));
                match self.module.types[ty].inner {
                    TypeInner::Vector { size, .. } => {
                        let lanes = |part: Value| (0..part.width().unwrap_or(1)).map(move |at| part.part(Some(at)));
                        let vector = Value::parts(parts.flat_map(lanes));
                        // A part that is one number for a whole vector leaves the lanes unknown.
                        if vector.width() == Some(size as usize) { vector } else { Value::Number(vector.number()) }
                    }
                    TypeInner::Matrix { .. } => {
                        Value::Number(Number::unknown(Kind::Float, Value::parts(parts).number().sources))
                    }
                    _ => Value::parts(parts),
                }
            }
            Expression::Splat { size, value } => Value::parts(vec![get(value); size as usize]),
            Expression::Swizzle { size, vector, pattern } => {
                Value::parts(pattern[..size as usize].iter().map(|&lane| get(vector).part(Some(lane as usize))))
            }
            Expression::AccessIndex { base, index } => get(base).part(Some(index as usize)),
            Expression::Access { base, index } => get(base).part(get(index).number().known().map(|at| at as usize)),
            Expression::Unary { op, expr } => get(expr).map(&mut |number| unary(op, number)),
            Expression::Binary { op, left, right } => get(left).zip(&get(right), &mut |a, b| self.binary(op, a, b)),
            Expression::Select { condition, accept, reject } => {
                let (condition, accept, reject) = (get(condition), get(accept), get(reject));
                let choose = |condition: &Value, accept: Value, reject: Value| match condition.number().known() {
                    Some(holds) => {
                        if holds != 0.0 {
                            accept
                        } else {
                            reject
                        }
                    }
                    None => accept.join(&reject),
                };
                match condition.width() {
                    Some(width) => Value::parts(
                        (0..width).map(Some).map(|at| choose(&condition.part(at), accept.part(at), reject.part(at))),
                    ),
                    None => choose(&condition, accept, reject),
                }
            }
            Expression::Relational { fun: fun @ (RelationalFunction::All | RelationalFunction::Any), argument } => {
                let op = if fun == RelationalFunction::All { Op::LogicalAnd } else { Op::LogicalOr };
                Value::Number(fold(&get(argument), op))
            }
            Expression::Relational { .. } => Value::Number(Number::unknown(Kind::Bool, 0)),
            Expression::As { expr, kind, convert } => {
                self.trace.uses.rounds |= convert == Some(2);
                get(expr).map(&mut |number| self.cast(number, kind, convert.is_none()))
            }
            Expression::Math { fun, arg, arg1, arg2, .. } => {
                let [second, third] = [arg1, arg2].map(|other| get(other.unwrap_or(arg)));
                self.math(fun, &get(arg), &second, &third)
            }
            _ => Value::Number(Number::unknown(Kind::Float, 0)),
        }
    }

    fn binary(&mut self, op: Op, a: Number, b: Number) -> Number {
        let mut result = a.binary(op, b);
        let (uses, sources) = (&mut self.trace.uses, a.sources | b.sources);
        if result.kind == Kind::Bool {
            if a.is_float() {
                uses.nonlinearly |= sources;
            } else if result.known().is_none() && !matches!(op, Op::Equal | Op::NotEqual) && b.known() != Some(0.0) {
                uses.as_limit |= sources;
            }
            return result;
        }
        if op == Op::Divide && b.is_float() {
            uses.nonlinearly |= b.sources;
            uses.within_domain |= if b.origin == Origin::Loaded { b.sources } else { 0 };
        }
        self.trace.has_remainder |=
            op == Op::Divide && [a.origin, b.origin] == [Origin::Size; 2] && a.low % b.low != 0.0;
        let is_bits = |number: Number| matches!(number.origin, Origin::Bits(_));
        uses.rounds |= is_bits(a) && matches!(op, Op::And | Op::ShiftRight) && b.known().is_some();
        let takes_half =
            matches!((op, b.known()), (Op::ShiftLeft | Op::ShiftRight, Some(16.0)) | (Op::And, Some(4_294_901_760.0)));
        result.origin = match (a.origin, op) {
            _ if takes_half && a.sources != 0 && a.origin != Origin::Bits(Dtype::F16) => Origin::Bits(Dtype::Bf16),
            (Origin::Id { axis, divisor }, Op::Divide | Op::Modulo)
                if matches!(b.origin, Origin::Computed | Origin::Size) =>
            {
                let (divisor, period) =
                    (divisor.saturating_mul(b.high as u32), &mut self.trace.periods[usize::from(axis)]);
                *period = divisor.max(*period);
                if op == Op::Divide { Origin::Id { axis, divisor } } else { Origin::Computed }
            }
            (Origin::Bits(_), _) => a.origin,
            _ if is_bits(b) => b.origin,
            (_, Op::Add | Op::Subtract) if a.is_float() && a.sources == 0 => b.origin,
            (_, Op::Add | Op::Subtract) if a.is_float() && b.sources == 0 => a.origin,
            _ => Origin::Computed,
        };
        result
    }

    fn sources_of(&self, number: Number) -> impl Iterator<Item = usize> + use<> {
        (0..self.slots.len()).filter(move |slot| number.sources >> slot & 1 == 1)
    }

    fn unpacked(&mut self, word: Number, dtype: Dtype) -> Number {
        for slot in self.sources_of(word).filter(|&slot| !self.slots[slot].holds_floats) {
            self.trace.footprints[slot].packing.get_or_insert(dtype);
        }
        Number { origin: Origin::Loaded, ..Number::unknown(Kind::Float, word.sources) }
    }

    fn cast(&mut self, number: Number, kind: Kind, is_bitcast: bool) -> Number {
        match (number.is_float(), kind == Kind::Float, number.origin) {
            (false, true, Origin::Bits(dtype)) if is_bitcast => self.unpacked(number, dtype),
            (false, true, _) if is_bitcast => self.unpacked(number, Dtype::F32),
            (true, false, _) if is_bitcast => {
                Number { origin: Origin::Bits(Dtype::F32), ..Number::unknown(kind, number.sources) }
            }
            (true, false, Origin::Loaded) if kind != Kind::Bool => {
                self.trace.uses.as_integer |= number.sources;
                let values = self.sources_of(number).next().map_or(number, |slot| self.slots[slot].integers);
                Number { kind, sources: number.sources, ..values }
            }
            (true, false, _) => {
                self.trace.uses.within_domain |= number.sources;
                number.converted(kind)
            }
            _ => number.converted(kind),
        }
    }

    fn math(&mut self, function: Math, first: &Value, second: &Value, third: &Value) -> Value {
        let all = first.number();
        let sources = all.sources | second.number().sources | third.number().sources;
        self.trace.uses.rounds |= matches!(function, Math::QuantizeToF16 | Math::Pack2x16float);
        let product = |this: &mut Self| first.zip(second, &mut |a, b| this.binary(Op::Multiply, a, b));
        match function {
            Math::Fma => return product(self).zip(third, &mut |a, b| a.binary(Op::Add, b)),
            Math::Dot if !all.is_float() => return Value::Number(fold(&product(self), Op::Add)),
            Math::Unpack2x16float => return Value::Number(self.unpacked(all, Dtype::F16)),
            Math::Pack2x16float => {
                return Value::Number(Number {
                    origin: Origin::Bits(Dtype::F16),
                    ..Number::unknown(Kind::Uint, sources)
                });
            }
            Math::Clamp => {
                let raised = self.math(Math::Max, first, second, second);
                return self.math(Math::Min, &raised, third, third);
            }
            Math::Dot | Math::Mix | Math::Cross | Math::Transpose | Math::QuantizeToF16 => {}
            _ => self.trace.uses.nonlinearly |= sources,
        }
        let has_domain = [
            Math::Log,
            Math::Log2,
            Math::Sqrt,
            Math::InverseSqrt,
            Math::Pow,
            Math::Asin,
            Math::Acos,
            Math::Atanh,
            Math::Acosh,
        ];
        if all.origin == Origin::Loaded && has_domain.contains(&function) {
            self.trace.uses.within_domain |= all.sources;
        }
        let unknown = Number::unknown(all.kind, sources);
        if matches!(function, Math::Dot | Math::Length | Math::Distance | Math::Determinant) {
            return Value::Number(unknown);
        }
        first.zip(second, &mut |a, b| {
            let is_clamped = matches!(function, Math::Min | Math::Max | Math::Round) && (a == b || b.sources == 0);
            let origin = if is_clamped && a.origin == Origin::Loaded { a.origin } else { Origin::Computed };
            Number { origin, ..a.math(function, b).unwrap_or(unknown) }
        })
    }
}

fn fold(vector: &Value, op: Op) -> Number {
    let lane = |at| vector.part(Some(at)).number();
    (1..vector.width().unwrap_or(1)).fold(lane(0), |all, at| all.binary(op, lane(at)))
}
