//! Makes each decision that depends on data report how near it came to its threshold, with the tangent of that gap.

use std::cell::RefCell;
use std::sync::LazyLock;

use naga::valid::ModuleInfo;
use naga::{BinaryOperator as Op, Expression as E, MathFunction as M, Module, Scalar, ScalarKind, Span, TypeInner};

use super::Activity;
use super::shadow::{Dual, is_integer};
use crate::host::decision::DecisionKind::{self, Branch, Overflow, Pole};
use crate::host::decision::Side::{Above, Below, On};
use crate::host::dtype::Dtype;
use crate::shader::dials;
use crate::shader::rebuild::{Builder, Expr, Library, Original, statements};

/// The name of the buffer that takes the reports.
pub(crate) const NEAREST: &str = "the nearest instances";
/// Each takes its own code, and an unrolled kernel repeats the same few.
const MOST_DECISIONS: usize = 64;

pub(super) static RUNTIME: LazyLock<Module> = LazyLock::new(|| {
    naga::front::wgsl::parse_str(include_str!("../../../shaders/decisions.wgsl")).expect("our own shader is valid")
});

#[derive(Debug, Clone, Copy)]
pub(crate) struct Site {
    pub span: Span,
    pub kind: DecisionKind,
    /// That of its threshold.
    pub dtype: Dtype,
    /// Whether the threshold is the same whatever the data.
    pub is_fixed: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Threshold {
    Value(Expr),
    Number(f64),
}

/// Each value that an expression holds against a threshold.
pub(super) fn comparisons(expression: &E, is_half: bool) -> Vec<(Expr, Threshold, DecisionKind)> {
    use Threshold::{Number, Value};
    let largest = if is_half { Dtype::F16 } else { Dtype::F32 }.largest();
    match *expression {
        E::Binary { op: Op::Equal | Op::NotEqual, left, right } => vec![(left, Value(right), Branch(On))],
        E::Binary { op: Op::Less | Op::GreaterEqual, left, right }
        | E::Math { fun: M::Max, arg: left, arg1: Some(right), .. } => vec![(left, Value(right), Branch(Below))],
        E::Binary { op: Op::Greater | Op::LessEqual, left, right }
        | E::Math { fun: M::Min | M::Step, arg: left, arg1: Some(right), .. } => {
            vec![(left, Value(right), Branch(Above))]
        }
        E::Math { fun: M::Clamp, arg: x, arg1: Some(low), arg2: Some(high), .. }
        | E::Math { fun: M::SmoothStep, arg: low, arg1: Some(high), arg2: Some(x), .. } => {
            vec![(x, Value(low), Branch(Below)), (x, Value(high), Branch(Above))]
        }
        E::Math { fun: M::Saturate, arg, .. } => {
            vec![(arg, Number(0.0), Branch(Below)), (arg, Number(1.0), Branch(Above))]
        }
        E::Math { fun: M::Abs | M::Sign, arg, .. } => vec![(arg, Number(0.0), Branch(Below))],
        E::Math { fun: M::Exp | M::Cosh | M::Sinh, arg, .. } => vec![(arg, Number(largest.ln()), Overflow)],
        E::Math { fun: M::Exp2, arg, .. } => vec![(arg, Number(largest.log2()), Overflow)],
        E::Math { fun: M::Log | M::Log2 | M::Sqrt | M::InverseSqrt, arg, .. }
        | E::Binary { op: Op::Divide, right: arg, .. } => vec![(arg, Number(0.0), Pole)],
        _ => Vec::new(),
    }
}

/// Each case of a `switch` is a comparison too.
pub(super) fn cases(selector: Expr, cases: &[naga::SwitchCase]) -> Vec<(Expr, Threshold, DecisionKind)> {
    let number = |case: &naga::SwitchCase| match case.value {
        naga::SwitchValue::I32(number) => Some(f64::from(number)),
        naga::SwitchValue::U32(number) => Some(f64::from(number)),
        naga::SwitchValue::Default => None,
    };
    cases.iter().filter_map(number).map(|number| (selector, Threshold::Number(number), Branch(On))).collect()
}

/// Whether some decision may depend on `data`.
pub(crate) fn may_decide(module: &Module, info: &ModuleInfo, data: &Activity) -> bool {
    Original::all(module, info).any(|function| {
        let depends = |handle| data.is_active(function, handle);
        let mut compared =
            function.function.expressions.iter().flat_map(|(_, expression)| comparisons(expression, false));
        compared.any(|(value, threshold, _)| {
            depends(value) || matches!(threshold, Threshold::Value(other) if depends(other))
        }) || statements(&function.function.body)
            .iter()
            .any(|statement| matches!(statement, naga::Statement::Switch { selector, .. } if depends(*selector)))
    })
}

pub(super) struct Deciding {
    pub library: Library,
    /// What depends on a tensor that the check may move.
    pub data: Activity,
    pub sites: RefCell<Vec<Site>>,
}

impl Deciding {
    /// `operand` gives a new expression with its shadow, and whether it depends on data.
    pub fn report<'b>(
        &self,
        builder: &'b Builder,
        (value, threshold, kind): (Expr, Threshold, DecisionKind),
        operand: impl Fn(Expr) -> (Dual<'b>, bool),
    ) {
        let (TypeInner::Scalar(scalar) | TypeInner::Vector { scalar, .. }) = builder.type_of(value) else { return };
        let (dtype, wide) = match scalar {
            Scalar::F32 | Scalar::F16 => (Dtype::F32, Scalar::F32),
            Scalar::U32 if kind != Pole => (Dtype::U32, scalar),
            Scalar::I32 if kind != Pole => (Dtype::I32, scalar),
            _ => return,
        };
        let threshold = match threshold {
            Threshold::Value(handle) => operand(handle),
            Threshold::Number(number) => {
                (Dual { value: builder.float(number as f32).convert(wide), shadow: None }, false)
            }
        };
        let (value, (threshold, is_moving), kind) = match (operand(value), kind) {
            ((value, true), _) => (value, threshold, kind),
            (fixed, Branch(side)) if threshold.1 => (threshold.0, fixed, Branch(side.mirrored())),
            _ => return,
        };
        // The bits of a float are no integer to try values for.
        let holds_bits = is_integer(&value.value.ty()) && value.shadow.is_some();
        if holds_bits || self.sites.borrow().len() >= MOST_DECISIONS {
            return;
        }
        let number = dials::first_decision(builder) + self.sites.borrow().len() as u32;
        self.sites.borrow_mut().push(Site { span: builder.span(), kind, dtype, is_fixed: !is_moving });
        for at in 0..value.value.size().map_or(1, |size| size as u32) {
            let (value, threshold) = (value.component(at), threshold.component(at));
            let gap = value.value.convert(Scalar::F32) - threshold.value.convert(Scalar::F32);
            let slope = if dtype.is_float() { value.tangent() - threshold.tangent() } else { builder.float(0.0) };
            let bits = if wide == Scalar::U32 {
                threshold.value
            } else {
                threshold.value.convert(wide).bitcast(ScalarKind::Uint)
            };
            self.library.run(builder, "decide", &[number, gap, slope, bits]);
        }
    }
}
