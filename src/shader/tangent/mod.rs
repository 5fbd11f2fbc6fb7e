//! Forward-mode differentiation of a compute shader: every value that depends on an input gains a
//! *shadow*, its derivative along one direction.
//!
//! Control flow follows the values. Shadows of storage lie in one further buffer, the pool, so that they
//! last from pass to pass and cost one binding.

mod activity;
mod atomics;
mod builtins;
mod function;
mod memory;
mod operators;
mod shadow;
mod subgroups;
mod words;

use std::collections::HashMap;

use naga::valid::ModuleInfo;
use naga::{
    AddressSpace, ArraySize, Function, GlobalVariable, Handle, Module, ResourceBinding, Scalar, StorageAccess,
    TypeInner,
};

pub(crate) use self::activity::Activity;
use self::activity::Root;
use self::function::Shadowing;
pub(crate) use self::memory::Region;
use self::memory::{Pool, Span};
use self::shadow::{has_atomics, shadow_type};
use super::Unsupported;
use super::rebuild::{Builder, Original, Rebuilt, rebuild};
use super::source::validate;
use crate::error::with_causes;

/// Where a variable's shadow is.
#[derive(Clone, Copy)]
enum Home {
    /// In a variable of its own shape.
    Variable(Handle<GlobalVariable>),
    Pooled(Span),
}

/// The shadows that outlive a call.
struct Homes {
    globals: HashMap<Handle<GlobalVariable>, Home>,
    /// A function leaves its result's shadow in a private variable. WGSL has no recursion.
    results: HashMap<Handle<Function>, Handle<GlobalVariable>>,
}

/// The module with shadows. `regions` places those of the buffers that `activity` found to depend on an
/// input, in the pool at `binding`.
pub(crate) fn differentiate(
    original: &Module,
    info: &ModuleInfo,
    activity: &Activity,
    regions: &HashMap<Handle<GlobalVariable>, Region>,
    binding: ResourceBinding,
) -> Rebuilt<Module> {
    if original.types.iter().any(|(_, ty)| ty.inner.scalar() == Some(Scalar::F64)) {
        return Err(Unsupported::Doubles);
    }
    let builder = Builder::new(original.clone());
    let is_atomic = regions.keys().any(|&global| has_atomics(original, original.global_variables[global].ty));
    let pool = Pool::new(
        &builder,
        AddressSpace::Storage { access: StorageAccess::LOAD | StorageAccess::STORE },
        ArraySize::Dynamic,
        is_atomic,
    );
    builder.edit(|module| module.global_variables[pool.variable].binding = Some(binding));

    let mut homes = Homes { globals: HashMap::new(), results: HashMap::new() };
    for (handle, global) in original.global_variables.iter().filter(|(handle, _)| activity.has(Root::Global(*handle))) {
        let inner = &original.types[global.ty].inner;
        let home = match regions.get(&handle) {
            Some(&region) => Home::Pooled(Span { pool, region }),
            None if has_atomics(original, global.ty) => {
                let region = Region { start: 0, bytes: inner.size(original.to_ctx()), slot_bytes: 2 };
                let size = region.end().try_into().map_or(ArraySize::Dynamic, ArraySize::Constant);
                Home::Pooled(Span { pool: Pool::new(&builder, global.space, size, true), region })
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
    for function in Original::all(original, info) {
        rebuild(&builder, function, || Ok(Shadowing::new(&builder, function, activity, &homes)))?;
    }
    let module = builder.into_module();
    validate(&module).map_err(|error| Unsupported::Invalid(with_causes(error.as_inner())))?;
    Ok(module)
}
