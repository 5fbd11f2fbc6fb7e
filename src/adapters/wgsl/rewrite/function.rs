//! Redirects one function's accesses to its replica's own copies.
//!
//! An expression may refer only to earlier ones, so inserting any means building the arena anew and
//! renumbering every reference.

use std::ops::Range;

use naga::valid::FunctionInfo;
use naga::{
    Arena, ArraySize, Block, Expression as E, Function, GlobalVariable, Handle, Module, Span, Statement as S, TypeInner,
};

use super::{Form, Target, emits};

type Expr = Handle<E>;

/// What an old expression points at.
#[derive(Clone, Copy)]
enum Reach {
    Elsewhere,
    Wrapper { len: u32 },
    Copy { len: u32 },
    WithinCopy,
}

struct Rebuild<'a> {
    arena: Arena<E>,
    module: &'a Module,
    info: &'a FunctionInfo,
    /// For each old expression: its new handle, the new expressions made for it, and its reach.
    moved: Vec<(Expr, Range<usize>, Reach)>,
}

pub(super) fn redirect(
    function: &mut Function,
    module: &Module,
    info: &FunctionInfo,
    targets: &[Target],
    replica: Handle<GlobalVariable>,
) -> Result<(), String> {
    let mut rebuild = Rebuild { arena: Arena::new(), module, info, moved: Vec::new() };
    let pointer = rebuild.add(E::GlobalVariable(replica));
    let replica = rebuild.add(E::Load { pointer });
    let mut copies = Vec::new();
    for target in targets.iter().filter(|target| !info[target.variable].is_empty()) {
        let base = rebuild.add(E::GlobalVariable(target.variable));
        let base = rebuild.add(E::Access { base, index: replica });
        let (copy, reach) = match target.form {
            Form::Array => (base, Reach::Copy { len: target.len }),
            Form::WrappedArray => (base, Reach::Wrapper { len: target.len }),
            Form::Single => (rebuild.add(E::AccessIndex { base, index: 0 }), Reach::WithinCopy),
        };
        copies.push((target.variable, copy, reach));
    }
    let prologue = emits(&rebuild.arena, 0..rebuild.arena.len());

    for (_, old) in function.expressions.iter() {
        let start = rebuild.arena.len();
        let copy = copies.iter().find(|(variable, ..)| *old == E::GlobalVariable(*variable));
        let (new, reach) = copy.map_or_else(|| rebuild.expression(old), |&(_, copy, reach)| Ok((copy, reach)))?;
        rebuild.moved.push((new, start..rebuild.arena.len(), reach));
    }
    for (_, local) in function.local_variables.iter_mut() {
        local.init.iter_mut().for_each(|init| rebuild.renumber(init));
    }
    let mut body = Block::from_vec(prologue);
    body.extend_block(rebuild.block(&function.body)?);
    (function.body, function.expressions) = (body, rebuild.arena);
    function.named_expressions.clear();
    Ok(())
}

const UNSUPPORTED: &str = "the shader uses textures, ray queries or cooperative matrices";

impl Rebuild<'_> {
    fn add(&mut self, expression: E) -> Expr {
        self.arena.append(expression, Span::UNDEFINED)
    }

    fn renumber(&self, handle: &mut Expr) {
        *handle = self.moved[handle.index()].0;
    }

    fn reach(&self, old: Expr) -> Reach {
        self.moved[old.index()].2
    }

    /// The last index of the vector, matrix or array that `old` points at.
    fn last_index(&self, old: Expr) -> u32 {
        let pointee = match *self.info[old].ty.inner_with(&self.module.types) {
            TypeInner::Pointer { base, .. } => &self.module.types[base].inner,
            ref value_pointer => value_pointer,
        };
        match *pointee {
            TypeInner::Vector { size, .. }
            | TypeInner::ValuePointer { size: Some(size), .. }
            | TypeInner::Matrix { columns: size, .. } => size as u32 - 1,
            TypeInner::Array { size: ArraySize::Constant(len), .. } => len.get() - 1,
            _ => 0,
        }
    }

    fn expression(&mut self, old: &E) -> Result<(Expr, Reach), String> {
        let mut new = old.clone();
        for operand in operands(&mut new).ok_or(UNSUPPORTED)? {
            self.renumber(operand);
        }
        let reach = match *old {
            E::Access { base, .. } | E::AccessIndex { base, .. } | E::ArrayLength(base) => self.reach(base),
            _ => Reach::Elsewhere,
        };
        let new = match (old, new, reach) {
            (_, new, Reach::Elsewhere) => return Ok((self.add(new), Reach::Elsewhere)),
            (_, E::AccessIndex { base, .. }, Reach::Wrapper { len }) => return Ok((base, Reach::Copy { len })),
            (_, E::ArrayLength(_), Reach::Copy { len }) => {
                return Ok((self.add(E::Literal(naga::Literal::U32(len))), Reach::Elsewhere));
            }
            (_, E::AccessIndex { base, index }, Reach::Copy { len }) => E::AccessIndex { base, index: index.min(len) },
            (&E::Access { base: old_base, .. }, E::Access { base, index }, _) => {
                let last = if let Reach::Copy { len } = reach { len } else { self.last_index(old_base) };
                let last = self.add(E::Literal(naga::Literal::U32(last)));
                let unsigned = self.add(E::As { expr: index, kind: naga::ScalarKind::Uint, convert: Some(4) });
                let index = self.add(E::Math {
                    fun: naga::MathFunction::Min,
                    arg: unsigned,
                    arg1: Some(last),
                    arg2: None,
                    arg3: None,
                });
                E::Access { base, index }
            }
            (_, new, _) => new,
        };
        Ok((self.add(new), Reach::WithinCopy))
    }

    fn block(&self, old: &Block) -> Result<Block, String> {
        let mut block = Block::new();
        for statement in old {
            if let S::Emit(range) = statement {
                if let Some((first, last)) = range.first_and_last() {
                    block.extend_block(Block::from_vec(emits(
                        &self.arena,
                        self.moved[first.index()].1.start..self.moved[last.index()].1.end,
                    )));
                }
                continue;
            }
            let mut statement = statement.clone();
            let (operands, blocks) = parts(&mut statement).ok_or(UNSUPPORTED)?;
            operands.into_iter().for_each(|operand| self.renumber(operand));
            for nested in blocks {
                *nested = self.block(nested)?;
            }
            block.push(statement, Span::UNDEFINED);
        }
        Ok(block)
    }
}

fn operands(expression: &mut E) -> Option<Vec<&mut Expr>> {
    Some(match expression {
        E::Literal(_)
        | E::Constant(_)
        | E::ZeroValue(_)
        | E::FunctionArgument(_)
        | E::GlobalVariable(_)
        | E::LocalVariable(_) => vec![],
        E::CallResult(_)
        | E::AtomicResult { .. }
        | E::WorkGroupUniformLoadResult { .. }
        | E::SubgroupBallotResult
        | E::SubgroupOperationResult { .. } => vec![],
        E::AccessIndex { base: only, .. }
        | E::Splat { value: only, .. }
        | E::Swizzle { vector: only, .. }
        | E::Load { pointer: only } => vec![only],
        E::Unary { expr: only, .. }
        | E::Relational { argument: only, .. }
        | E::As { expr: only, .. }
        | E::ArrayLength(only) => vec![only],
        E::Access { base: left, index: right } | E::Binary { left, right, .. } => vec![left, right],
        E::Select { condition, accept, reject } => vec![condition, accept, reject],
        E::Math { arg, arg1, arg2, arg3, .. } => [arg].into_iter().chain(arg1).chain(arg2).chain(arg3).collect(),
        E::Compose { components, .. } => components.iter_mut().collect(),
        _ => return None,
    })
}

/// A statement's operands, and the blocks within it.
fn parts(statement: &mut S) -> Option<(Vec<&mut Expr>, Vec<&mut Block>)> {
    use naga::GatherMode as G;
    let operands = match statement {
        S::Block(block) => return Some((vec![], vec![block])),
        S::If { condition, accept, reject } => return Some((vec![condition], vec![accept, reject])),
        S::Switch { selector, cases } => {
            return Some((vec![selector], cases.iter_mut().map(|case| &mut case.body).collect()));
        }
        S::Loop { body, continuing, break_if } => return Some((break_if.iter_mut().collect(), vec![body, continuing])),
        S::Break | S::Continue | S::ControlBarrier(_) | S::MemoryBarrier(_) => vec![],
        S::Return { value } => value.iter_mut().collect(),
        S::Store { pointer: first, value: second } | S::WorkGroupUniformLoad { pointer: first, result: second } => {
            vec![first, second]
        }
        S::SubgroupCollectiveOperation { argument, result, .. } => vec![argument, result],
        S::Atomic { pointer, fun, value, result } => {
            let compare = if let naga::AtomicFunction::Exchange { compare } = fun { compare.as_mut() } else { None };
            [pointer, value].into_iter().chain(compare).chain(result).collect()
        }
        S::Call { arguments, result, .. } => arguments.iter_mut().chain(result).collect(),
        S::SubgroupBallot { result, predicate } => [result].into_iter().chain(predicate).collect(),
        S::SubgroupGather { mode: G::BroadcastFirst | G::QuadSwap(_), argument, result } => vec![argument, result],
        S::SubgroupGather {
            mode:
                G::Broadcast(index)
                | G::Shuffle(index)
                | G::ShuffleDown(index)
                | G::ShuffleUp(index)
                | G::ShuffleXor(index)
                | G::QuadBroadcast(index),
            argument,
            result,
        } => {
            vec![index, argument, result]
        }
        _ => return None,
    };
    Some((operands, vec![]))
}
