//! Variables that are bound by their numbers, or to a part of a buffer.

use std::ops::Range;

use indexmap::IndexMap;

use super::layout::Layout;
use super::program::{Resource, Step};
use crate::error::Result;
use crate::host::params::Params;
use crate::shader::reflect::{Element, Variable};
use crate::spec::expr::Expr;
use crate::spec::wgsl::Pass;

/// The end of a window that has no `size`, until its buffer's size is known.
const OPEN_END: usize = usize::MAX;
/// The largest uniform binding that every adapter accepts.
const UNIFORM_BYTES: usize = 16 << 10;

pub(super) fn slot_of(variable: &Variable) -> String {
    format!("{}:{}", variable.group, variable.binding)
}

/// Whether `key` has the form `group:binding`.
pub(super) fn is_slot(key: &str) -> bool {
    key.split_once(':').is_some_and(|(group, binding)| [group, binding].iter().all(|part| part.parse::<u32>().is_ok()))
}

pub(super) fn entry_for<'t, T>(table: &'t IndexMap<String, T>, variable: &Variable) -> Option<&'t T> {
    table.get(&variable.name).or_else(|| table.get(&slot_of(variable)))
}

pub(super) fn window(pass: &Pass, variable: &Variable, params: &Params) -> Result<Option<Range<usize>>> {
    let Some(window) = entry_for(&pass.windows, variable) else { return Ok(None) };
    let bytes = |count: &Expr| match count.number(params)? {
        value if (0.0..=f64::from(u32::MAX)).contains(&value) && value % 4.0 == 0.0 => Ok(value as usize),
        value => Err(pass.place.error(format!(
            "`{}` is bound with an offset or size of {value}, but they count bytes and must be multiples of 4",
            variable.name
        ))),
    };
    let start = bytes(&window.offset)?;
    Ok(Some(start..window.size.as_ref().map(bytes).transpose()?.map_or(OPEN_END, |size| start + size)))
}

impl Step<'_> {
    /// Holds each window against its buffer, once that has a size. A window on all of it is none.
    pub(super) fn fit_windows(&mut self, layout: &Layout) -> Result<()> {
        for (variable, resource) in &mut self.bindings {
            let Resource::Buffer(buffer) = *resource else {
                variable.window = None;
                continue;
            };
            let (buffer, least) = (&layout.buffers[buffer], Element::of(&self.code.module, variable.ty).padded(0));
            let Range { start, end } = variable.window.take().unwrap_or(0..OPEN_END);
            let mut end = if end == OPEN_END { buffer.size } else { end };
            if end > buffer.size || start + least > end {
                return Err(self.pass.place.error(format!(
                    "`{}` is bound to bytes {start} to {end} of `{}`, which has {}; the variable needs at least {least}",
                    variable.name, buffer.name, buffer.size
                )));
            }
            if variable.access.is_none() && end - start > UNIFORM_BYTES {
                end = end.min(start + least.next_multiple_of(16));
            }
            variable.window = Some(start..end).filter(|window| window.len() < buffer.size);
        }
        Ok(())
    }
}
