//! Spells out what naga lacks in instructions that it has.

use rspirv::dr::{Instruction, Module, Operand};
use rspirv::spirv::{Op, Word};

use super::graph::{Index, id};

/// The error says what naga would take, but the rewrites would get wrong.
pub(super) fn lower(module: &mut Module) -> Result<(), String> {
    let is_narrow = |ty: &Instruction| {
        ty.class.opcode == Op::TypeInt && matches!(ty.operands[..], [Operand::LiteralBit32(..32), _])
    };
    if module.types_global_values.iter().any(is_narrow) {
        return Err("it has integers of 8 or 16 bits".into());
    }
    let is_word = |ty: &Instruction| ty.class.opcode == Op::TypeInt && ty.operands == [32_u32.into(), 0_u32.into()];
    let Some(word) = module.types_global_values.iter().find(|ty| is_word(ty)).and_then(|ty| ty.result_id) else {
        return Ok(());
    };
    let index = Index::of(module);
    let pairs = module.types_global_values.iter().filter_map(|ty| ty.result_id);
    let pairs: Vec<Word> = pairs.filter(|&ty| index.get(ty).is_some_and(|ty| id(ty, 0) == word)).collect();
    let Some(header) = &mut module.header else { return Ok(()) };

    let mut writer = Writer { next: &mut header.bound, word, written: &mut module.types_global_values };
    let constants = [0xffff, 16].map(|value| writer.add(Op::Constant, vec![Operand::LiteralBit32(value)]));
    for block in module.functions.iter_mut().flat_map(|function| &mut function.blocks) {
        for instruction in std::mem::take(&mut block.instructions) {
            if instruction.class.opcode != Op::UMulExtended
                || !instruction.result_type.is_some_and(|ty| pairs.contains(&ty))
            {
                block.instructions.push(instruction);
                continue;
            }
            let mut writer = Writer { next: &mut header.bound, word, written: &mut block.instructions };
            let halves = writer.wide_product(id(&instruction, 0), id(&instruction, 1), constants).map(Operand::IdRef);
            block.instructions.push(Instruction::new(
                Op::CompositeConstruct,
                instruction.result_type,
                instruction.result_id,
                halves.into(),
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
