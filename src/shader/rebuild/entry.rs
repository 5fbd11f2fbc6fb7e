//! Makes the entry point an ordinary function, under a new one that decides which builtins it sees.

use naga::{Binding, BuiltIn, Expression as E, Function, FunctionArgument, Scalar, Span, Statement, TypeInner};

use super::{Builder, Rebuilt, Value};
use crate::shader::Unsupported;

pub(crate) const TRIPLE: TypeInner = TypeInner::Vector { size: naga::VectorSize::Tri, scalar: Scalar::U32 };

impl Builder {
    /// The device's own value of a builtin, in the entry point.
    pub fn builtin(&self, builtin: BuiltIn, ty: TypeInner) -> Value<'_> {
        self.argument(FunctionArgument { name: None, ty: self.add_type(ty), binding: Some(Binding::BuiltIn(builtin)) })
    }
}

/// `seen` turns a builtin into what the old entry point gets. `around` is given the call of that, to make once.
pub(crate) fn wrap<'b>(
    builder: &'b Builder,
    seen: impl Fn(BuiltIn, Value<'b>) -> Value<'b>,
    around: impl FnOnce(&dyn Fn()),
) -> Rebuilt<()> {
    let mut inner = builder.edit(|module| std::mem::take(&mut module.entry_points[0].function));
    builder.begin(Function { name: inner.name.replace("wrapped".into()), ..Function::default() });
    let given = |binding, ty| match binding {
        Some(Binding::BuiltIn(builtin)) => {
            Ok(seen(builtin, builder.argument(FunctionArgument { name: None, ty, binding })).handle)
        }
        _ => Err(Unsupported::Argument),
    };
    let mut arguments = Vec::new();
    for argument in &mut inner.arguments {
        arguments.push(
            match (argument.binding.take(), builder.edit(|module| module.types[argument.ty].inner.clone())) {
                (None, TypeInner::Struct { members, .. }) => {
                    let components = members.into_iter().map(|member| given(member.binding, member.ty));
                    builder.add(E::Compose { ty: argument.ty, components: components.collect::<Rebuilt<_>>()? }).handle
                }
                (binding, _) => given(binding, argument.ty)?,
            },
        );
    }
    let function = builder.edit(|module| module.functions.append(inner, Span::UNDEFINED));
    around(&|| builder.push(Statement::Call { function, arguments: arguments.clone(), result: None }));
    builder.push(Statement::Return { value: None });
    let outer = builder.finish();
    builder.edit(|module| module.entry_points[0].function = outer);
    Ok(())
}
