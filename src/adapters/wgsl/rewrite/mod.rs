//! Rewrites a module so that one dispatch runs many replicas, stacked along the grid's z axis.
//!
//! A replicated `array<T>` becomes `array<array<T, N>>`, indexed first by the replica. Every index
//! into it is clamped, so that no replica can reach its neighbour. The entry point becomes an ordinary
//! function, called with the builtins that it would have seen alone.

mod entry;
mod function;
#[cfg(test)]
mod tests;

use std::num::NonZeroU32;

use naga::valid::ModuleInfo;
use naga::{AddressSpace, ArraySize, GlobalVariable, Handle, Module, Span, Type, TypeInner};

use super::source::validate;

/// A storage variable of which each replica gets its own copy.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Replicated {
    pub variable: Handle<GlobalVariable>,
    /// The bytes of one copy.
    pub size: usize,
    /// The bytes from one copy to the next. It must leave room for a spare element.
    pub stride: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Form {
    Array,
    /// A struct whose only member is an array.
    WrappedArray,
    /// Anything of fixed size but an array.
    Single,
}

/// How a replicated variable is reached after the rewrite.
#[derive(Debug, Clone, Copy)]
struct Target {
    variable: Handle<GlobalVariable>,
    form: Form,
    /// The elements of one copy, which is also the index of its spare.
    len: u32,
}

fn add_type(module: &mut Module, inner: TypeInner) -> Handle<Type> {
    module.types.insert(Type { name: None, inner }, Span::UNDEFINED)
}

/// `module` has one entry point, which one replica dispatches with `layers` workgroups along z. The
/// error says why the shader cannot be rewritten.
pub(crate) fn replicate(
    original: &Module,
    info: &ModuleInfo,
    replicated: &[Replicated],
    layers: u32,
) -> Result<Module, String> {
    let mut module = original.clone();
    let targets = replicated.iter().map(|copy| retype(&mut module, copy)).collect::<Result<Vec<_>, _>>()?;
    let ty = add_type(&mut module, TypeInner::Scalar(naga::Scalar::U32));
    let replica = GlobalVariable {
        name: Some("replica".into()),
        space: AddressSpace::Private,
        binding: None,
        ty,
        init: None,
        memory_decorations: naga::MemoryDecorations::empty(),
    };
    let replica = module.global_variables.append(replica, Span::UNDEFINED);

    for (handle, function) in module.functions.iter_mut() {
        function::redirect(function, original, &info[handle], &targets, replica)?;
    }
    function::redirect(&mut module.entry_points[0].function, original, info.get_entry_point(0), &targets, replica)?;
    entry::wrap(&mut module, replica, layers)?;
    validate(&module).map_err(|_| "the shader uses a whole buffer as one value".to_owned())?;
    Ok(module)
}

fn retype(module: &mut Module, copy: &Replicated) -> Result<Target, String> {
    let global = module.global_variables[copy.variable].clone();
    let unsupported = || {
        format!(
            "`{}` is not an array in storage, or has a header before it",
            global.name.as_deref().unwrap_or_default()
        )
    };
    let array = |ty: Handle<Type>| match module.types[ty].inner {
        TypeInner::Array { base, size: ArraySize::Constant(len), stride } => Some((base, stride, len.get())),
        TypeInner::Array { base, stride, .. } => Some((base, stride, copy.size as u32 / stride)),
        _ => None,
    };
    let inner = &module.types[global.ty].inner;
    let wrapped = if let TypeInner::Struct { members, .. } = inner
        && let [only] = &members[..]
    {
        array(only.ty)
    } else {
        None
    };
    let (form, (base, element_size, len)) = match (array(global.ty), wrapped) {
        _ if global.space == AddressSpace::Uniform => return Err(unsupported()),
        (Some(array), _) => (Form::Array, array),
        (_, Some(array)) => (Form::WrappedArray, array),
        _ if inner.is_dynamically_sized(&module.types) => return Err(unsupported()),
        _ => (Form::Single, (global.ty, inner.size(module.to_ctx()), 1)),
    };
    let stride = copy.stride as u32;
    let slots = NonZeroU32::new(stride / element_size)
        .filter(|slots| slots.get() > len)
        .ok_or("a buffer has no room for a spare element")?;
    let one_copy = add_type(module, TypeInner::Array { base, size: ArraySize::Constant(slots), stride: element_size });
    module.global_variables[copy.variable].ty =
        add_type(module, TypeInner::Array { base: one_copy, size: ArraySize::Dynamic, stride });
    Ok(Target { variable: copy.variable, form, len })
}

/// Emits the expressions in `range` that need it: all but literals and references.
fn emits(expressions: &naga::Arena<naga::Expression>, range: std::ops::Range<usize>) -> Vec<naga::Statement> {
    let handles: Vec<_> = expressions
        .iter()
        .skip(range.start)
        .take(range.len())
        .map(|(handle, expression)| (handle, expression.needs_pre_emit()))
        .collect();
    let runs = handles.chunk_by(|a, b| a.1 == b.1).filter(|run| !run[0].1);
    runs.map(|run| naga::Statement::Emit(naga::Range::new_from_bounds(run[0].0, run[run.len() - 1].0))).collect()
}
