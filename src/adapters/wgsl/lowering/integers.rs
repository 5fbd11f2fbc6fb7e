//! Tells integers that are numbers from integers that are the bits of floats, where a case does not say.

use naga::{AtomicFunction, Span};

use super::Sides;
use crate::adapters::wgsl::layout::{BufferLayout, Layout};
use crate::adapters::wgsl::program::Step;
use crate::error::Result;
use crate::error::place::Place;
use crate::host::dtype::Dtype;
use crate::shader::reflect::Element;

/// How backward fills a gradient that every pass declares as integers.
pub(super) enum Filling {
    /// By compare-exchange on a float's bits.
    Bits,
    /// With floats that it has rounded to integers, here.
    Numbers(Place),
    Unknown,
}

fn is_integer(view: &Element) -> bool {
    matches!(view.dtype, Some(Dtype::U32 | Dtype::I32))
}

/// `None` unless the gradient in `buffer` is declared as integers, by all passes and with no `grad_dtype`.
pub(super) fn filling(layout: &Layout, buffer: usize, backward: &[Step]) -> Option<Filling> {
    let BufferLayout { views, owner, container, .. } = &layout.buffers[buffer];
    if views.is_empty() || !views.iter().all(is_integer) || owner.grad_dtype.is_some() {
        return None;
    }
    let mut atomics: Vec<(&Step, AtomicFunction, Span)> = Vec::new();
    for step in backward {
        let found =
            step.variables_on(container.unwrap_or(buffer)).flat_map(|variable| step.usage().atomics(variable.handle));
        atomics.extend(found.map(|(function, span)| (step, function, span)));
    }
    let has_bits = backward.iter().any(|step| step.opaque().is_some() || step.usage().handles_float_bits());
    let rounds = backward.iter().any(|step| step.usage().rounds_floats_to_integers());
    let added =
        atomics.iter().find(|(_, function, _)| matches!(function, AtomicFunction::Add | AtomicFunction::Subtract));
    Some(if has_bits && atomics.iter().any(|(_, function, _)| matches!(function, AtomicFunction::Exchange { .. })) {
        Filling::Bits
    } else if rounds && (added.is_some() || !has_bits) {
        Filling::Numbers(
            added.and_then(|(step, _, span)| step.source.place(*span)).unwrap_or_else(|| owner.place.clone()),
        )
    } else {
        Filling::Unknown
    })
}

/// Refuses a buffer of no declared type that one pass takes for floats, and another for whole numbers.
pub(super) fn refuse_two_types(layout: &Layout, sides: &Sides) -> Result<()> {
    let is_float = |view: &Element| view.dtype.is_some_and(Dtype::is_float);
    for (at, BufferLayout { name, owner, views, is_container, .. }) in layout.buffers.iter().enumerate() {
        let is_settled = owner.raw || owner.dtype.is_some() || owner.grad.is_some() || *is_container;
        if is_settled || !views.iter().any(is_float) || !views.iter().any(is_integer) {
            continue;
        }
        let counts = |step: &&Step| {
            let mut integers =
                step.variables_on(at).filter(|variable| is_integer(&Element::of(&step.code.module, variable.ty)));
            integers.any(|variable| step.usage().computes_with(variable.handle)) && !step.usage().handles_float_bits()
        };
        let has_floats =
            |step: &&Step| step.variables_on(at).any(|variable| is_float(&Element::of(&step.code.module, variable.ty)));
        if let Some((whole, float)) = sides.steps().find(counts).zip(sides.steps().find(has_floats)) {
            let [whole, float] = [whole, float].map(|step| format!("`{}` in {}", step.pass.entry, step.source.name()));
            return Err(owner.place.error(format!(
                "`{name}` holds integers for {whole}, but floats for {float}. Declare two buffers and `bind` each pass to its own; or, if the integers are meant to be the floats' bits, give it a `dtype`"
            )));
        }
    }
    Ok(())
}
