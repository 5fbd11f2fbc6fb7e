//! Rebuilds a module's functions while a client changes what it likes.
//!
//! An expression may refer only to earlier ones, so inserting any means building the function anew and
//! renumbering every reference. Whatever is made for an expression or a statement gets its span.

mod builder;
mod composite;
mod entry;
mod library;
mod operands;
mod value;

use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{Block, Expression, Function, Handle, LocalVariable, Module, Statement};

pub(crate) use self::builder::Builder;
pub(crate) use self::composite::{part, part_count};
pub(crate) use self::entry::{TRIPLE, wrap};
pub(crate) use self::library::Library;
use self::operands::is_result;
pub(crate) use self::operands::{operands, parts, statements};
pub(crate) use self::value::Value;
use super::Unsupported;

pub(crate) type Expr = Handle<Expression>;
pub(crate) type Rebuilt<T> = Result<T, Unsupported>;

/// A function as it was.
#[derive(Clone, Copy)]
pub(crate) struct Original<'a> {
    pub module: &'a Module,
    /// `None` for the entry point.
    pub handle: Option<Handle<Function>>,
    pub function: &'a Function,
    pub info: &'a FunctionInfo,
}

impl<'a> Original<'a> {
    /// The functions of a module with one entry point, each after those that it calls.
    pub fn all(module: &'a Module, info: &'a ModuleInfo) -> impl Iterator<Item = Self> {
        let helper = move |(handle, function)| Self { module, handle: Some(handle), function, info: &info[handle] };
        let entry =
            Self { module, handle: None, function: &module.entry_points[0].function, info: info.get_entry_point(0) };
        module.functions.iter().map(helper).chain([entry])
    }

    /// The variable or the argument from which a pointer is derived.
    pub fn root(&self, mut pointer: Expr) -> &'a Expression {
        while let Expression::Access { base, .. } | Expression::AccessIndex { base, .. } =
            self.function.expressions[pointer]
        {
            pointer = base;
        }
        &self.function.expressions[pointer]
    }

    pub fn type_of(&self, expression: Expr) -> &'a naga::TypeInner {
        self.info[expression].ty.inner_with(&self.module.types)
    }
}

/// One function's rewrite. `copy` is the old item with its operands and inner blocks already rebuilt.
pub(crate) trait Rewrite {
    /// Returns what stands for the old expression from now on.
    fn expression(&mut self, builder: &Builder, old: Expr, copy: Expression) -> Rebuilt<Expr>;

    fn statement(&mut self, builder: &Builder, copy: Statement) -> Rebuilt<()> {
        builder.push(copy);
        Ok(())
    }
}

/// Replaces one function of the builder's module. `begin` may add to its start, and makes its rewrite.
pub(crate) fn rebuild<R: Rewrite>(
    builder: &Builder,
    original: Original,
    begin: impl FnOnce() -> Rebuilt<R>,
) -> Rebuilt<()> {
    let old = original.function;
    builder.begin(Function {
        name: old.name.clone(),
        arguments: old.arguments.clone(),
        result: old.result.clone(),
        diagnostic_filter_leaf: old.diagnostic_filter_leaf,
        ..Function::default()
    });
    for (handle, local) in old.local_variables.iter() {
        let init = local.init.map(|init| constant(builder, old, init)).transpose()?;
        builder.at(old.local_variables.get_span(handle));
        builder.add_local(LocalVariable { init, ..local.clone() });
    }
    let mut walk = Walk { builder, old, rewrite: begin()?, moved: vec![None; old.expressions.len()] };
    // These are in scope everywhere, and so must be what replaces them.
    for (handle, _) in old.expressions.iter().filter(|(_, expression)| expression.needs_pre_emit()) {
        walk.moved[handle.index()] = Some(walk.expression(handle)?);
    }
    walk.statements(&old.body)?;
    let function = builder.finish();
    builder.edit(|module| match original.handle {
        Some(handle) => module.functions[handle] = function,
        None => module.entry_points[0].function = function,
    });
    Ok(())
}

/// Copies a local variable's first value, which is never emitted.
fn constant(builder: &Builder, old: &Function, handle: Expr) -> Rebuilt<Expr> {
    let mut copy = old.expressions[handle].clone();
    for operand in operands(&mut copy).ok_or(Unsupported::Feature)? {
        *operand = constant(builder, old, *operand)?;
    }
    Ok(builder.append(copy))
}

struct Walk<'a, R> {
    builder: &'a Builder,
    old: &'a Function,
    rewrite: R,
    moved: Vec<Option<Expr>>,
}

impl<R: Rewrite> Walk<'_, R> {
    fn expression(&mut self, old: Expr) -> Rebuilt<Expr> {
        let mut copy = self.old.expressions[old].clone();
        operands(&mut copy).ok_or(Unsupported::Feature)?.into_iter().try_for_each(|operand| self.renumber(operand))?;
        self.builder.at(self.old.expressions.get_span(old));
        self.rewrite.expression(self.builder, old, copy)
    }

    fn renumber(&mut self, operand: &mut Expr) -> Rebuilt<()> {
        let expression = &self.old.expressions[*operand];
        *operand = match self.moved[operand.index()] {
            Some(moved) => moved,
            None if is_result(expression) => {
                self.builder.at(self.old.expressions.get_span(*operand));
                *self.moved[operand.index()].insert(self.builder.append(expression.clone()))
            }
            // A folded constant may never have been emitted.
            None => self.expression(*operand)?,
        };
        Ok(())
    }

    fn statements(&mut self, block: &Block) -> Rebuilt<()> {
        for (statement, &span) in block.span_iter() {
            if let Statement::Emit(range) = statement {
                for old in range.clone() {
                    self.moved[old.index()] = Some(self.expression(old)?);
                }
                continue;
            }
            let mut copy = statement.clone();
            let (operands, blocks) = parts(&mut copy).ok_or(Unsupported::Feature)?;
            for inner in blocks {
                let (rebuilt, result) = self.builder.block(|| self.statements(inner));
                *inner = result.map(|()| rebuilt)?;
            }
            // After the blocks, since a loop's last condition is computed inside it.
            operands.into_iter().try_for_each(|operand| self.renumber(operand))?;
            self.builder.at(span);
            self.rewrite.statement(self.builder, copy)?;
        }
        Ok(())
    }
}
