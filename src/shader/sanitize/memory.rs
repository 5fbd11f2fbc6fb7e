//! Finds the memory in which a shader could race: whatever it writes that other invocations see.

use naga::{AddressSpace, Expression as E, GlobalVariable, Handle, Module, Statement as S, TypeInner, VectorSize};

use super::{View, Views};
use crate::shader::rebuild::{Expr, Original, statements};
use crate::shader::sanitize::Rules;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    Buffer(usize),
    Workgroup {
        variable: Handle<GlobalVariable>,
        bytes: u32,
    },
    /// No memory of the shader's: a word for each of its so many barriers, in each workgroup.
    Barriers(u32),
}

#[derive(Debug, Clone)]
pub(super) struct Memory {
    pub home: Home,
    /// The bytes of a slot: the most that no access takes only a part of.
    pub granule: u32,
    pub is_read: bool,
    is_written: bool,
    /// Atomics can race only with the plain accesses of another variable, and with updates in two steps.
    pub has_plain_access: bool,
    pub is_coherent: bool,
}

impl Memory {
    pub fn new(home: Home) -> Self {
        Self { home, granule: u32::MAX, is_read: false, is_written: false, has_plain_access: false, is_coherent: true }
    }

    pub fn is_buffer(&self) -> bool {
        matches!(self.home, Home::Buffer(_))
    }
}

impl Home {
    pub fn of(module: &Module, views: &Views, variable: Handle<GlobalVariable>) -> Option<Self> {
        let global = &module.global_variables[variable];
        match (global.space, views.get(&variable)) {
            (AddressSpace::WorkGroup, _) => {
                Some(Self::Workgroup { variable, bytes: module.types[global.ty].inner.size(module.to_ctx()) })
            }
            (AddressSpace::Storage { .. }, Some(&View::Of { buffer, .. })) => Some(Self::Buffer(buffer)),
            _ => None,
        }
    }
}

fn granule(module: &Module, ty: &TypeInner) -> u32 {
    match *ty {
        TypeInner::Vector { size: VectorSize::Tri, scalar } => scalar.width.into(),
        TypeInner::Matrix { rows, scalar, .. } => granule(module, &TypeInner::Vector { size: rows, scalar }),
        TypeInner::Array { base, .. } => granule(module, &module.types[base].inner),
        TypeInner::Struct { ref members, .. } => {
            members.iter().map(|member| granule(module, &module.types[member.ty].inner)).min().unwrap_or(4)
        }
        _ => ty.size(module.to_ctx()),
    }
}

/// Each pointer that a function goes through, with whether that writes.
fn accesses(function: Original) -> Vec<(Expr, bool)> {
    let loads = function.function.expressions.iter().filter_map(|(_, expression)| match *expression {
        E::Load { pointer } => Some((pointer, false)),
        _ => None,
    });
    let stores = statements(&function.function.body).into_iter().filter_map(|statement| match *statement {
        S::Store { pointer, .. } | S::Atomic { pointer, .. } => Some((pointer, true)),
        _ => None,
    });
    loads.chain(stores).collect()
}

/// The pointer to the vector, if `pointer` is to one of its components.
fn vector_around(function: Original, pointer: Expr) -> Option<Expr> {
    let (E::Access { base, .. } | E::AccessIndex { base, .. }) = function.function.expressions[pointer] else {
        return None;
    };
    let whole = function.type_of(base).pointer_base_type()?;
    matches!(whole.inner_with(&function.module.types), TypeInner::Vector { .. }).then_some(base)
}

/// All memory that is written, with or without atomics.
pub(super) fn written_memory(functions: &[Original], views: &Views, rules: Rules) -> Vec<Memory> {
    let mut memories: Vec<Memory> = Vec::new();
    for (function, (pointer, writes)) in
        functions.iter().flat_map(|&function| accesses(function).into_iter().map(move |access| (function, access)))
    {
        let (module, &E::GlobalVariable(variable)) = (function.module, function.root(pointer)) else { continue };
        let pointer = vector_around(function, pointer).filter(|_| rules.writes_whole_vectors).unwrap_or(pointer);
        let (Some(home), Some(pointee)) =
            (Home::of(module, views, variable), function.type_of(pointer).pointer_base_type())
        else {
            continue;
        };
        let at = memories.iter().position(|memory| memory.home == home).unwrap_or_else(|| {
            memories.push(Memory::new(home));
            memories.len() - 1
        });
        let (memory, pointee) = (&mut memories[at], pointee.inner_with(&module.types));
        memory.granule = memory.granule.min(granule(module, pointee));
        memory.is_coherent &= !module.global_variables[variable].memory_decorations.is_empty();
        memory.has_plain_access |= !matches!(pointee, TypeInner::Atomic(_));
        *(if writes { &mut memory.is_written } else { &mut memory.is_read }) = true;
    }
    memories.retain(|memory| memory.is_written);
    memories
}
