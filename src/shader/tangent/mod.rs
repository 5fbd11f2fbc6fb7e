//! Forward-mode differentiation of a compute shader: every value that depends on an input gains a
//! *shadow*, its derivative along one direction.
//!
//! The same shadows measure rounding. With all tangents zero and the dials set, each operation adds a share of its own
//! error, so that a result's shadow is a sample of that result's error. Where that share goes to the value instead, the
//! tangents show how much they owe to the rounding of the values.
//!
//! Control flow follows the values. Shadows of storage lie in one further buffer, the pool, so that they
//! last from pass to pass and cost one binding.

mod activity;
mod atomics;
mod builtins;
mod decisions;
mod function;
mod memory;
mod operators;
mod rounding;
mod shadow;
mod subgroups;
mod words;

use std::collections::HashMap;

use naga::{AddressSpace, ArraySize, Function, GlobalVariable, Handle, Module, Scalar, StorageAccess, TypeInner};

pub(crate) use self::activity::Activity;
use self::activity::Root;
use self::decisions::Deciding;
pub(crate) use self::decisions::{NEAREST, Site, may_decide};
use self::function::Shadowing;
use self::memory::{Pool, Region};
use self::shadow::{has_atomics, shadow_type};
use super::rebuild::{Builder, Original, Rebuilt, rebuild};
use super::source::validate;
use super::{Unsupported, dials};
use crate::error::with_causes;
use crate::shader::rebuild::Library;

/// Where a variable's shadow is.
#[derive(Clone, Copy)]
enum Home {
    /// In a variable of its own shape.
    Variable(Handle<GlobalVariable>),
    Pooled(Region),
    /// It holds given floats, so what is computed from them rounds, but they have no shadows themselves.
    Exact,
}

/// The shadows that outlive a call.
struct Homes {
    globals: HashMap<Handle<GlobalVariable>, Home>,
    /// A function leaves its result's shadow in a private variable. WGSL has no recursion.
    results: HashMap<Handle<Function>, Handle<GlobalVariable>>,
    /// Whether it masks or shifts the bits of floats.
    narrows_by_hand: bool,
    shakes_values: bool,
    deciding: Option<Deciding>,
}

/// What a pass is to follow.
#[derive(Debug, Clone, Default)]
pub(crate) struct Wanted {
    /// The variables whose floats count when the pass starts.
    pub seeds: Vec<Handle<GlobalVariable>>,
    /// The variables that have shadows in the pool, with the bytes that each slot stands for.
    pub pooled: Vec<(Handle<GlobalVariable>, u32)>,
    /// The variables that hold data which the check may move. Decisions on them are reported.
    pub data: Vec<Handle<GlobalVariable>>,
    /// Whether each operation's sample of error goes to its value, and not to its shadow.
    pub shakes_values: bool,
}

/// The module with shadows, and the decisions that it reports.
pub(crate) fn differentiate(original: &Module, wanted: &Wanted) -> Rebuilt<(Module, Vec<Site>)> {
    if original.types.iter().any(|(_, ty)| ty.inner.scalar() == Some(Scalar::F64)) {
        return Err(Unsupported::Doubles);
    }
    let invalid =
        |error: Box<naga::WithSpan<naga::valid::ValidationError>>| Unsupported::Invalid(with_causes(error.as_inner()));
    let mut linked = original.clone();
    let library = (!wanted.data.is_empty()).then(|| Library::link(&decisions::RUNTIME, &mut linked));
    if let Some(library) = &library {
        let binding = Some(dials::free_binding(original));
        let nearest = &mut linked.global_variables[library.globals[0]];
        (nearest.name, nearest.binding) = (Some(NEAREST.into()), binding);
    }
    let (original, info) = (&linked, &validate(&linked).map_err(invalid)?);
    let activity = &Activity::of(original, info, wanted.seeds.iter().copied());
    let builder = Builder::new(original.clone()).lean(activity.is_large());
    dials::declare(&builder);
    let is_atomic =
        wanted.pooled.iter().any(|&(global, _)| has_atomics(original, original.global_variables[global].ty));
    let pool = Pool::new(
        &builder,
        AddressSpace::Storage { access: StorageAccess::LOAD | StorageAccess::STORE },
        ArraySize::Dynamic,
        is_atomic,
    );
    builder.edit(|module| module.global_variables[pool.variable].binding = Some(dials::free_binding(module)));
    let own_functions = library.as_ref().map_or(0, Library::len);
    let deciding = library.map(|library| Deciding {
        library,
        data: Activity::of(original, info, wanted.data.iter().copied()),
        sites: Default::default(),
    });
    let narrows_by_hand = Original::all(original, info).any(|function| activity.cuts_words(function));
    let mut homes = Homes {
        globals: HashMap::new(),
        results: HashMap::new(),
        narrows_by_hand,
        shakes_values: wanted.shakes_values,
        deciding,
    };
    for (handle, global) in original.global_variables.iter().filter(|(handle, _)| activity.has(Root::Global(*handle))) {
        let inner = &original.types[global.ty].inner;
        let home = match wanted.pooled.iter().find(|(variable, _)| *variable == handle) {
            Some(&(_, slot_bytes)) => Home::Pooled(Region { pool, slot_bytes, bytes: None }),
            None if global.binding.is_some() => Home::Exact,
            None if has_atomics(original, global.ty) => {
                let bytes = inner.size(original.to_ctx());
                let size = (bytes / 2).try_into().map_or(ArraySize::Dynamic, ArraySize::Constant);
                Home::Pooled(Region {
                    pool: Pool::new(&builder, global.space, size, true),
                    slot_bytes: 2,
                    bytes: Some(bytes),
                })
            }
            None => Home::Variable(builder.add_global("shadow", global.space, shadow_type(&builder, inner))),
        };
        homes.globals.insert(handle, home);
    }
    for (handle, function) in original.functions.iter().filter(|(handle, _)| activity.has(Root::Result(*handle))) {
        let inner: &TypeInner = &original.types[function.result.as_ref().expect("it returns a value").ty].inner;
        homes
            .results
            .insert(handle, builder.add_global("result_shadow", AddressSpace::Private, shadow_type(&builder, inner)));
    }
    for function in Original::all(original, info).skip(own_functions) {
        rebuild(&builder, function, || Ok(Shadowing::new(&builder, function, activity, &homes)))?;
    }
    let module = builder.into_module();
    validate(&module).map_err(invalid)?;
    Ok((module, homes.deciding.map_or(Vec::new(), |deciding| deciding.sites.into_inner())))
}
