//! Atomic operations on floats, and on words that hold them.
//!
//! A value and its shadow cannot change in one step. So each operation adds its *change* of the tangent to
//! the shadow, which gives the same total in any order.

use naga::{
    AtomicFunction as A, Block, Expression as E, LocalVariable, PredeclaredType, Scalar, ScalarKind, Statement,
    TypeInner,
};

use super::memory::Address;
use super::shadow::{Dual, is_integer, shadow_type};
use super::words::{masked, pair, signed};
use crate::shader::Unsupported;
use crate::shader::rebuild::{Rebuilt, Value};

/// Follows an atomic operation that was just made, and returns the shadow of its `result`.
pub(super) fn atomic<'b>(
    fun: A,
    address: Address<'b>,
    operand: Dual<'b>,
    compared: Option<Dual<'b>>,
    result: Option<Value<'b>>,
) -> Rebuilt<Option<Value<'b>>> {
    let builder = operand.value.builder;
    let is_word = is_integer(&operand.value.ty());
    let tangents = |dual: Dual<'b>| {
        if is_word { signed(dual.tangent(), dual.value) } else { pair(builder.float(0.0), dual.tangent()) }
    };
    let old = result.map(|result| if compared.is_some() { result.member(0) } else { result });
    let old_shadow = old.map(|old| address.load(old)).transpose()?;
    match (fun, compared.zip(result)) {
        (A::Exchange { .. }, Some((compared, result))) => {
            builder.when(result.member(1), || add(address, tangents(operand) - tangents(compared)));
            let components = vec![old_shadow.expect("it has a result").handle, builder.float(0.0).handle];
            return Ok(Some(builder.add(E::Compose { ty: shadow_type(builder, &result.ty()), components })));
        }
        (A::Exchange { .. }, None) => address.store(operand)?,
        (A::Add | A::InclusiveOr, _) => add(address, tangents(operand)),
        (A::Subtract, _) => add(address, -tangents(operand)),
        (A::And, _) => {
            let kept = masked(pair(builder.float(1.0), builder.float(1.0)), operand.value);
            (0..2).for_each(|half| {
                builder.when(kept.member(half).equals(0.0), || address.write(half, builder.float(0.0)))
            });
        }
        // Who wins is not known until all have run.
        (A::Min | A::Max, _) => return Err(Unsupported::Operation("`atomicMin` or `atomicMax` of a float's bits")),
        (A::ExclusiveOr, _) => return Err(Unsupported::Operation("`atomicXor` of a float's bits")),
    }
    Ok(old_shadow)
}

/// Adds a pair of tangents to a word's slots, by compare-exchange.
fn add<'b>(address: Address<'b>, change: Value<'b>) {
    let builder = change.builder;
    let outcome = builder
        .edit(|module| module.generate_predeclared_type(PredeclaredType::AtomicCompareExchangeWeakResult(Scalar::U32)));
    for (slot, change) in (0..2).filter_map(|half| Some((address.slot(half)?, change.member(half)))) {
        builder.when(change.binary(naga::BinaryOperator::NotEqual, 0.0) & address.is_inside(), || {
            let ty = builder.add_type(TypeInner::Scalar(Scalar::U32));
            let seen = builder.add(E::LocalVariable(builder.add_local(LocalVariable { name: None, ty, init: None })));
            seen.store(slot.load());
            let attempt = || {
                let old = seen.load();
                let new = (old.bitcast(ScalarKind::Float) + change).bitcast(ScalarKind::Uint);
                let result = builder.append(E::AtomicResult { ty: outcome, comparison: true });
                let fun = A::Exchange { compare: Some(old.handle) };
                builder.push(Statement::Atomic { pointer: slot.handle, fun, value: new.handle, result: Some(result) });
                builder.when(builder.value(result).member(1), || builder.push(Statement::Break));
                seen.store(builder.value(result).member(0));
            };
            builder.push(Statement::Loop { body: builder.block(attempt).0, continuing: Block::new(), break_if: None });
        });
    }
}
