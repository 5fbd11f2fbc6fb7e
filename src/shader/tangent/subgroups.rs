//! The rules of the subgroup operations.

use naga::{CollectiveOperation, Expression as E, GatherMode, Statement, SubgroupOperation as Op};

use super::shadow::{Dual, by_component, is_integer};
use crate::shader::Unsupported;
use crate::shader::rebuild::{Rebuilt, Value};

fn exchanged<'b>(argument: Value<'b>, statement: impl FnOnce(naga::Handle<E>) -> Statement) -> Value<'b> {
    let builder = argument.builder;
    let result = builder.append(E::SubgroupOperationResult { ty: builder.add_type(argument.ty()) });
    builder.push(statement(result));
    builder.value(result)
}

/// A shadow travels with its value.
pub(super) fn gather(mode: GatherMode, argument: Dual) -> Value {
    let moved =
        |shadow| exchanged(shadow, |result| Statement::SubgroupGather { mode, argument: shadow.handle, result });
    if is_integer(&argument.value.ty()) {
        by_component(argument.value, |at| moved(argument.component(at).tangent()))
    } else {
        moved(argument.tangent())
    }
}

/// `argument` and `result` are widened to f32.
pub(super) fn collective<'b>(
    op: Op,
    collective_op: CollectiveOperation,
    argument: Dual<'b>,
    result: Value<'b>,
) -> Rebuilt<Value<'b>> {
    let over = |op, terms: Value<'b>| {
        exchanged(terms, |result| Statement::SubgroupCollectiveOperation {
            op,
            collective_op,
            argument: terms.handle,
            result,
        })
    };
    let (x, dx) = (argument.value, argument.tangent());
    match op {
        _ if is_integer(&x.ty()) => Err(Unsupported::Operation("subgroup reduction of a float's bits")),
        Op::Add => Ok(over(Op::Add, dx)),
        // Of those that tie, the one that moves that way wins.
        Op::Min => Ok(over(op, x.equals(result).pick(dx, f32::MAX))),
        Op::Max => Ok(over(op, x.equals(result).pick(dx, f32::MIN))),
        Op::Mul => {
            // With one zero among the factors only its own tangent counts, and with two none does.
            let is_zero = x.equals(0.0);
            let (zeros, others) = (over(Op::Add, is_zero.pick(1.0, 0.0)), over(Op::Mul, is_zero.pick(1.0, x)));
            let (shares, of_zero) = (over(Op::Add, is_zero.pick(0.0, dx / x)), over(Op::Add, is_zero.pick(dx, 0.0)));
            Ok(others * zeros.equals(0.0).pick(shares, zeros.equals(1.0).pick(of_zero, 0.0)))
        }
        Op::All | Op::Any | Op::And | Op::Or | Op::Xor => Err(Unsupported::Operation("logical subgroup operation")),
    }
}
