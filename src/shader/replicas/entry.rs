//! The new entry point: it works out its replica, and calls the old one with that replica's builtins.

use naga::{
    Binding, BuiltIn, Expression as E, Function, FunctionArgument, GlobalVariable, Handle, Span, Statement, Type,
    TypeInner,
};

use crate::shader::Unsupported;
use crate::shader::rebuild::{Builder, Rebuilt, Value};

const TRIPLE: TypeInner = TypeInner::Vector { size: naga::VectorSize::Tri, scalar: naga::Scalar::U32 };

struct Wrapper<'b> {
    builder: &'b Builder,
    /// One replica's workgroups, and its threads, along z.
    layers: u32,
    depth: u32,
}

pub(super) fn wrap(builder: &Builder, replica: Handle<GlobalVariable>, layers: u32) -> Rebuilt<()> {
    let (mut inner, depth) = builder.edit(|module| {
        let entry = &mut module.entry_points[0];
        (std::mem::take(&mut entry.function), layers * entry.workgroup_size[2])
    });
    builder.begin(Function { name: inner.name.replace("one_replica".into()), ..Function::default() });
    let wrapper = Wrapper { builder, layers, depth };
    let mut arguments = Vec::new();
    for argument in &mut inner.arguments {
        let value = match (argument.binding.take(), builder.edit(|module| module.types[argument.ty].inner.clone())) {
            (None, TypeInner::Struct { members, .. }) => {
                let seen =
                    members.into_iter().map(|member| Ok(wrapper.as_seen_alone(member.binding, member.ty)?.handle));
                builder.add(E::Compose { ty: argument.ty, components: seen.collect::<Rebuilt<_>>()? })
            }
            (binding, _) => wrapper.as_seen_alone(binding, argument.ty)?,
        };
        arguments.push(value.handle);
    }
    let workgroup = wrapper.builtin(BuiltIn::WorkGroupId, builder.add_type(TRIPLE));
    builder.add(E::GlobalVariable(replica)).store(workgroup.member(2) / layers);
    let function = builder.edit(|module| module.functions.append(inner, Span::UNDEFINED));
    builder.push(Statement::Call { function, arguments, result: None });
    builder.push(Statement::Return { value: None });
    let outer = builder.finish();
    builder.edit(|module| module.entry_points[0].function = outer);
    Ok(())
}

impl<'b> Wrapper<'b> {
    fn builtin(&self, builtin: BuiltIn, ty: Handle<Type>) -> Value<'b> {
        self.builder.argument(FunctionArgument { name: None, ty, binding: Some(Binding::BuiltIn(builtin)) })
    }

    fn as_seen_alone(&self, binding: Option<Binding>, ty: Handle<Type>) -> Rebuilt<Value<'b>> {
        let Some(Binding::BuiltIn(builtin)) = binding else { return Err(Unsupported::Argument) };
        let id = self.builtin(builtin, ty);
        let z = match builtin {
            BuiltIn::WorkGroupId => id.member(2) % self.layers,
            BuiltIn::GlobalInvocationId => id.member(2) % self.depth,
            BuiltIn::NumWorkGroups => self.builder.word(self.layers),
            _ => return Ok(id),
        };
        Ok(self.builder.compose(TRIPLE, &[id.member(0), id.member(1), z]))
    }
}
