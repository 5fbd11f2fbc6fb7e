//! Gives one function's expressions and statements their shadows.

use std::collections::{HashMap, HashSet};

use naga::{Expression as E, FunctionArgument, Handle, LocalVariable, Statement as S, UnaryOperator};

use super::activity::{Activity, Root};
use super::decisions::{self, Threshold};
use super::memory::Address;
use super::shadow::{Dual, by_component, is_integer, shadow_type};
use super::{Home, Homes, atomics, builtins, operators, rounding, subgroups, words};
use crate::host::decision::DecisionKind;
use crate::host::dtype::Dtype;
use crate::shader::Unsupported;
use crate::shader::rebuild::{Builder, Expr, Original, Rebuilt, Rewrite, Value};

pub(super) struct Shadowing<'a> {
    builder: &'a Builder,
    original: Original<'a>,
    activity: &'a Activity,
    homes: &'a Homes,
    arguments: HashMap<u32, Value<'a>>,
    locals: HashMap<Handle<LocalVariable>, Handle<LocalVariable>>,
    /// By the new handle of a value, or of a pointer whose shadow is a pointer too.
    shadows: HashMap<Expr, Value<'a>>,
    /// By the new handle of a pointer into a pooled variable.
    addresses: HashMap<Expr, Address<'a>>,
    /// The new handles of what depends on data, where decisions are reported.
    data: HashSet<Expr>,
}

impl<'a> Shadowing<'a> {
    /// Shadows of arguments follow all the function's own, in their order.
    pub fn new(builder: &'a Builder, original: Original<'a>, activity: &'a Activity, homes: &'a Homes) -> Self {
        let (function, scope) = (original.function, original.handle);
        let shadow_of = |ty| shadow_type(builder, &original.module.types[ty].inner);
        let arguments = (0..)
            .zip(&function.arguments)
            .filter(|&(at, _)| activity.has(Root::Argument(scope, at)))
            .map(|(at, argument)| {
                (at, builder.argument(FunctionArgument { name: None, ty: shadow_of(argument.ty), binding: None }))
            })
            .collect();
        let locals = function
            .local_variables
            .iter()
            .filter(|&(handle, _)| activity.has(Root::Local(scope, handle)))
            .map(|(handle, local)| {
                (handle, builder.add_local(LocalVariable { name: None, ty: shadow_of(local.ty), init: None }))
            })
            .collect();
        Self {
            builder,
            original,
            activity,
            homes,
            arguments,
            locals,
            shadows: HashMap::new(),
            addresses: HashMap::new(),
            data: HashSet::new(),
        }
    }

    fn dual(&self, handle: Expr) -> Dual<'a> {
        Dual { value: self.builder.value(handle), shadow: self.shadows.get(&handle).copied() }
    }

    /// Where a pointer points in a pool, if it does.
    fn address(&self, expression: &E) -> Option<Address<'a>> {
        match *expression {
            E::GlobalVariable(global) => match self.homes.globals.get(&global)? {
                &Home::Pooled(region) => Some(Address::of(self.builder, global, region)),
                Home::Variable(_) | Home::Exact => None,
            },
            E::AccessIndex { base, index } => {
                Some(self.addresses.get(&base)?.member(&self.builder.pointee(base), index))
            }
            E::Access { base, index } => {
                Some(self.addresses.get(&base)?.element(&self.builder.pointee(base), self.builder.value(index)))
            }
            _ => None,
        }
    }

    fn loaded(&self, pointer: Expr, value: Value<'a>) -> Rebuilt<Option<Value<'a>>> {
        match self.addresses.get(&pointer) {
            Some(address) => address.load(value).map(Some),
            None => Ok(self.dual(pointer).shadow.map(Value::load)),
        }
    }

    /// The shadow of `result`, which `expression` has just given.
    fn shadow(&self, expression: E, result: Value<'a>) -> Rebuilt<Option<Value<'a>>> {
        let (builder, is_word) = (self.builder, is_integer(&result.ty()));
        let (tangent, wide) =
            (|handle| self.dual(handle).tangent(), || Dual { value: result, shadow: None }.widened().value);
        Ok(match expression {
            E::GlobalVariable(global) => match self.homes.globals[&global] {
                Home::Variable(shadow) => Some(builder.add(E::GlobalVariable(shadow))),
                Home::Pooled(_) | Home::Exact => None,
            },
            E::LocalVariable(local) => Some(builder.add(E::LocalVariable(self.locals[&local]))),
            E::FunctionArgument(at) => Some(self.arguments[&at]),
            E::Load { pointer } => self.loaded(pointer, result)?,
            E::Access { base, index } => self.dual(base).shadow.map(|shadow| shadow.element(builder.value(index))),
            E::AccessIndex { base, index } => self.dual(base).shadow.map(|shadow| shadow.member(index)),

            E::Splat { value, .. } => Some(by_component(result, |_| tangent(value))),
            E::Swizzle { vector, pattern, .. } => {
                Some(by_component(result, |at| tangent(vector).member(pattern[at as usize] as u32)))
            }
            E::Compose { components, .. } if result.size().is_some() => {
                let scalars = |dual: Dual<'a>| {
                    (0..dual.value.size().map_or(1, |size| size as u32)).map(move |at| dual.component(at).tangent())
                };
                let scalars: Vec<Value> = components.into_iter().flat_map(|part| scalars(self.dual(part))).collect();
                Some(by_component(result, |at| scalars[at as usize]))
            }
            E::Compose { components, .. } => {
                let components = components.into_iter().map(|part| tangent(part).handle).collect();
                Some(builder.add(E::Compose { ty: shadow_type(builder, &result.ty()), components }))
            }
            E::Select { condition, accept, reject } => Some(by_component(result, |at| {
                let [condition, accept, reject] =
                    [condition, accept, reject].map(|handle| self.dual(handle).component(at));
                condition.value.pick(accept.tangent(), reject.tangent())
            })),

            E::Unary { op: UnaryOperator::Negate, expr } if !is_word => Some(-tangent(expr)),
            E::Unary { op: UnaryOperator::Negate | UnaryOperator::BitwiseNot | UnaryOperator::LogicalNot, .. } => None,
            E::Binary { op, left, right } if is_word => {
                Some(words::binary(op, self.dual(left), self.dual(right), result))
            }
            E::Binary { op, left, right } => {
                operators::binary(op, self.dual(left).widened(), self.dual(right).widened(), wide())
            }
            E::Math { fun, arg, arg1, arg2, arg3 } => {
                let operands = [arg].into_iter().chain(arg1).chain(arg2).chain(arg3);
                let arguments: Vec<Dual> = operands.map(|operand| self.dual(operand).widened()).collect();
                let first = arguments[0].value;
                match is_word && is_integer(&first.ty()) {
                    true => (first.size() == result.size()).then(|| words::builtin(fun, &arguments, result)),
                    false if fun == naga::MathFunction::Pack2x16float => {
                        let shadow = Some(arguments[0].tangent() + rounding::of_narrowing(first, Dtype::F16));
                        builtins::builtin(fun, &[Dual { value: first, shadow }], result)?
                    }
                    false if fun == naga::MathFunction::Unpack2x16float && self.homes.narrows_by_hand => {
                        let shadow = builtins::builtin(fun, &arguments, result)?;
                        shadow.map(|shadow| rounding::unless_exact(shadow, rounding::of_narrowing(result, Dtype::F16)))
                    }
                    false => builtins::builtin(fun, &arguments, wide())?.map(|shadow| shadow.sized_as(result)),
                }
            }
            E::As { expr, convert, .. } if is_word || is_integer(&builder.type_of(expr)) => {
                let shadow = words::cast(self.dual(expr), result, convert.is_none());
                let is_narrowed =
                    self.homes.narrows_by_hand && convert.is_none() && result.ty().scalar() == Some(naga::Scalar::F32);
                if is_narrowed {
                    shadow.map(|shadow| rounding::unless_exact(shadow, rounding::of_bits(result)))
                } else {
                    shadow
                }
            }
            // Rounding to a narrower float is the identity.
            E::As { expr, .. } => self.dual(expr).shadow,

            E::Literal(_) | E::Constant(_) | E::ZeroValue(_) | E::Relational { .. } | E::ArrayLength(_) => None,
            // Their statements give these their shadows.
            E::CallResult(_)
            | E::AtomicResult { .. }
            | E::WorkGroupUniformLoadResult { .. }
            | E::SubgroupBallotResult
            | E::SubgroupOperationResult { .. } => None,
            E::Override(_)
            | E::ImageSample { .. }
            | E::ImageLoad { .. }
            | E::ImageQuery { .. }
            | E::Derivative { .. }
            | E::RayQueryVertexPositions { .. }
            | E::RayQueryProceedResult
            | E::RayQueryGetIntersection { .. }
            | E::CooperativeLoad { .. }
            | E::CooperativeMultiplyAdd { .. } => return Err(Unsupported::Feature),
        })
    }

    fn report(&self, comparisons: Vec<(Expr, Threshold, DecisionKind)>) {
        let Some(deciding) = &self.homes.deciding else { return };
        for comparison in comparisons {
            deciding.report(self.builder, comparison, |handle| (self.dual(handle), self.data.contains(&handle)));
        }
    }

    /// Follows a statement that was just made, and returns its result's shadow.
    fn follow(&self, statement: &S) -> Rebuilt<Option<(Expr, Value<'a>)>> {
        let builder = self.builder;
        let has_shadow = |handle| self.shadows.contains_key(&handle);
        Ok(match *statement {
            S::Store { pointer, value } => {
                self.addresses.get(&pointer).map(|address| address.store(self.dual(value))).transpose()?;
                self.dual(pointer).shadow.inspect(|shadow| shadow.store(self.dual(value).tangent()));
                None
            }
            S::Call { function, result: Some(result), .. } => {
                self.homes.results.get(&function).map(|&shadow| (result, builder.add(E::GlobalVariable(shadow)).load()))
            }
            S::Atomic { pointer, fun, value, result } if self.addresses.contains_key(&pointer) => {
                let compared = if let naga::AtomicFunction::Exchange { compare } = fun { compare } else { None };
                let (compared, old) =
                    (compared.map(|handle| self.dual(handle)), result.map(|result| builder.value(result)));
                result.zip(atomics::atomic(fun, self.addresses[&pointer], self.dual(value), compared, old)?)
            }
            S::WorkGroupUniformLoad { pointer, result } => {
                let shadow = self.loaded(pointer, builder.value(result))?;
                // The load's own last barrier came too early for the shadow.
                shadow
                    .inspect(|_| builder.push(S::ControlBarrier(naga::Barrier::WORK_GROUP)))
                    .map(|shadow| (result, shadow))
            }
            S::SubgroupGather { mode, argument, result } if has_shadow(argument) => {
                Some((result, subgroups::gather(mode, self.dual(argument))))
            }
            S::SubgroupCollectiveOperation { op, collective_op, argument, result } if has_shadow(argument) => Some((
                result,
                subgroups::collective(
                    op,
                    collective_op,
                    self.dual(argument).widened(),
                    self.dual(result).widened().value,
                )?,
            )),
            _ => None,
        })
    }
}

impl Rewrite for Shadowing<'_> {
    fn expression(&mut self, _: &Builder, old: Expr, copy: E) -> Rebuilt<Expr> {
        let mut result = self.builder.add(copy.clone());
        if self.activity.is_active(self.original, old) {
            match self.address(&copy) {
                Some(address) => self.addresses.extend([(result.handle, address)]),
                None => {
                    let (shadow, mut error) =
                        (self.shadow(copy.clone(), result)?, rounding::of_operation(&copy, result));
                    if let Some(error) = error.take_if(|_| self.homes.shakes_values) {
                        result = rounding::shaken(result, error);
                    }
                    let parts = [shadow, error];
                    self.shadows
                        .extend(parts.into_iter().flatten().reduce(|a, b| a + b).map(|shadow| (result.handle, shadow)));
                }
            }
        }
        if let Some(deciding) = &self.homes.deciding {
            self.data.extend(deciding.data.is_active(self.original, old).then_some(result.handle));
            self.report(decisions::comparisons(&copy, result.ty().scalar() == Some(naga::Scalar::F16)));
        }
        Ok(result.handle)
    }

    fn statement(&mut self, builder: &Builder, mut copy: S) -> Rebuilt<()> {
        match &mut copy {
            S::Return { value: Some(value) } => {
                let home = self.original.handle.and_then(|function| self.homes.results.get(&function));
                home.inspect(|&&home| builder.add(E::GlobalVariable(home)).store(self.dual(*value).tangent()));
            }
            S::Call { function, arguments, result } => {
                let is_data =
                    self.homes.deciding.as_ref().is_some_and(|deciding| deciding.data.has(Root::Result(*function)));
                self.data.extend(result.filter(|_| is_data));
                let active = (0..)
                    .zip(arguments.clone())
                    .filter(|&(at, _)| self.activity.has(Root::Argument(Some(*function), at)));
                arguments.extend(active.map(|(_, argument)| self.dual(argument).tangent().handle));
            }
            S::Switch { selector, cases } => {
                self.report(decisions::cases(*selector, cases));
                builder.push(copy);
                return Ok(());
            }
            // Copying these would copy all that they hold.
            S::Block(_) | S::If { .. } | S::Loop { .. } => {
                builder.push(copy);
                return Ok(());
            }
            _ => {}
        }
        builder.push(copy.clone());
        self.shadows.extend(self.follow(&copy)?);
        if let S::WorkGroupUniformLoad { pointer: from, result }
        | S::SubgroupGather { argument: from, result, .. }
        | S::SubgroupCollectiveOperation { argument: from, result, .. } = copy
            && self.data.contains(&from)
        {
            self.data.insert(result);
        }
        Ok(())
    }
}
