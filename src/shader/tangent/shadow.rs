//! The shape of shadows.
//!
//! A float's shadow is an f32, whatever its own width. An integer's is a pair, for the floats that its low
//! and high halves may hold. A vector of integers has a matrix of such pairs, so that indexing works alike.

use naga::proc::Layouter;
use naga::{Handle, Module, Scalar, ScalarKind, StructMember, Type, TypeInner, VectorSize};

use super::rounding::jittered_sum;
use crate::shader::rebuild::{Builder, Value};

pub(super) const PAIR: TypeInner = TypeInner::Vector { size: VectorSize::Bi, scalar: Scalar::F32 };

pub(super) fn is_integer(ty: &TypeInner) -> bool {
    matches!(ty.scalar_kind(), Some(ScalarKind::Uint | ScalarKind::Sint))
}

pub(super) fn shadow_type(builder: &Builder, ty: &TypeInner) -> Handle<Type> {
    let of = |handle: Handle<Type>| shadow_type(builder, &builder.edit(|module| module.types[handle].inner.clone()));
    let layout = |handle: Handle<Type>| {
        builder.edit(|module| {
            let mut layouter = Layouter::default();
            layouter.update(module.to_ctx()).ok().map(|()| layouter[handle])
        })
    };
    let scalar = Scalar::F32;
    builder.add_type(match *ty {
        TypeInner::Scalar(_) if is_integer(ty) => PAIR,
        TypeInner::Vector { size, .. } if is_integer(ty) => {
            TypeInner::Matrix { columns: size, rows: VectorSize::Bi, scalar }
        }
        TypeInner::Vector { size, .. } => TypeInner::Vector { size, scalar },
        TypeInner::Matrix { columns, rows, .. } => TypeInner::Matrix { columns, rows, scalar },
        TypeInner::Pointer { base, space } => TypeInner::Pointer { base: of(base), space },
        TypeInner::Array { base, size, .. } => {
            let base = of(base);
            TypeInner::Array { base, size, stride: layout(base).map_or(0, |layout| layout.to_stride()) }
        }
        TypeInner::Struct { ref members, .. } => {
            let mut end = 0_u32;
            let member = |member: &StructMember| {
                let ty = of(member.ty);
                let offset = layout(ty).map_or(0, |layout| layout.alignment.round_up(end));
                end = offset.saturating_add(layout(ty).map_or(0, |layout| layout.size));
                StructMember { name: member.name.clone(), ty, binding: None, offset }
            };
            let members = members.iter().map(member).collect();
            TypeInner::Struct { members, span: end.next_multiple_of(16) }
        }
        _ => TypeInner::Scalar(scalar),
    })
}

pub(super) fn has_atomics(module: &Module, ty: Handle<Type>) -> bool {
    match &module.types[ty].inner {
        TypeInner::Array { base, .. } => has_atomics(module, *base),
        TypeInner::Struct { members, .. } => members.iter().any(|member| has_atomics(module, member.ty)),
        other => matches!(other, TypeInner::Atomic(_)),
    }
}

/// A value with its shadow, or with none if that is surely zero.
#[derive(Clone, Copy)]
pub(super) struct Dual<'b> {
    pub value: Value<'b>,
    pub shadow: Option<Value<'b>>,
}

impl<'b> Dual<'b> {
    /// The shadow, written out even if it is zero.
    pub fn tangent(self) -> Value<'b> {
        let builder = self.value.builder;
        self.shadow.unwrap_or_else(|| builder.add(naga::Expression::ZeroValue(shadow_type(builder, &self.value.ty()))))
    }

    pub fn member(self, index: u32) -> Self {
        Self { value: self.value.member(index), shadow: self.shadow.map(|shadow| shadow.member(index)) }
    }

    /// One component of a vector. A scalar stands for all.
    pub fn component(self, index: u32) -> Self {
        if self.value.size().is_some() { self.member(index) } else { self }
    }

    /// The value as f32, in which rules compute.
    pub fn widened(self) -> Self {
        let is_float = self.value.ty().scalar_kind() == Some(ScalarKind::Float);
        Self { value: if is_float { self.value.convert(Scalar::F32) } else { self.value }, ..self }
    }

    /// The shadow times `slope`, where there is one.
    pub fn times(self, slope: impl FnOnce() -> Value<'b>) -> Option<Value<'b>> {
        self.shadow.map(|shadow| scaled(shadow, slope()))
    }
}

/// A product in which zero beats infinity: what does not move has no effect, however steep the way.
pub(super) fn scaled<'b>(shadow: Value<'b>, slope: Value<'b>) -> Value<'b> {
    let (shadow, slope) = (shadow.sized_as(slope), slope.sized_as(shadow));
    (shadow.equals(0.0) | slope.equals(0.0)).pick(0.0, shadow * slope)
}

pub(super) fn sum<'b>(terms: impl IntoIterator<Item = Option<Value<'b>>>) -> Option<Value<'b>> {
    terms.into_iter().flatten().reduce(jittered_sum)
}

/// The shadow of a scalar or a vector, from that of each component.
pub(super) fn by_component<'b>(result: Value<'b>, mut shadow: impl FnMut(u32) -> Value<'b>) -> Value<'b> {
    let Some(size) = result.size() else { return shadow(0) };
    let components = (0..size as u32).map(|index| shadow(index).handle).collect();
    result.builder.add(naga::Expression::Compose { ty: shadow_type(result.builder, &result.ty()), components })
}
