//! The whole numbers that a shader counts by.

use naga::{ArraySize, BinaryOperator as Op, Expression as E, Literal, Module, TypeInner};

/// Its literals and constants, the powers of two that it shifts by, and the lengths of its arrays and vectors.
pub(crate) fn integer_constants(module: &Module) -> Vec<i64> {
    let whole = |expression: &E| match *expression {
        E::Literal(Literal::U32(whole)) => Some(i64::from(whole)),
        E::Literal(Literal::I32(whole)) => Some(whole.unsigned_abs().into()),
        _ => None,
    };
    let mut found: Vec<i64> =
        module.global_expressions.iter().filter_map(|(_, expression)| whole(expression)).collect();
    let helpers = module.functions.iter().map(|(_, function)| function);
    for function in helpers.chain(module.entry_points.iter().map(|point| &point.function)) {
        found.extend(function.expressions.iter().filter_map(|(_, expression)| match *expression {
            E::Binary { op: Op::ShiftLeft | Op::ShiftRight, right, .. } => {
                whole(&function.expressions[right]).map(|bits| 1 << (bits % 32))
            }
            _ => whole(expression),
        }));
    }
    found.extend(module.types.iter().filter_map(|(_, ty)| match ty.inner {
        TypeInner::Array { size: ArraySize::Constant(len), .. } => Some(i64::from(len.get())),
        TypeInner::Vector { size, .. } => Some(size as i64),
        _ => None,
    }));
    found
}
