//! Watches one function's indices, accesses and statements.

use std::collections::{BTreeSet, HashMap};

use naga::{
    AddressSpace, ArraySize, AtomicFunction, Barrier, BinaryOperator, Expression as E, FunctionArgument, Handle,
    LocalVariable, MathFunction as M, Scalar, ScalarKind, Statement as S, TypeInner, VectorSize,
};

use super::barriers::is_storage_fence;
use super::updates::Update;
use super::values::replaced;
use super::watcher::{Path, Watcher, holds};
use super::{Access, Watch, unset};
use crate::shader::Unsupported;
use crate::shader::rebuild::{Builder, Expr, Original, Rebuilt, Rewrite, Value, part};

const BOUND: TypeInner = TypeInner::Vector { size: VectorSize::Bi, scalar: Scalar::U32 };

pub(super) struct Watching<'a> {
    watcher: &'a Watcher<'a>,
    original: Original<'a>,
    /// Each pointer argument brings its bound along, after the function's own arguments.
    bounds: HashMap<u32, Value<'a>>,
    /// By the new handle of a pointer or a value.
    paths: HashMap<Expr, Path<'a>>,
    /// The new handles of the pointers through which an update in two steps is finished.
    updates: HashMap<Expr, Update>,
    /// The local variables that may be read before they are written, and their sites.
    unset: HashMap<Handle<LocalVariable>, u32>,
}

impl<'a> Watching<'a> {
    pub fn new(watcher: &'a Watcher<'a>, original: Original<'a>) -> Rebuilt<Self> {
        let (builder, mut bounds) = (watcher.builder, HashMap::new());
        for (at, argument) in (0..).zip(&original.function.arguments) {
            match original.module.types[argument.ty].inner.pointer_space() {
                Some(AddressSpace::Function | AddressSpace::Private) => {
                    let bound = FunctionArgument { name: None, ty: builder.add_type(BOUND), binding: None };
                    bounds.insert(at, builder.argument(bound));
                }
                Some(_) => return Err(Unsupported::Unwatchable("an argument that points into shared memory")),
                None => {}
            }
        }
        let mut unset = HashMap::new();
        for local in if watcher.rules.zeroes_variables { BTreeSet::new() } else { unset::locals(original) } {
            let site = watcher.site(Watch::Variable, &Path::default());
            unset::fill(builder.add(E::LocalVariable(local)), watcher.undefined_value(site).0);
            unset.insert(local, site);
        }
        Ok(Self { watcher, original, bounds, paths: HashMap::new(), updates: HashMap::new(), unset })
    }

    fn path(&self, pointer: Expr) -> Path<'a> {
        self.paths.get(&pointer).cloned().unwrap_or_default()
    }

    fn is_pointer(&self, handle: Expr) -> bool {
        self.watcher.builder.type_of(handle).pointer_space().is_some()
    }

    /// `None` for a struct.
    fn length(&self, base: Expr) -> Option<Value<'a>> {
        let builder = self.watcher.builder;
        match builder.pointee(base) {
            TypeInner::Vector { size, .. } | TypeInner::Matrix { columns: size, .. } => Some(builder.word(size as u32)),
            TypeInner::Array { size: ArraySize::Constant(len), .. } => Some(builder.word(len.get())),
            TypeInner::Array { .. } => Some(builder.add(E::ArrayLength(base))),
            _ => None,
        }
    }

    /// The size of the vector that `base` points at, if an access to one of its components counts for all.
    fn whole_vector(&self, base: Expr) -> Option<VectorSize> {
        let TypeInner::Vector { size, .. } = self.watcher.builder.pointee(base) else { return None };
        (self.watcher.rules.writes_whole_vectors && self.path(base).shared.is_some()).then_some(size)
    }

    /// What the shader goes on with, in place of a `power` whose base may be negative.
    fn defined_power(&self, base: Value<'a>, power: Value<'a>) -> Rebuilt<Value<'a>> {
        let (watcher, builder) = (self.watcher, self.watcher.builder);
        let is_negative = base.below(builder.add(E::ZeroValue(builder.named_type_of(base.handle))));
        let any = || builder.add(E::Relational { fun: naga::RelationalFunction::Any, argument: is_negative.handle });
        let site = watcher.flag(
            Watch::NegativeBase,
            &Path::default(),
            Some(if base.size().is_some() { any() } else { is_negative }),
        );
        let (values, keeps) = watcher.undefined_value(site);
        Ok(is_negative.pick(replaced(power, keeps, values)?, power))
    }

    fn note_atomic(&self, pointer: Expr) {
        let builder = self.watcher.builder;
        let is_in_storage = matches!(builder.type_of(pointer).pointer_space(), Some(AddressSpace::Storage { .. }));
        if is_in_storage && matches!(builder.pointee(pointer), TypeInner::Atomic(_)) {
            self.watcher.draw_ticket();
        }
    }

    fn element(&self, base: Expr, index: Value<'a>) -> Path<'a> {
        let (builder, path) = (self.watcher.builder, self.path(base));
        let stride = part(builder, &builder.pointee(base), 1).map_or(0, |(_, stride)| stride);
        let own = self.length(base).map(|length| builder.compose(BOUND, &[index, length]));
        let component = self.whole_vector(base).map(|size| (index, size));
        Path {
            shared: path
                .shared
                .map(|(memory, offset)| (memory, if component.is_some() { offset } else { offset + index * stride })),
            bound: path.bound.zip(own).map(|(outer, own)| holds(outer).pick(own, outer)).or(own),
            component,
            ..path
        }
    }

    fn member(&self, base: Expr, index: u32) -> Path<'a> {
        let (builder, path) = (self.watcher.builder, self.path(base));
        let ty = builder.pointee(base);
        if index > 0 && matches!(ty, TypeInner::Array { size: ArraySize::Dynamic, .. }) {
            return self.element(base, builder.word(index));
        }
        if let Some(size) = self.whole_vector(base) {
            return Path { component: Some((builder.word(index), size)), ..path };
        }
        let within = part(builder, &ty, index).map_or(0, |(_, offset)| offset);
        Path { shared: path.shared.map(|(memory, offset)| (memory, offset + within)), ..path }
    }

    /// A driver folds `0 * x` to zero where it can see the zero, and another does not.
    fn hide_zeros(&self, expression: &mut E) {
        let factors = match expression {
            E::Binary { op: BinaryOperator::Multiply, left, right } => vec![left, right],
            E::Math { fun: M::Fma | M::Dot, arg, arg1: Some(other), .. } => vec![arg, other],
            E::Math { fun: M::Mix, arg2: Some(share), .. } => vec![share],
            _ => return,
        };
        let builder = self.watcher.builder;
        for factor in factors {
            if let TypeInner::Scalar(scalar) | TypeInner::Vector { scalar, .. } = builder.type_of(*factor)
                && scalar.kind == ScalarKind::Float
            {
                let zero = self.watcher.library.call(builder, "opaque_zero", &[]).convert(scalar);
                *factor = (builder.value(*factor) - zero).handle;
            }
        }
    }

    fn write(&self, pointer: Expr, value: Expr, update: Option<Update>) {
        let (builder, path) = (self.watcher.builder, self.path(pointer));
        self.watcher.check_bound(Watch::WriteIndex, &path);
        let (access, value) = match update {
            Some(Update::Computed) => (Access::Update, self.watcher.library.call(builder, "own_mark", &[])),
            Some(Update::Decided) => (Access::Update, builder.value(value)),
            None if path.component.is_some() => (Access::WriteComponent, builder.value(value)),
            None => (Access::Write, builder.value(value)),
        };
        self.watcher.check_order(&path, builder.value(pointer), value, access);
    }
}

impl Rewrite for Watching<'_> {
    fn expression(&mut self, _: &Builder, old: Expr, mut copy: E) -> Rebuilt<Expr> {
        let (watcher, builder, function) = (self.watcher, self.watcher.builder, self.original.function);
        self.hide_zeros(&mut copy);
        let named = |name: &Option<String>| Path { name: name.clone(), ..Path::default() };
        let path = match &mut copy {
            &mut E::GlobalVariable(global) => Some(watcher.path_of(global)),
            &mut E::LocalVariable(local) => {
                Some(Path { unset: self.unset.get(&local).copied(), ..named(&function.local_variables[local].name) })
            }
            &mut E::FunctionArgument(at) => {
                Some(Path { bound: self.bounds.get(&at).copied(), ..named(&function.arguments[at as usize].name) })
            }
            &mut E::Constant(constant) => Some(named(&self.original.module.constants[constant].name)),
            &mut E::AccessIndex { base, index } => Some(self.member(base, index)),
            E::Access { base, index } => {
                let (given, length) = (builder.value(*index).convert(Scalar::U32), self.length(*base));
                // So that a stray read gives the last element on every device.
                *index = length.map_or(given, |length| given.min(length - 1)).handle;
                Some(self.element(*base, given))
            }
            _ => None,
        };
        let mut result = builder.add(copy.clone());
        if let E::Load { pointer } = copy {
            let path = self.path(pointer);
            watcher.check_written(&path, || result);
            watcher.check_order(&path, builder.value(pointer), result, Access::Read);
            self.note_atomic(pointer);
            result = watcher.bounded(&path, result)?;
        } else if let E::Math { fun: M::Pow, arg, .. } = copy {
            result = self.defined_power(builder.value(arg), result)?;
        }
        self.updates
            .extend(watcher.updates.writes.get(&(self.original.handle, old)).map(|&update| (result.handle, update)));
        let path = match path {
            Some(path) if self.is_pointer(result.handle) => path,
            Some(path) => {
                result = watcher.bounded(&path, result)?;
                named(&function.named_expressions.get(&old).cloned().or(path.name))
            }
            None => named(&function.named_expressions.get(&old).cloned()),
        };
        self.paths.insert(result.handle, path);
        Ok(result.handle)
    }

    fn statement(&mut self, _: &Builder, mut copy: S) -> Rebuilt<()> {
        let (watcher, builder) = (self.watcher, self.watcher.builder);
        let is_users = match copy {
            // A variable without a name is naga's own, for `&&` and `||`.
            S::Store { pointer, .. } => self.path(pointer).name.is_some() || self.path(pointer).global.is_some(),
            S::Atomic { .. } | S::Call { .. } | S::Return { value: Some(_) } => true,
            _ => false,
        };
        let site = if is_users { watcher.flag(Watch::Statement, &Path::default(), None) } else { 0 };
        match copy {
            S::Store { pointer, value } => {
                self.write(pointer, value, self.updates.get(&pointer).copied());
                if let Some(bound) = self.path(pointer).bound {
                    builder.when(holds(bound), || builder.push(copy));
                    return Ok(());
                }
            }
            S::Atomic { pointer, value, fun, result } => {
                if result.is_some() || !matches!(fun, AtomicFunction::Exchange { .. }) {
                    watcher.check_written(&self.path(pointer), || builder.value(pointer).load());
                }
                let is_exchange = matches!(fun, AtomicFunction::Exchange { .. });
                self.write(pointer, value, self.updates.get(&pointer).copied().filter(|_| is_exchange));
                self.note_atomic(pointer);
            }
            // It loads between two barriers, where nothing can race with it.
            S::WorkGroupUniformLoad { pointer, .. } => {
                watcher.check_bound(Watch::SharedIndex, &self.path(pointer));
                watcher.pass_barrier(Barrier::WORK_GROUP, copy);
                return Ok(());
            }
            S::ControlBarrier(kinds) => {
                watcher.pass_barrier(kinds, copy);
                return Ok(());
            }
            S::MemoryBarrier(kinds) if is_storage_fence(kinds) => watcher.pass_fence(),
            S::Call { function, ref mut arguments, .. } => {
                let unbounded = || builder.compose(BOUND, &[builder.word(0), builder.word(1)]);
                let pointers = arguments.clone().into_iter().filter(|&argument| self.is_pointer(argument));
                arguments.extend(pointers.map(|pointer| self.path(pointer).bound.unwrap_or_else(unbounded).handle));
                watcher.call(function, copy, site);
                return Ok(());
            }
            _ => {}
        }
        builder.push(copy);
        Ok(())
    }
}
