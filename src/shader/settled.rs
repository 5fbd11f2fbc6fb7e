//! Settles the branches that whole-number params decide, so that a driver compiles only the side that runs.
//!
//! A shader may call one function from a branch for each size, which a driver then inlines as often.

use std::collections::{HashMap, HashSet};

use naga::{
    Arena, BinaryOperator as Op, Block, Expression as E, Function, GlobalVariable, Handle, Literal, LocalVariable,
    Module, Scalar, Span, Statement as S, TypeInner,
};

use super::rebuild::{Expr, parts, statements};

/// Read-only variables, with their contents.
pub(crate) type Given<'a> = HashMap<Handle<GlobalVariable>, &'a [u8]>;

/// The module with a literal for each condition that is known, and those of all its branches in order.
pub(crate) fn with_settled_branches(original: &Module, given: &Given) -> (Module, Vec<Option<bool>>) {
    let (mut module, mut conditions) = (original.clone(), Vec::new());
    let helpers = module.functions.iter_mut().map(|(_, function)| function);
    for function in helpers.chain(module.entry_points.iter_mut().map(|point| &mut point.function)) {
        let (changing, Function { expressions, body, .. }) = (changing_locals(function), function);
        let (values, locals) = Default::default();
        Settling { module: original, given, expressions, changing, values, locals, conditions: &mut conditions }
            .block(body);
    }
    (module, conditions)
}

/// Those that are stored to twice, or handed to a function.
fn changing_locals(function: &Function) -> HashSet<Handle<LocalVariable>> {
    let local = |pointer: &Expr| match function.expressions[*pointer] {
        E::LocalVariable(local) => Some(local),
        _ => None,
    };
    let (mut stored, mut changing) = (HashSet::new(), HashSet::new());
    for statement in statements(&function.body) {
        match statement {
            S::Store { pointer, .. } => changing.extend(local(pointer).filter(|&local| !stored.insert(local))),
            S::Call { arguments, .. } => changing.extend(arguments.iter().filter_map(local)),
            _ => {}
        }
    }
    changing
}

/// It knows only numbers from zero to `i32::MAX`, which mean the same with a sign and without. Truth is one.
struct Settling<'a> {
    module: &'a Module,
    given: &'a Given<'a>,
    expressions: &'a mut Arena<E>,
    changing: HashSet<Handle<LocalVariable>>,
    values: HashMap<Expr, i32>,
    locals: HashMap<Handle<LocalVariable>, i32>,
    conditions: &'a mut Vec<Option<bool>>,
}

impl Settling<'_> {
    fn block(&mut self, block: &mut Block) {
        let outside = self.locals.clone();
        for statement in block.iter_mut() {
            match statement {
                S::Emit(range) => range.clone().for_each(|handle| {
                    let value = self.computed(&self.expressions[handle]).filter(|&value| value >= 0);
                    self.values.extend(value.map(|value| (handle, value)));
                }),
                S::Store { pointer, value } => {
                    if let E::LocalVariable(local) = self.expressions[*pointer]
                        && !self.changing.contains(&local)
                    {
                        self.locals.extend(self.value(*value).map(|value| (local, value)));
                    }
                }
                S::If { condition, .. } => {
                    let known = self.value(*condition).map(|value| value != 0);
                    self.conditions.push(known);
                    if let Some(known) = known {
                        *condition = self.expressions.append(E::Literal(Literal::Bool(known)), Span::UNDEFINED);
                    }
                }
                _ => {}
            }
            // A `continue` may skip a store of a loop's body, so its last block learns nothing from there either.
            parts(statement).into_iter().flat_map(|(_, blocks)| blocks).for_each(|inner| self.block(inner));
        }
        self.locals = outside;
    }

    fn value(&self, handle: Expr) -> Option<i32> {
        let constant = match &self.expressions[handle] {
            E::Constant(constant) => &self.module.global_expressions[self.module.constants[*constant].init],
            other => other,
        };
        match *constant {
            E::Literal(Literal::U32(whole)) => whole.try_into().ok(),
            E::Literal(Literal::I32(whole)) => Some(whole).filter(|&whole| whole >= 0),
            _ => self.values.get(&handle).copied(),
        }
    }

    fn computed(&self, expression: &E) -> Option<i32> {
        match *expression {
            E::Load { pointer } => self.loaded(pointer),
            E::As { expr, kind: naga::ScalarKind::Sint | naga::ScalarKind::Uint, convert: None | Some(4) } => {
                self.value(expr)
            }
            E::Binary { op, left, right } => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                match op {
                    Op::Add => left.checked_add(right),
                    Op::Subtract => left.checked_sub(right),
                    Op::Multiply => left.checked_mul(right),
                    Op::Divide => left.checked_div(right),
                    Op::Modulo => left.checked_rem(right),
                    Op::Equal => Some((left == right).into()),
                    Op::NotEqual => Some((left != right).into()),
                    Op::Less => Some((left < right).into()),
                    Op::LessEqual => Some((left <= right).into()),
                    Op::Greater => Some((left > right).into()),
                    Op::GreaterEqual => Some((left >= right).into()),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn loaded(&self, pointer: Expr) -> Option<i32> {
        let (base, index) = match self.expressions[pointer] {
            E::LocalVariable(local) => return self.locals.get(&local).copied(),
            E::AccessIndex { base, index } => (base, index as usize),
            _ => return None,
        };
        let (E::GlobalVariable(global), types) = (&self.expressions[base], &self.module.types) else { return None };
        let TypeInner::Struct { members, .. } = &types[self.module.global_variables[*global].ty].inner else {
            return None;
        };
        let is_whole = matches!(types[members[index].ty].inner, TypeInner::Scalar(Scalar::U32 | Scalar::I32));
        let bytes = self.given.get(global).filter(|_| is_whole)?.get(members[index].offset as usize..)?;
        bytes.first_chunk().copied().map(i32::from_le_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conditions(n: u32, body: &str) -> Vec<Option<bool>> {
        let source = format!(
            "struct Sizes {{ scale: f32, n: u32 }}
            @group(0) @binding(0) var<uniform> sizes: Sizes;
            fn change(at: ptr<function, u32>) {{ *at = 0u; }}
            @compute @workgroup_size(1) fn main(@builtin(local_invocation_index) id: u32) {{ {body} }}"
        );
        let (module, words) = (naga::front::wgsl::parse_str(&source).unwrap(), [0, n]);
        let given = module.global_variables.iter().map(|(handle, _)| (handle, bytemuck::cast_slice(&words))).collect();
        let (settled, conditions) = with_settled_branches(&module, &given);
        crate::shader::source::validate(&settled).unwrap();
        conditions
    }

    #[test]
    fn a_branch_on_params_alone_is_settled() {
        let body = "var blocks = (sizes.n + 31u) / 32u; if blocks > 2u {} else if blocks == 2u {}";
        assert_eq!(conditions(45, body), [Some(false), Some(true)]);
        assert_eq!(conditions(65, body), [Some(true), Some(false)]);
    }

    #[test]
    fn what_may_differ_or_wrap_stays_open() {
        for body in [
            "if id < sizes.n {}",
            "if sizes.scale > 0.0 {}",
            "if sizes.n - 9u > 3u {}",
            "if sizes.n / (sizes.n - 5u) > 3u {}",
            "var a = sizes.n; a += 1u; if a > 5u {}",
            "var a = sizes.n; change(&a); if a > 3u {}",
            "var a: u32; let before = a; a = sizes.n; if before > 3u {}",
            "var a: u32; for (var i = 0u; i < id; i++) { a = sizes.n; } if a > 3u {}",
        ] {
            assert!(conditions(5, body).iter().all(Option::is_none), "{body}");
        }
    }
}
