//! Refuses a case whose shader reads a field that has no values.

use super::Sides;
use super::parts::Part;
use super::places::Places;
use crate::adapters::wgsl::layout::Layout;
use crate::adapters::wgsl::program::Step;
use crate::error::Result;
use crate::shader::fields::Field;

/// Once a pass writes a container, which fields it has written is for poison and the sanitizer to tell.
pub(super) fn refuse(layout: &Layout, sides: &Sides, parts: &[Part]) -> Result<()> {
    for (container, _) in
        layout.buffers.iter().enumerate().filter(|(_, buffer)| buffer.is_container && buffer.is_blank())
    {
        let own: Vec<&Part> = parts.iter().filter(|part| part.container == container).collect();
        let is_reading = |step: &&Step| !step.variables_on(container).any(|variable| variable.written);
        for step in sides.steps().take_while(is_reading).filter(|step| step.opaque().is_none()) {
            refuse_in(step, layout.buffers[container].name, container, &own)?;
        }
    }
    Ok(())
}

fn refuse_in(step: &Step, name: &str, container: usize, parts: &[&Part]) -> Result<()> {
    let is_declared = |half| parts.iter().any(|part| part.places.contains(part.records, half));
    let is_sliced = parts.iter().any(|part| part.is_sliced);
    for variable in step.variables_on(container).filter(|variable| variable.window.is_none()) {
        for (path, span) in step.usage().reads(variable.handle) {
            let Ok(field) = Field::of(&step.code.module, variable.ty, &path) else { continue };
            let places = Places::of(&field);
            // Which of an array's values an index reaches is not known here.
            let is_words =
                path.is_empty() && (is_sliced || parts.iter().all(|part| part.places.stride != places.stride));
            if is_words || places.first().all(is_declared) || (is_sliced && places.first().any(is_declared)) {
                continue;
            }
            let (field, entry) = ([&[name], &path[..]].concat().join("."), &step.pass.entry);
            let place = step.source.place(span).unwrap_or_else(|| step.pass.place.clone());
            return Err(place.error(match places.first().any(is_declared) {
                true => format!("`{entry}` reads all of `{field}`, but the case declares only a part. Declare the rest, under [constants] if it has no gradient"),
                false => format!("`{entry}` reads `{field}`, which the case does not declare. Declare it, as [constants.\"{field}\"] if it has no gradient"),
            }));
        }
    }
    Ok(())
}
