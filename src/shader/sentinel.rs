//! Makes a shader show that the driver ended one of its loops early.
//!
//! lavapipe gives each batch of invocations one budget of rounds for all its loops, and once that is spent every
//! further loop ends after one round. So a short loop that follows the user's code runs to its end only if all
//! of theirs did. Counting rounds would miss what divergent invocations and unrolled loops do to the budget.

use naga::{
    AddressSpace, ArraySize, Block, Expression as E, Function, LocalVariable, Module, ResourceBinding, Scalar, Span,
    Statement, StorageAccess, TypeInner,
};

use super::rebuild::{Builder, statements};

/// The words of the alarm buffer. They are also the sentinel's rounds, which a compiler then cannot know.
pub(crate) const ALARM_WORDS: usize = 3;

/// The loop that comes first in the source, if there is any.
pub(crate) fn first_loop(module: &Module) -> Option<Span> {
    let helpers = module.functions.iter().map(|(_, function)| function);
    let functions = helpers.chain(module.entry_points.iter().map(|point| &point.function));
    let blocks = functions.flat_map(|function| {
        let inner = statements(&function.body).into_iter().flat_map(|statement| match statement {
            Statement::Block(block) => vec![block],
            Statement::If { accept, reject, .. } => vec![accept, reject],
            Statement::Switch { cases, .. } => cases.iter().map(|case| &case.body).collect(),
            _ => Vec::new(),
        });
        inner.chain([&function.body])
    });
    let loops = blocks.flat_map(Block::span_iter).filter(|(statement, _)| matches!(statement, Statement::Loop { .. }));
    loops.map(|(_, &span)| span).min_by_key(|span| span.to_range().map_or(usize::MAX, |range| range.start))
}

/// `module` has one entry point. It is called unchanged by a new one, which sets the first word of the buffer
/// at `binding` if a loop was cut.
pub(crate) fn with_sentinel(module: &Module, binding: ResourceBinding) -> Module {
    let builder = Builder::new(module.clone());
    let word = builder.add_type(TypeInner::Scalar(Scalar::U32));
    let words = builder.add_type(TypeInner::Array { base: word, size: ArraySize::Dynamic, stride: 4 });
    let space = AddressSpace::Storage { access: StorageAccess::LOAD | StorageAccess::STORE };
    let alarm = builder.add_global("loop_alarm", space, words);
    let mut inner = builder.edit(|module| {
        module.global_variables[alarm].binding = Some(binding);
        std::mem::take(&mut module.entry_points[0].function)
    });

    let (name, arguments) = (inner.name.replace("watched".into()), inner.arguments.clone());
    builder.begin(Function { name, arguments, ..Function::default() });
    inner.arguments.iter_mut().for_each(|argument| argument.binding = None);
    let arguments = (0..inner.arguments.len() as u32).map(|at| builder.add(E::FunctionArgument(at)).handle).collect();
    let function = builder.edit(|module| module.functions.append(inner, Span::UNDEFINED));
    builder.push(Statement::Call { function, arguments, result: None });

    let alarm = builder.add(E::GlobalVariable(alarm));
    let due = builder.add(E::ArrayLength(alarm.handle));
    let rounds = builder.add(E::LocalVariable(builder.add_local(LocalVariable { name: None, ty: word, init: None })));
    let round = || {
        rounds.store(rounds.load() + 1);
        builder.when(rounds.load().above(due - 1), || builder.push(Statement::Break));
    };
    builder.push(Statement::Loop { body: builder.block(round).0, continuing: Block::new(), break_if: None });
    builder.when(rounds.load().binary(naga::BinaryOperator::NotEqual, due), || alarm.member(0).store(due));
    builder.push(Statement::Return { value: None });

    let outer = builder.finish();
    builder.edit(|module| module.entry_points[0].function = outer);
    builder.into_module()
}
