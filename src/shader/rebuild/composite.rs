//! The parts of vectors, matrices, arrays and structs.

use naga::{ArraySize, TypeInner};

use super::{Builder, Rebuilt};
use crate::shader::Unsupported;

/// The longest array that is loaded or stored whole. Each element takes its own code.
const MOST_COPIED: u32 = 1024;

/// The type and the offset of each part of a composite.
pub(crate) fn part(builder: &Builder, ty: &TypeInner, index: u32) -> Option<(TypeInner, u32)> {
    let inner = |handle| builder.edit(|module| module.types[handle].inner.clone());
    match *ty {
        TypeInner::Vector { scalar, .. } => Some((TypeInner::Scalar(scalar), index * u32::from(scalar.width))),
        TypeInner::Matrix { rows, scalar, .. } => Some((
            TypeInner::Vector { size: rows, scalar },
            index * (rows as u32).next_power_of_two() * u32::from(scalar.width),
        )),
        TypeInner::Array { base, stride, .. } => Some((inner(base), index.saturating_mul(stride))),
        TypeInner::Struct { ref members, .. } => {
            members.get(index as usize).map(|member| (inner(member.ty), member.offset))
        }
        _ => None,
    }
}

/// `None` for a scalar.
pub(crate) fn part_count(ty: &TypeInner) -> Rebuilt<Option<u32>> {
    Ok(Some(match *ty {
        TypeInner::Vector { size, .. } | TypeInner::Matrix { columns: size, .. } => size as u32,
        TypeInner::Array { size: ArraySize::Constant(len), .. } if len.get() <= MOST_COPIED => len.get(),
        TypeInner::Array { .. } => return Err(Unsupported::WholeBuffer),
        TypeInner::Struct { ref members, .. } => members.len() as u32,
        _ => return Ok(None),
    }))
}
