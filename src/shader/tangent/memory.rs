//! Shadows in a pool: a flat array of slots, in which each variable has a region.
//!
//! A slot belongs to two or four bytes of the variable, whatever type a pass views them as. Slots hold the
//! tangents of floats, with their signs.

use naga::{AddressSpace, ArraySize, Expression as E, GlobalVariable, Handle, Scalar, ScalarKind, TypeInner};

use super::shadow::{Dual, is_integer, shadow_type};
use super::words::{pair, signed};
use crate::shader::dials;
use crate::shader::rebuild::{Builder, Rebuilt, Value, part, part_count};

#[derive(Clone, Copy)]
pub(super) struct Pool {
    pub variable: Handle<GlobalVariable>,
    /// Its slots are then the bits of floats.
    is_atomic: bool,
}

impl Pool {
    pub fn new(builder: &Builder, space: AddressSpace, size: ArraySize, is_atomic: bool) -> Self {
        let base =
            builder.add_type(if is_atomic { TypeInner::Atomic(Scalar::U32) } else { TypeInner::Scalar(Scalar::F32) });
        Self {
            variable: builder.add_global(
                "shadows",
                space,
                builder.add_type(TypeInner::Array { base, size, stride: 4 }),
            ),
            is_atomic,
        }
    }
}

/// A variable's part of a pool.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub pool: Pool,
    pub slot_bytes: u32,
    /// The variable's size, if the pool is its own. Otherwise the dials say where its slots are.
    pub bytes: Option<u32>,
}

/// What stands for a pointer into a pooled variable.
#[derive(Clone, Copy)]
pub(super) struct Address<'b> {
    region: Region,
    /// The region's first slot, and the bytes that it stands for.
    start: Value<'b>,
    bytes: Value<'b>,
    /// In bytes, from the start of the variable.
    offset: Value<'b>,
}

impl<'b> Address<'b> {
    pub fn of(builder: &'b Builder, variable: Handle<GlobalVariable>, region: Region) -> Self {
        let [start, bytes] = region
            .bytes
            .map_or_else(|| dials::shadows(builder, variable), |bytes| [0, bytes].map(|word| builder.word(word)));
        Self { region, start, bytes, offset: builder.word(0) }
    }

    fn builder(self) -> &'b Builder {
        self.offset.builder
    }

    /// `ty` is what this address points at.
    pub fn member(self, ty: &TypeInner, index: u32) -> Self {
        let offset = part(self.builder(), ty, index).map_or(0, |(_, offset)| offset);
        Self { offset: self.offset + self.bytes.min(offset), ..self }
    }

    /// An index is capped just past the end, so that its product cannot wrap round into the region.
    pub fn element(self, ty: &TypeInner, index: Value<'b>) -> Self {
        let stride = part(self.builder(), ty, 1).map_or(1, |(_, stride)| stride);
        Self { offset: self.offset + index.convert(Scalar::U32).min(self.bytes / stride + 1) * stride, ..self }
    }

    pub fn is_inside(self) -> Value<'b> {
        self.offset.below(self.bytes)
    }

    /// The slot of a word's half, or of a half by itself. The low half of a word has none where slots are words.
    /// Out of bounds it is the region's first.
    pub fn slot(self, half: u32) -> Option<Value<'b>> {
        let (start, slot_bytes) = (self.start, self.region.slot_bytes);
        let slot = self.is_inside().pick((self.offset + 2 * half) / slot_bytes + start, start);
        (half == 1 || slot_bytes == 2)
            .then(|| self.builder().add(E::GlobalVariable(self.region.pool.variable)).element(slot))
    }

    fn read(self, half: u32) -> Value<'b> {
        let Some(slot) = self.slot(half) else { return self.builder().float(0.0) };
        self.is_inside()
            .pick(if self.region.pool.is_atomic { slot.load().bitcast(ScalarKind::Float) } else { slot.load() }, 0.0)
    }

    pub fn write(self, half: u32, tangent: Value<'b>) {
        if let Some(slot) = self.slot(half) {
            let stored = if self.region.pool.is_atomic { tangent.bitcast(ScalarKind::Uint) } else { tangent };
            self.builder().when(self.is_inside(), || slot.store(stored));
        }
    }

    /// The shadow of `value`, which was just loaded from here.
    pub fn load(self, value: Value<'b>) -> Rebuilt<Value<'b>> {
        let ty = value.ty();
        let Some(count) = part_count(&ty)? else {
            return Ok(match ty.scalar() {
                Some(Scalar::F16) => self.read(0),
                _ if is_integer(&ty) => signed(pair(self.read(0), self.read(1)), value),
                _ => self.read(1),
            });
        };
        let components =
            (0..count).map(|at| Ok(self.member(&ty, at).load(value.member(at))?.handle)).collect::<Rebuilt<_>>()?;
        Ok(self.builder().add(E::Compose { ty: shadow_type(self.builder(), &ty), components }))
    }

    pub fn store(self, stored: Dual<'b>) -> Rebuilt<()> {
        let ty = stored.value.ty();
        match (part_count(&ty)?, ty.scalar()) {
            (Some(count), _) => (0..count).try_for_each(|at| self.member(&ty, at).store(stored.member(at)))?,
            (None, Some(Scalar::F16)) => self.write(0, stored.tangent()),
            (None, _) if is_integer(&ty) => {
                let tangents = signed(stored.tangent(), stored.value);
                (0..2).for_each(|half| self.write(half, tangents.member(half)));
            }
            (None, _) => self.write(1, stored.tangent()),
        }
        Ok(())
    }
}
