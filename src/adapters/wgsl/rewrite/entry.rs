//! The new entry point: it works out its replica, and calls the old one with that replica's builtins.

use naga::{
    BinaryOperator, Binding, Block, BuiltIn, Expression as E, Function, FunctionArgument, GlobalVariable, Handle,
    Module, Span, Statement, Type, TypeInner,
};

use super::{add_type, emits};

struct Wrapper {
    function: Function,
    vector: Handle<Type>,
    /// One replica's workgroups, and its threads, along z.
    layers: u32,
    depth: u32,
}

pub(super) fn wrap(module: &mut Module, replica: Handle<GlobalVariable>, layers: u32) -> Result<(), String> {
    let vector = add_type(module, TypeInner::Vector { size: naga::VectorSize::Tri, scalar: naga::Scalar::U32 });
    let depth = layers * module.entry_points[0].workgroup_size[2];
    let mut wrapper = Wrapper { function: Function::default(), vector, layers, depth };
    let mut inner = std::mem::take(&mut module.entry_points[0].function);

    let mut arguments = Vec::new();
    for argument in &mut inner.arguments {
        arguments.push(match (argument.binding.take(), &module.types[argument.ty].inner) {
            (None, TypeInner::Struct { members, .. }) => {
                let components = members
                    .iter()
                    .map(|member| wrapper.as_seen_alone(member.binding.as_ref(), member.ty))
                    .collect::<Result<_, _>>()?;
                wrapper.add(E::Compose { ty: argument.ty, components })
            }
            (binding, _) => wrapper.as_seen_alone(binding.as_ref(), argument.ty)?,
        });
    }
    let workgroup = wrapper.builtin(BuiltIn::WorkGroupId, vector);
    let value = wrapper.on_z(workgroup, BinaryOperator::Divide, layers);
    let pointer = wrapper.add(E::GlobalVariable(replica));

    let mut function = wrapper.function;
    let mut body = emits(&function.expressions, 0..function.expressions.len());
    body.push(Statement::Store { pointer, value });
    function.name = inner.name.replace("one_replica".into());
    body.push(Statement::Call { function: module.functions.append(inner, Span::UNDEFINED), arguments, result: None });
    body.push(Statement::Return { value: None });
    function.body = Block::from_vec(body);
    module.entry_points[0].function = function;
    Ok(())
}

impl Wrapper {
    fn add(&mut self, expression: E) -> Handle<E> {
        self.function.expressions.append(expression, Span::UNDEFINED)
    }

    fn builtin(&mut self, builtin: BuiltIn, ty: Handle<Type>) -> Handle<E> {
        let (binding, arguments) = (Some(Binding::BuiltIn(builtin)), &mut self.function.arguments);
        let at = arguments.iter().position(|argument| argument.binding == binding).unwrap_or_else(|| {
            arguments.push(FunctionArgument { name: None, ty, binding });
            arguments.len() - 1
        });
        self.add(E::FunctionArgument(at as u32))
    }

    fn on_z(&mut self, base: Handle<E>, op: BinaryOperator, by: u32) -> Handle<E> {
        let (left, right) = (self.add(E::AccessIndex { base, index: 2 }), self.add(E::Literal(naga::Literal::U32(by))));
        self.add(E::Binary { op, left, right })
    }

    fn as_seen_alone(&mut self, binding: Option<&Binding>, ty: Handle<Type>) -> Result<Handle<E>, String> {
        let Some(&Binding::BuiltIn(builtin)) = binding else {
            return Err("the entry point has an argument that is no builtin".into());
        };
        let base = self.builtin(builtin, ty);
        let z = match builtin {
            BuiltIn::WorkGroupId => self.on_z(base, BinaryOperator::Modulo, self.layers),
            BuiltIn::GlobalInvocationId => self.on_z(base, BinaryOperator::Modulo, self.depth),
            BuiltIn::NumWorkGroups => self.add(E::Literal(naga::Literal::U32(self.layers))),
            _ => return Ok(base),
        };
        let components =
            vec![self.add(E::AccessIndex { base, index: 0 }), self.add(E::AccessIndex { base, index: 1 }), z];
        Ok(self.add(E::Compose { ty: self.vector, components }))
    }
}
