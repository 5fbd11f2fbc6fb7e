//! Arguments that point into storage, uniform or workgroup memory, which naga refuses.
//!
//! Such a pointer is always a variable and a chain of indices. A function gets a copy for each variable and form of
//! chain that it is called with, which takes the indices and builds the pointer itself.

use std::collections::HashMap;

use naga::front::Typifier;
use naga::proc::ResolveContext;
use naga::{
    AddressSpace, Arena, Block, Expression as E, Function, FunctionArgument, GlobalVariable, Handle, Module, Range,
    Scalar, Span, Statement, Type, TypeInner,
};

use crate::shader::limits::Excess;
use crate::shader::rebuild::{Expr, operands, parts};

const MOST_COPIES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link {
    Constant(u32),
    Computed(Scalar),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Chain {
    variable: Handle<GlobalVariable>,
    links: Vec<Link>,
}

/// For each argument, the chain that replaces it.
type Chains = Vec<Option<Chain>>;

fn is_refused(module: &Module, argument: &FunctionArgument) -> bool {
    let space = module.types[argument.ty].inner.pointer_space();
    !matches!(space, None | Some(AddressSpace::Function | AddressSpace::Private))
}

pub(crate) fn specialise_pointers(module: &mut Module) -> Result<(), Excess> {
    if !module
        .functions
        .iter()
        .flat_map(|(_, function)| &function.arguments)
        .any(|argument| is_refused(module, argument))
    {
        return Ok(());
    }
    let mut copier = Copier { module, copies: Arena::new(), made: HashMap::new() };
    for at in 0..copier.module.entry_points.len() {
        let function = copier.module.entry_points[at].function.clone();
        copier.module.entry_points[at].function = copier.redirected(function)?;
    }
    module.functions = copier.copies;
    Ok(())
}

struct Copier<'a> {
    module: &'a mut Module,

    /// Each after those that it calls.
    copies: Arena<Function>,
    made: HashMap<(Handle<Function>, Chains), Handle<Function>>,
}

/// Calls `visit` on every statement, outer ones first.
pub(crate) fn each_statement(block: &mut Block, visit: &mut impl FnMut(&mut Statement)) {
    for statement in block.iter_mut() {
        visit(statement);
        parts(statement).into_iter().flat_map(|(_, blocks)| blocks).for_each(|inner| each_statement(inner, visit));
    }
}

impl Copier<'_> {
    /// The function, calling copies. Its own arguments are all plain by now.
    fn redirected(&mut self, mut function: Function) -> Result<Function, Excess> {
        let (before, mut failure) = (function.clone(), None);
        let mut types = Typifier::new();
        each_statement(&mut function.body, &mut |statement| {
            let Statement::Call { function: callee, arguments, result } = statement else { return };
            let (mut plain, mut indices, mut chains) = (Vec::new(), Vec::new(), Chains::new());
            for (&value, argument) in arguments.iter().zip(&self.module.functions[*callee].arguments) {
                let chain = is_refused(self.module, argument)
                    .then(|| self.chain(&before, &mut types, value, &mut indices))
                    .flatten();
                plain.extend(chain.is_none().then_some(value));
                chains.push(chain);
            }
            *arguments = [plain, indices].concat();
            match failure.take().map_or_else(|| self.copy(*callee, chains), Err) {
                Ok(copy) => *callee = copy,
                Err(excess) => failure = Some(excess),
            }
            result.iter().for_each(|&result| function.expressions[result] = E::CallResult(*callee));
        });
        failure.map_or(Ok(function), Err)
    }

    /// `None` for what is no pointer into a variable, which validation then refuses.
    fn chain(
        &self,
        function: &Function,
        types: &mut Typifier,
        pointer: Expr,
        indices: &mut Vec<Expr>,
    ) -> Option<Chain> {
        let (base, link, index) = match function.expressions[pointer] {
            E::GlobalVariable(variable) => return Some(Chain { variable, links: Vec::new() }),
            E::AccessIndex { base, index } => (base, Link::Constant(index), None),
            E::Access { base, index } => {
                let context = ResolveContext::with_locals(self.module, &function.local_variables, &function.arguments);
                types.grow(index, &function.expressions, &context).ok()?;
                (base, Link::Computed(types.get(index, &self.module.types).scalar()?), Some(index))
            }
            _ => return None,
        };
        let mut chain = self.chain(function, types, base, indices)?;
        chain.links.push(link);
        indices.extend(index);
        Some(chain)
    }

    fn copy(&mut self, original: Handle<Function>, chains: Chains) -> Result<Handle<Function>, Excess> {
        let (key, span) = ((original, chains), self.module.functions.get_span(original));
        if let Some(&known) = self.made.get(&key) {
            return Ok(known);
        } else if self.copies.len() >= self.module.functions.len() + MOST_COPIES {
            let message = format!("functions are called with more than {MOST_COPIES} combinations of pointers");
            return Err(Excess { span, message });
        }
        let function = self.with_chains(self.module.functions[original].clone(), &key.1, span);
        let function = self.redirected(function)?;
        Ok(*self.made.entry(key).or_insert(self.copies.append(function, span)))
    }

    /// The pointers are built first, so every other expression moves back.
    fn with_chains(&mut self, mut function: Function, chains: &Chains, span: Span) -> Function {
        let (old, mut head) = (function.expressions.take(), Block::new());
        let plain = function.arguments.iter().zip(chains).filter(|(_, chain)| chain.is_none());
        function.arguments = plain.map(|(argument, _)| argument.clone()).collect();
        let (expressions, mut values, mut kept) = (&mut function.expressions, Vec::new(), 0..);
        for chain in chains {
            let Some(Chain { variable, links }) = chain else {
                values.extend(kept.next().map(|at| expressions.append(E::FunctionArgument(at), span)));
                continue;
            };
            let mut base = expressions.append(E::GlobalVariable(*variable), span);
            for link in links {
                let access = match *link {
                    Link::Constant(index) => E::AccessIndex { base, index },
                    Link::Computed(scalar) => {
                        let ty = self.module.types.insert(Type { name: None, inner: TypeInner::Scalar(scalar) }, span);
                        let index = expressions.append(E::FunctionArgument(function.arguments.len() as u32), span);
                        function.arguments.push(FunctionArgument { name: None, ty, binding: None });
                        E::Access { base, index }
                    }
                };
                base = expressions.append(access, span);
                head.push(Statement::Emit(Range::new_from_bounds(base, base)), span);
            }
            values.push(base);
        }
        let mut moved: Vec<Expr> = Vec::new();
        for (handle, expression) in old.iter() {
            let mut copy = expression.clone();
            operands(&mut copy).into_iter().flatten().for_each(|operand| *operand = moved[operand.index()]);
            moved.push(match copy {
                E::FunctionArgument(at) => values[at as usize],
                _ => expressions.append(copy, old.get_span(handle)),
            });
        }
        each_statement(&mut function.body, &mut |statement| match statement {
            Statement::Emit(range) => {
                if let Some((first, last)) = range.first_and_last() {
                    *range = Range::new_from_bounds(moved[first.index()], moved[last.index()]);
                }
            }
            other => parts(other)
                .into_iter()
                .flat_map(|(operands, _)| operands)
                .for_each(|operand| *operand = moved[operand.index()]),
        });
        let starts = function.local_variables.iter_mut().filter_map(|(_, local)| local.init.as_mut());
        starts.for_each(|init| *init = moved[init.index()]);
        function.named_expressions.clear();
        head.extend_block(function.body);
        Function { body: head, ..function }
    }
}
