//! What refers to what in a module.

use std::collections::{HashMap, HashSet};

use rspirv::dr::{Instruction, Module, Operand};
use rspirv::spirv::{Decoration, MAGIC_NUMBER, Op, Word};

pub(super) const HEADER_WORDS: usize = 5;

/// A module's words, without its source text and with empty file names. glslang garbles what is not ASCII in those,
/// which the parser then refuses.
pub(super) fn without_source(bytes: &[u8]) -> Result<Vec<Word>, &'static str> {
    let all: Vec<Word> = bytes.as_chunks().0.iter().map(|word| Word::from_le_bytes(*word)).collect();
    let parts = all.split_at_checked(HEADER_WORDS).filter(|_| all[0] == MAGIC_NUMBER);
    let (header, mut rest) = parts.ok_or("it does not begin as one does")?;
    let mut kept = header.to_vec();
    while let Some(&first) = rest.first() {
        let (instruction, later) =
            rest.split_at_checked((first as usize >> 16).max(1)).ok_or("it ends within an instruction")?;
        match (Op::from_u32(first & 0xffff), instruction) {
            (Some(Op::Source | Op::SourceContinued | Op::SourceExtension | Op::ModuleProcessed), _) => {}
            (Some(Op::String), &[_, id, ..]) => kept.extend([3 << 16 | Op::String as Word, id, 0]),
            _ => kept.extend(instruction),
        }
        rest = later;
    }
    Ok(kept)
}

/// The id that an operand is, or 0, which no id is.
pub(super) fn id(instruction: &Instruction, operand: usize) -> Word {
    instruction.operands.get(operand).and_then(Operand::id_ref_any).unwrap_or(0)
}

pub(super) fn text_of(instruction: &Instruction) -> &str {
    let mut operands = instruction.operands.iter();
    let text = operands.find_map(|operand| match operand {
        Operand::LiteralString(text) => Some(text.as_str()),
        _ => None,
    });
    text.unwrap_or("")
}

fn mentioned(instruction: &Instruction) -> impl Iterator<Item = Word> {
    instruction.operands.iter().filter_map(Operand::id_ref_any).chain(instruction.result_type)
}

/// A module's declarations, by id.
pub(super) struct Index<'a> {
    globals: HashMap<Word, &'a Instruction>,
    /// Names and decorations, by their target.
    remarks: HashMap<Word, Vec<&'a Instruction>>,
}

impl<'a> Index<'a> {
    pub fn of(module: &'a Module) -> Self {
        let globals =
            module.types_global_values.iter().filter_map(|global| Some((global.result_id?, global))).collect();
        let mut remarks: HashMap<_, Vec<_>> = HashMap::new();
        module
            .debug_names
            .iter()
            .chain(&module.annotations)
            .for_each(|remark| remarks.entry(id(remark, 0)).or_default().push(remark));
        Self { globals, remarks }
    }

    pub fn get(&self, id: Word) -> Option<&'a Instruction> {
        self.globals.get(&id).copied()
    }

    pub fn remarks(&self, target: Word, op: Op) -> impl Iterator<Item = &'a Instruction> {
        self.remarks.get(&target).into_iter().flatten().copied().filter(move |remark| remark.class.opcode == op)
    }

    pub fn name(&self, target: Word) -> Option<&'a str> {
        self.remarks(target, Op::Name).map(text_of).find(|name| !name.is_empty())
    }

    /// The number that a decoration has, or 0 if it takes none.
    pub fn decoration(&self, target: Word, decoration: Decoration) -> Option<u32> {
        let found = self.remarks(target, Op::Decorate).find(|remark| decorates(remark, decoration))?;
        Some(if let Some(&Operand::LiteralBit32(number)) = found.operands.last() { number } else { 0 })
    }
}

pub(super) fn decorates(annotation: &Instruction, decoration: Decoration) -> bool {
    annotation.operands.contains(&Operand::Decoration(decoration))
}

/// What a driver takes on trust, as far as it shows without knowing each instruction.
pub(super) fn check(module: &Module) -> Result<(), String> {
    let (bound, mut defined) = (module.header.as_ref().map_or(0, |header| header.bound), HashSet::new());
    // The least that every Vulkan driver must take.
    if bound > 0x3f_ffff {
        return Err(format!("it claims {bound} ids"));
    }
    let mut results = module.all_inst_iter().filter_map(|instruction| instruction.result_id);
    if let Some(id) = results.find(|&id| id == 0 || id >= bound || !defined.insert(id)) {
        return Err(format!("%{id} is out of range, or is defined twice"));
    } else if let Some(id) = module.all_inst_iter().flat_map(mentioned).find(|id| !defined.contains(id)) {
        return Err(format!("%{id} is used, but never defined"));
    } else if module.memory_model.is_none() {
        return Err("it has no memory model".into());
    } else if module.annotations.iter().any(|annotation| annotation.class.opcode == Op::DecorationGroup) {
        return Err("it has decoration groups, which SPIR-V has withdrawn".into());
    }
    Ok(())
}

/// Drops the functions and declarations that `open` does not lead to, with all that is said about them.
pub(super) fn keep_reached(module: &mut Module, mut open: Vec<Word>) {
    let mut bodies: HashMap<Word, Vec<&Instruction>> = HashMap::new();
    bodies.extend(module.types_global_values.iter().filter_map(|global| Some((global.result_id?, vec![global]))));
    bodies.extend(
        module.functions.iter().filter_map(|function| Some((function.def_id()?, function.all_inst_iter().collect()))),
    );
    open.extend(module.execution_modes.iter().flat_map(mentioned));
    let mut reached = HashSet::new();
    while let Some(next) = open.pop() {
        if reached.insert(next) {
            open.extend(bodies.get(&next).into_iter().flatten().flat_map(|part| mentioned(part).chain(part.result_id)));
        }
    }
    let is_reached = |id: Option<Word>| id.is_some_and(|id| reached.contains(&id));
    module.functions.retain(|function| is_reached(function.def_id()));
    module.types_global_values.retain(|global| is_reached(global.result_id));
    for remarks in [&mut module.debug_names, &mut module.annotations] {
        remarks.retain(|remark| mentioned(remark).all(|id| reached.contains(&id)));
    }
    for point in &mut module.entry_points {
        point.operands.retain(|operand| operand.id_ref_any().is_none_or(|id| reached.contains(&id)));
    }
}
