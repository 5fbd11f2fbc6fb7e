//! Rewrites a module so that one dispatch runs many replicas, stacked along the grid's z axis.
//!
//! A replicated variable becomes one `array<T>` of all copies, whose stride and length are on the dials. Every index
//! into it is clamped to a spare element after its own copy, so that no replica can reach its neighbour. The entry
//! point becomes an ordinary function, called with the builtins that it would have seen alone.

mod function;

use naga::valid::ModuleInfo;
use naga::{AddressSpace, ArraySize, BuiltIn, Expression, GlobalVariable, Handle, Module, Span, Type, TypeInner};

use self::function::Redirect;
use super::rebuild::{Builder, Original, Rebuilt, TRIPLE, Value, rebuild, wrap};
use super::source::validate;
use super::{Unsupported, dials};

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
}

/// `module` has one entry point, which one replica dispatches with `layers` workgroups along z.
pub(crate) fn replicate(
    original: &Module,
    info: &ModuleInfo,
    replicated: &[Handle<GlobalVariable>],
    layers: u32,
) -> Rebuilt<Module> {
    let mut module = original.clone();
    let targets = replicated.iter().map(|&variable| retype(&mut module, variable)).collect::<Result<Vec<_>, _>>()?;
    let builder = Builder::new(module);
    dials::declare(&builder);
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

fn retype(module: &mut Module, variable: Handle<GlobalVariable>) -> Rebuilt<Target> {
    let global = module.global_variables[variable].clone();
    let unsupported = || Unsupported::NoArray(global.name.clone().unwrap_or_default());
    let array = |ty: Handle<Type>| {
        if let TypeInner::Array { base, stride, .. } = module.types[ty].inner { Some((base, stride)) } else { None }
    };
    let inner = &module.types[global.ty].inner;
    let wrapped = if let TypeInner::Struct { members, .. } = inner
        && let [only] = &members[..]
    {
        array(only.ty)
    } else {
        None
    };
    let (form, (base, stride)) = match (array(global.ty), wrapped) {
        _ if global.space == AddressSpace::Uniform => return Err(unsupported()),
        (Some(array), _) => (Form::Array, array),
        (_, Some(array)) => (Form::WrappedArray, array),
        _ if inner.is_dynamically_sized(&module.types) => return Err(unsupported()),
        _ => (Form::Single, (global.ty, inner.size(module.to_ctx()))),
    };
    let copies = Type { name: None, inner: TypeInner::Array { base, size: ArraySize::Dynamic, stride } };
    module.global_variables[variable].ty = module.types.insert(copies, Span::UNDEFINED);
    Ok(Target { variable, form })
}
