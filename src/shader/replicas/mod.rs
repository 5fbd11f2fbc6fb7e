//! Rewrites a module so that one dispatch runs many replicas, stacked along the grid's z axis.
//!
//! A replicated `array<T>` becomes `array<array<T, N>>`, indexed first by the replica. Every index
//! into it is clamped, so that no replica can reach its neighbour. The entry point becomes an ordinary
//! function, called with the builtins that it would have seen alone.

mod function;

use std::num::NonZeroU32;

use naga::valid::ModuleInfo;
use naga::{AddressSpace, ArraySize, BuiltIn, Expression, GlobalVariable, Handle, Module, Span, Type, TypeInner};

use self::function::Redirect;
use super::Unsupported;
use super::rebuild::{Builder, Original, Rebuilt, TRIPLE, Value, rebuild, wrap};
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

/// `module` has one entry point, which one replica dispatches with `layers` workgroups along z.
pub(crate) fn replicate(
    original: &Module,
    info: &ModuleInfo,
    replicated: &[Replicated],
    layers: u32,
) -> Rebuilt<Module> {
    let mut module = original.clone();
    let targets = replicated.iter().map(|copy| retype(&mut module, copy)).collect::<Result<Vec<_>, _>>()?;
    let builder = Builder::new(module);
    let replica =
        builder.add_global("replica", AddressSpace::Private, builder.add_type(TypeInner::Scalar(naga::Scalar::U32)));
    for function in Original::all(original, info) {
        rebuild(&builder, function, || Ok(Redirect::new(&builder, function, &targets, replica)))?;
    }
    wrap_entry(&builder, replica, layers)?;
    let module = builder.into_module();
    validate(&module).map_err(|_| Unsupported::WholeBuffer)?;
    Ok(module)
}

/// The new entry point works out its replica, and hides the others from the old one.
fn wrap_entry<'b>(builder: &'b Builder, replica: Handle<GlobalVariable>, layers: u32) -> Rebuilt<()> {
    let depth = layers * builder.edit(|module| module.entry_points[0].workgroup_size[2]);
    let as_seen_alone = |builtin, id: Value<'b>| {
        let z = match builtin {
            BuiltIn::WorkGroupId => id.member(2) % layers,
            BuiltIn::GlobalInvocationId => id.member(2) % depth,
            BuiltIn::NumWorkGroups => builder.word(layers),
            _ => return id,
        };
        builder.compose(TRIPLE, &[id.member(0), id.member(1), z])
    };
    wrap(builder, as_seen_alone, |call| {
        let workgroup = builder.builtin(BuiltIn::WorkGroupId, TRIPLE);
        builder.add(Expression::GlobalVariable(replica)).store(workgroup.member(2) / layers);
        call();
    })
}

fn retype(module: &mut Module, copy: &Replicated) -> Rebuilt<Target> {
    let global = module.global_variables[copy.variable].clone();
    let unsupported = || Unsupported::NoArray(global.name.clone().unwrap_or_default());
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
    let slots = NonZeroU32::new(stride / element_size).filter(|slots| slots.get() > len).ok_or(Unsupported::NoSpare)?;
    let one_copy = add_type(module, TypeInner::Array { base, size: ArraySize::Constant(slots), stride: element_size });
    module.global_variables[copy.variable].ty =
        add_type(module, TypeInner::Array { base: one_copy, size: ArraySize::Dynamic, stride });
    Ok(Target { variable: copy.variable, form, len })
}
