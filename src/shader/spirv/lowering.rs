//! Spells out what naga lacks in instructions that it has.

use rspirv::dr::{Instruction, Module, Operand};
use rspirv::spirv::{ExecutionMode, GroupOperation, Op, Word};

use super::graph::id;

/// The error says what naga would take, but the rewrites would get wrong.
pub(super) fn lower(module: &mut Module) -> Result<(), String> {
    let is_narrow = |ty: &Instruction| {
        ty.class.opcode == Op::TypeInt && matches!(ty.operands[..], [Operand::LiteralBit32(..32), _])
    };
    if module.types_global_values.iter().any(is_narrow) {
        return Err("it has integers of 8 or 16 bits".into());
    }
    // How halves are rounded matters only to the runs of the SPIR-V itself.
    module.execution_modes.retain(|mode| mode.operands.contains(&Operand::ExecutionMode(ExecutionMode::LocalSize)));
    let is_word = |ty: &&Instruction| ty.class.opcode == Op::TypeInt && ty.operands == [32_u32.into(), 0_u32.into()];
    let word = module.types_global_values.iter().find(is_word).and_then(|ty| ty.result_id);
    let Some((word, header)) = word.zip(module.header.as_mut()) else { return Ok(()) };
    let pairs: Vec<_> =
        module.types_global_values.iter().filter(|ty| id(ty, 0) == word).map(|ty| ty.result_id).collect();

    let mut writer = Writer { next: &mut header.bound, word, written: &mut module.types_global_values };
    let [zero, one, mask, sixteen] =
        [0, 1, 0xffff, 16].map(|value| writer.add(Op::Constant, vec![Operand::LiteralBit32(value)]));
    for block in module.functions.iter_mut().flat_map(|function| &mut function.blocks) {
        for old in std::mem::take(&mut block.instructions) {
            let mut writer = Writer { next: &mut header.bound, word, written: &mut block.instructions };
            let (op, operands) = match old.class.opcode {
                Op::UMulExtended if pairs.contains(&old.result_type) => {
                    (Op::CompositeConstruct, writer.wide_product(id(&old, 0), id(&old, 1), [mask, sixteen]))
                }
                // The elected lane is the one with no active lane before it.
                Op::GroupNonUniformElect => {
                    let scan =
                        vec![Operand::IdScope(id(&old, 0)), GroupOperation::ExclusiveScan.into(), Operand::IdRef(one)];
                    (Op::IEqual, [writer.add(Op::GroupNonUniformIAdd, scan), zero])
                }
                _ => {
                    block.instructions.push(old);
                    continue;
                }
            };
            block.instructions.push(Instruction::new(
                op,
                old.result_type,
                old.result_id,
                operands.map(Operand::IdRef).into(),
            ));
        }
    }
    Ok(())
}

/// Appends instructions that give a `uint`.
struct Writer<'a> {
    next: &'a mut Word,
    word: Word,
    written: &'a mut Vec<Instruction>,
}

impl Writer<'_> {
    fn add(&mut self, op: Op, operands: Vec<Operand>) -> Word {
        self.written.push(Instruction::new(op, Some(self.word), Some(*self.next), operands));
        *self.next += 1;
        *self.next - 1
    }

    /// The low and the high word of `a · b`, by long multiplication of halves.
    fn wide_product(&mut self, a: Word, b: Word, [mask, sixteen]: [Word; 2]) -> [Word; 2] {
        use Op::{BitwiseAnd as And, IAdd as Add, IMul as Mul, ShiftRightLogical as Shift};
        let mut op = |op, left, right| self.add(op, vec![Operand::IdRef(left), Operand::IdRef(right)]);
        let [[a0, a1], [b0, b1]] = [a, b].map(|whole| [op(And, whole, mask), op(Shift, whole, sixteen)]);
        let [low, left, right, high] = [(a0, b0), (a1, b0), (a0, b1), (a1, b1)].map(|(a, b)| op(Mul, a, b));
        let carry = op(Shift, low, sixteen);
        let left = op(Add, left, carry);
        let carry = op(And, left, mask);
        let right = op(Add, right, carry);
        let carries = [left, right].map(|middle| op(Shift, middle, sixteen));
        [op(Mul, a, b), carries.into_iter().fold(high, |sum, carry| op(Add, sum, carry))]
    }
}
