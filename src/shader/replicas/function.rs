//! Redirects one function's accesses to its replica's own copies.

use naga::{ArraySize, Expression as E, GlobalVariable, Handle, Scalar, TypeInner};

use super::{Form, Target};
use crate::shader::dials;
use crate::shader::rebuild::{Builder, Expr, Original, Rebuilt, Rewrite};

/// What an old expression points at.
#[derive(Clone, Copy)]
enum Reach {
    Elsewhere,
    Wrapper(Own),
    Copy(Own),
    WithinCopy,
}

/// Where a replica's elements begin, and how many they are.
#[derive(Clone, Copy)]
struct Own {
    first: Expr,
    len: Expr,
}

pub(super) struct Redirect<'a> {
    original: Original<'a>,
    targets: &'a [Target],
    replica: Expr,
    reaches: Vec<Reach>,
}

impl<'a> Redirect<'a> {
    pub fn new(
        builder: &Builder,
        original: Original<'a>,
        targets: &'a [Target],
        replica: Handle<GlobalVariable>,
    ) -> Self {
        let replica = builder.add(E::GlobalVariable(replica)).load().handle;
        Self { original, targets, replica, reaches: vec![Reach::Elsewhere; original.function.expressions.len()] }
    }

    /// The last index of the vector, matrix or array that `old` points at.
    fn last_index(&self, old: Expr) -> u32 {
        let pointee = match *self.original.type_of(old) {
            TypeInner::Pointer { base, .. } => &self.original.module.types[base].inner,
            ref value_pointer => value_pointer,
        };
        match *pointee {
            TypeInner::Vector { size, .. }
            | TypeInner::ValuePointer { size: Some(size), .. }
            | TypeInner::Matrix { columns: size, .. } => size as u32 - 1,
            TypeInner::Array { size: ArraySize::Constant(len), .. } => len.get() - 1,
            _ => 0,
        }
    }

    fn own_copy(&self, builder: &Builder, target: &Target) -> (Expr, Reach) {
        let (copies, [stride, len]) =
            (builder.add(E::GlobalVariable(target.variable)), dials::replicas(builder, target.variable));
        let first = builder.value(self.replica) * stride;
        let own = Own { first: first.handle, len: len.handle };
        match target.form {
            Form::Array => (copies.handle, Reach::Copy(own)),
            Form::WrappedArray => (copies.handle, Reach::Wrapper(own)),
            Form::Single => (copies.element(first).handle, Reach::WithinCopy),
        }
    }

    /// `copy` goes on from the pointer that was `old_base`.
    fn within(&self, builder: &Builder, old_base: Expr, copy: E) -> (Expr, Reach) {
        let unsigned = |index| builder.value(index).convert(Scalar::U32);
        let element = |base, index, Own { first, len }| {
            builder.value(base).element(unsigned(index).min(builder.value(len)) + builder.value(first))
        };
        let new = match (copy, self.reaches[old_base.index()]) {
            (copy, Reach::Elsewhere) => return (builder.add(copy).handle, Reach::Elsewhere),
            (E::AccessIndex { base, .. }, Reach::Wrapper(own)) => return (base, Reach::Copy(own)),
            (E::ArrayLength(_), Reach::Copy(own)) => return (own.len, Reach::Elsewhere),
            (E::AccessIndex { base, index }, Reach::Copy(own)) => element(base, builder.word(index).handle, own),
            (E::Access { base, index }, Reach::Copy(own)) => element(base, index, own),
            (E::Access { base, index }, _) => {
                builder.value(base).element(unsigned(index).min(self.last_index(old_base)))
            }
            (copy, _) => builder.add(copy),
        };
        (new.handle, Reach::WithinCopy)
    }
}

impl Rewrite for Redirect<'_> {
    fn expression(&mut self, builder: &Builder, old: Expr, copy: E) -> Rebuilt<Expr> {
        let target = self.targets.iter().find(|target| copy == E::GlobalVariable(target.variable));
        let (new, reach) = match (target, &self.original.function.expressions[old]) {
            (Some(target), _) => self.own_copy(builder, target),
            (_, &(E::Access { base, .. } | E::AccessIndex { base, .. } | E::ArrayLength(base))) => {
                self.within(builder, base, copy)
            }
            _ => (builder.add(copy).handle, Reach::Elsewhere),
        };
        self.reaches[old.index()] = reach;
        Ok(new)
    }
}
