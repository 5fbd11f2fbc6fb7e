//! Keeps a compiler from unrolling a shader's loops, by making each one's exit depend on a value that it cannot know.
//!
//! lavapipe takes five times as long to compile a tiled matmul, or a rewrite of it, once it has unrolled all its loops.

use naga::{BinaryOperator, Block, Expression as E, GlobalVariable, Handle, Module, Statement as S};

use super::rebuild::{Builder, Expr, Original, Rebuilt, Rewrite, rebuild, statements};
use crate::shader::source::validate;

/// The loops of the entry point once all its calls are inlined, as a driver does.
pub(crate) fn count_loops(module: &Module) -> usize {
    // A function comes after those that it calls.
    let mut counts: Vec<usize> = Vec::new();
    let helpers = module.functions.iter().map(|(_, function)| function);
    for function in helpers.chain(module.entry_points.iter().map(|point| &point.function)) {
        let loops = statements(&function.body).into_iter().map(|statement| match statement {
            S::Loop { .. } => 1,
            S::Call { function, .. } => counts[function.index()],
            _ => 0,
        });
        counts.push(loops.fold(0, usize::saturating_add));
    }
    counts.pop().unwrap_or(0)
}

/// `array` is a storage buffer of some length other than zero. `None` if the module cannot be rebuilt.
pub(crate) fn with_rolled_loops(module: &Module, array: Handle<GlobalVariable>) -> Option<Module> {
    let (info, builder) = (validate(module).ok()?, Builder::new(module.clone()));
    Original::all(module, &info).try_for_each(|function| rebuild(&builder, function, || Ok(Rolling(array)))).ok()?;
    Some(builder.into_module())
}

struct Rolling(Handle<GlobalVariable>);

impl Rewrite for Rolling {
    fn expression(&mut self, builder: &Builder, _: Expr, copy: E) -> Rebuilt<Expr> {
        Ok(builder.add(copy).handle)
    }

    fn statement(&mut self, builder: &Builder, mut copy: S) -> Rebuilt<()> {
        let breaks = |block: &Block| matches!(block.last(), Some(S::Break));
        if let S::If { condition, accept, reject } = &mut copy
            && (breaks(accept) || breaks(reject))
        {
            let never = builder.add(E::ArrayLength(builder.add(E::GlobalVariable(self.0)).handle)).equals(0);
            *condition = builder.value(*condition).binary(BinaryOperator::NotEqual, never).handle;
        }
        builder.push(copy);
        Ok(())
    }
}
