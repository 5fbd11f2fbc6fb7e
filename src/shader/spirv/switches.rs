//! naga puts the `default` of a `switch` last, wherever it stood, and lets nothing follow it. So it gets a number
//! of its own, and a place among the cases that keeps what falls through to what.

use std::collections::{HashMap, HashSet};

use rspirv::dr::{Block, Module, Operand};
use rspirv::spirv::{Op, Word};

use super::editor::{Editor, ids};
use super::graph::id;
use crate::shader::adapt::each_statement;

/// A value of the selector, and the block that it leads to.
type Case = (u32, Word);

pub(super) fn number_defaults(editor: &mut Editor, module: &mut Module) {
    let types: HashMap<Word, Word> =
        module.all_inst_iter().chain(&editor.globals).filter_map(|any| any.result_id.zip(any.result_type)).collect();
    for function in &mut module.functions {
        let mentioned = |block: &Block| {
            Some((
                block.label_id()?,
                block.instructions.last()?.operands.iter().filter_map(Operand::id_ref_any).collect(),
            ))
        };
        let successors: HashMap<Word, Vec<Word>> = function.blocks.iter().filter_map(mentioned).collect();
        for block in &mut function.blocks {
            number_default(editor, block, &types, &successors);
        }
    }
}

/// `None` if the block is left as it is.
fn number_default(
    editor: &mut Editor,
    block: &mut Block,
    types: &HashMap<Word, Word>,
    successors: &HashMap<Word, Vec<Word>>,
) -> Option<()> {
    let at = block.instructions.iter().rposition(|instruction| instruction.class.opcode == Op::SelectionMerge)?;
    let (header, merge) = (block.label_id()?, id(&block.instructions[at], 0));
    let switch = block.instructions.last_mut().filter(|last| last.class.opcode == Op::Switch)?;
    let (selector, default) = (id(switch, 0), id(switch, 1));
    let case = |pair: &[Operand; 2]| {
        if let [Operand::LiteralBit32(value), Operand::IdRef(target)] = *pair { Some((value, target)) } else { None }
    };
    let mut cases: Vec<Case> = switch.operands.get(2..)?.as_chunks().0.iter().map(case).collect::<Option<_>>()?;
    if default == merge || cases.is_empty() {
        return None;
    }
    let (ty, bool_type) = (*types.get(&selector)?, editor.bool_type());
    let spare = (0..).find(|spare| cases.iter().all(|(value, _)| value != spare))?;
    let mut numbered = editor.declare(Op::Constant, Some(ty), vec![spare.into()]);
    for &(value, _) in &cases {
        let value = editor.declare(Op::Constant, Some(ty), vec![value.into()]);
        let matches = editor.compute(Op::IEqual, bool_type, ids(&[selector, value]));
        numbered = editor.compute(Op::Select, ty, ids(&[matches, selector, numbered]));
    }
    let ends: Vec<Word> = cases.iter().map(|&(_, target)| target).chain([default, header, merge]).collect();
    let falls_into = |from, to| from != merge && to != merge && (from == to || leads_to(successors, from, to, &ends));
    let before = cases.iter().position(|&(_, target)| falls_into(default, target));
    let after = || cases.iter().rposition(|&(_, target)| falls_into(target, default)).map(|at| at + 1);
    cases.insert(before.or_else(after).unwrap_or(cases.len()), (spare, default));
    switch.operands = ids(&[numbered, merge]);
    switch.operands.extend(cases.into_iter().flat_map(|(value, target)| [value.into(), Operand::IdRef(target)]));
    block.instructions.splice(at..at, editor.code.drain(..));
    Some(())
}

/// Whether a path leads from one block to another without passing any of `ends`.
fn leads_to(successors: &HashMap<Word, Vec<Word>>, from: Word, to: Word, ends: &[Word]) -> bool {
    let (mut open, mut seen) = (vec![from], HashSet::new());
    while let Some(block) = open.pop() {
        let next = successors.get(&block).into_iter().flatten().copied();
        open.extend(next.filter(|&next| seen.insert(next) && !ends.contains(&next)));
    }
    seen.contains(&to)
}

/// When naga writes SPIR-V, a case falls through to the wrong one if an earlier case is empty. So none stays empty.
pub(super) fn fill_empty_cases(module: &mut naga::Module) {
    for (_, function) in module.functions.iter_mut() {
        each_statement(&mut function.body, &mut |statement| {
            let naga::Statement::Switch { cases, .. } = statement else { return };
            if cases.iter().any(|case| case.fall_through && !case.body.is_empty()) {
                for case in cases.iter_mut().filter(|case| case.body.is_empty()) {
                    case.body.push(naga::Statement::Block(naga::Block::new()), naga::Span::UNDEFINED);
                }
            }
        });
    }
}
