//! Gives specialisation constants their values, and works out what is made from them.

use std::collections::HashMap;

use indexmap::IndexMap;
use naga::back::PipelineConstants;
use naga::{Scalar, ScalarKind, Span};
use rspirv::dr::{Instruction, Module, Operand};
use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, Op, Word};

use super::graph::{Index, decorates, id};

/// All declarations of one `constant_id`. GLSL makes one of its own for `local_size_x_id`.
struct Constant {
    name: String,
    scalar: Scalar,
    /// The one whose default holds for all.
    lead: Instruction,
    ids: Vec<Word>,
}

fn scalar_of(ty: &Instruction) -> Option<Scalar> {
    let (kind, bits) = match (ty.class.opcode, &ty.operands[..]) {
        (Op::TypeBool, _) => return Some(Scalar::BOOL),
        (Op::TypeFloat, [Operand::LiteralBit32(bits)]) => (ScalarKind::Float, bits),
        (Op::TypeInt, [Operand::LiteralBit32(bits), Operand::LiteralBit32(0)]) => (ScalarKind::Uint, bits),
        (Op::TypeInt, [Operand::LiteralBit32(bits), _]) => (ScalarKind::Sint, bits),
        _ => return None,
    };
    Some(Scalar { kind, width: (bits / 8) as u8 })
}

fn is_workgroup_size(annotation: &Instruction) -> bool {
    annotation.operands.contains(&Operand::BuiltIn(BuiltIn::WorkgroupSize))
}

/// The ids of the workgroup's three sizes, unless those are literals.
fn size_ids(module: &Module, index: &Index) -> Option<Vec<Word>> {
    let builtin = module.annotations.iter().rfind(|annotation| is_workgroup_size(annotation));
    let by_mode = || {
        module
            .execution_modes
            .iter()
            .find(|mode| mode.operands.contains(&Operand::ExecutionMode(ExecutionMode::LocalSizeId)))
    };
    let operands = match builtin {
        Some(annotation) => &index.get(id(annotation, 0))?.operands[..],
        None => by_mode()?.operands.get(2..)?,
    };
    Some(operands.iter().filter_map(Operand::id_ref_any).collect())
}

fn constants(module: &Module) -> Vec<Constant> {
    let (index, mut by_number) = (Index::of(module), IndexMap::<u32, Vec<Word>>::new());
    for result in module.types_global_values.iter().filter_map(|global| global.result_id) {
        index
            .decoration(result, Decoration::SpecId)
            .into_iter()
            .for_each(|number| by_number.entry(number).or_default().push(result));
    }
    let sizes = size_ids(module, &index).unwrap_or_default();
    let constant = |(number, ids): (u32, Vec<Word>)| {
        let named = ids.iter().find_map(|&id| Some((id, index.name(id)?.to_owned())));
        let sizing = || {
            sizes
                .iter()
                .zip(["x", "y", "z"])
                .find(|(id, _)| ids.contains(id))
                .map(|(&id, axis)| (id, format!("local_size_{axis}")))
        };
        let (lead, name) = named.or_else(sizing).unwrap_or_else(|| (ids[0], format!("constant_{number}")));
        let lead = index.get(lead)?.clone();
        Some(Constant { name, scalar: scalar_of(index.get(lead.result_type?)?)?, lead, ids })
    };
    by_number.into_iter().filter_map(constant).collect()
}

pub(super) fn as_overrides(module: &Module) -> naga::Module {
    let mut declared = naga::Module::default();
    for Constant { name, scalar, .. } in constants(module) {
        let ty =
            declared.types.insert(naga::Type { name: None, inner: naga::TypeInner::Scalar(scalar) }, Span::UNDEFINED);
        let init = Some(declared.global_expressions.append(naga::Expression::ZeroValue(ty), Span::UNDEFINED));
        declared.overrides.append(naga::Override { name: Some(name), id: None, ty, init }, Span::UNDEFINED);
    }
    declared
}

/// An instruction without its type and id.
type Body = (Op, Vec<Operand>);

fn flag(holds: bool) -> Body {
    (if holds { Op::ConstantTrue } else { Op::ConstantFalse }, Vec::new())
}

fn encoded(scalar: Scalar, value: f64) -> Body {
    let bits = match (scalar.kind, scalar.width) {
        (ScalarKind::Bool, _) => return flag(value != 0.0),
        (ScalarKind::Float, 2) => half::f16::from_f64(value).to_bits().into(),
        (ScalarKind::Float, 4) => (value as f32).to_bits().into(),
        (ScalarKind::Float, _) => value.to_bits(),
        _ => value as i64 as u64,
    };
    (
        Op::Constant,
        vec![if scalar.width == 8 { Operand::LiteralBit64(bits) } else { Operand::LiteralBit32(bits as u32) }],
    )
}

/// Makes every constant plain that can be, and returns the workgroup's size. What stays is the driver's to work out.
pub(super) fn fix(module: &mut Module, values: &PipelineConstants) -> Result<[u32; 3], String> {
    let mut given = HashMap::new();
    for Constant { name, scalar, lead, ids } in constants(module) {
        let body = values.get(&name).map_or((lead.class.opcode, lead.operands), |&value| encoded(scalar, value));
        given.extend(ids.into_iter().map(|id| (id, body.clone())));
    }
    let sizes = size_ids(module, &Index::of(module));
    let mut known = Known::default();
    for global in &mut module.types_global_values {
        let Some(result) = global.result_id else { continue };
        let (op, operands) = given.remove(&result).unwrap_or_else(|| (global.class.opcode, global.operands.clone()));
        let is_plain =
            |operand: &Operand| operand.id_ref_any().and_then(|id| known.0.get(&id)).is_some_and(|part| !is_open(part));
        let (op, operands) = match op {
            Op::SpecConstant => (Op::Constant, operands),
            Op::SpecConstantTrue | Op::SpecConstantFalse => flag(op == Op::SpecConstantTrue),
            Op::SpecConstantComposite if operands.iter().all(is_plain) => (Op::ConstantComposite, operands),
            Op::SpecConstantOp => known.folded(global).unwrap_or((op, operands)),
            _ => (op, operands),
        };
        *global = Instruction::new(op, global.result_type, Some(result), operands);
        known.0.insert(result, global.clone());
    }
    module
        .annotations
        .retain(|annotation| !decorates(annotation, Decoration::SpecId) && !is_workgroup_size(annotation));

    let is_size = |mode: &Instruction| {
        matches!(
            mode.operands.get(1),
            Some(Operand::ExecutionMode(ExecutionMode::LocalSize | ExecutionMode::LocalSizeId))
        )
    };
    let literal = |operand: &Operand| if let Operand::LiteralBit32(size) = *operand { Some(size) } else { None };
    let size: Vec<u32> = match sizes {
        Some(ids) => ids.into_iter().filter_map(|id| known.word(id)).collect(),
        None => module
            .execution_modes
            .iter()
            .filter(|mode| is_size(mode))
            .flat_map(|mode| &mode.operands)
            .filter_map(literal)
            .collect(),
    };
    let size = <[u32; 3]>::try_from(size)
        .ok()
        .filter(|size| !size.contains(&0))
        .ok_or("its workgroup size is zero, or is not given")?;
    let head = [Operand::IdRef(id(&module.entry_points[0], 1)), Operand::ExecutionMode(ExecutionMode::LocalSize)];
    module.execution_modes.retain(|mode| !is_size(mode));
    let operands = head.into_iter().chain(size.map(Operand::LiteralBit32)).collect();
    module.execution_modes.push(Instruction::new(Op::ExecutionMode, None, None, operands));
    Ok(size)
}

fn is_open(constant: &Instruction) -> bool {
    matches!(constant.class.opcode, Op::SpecConstantOp | Op::SpecConstantComposite)
}

/// The declarations so far.
#[derive(Default)]
struct Known(HashMap<Word, Instruction>);

impl Known {
    /// The value of a flag or a 32-bit integer.
    fn word(&self, id: Word) -> Option<u32> {
        let constant = self.0.get(&id)?;
        match (constant.class.opcode, &constant.operands[..], self.scalar(constant)?) {
            (Op::ConstantTrue, ..) => Some(1),
            (Op::ConstantFalse, ..) => Some(0),
            (Op::Constant, &[Operand::LiteralBit32(word)], Scalar::U32 | Scalar::I32) => Some(word),
            _ => None,
        }
    }

    fn scalar(&self, constant: &Instruction) -> Option<Scalar> {
        scalar_of(self.0.get(&constant.result_type?)?)
    }

    fn folded(&self, constant: &Instruction) -> Option<Body> {
        let Operand::LiteralSpecConstantOpInteger(op) = *constant.operands.first()? else { return None };
        let body =
            |id| self.0.get(&id).filter(|part| !is_open(part)).map(|part| (part.class.opcode, part.operands.clone()));
        if let (Op::CompositeExtract, [_, _, Operand::LiteralBit32(at)]) = (op, &constant.operands[..]) {
            return body(id(self.0.get(&id(constant, 1))?, *at as usize));
        }
        let a = self.word(id(constant, 1))?;
        let b = match op {
            Op::Select => return body(id(constant, if a == 0 { 3 } else { 2 })),
            Op::SNegate | Op::Not | Op::LogicalNot => 0,
            _ => self.word(id(constant, 2))?,
        };
        let (signed_a, signed_b) = (a as i32, b as i32);
        let value = match op {
            Op::SNegate => a.wrapping_neg(),
            Op::Not => !a,
            Op::IAdd => a.wrapping_add(b),
            Op::ISub => a.wrapping_sub(b),
            Op::IMul => a.wrapping_mul(b),
            Op::UDiv => a.checked_div(b)?,
            Op::UMod => a.checked_rem(b)?,
            Op::SDiv => signed_a.checked_div(signed_b)? as u32,
            Op::SRem => signed_a.checked_rem(signed_b)? as u32,
            Op::SMod if signed_b > 0 => signed_a.rem_euclid(signed_b) as u32,
            Op::ShiftLeftLogical => a.checked_shl(b)?,
            Op::ShiftRightLogical => a.checked_shr(b)?,
            Op::ShiftRightArithmetic => signed_a.checked_shr(b)? as u32,
            Op::BitwiseOr | Op::LogicalOr => a | b,
            Op::BitwiseAnd | Op::LogicalAnd => a & b,
            Op::BitwiseXor => a ^ b,
            Op::IEqual | Op::LogicalEqual | Op::LogicalNot => (a == b).into(),
            Op::INotEqual | Op::LogicalNotEqual => (a != b).into(),
            Op::ULessThan => (a < b).into(),
            Op::ULessThanEqual => (a <= b).into(),
            Op::UGreaterThan => (a > b).into(),
            Op::UGreaterThanEqual => (a >= b).into(),
            Op::SLessThan => (signed_a < signed_b).into(),
            Op::SLessThanEqual => (signed_a <= signed_b).into(),
            Op::SGreaterThan => (signed_a > signed_b).into(),
            Op::SGreaterThanEqual => (signed_a >= signed_b).into(),
            _ => return None,
        };
        Some(encoded(self.scalar(constant)?, value.into()))
    }
}
