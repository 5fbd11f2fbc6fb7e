//! Finds the tensors that lie in containers, and where in them.

use super::Sides;
use super::generated::{Generator, words};
use super::places::{HALF, Places, Slice};
use crate::adapters::wgsl::layout::{BufferLayout, Layout};
use crate::adapters::wgsl::program::{Resource, Step};
use crate::error::place::suggestion;
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::shader::fields::{Field, NoField};
use crate::shader::reflect::{Element, dtype_of};

const MOVE: &str = include_str!("../../../../shaders/lowering/move.wgsl");

/// A tensor in a container, before its type is settled.
pub(super) struct Found {
    tensor: usize,
    container: usize,
    field: Field,
    slice: Option<Slice>,
}

pub(super) struct Part {
    pub tensor: usize,
    pub container: usize,
    pub places: Places,
    pub records: usize,
    pub is_sliced: bool,
}

impl Part {
    pub fn scatter<'a>(&self, layout: &Layout, generator: &mut Generator) -> Result<Step<'a>> {
        shift(layout, generator, &self.places.scatter_plan(self.records), [self.tensor, self.container])
    }

    pub fn gather<'a>(&self, layout: &Layout, generator: &mut Generator) -> Result<Step<'a>> {
        shift(layout, generator, &self.places.gather_plan(self.records), [self.container, self.tensor])
    }
}

fn shift<'a>(layout: &Layout, generator: &mut Generator, plan: &[u32], [from, to]: [usize; 2]) -> Result<Step<'a>> {
    generator.step(
        "move.wgsl",
        MOVE,
        layout.buffers[to].size / 4,
        &[words(plan), Resource::Buffer(from), Resource::Buffer(to)],
    )
}

/// What follows the name of `container` in `name`, if that names a part of it.
pub(in crate::adapters::wgsl) fn path_within<'n>(name: &'n str, container: &str) -> Option<&'n str> {
    name.strip_prefix(container).filter(|path| path.starts_with(['.', '[']))
}

/// Gives each buffer with gaps a container, and each tensor in a container the view that its field is.
pub(super) fn separate(layout: &mut Layout, sides: &mut Sides) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    let containers: Vec<usize> = (0..layout.buffers.len()).filter(|&at| layout.buffers[at].is_container).collect();
    for tensor in 0..layout.buffers.len() {
        let buffer = &layout.buffers[tensor];
        if buffer.is_container || buffer.settings.is_some() || buffer.owner.raw {
            continue;
        }
        let around = containers.iter().find_map(|&at| Some((at, path_within(buffer.name, layout.buffers[at].name)?)));
        let part = if let Some((container, path)) = around {
            named(buffer, tensor, container, path, sides)?
        } else if let Some(field) = with_gaps(buffer, tensor, sides) {
            let container = layout.add_container(buffer.name, !buffer.is_blank());
            layout.buffers[container].views = std::mem::take(&mut layout.buffers[tensor].views);
            for (_, resource) in sides.steps_mut().flat_map(|step| &mut step.bindings) {
                if matches!(*resource, Resource::Buffer(bound) if bound == tensor) {
                    *resource = Resource::Buffer(container);
                }
            }
            Found { tensor, container, field, slice: None }
        } else {
            refuse_beside_whole(layout, buffer)?;
            continue;
        };
        let buffer = &mut layout.buffers[tensor];
        (buffer.container, buffer.views) = (Some(part.container), vec![Element::dense(part.field.scalar())]);
        found.push(part);
    }
    for part in &found {
        let is_f32 = |step: &Step| {
            let scalar = |ty| Field::of(&step.code.module, ty, &[]).ok()?.scalar().and_then(dtype_of);
            step.variables_on(part.container).all(|variable| scalar(variable.ty) == Some(Dtype::F32))
        };
        layout.buffers[part.container].dtype = if sides.steps().all(is_f32) { Dtype::F32 } else { Dtype::U32 };
    }
    Ok(found)
}

fn refuse_beside_whole(layout: &Layout, buffer: &BufferLayout) -> Result<()> {
    let wholes = buffer.name.match_indices(['.', '[']).filter_map(|(end, _)| layout.find(&buffer.name[..end]));
    match wholes.map(|whole| &layout.buffers[whole]).find(|whole| buffer.views.is_empty() && !whole.views.is_empty()) {
        Some(whole) => Err(buffer.owner.place.error(format!(
            "`{}` is declared, and so is all of `{}`. Declare the whole or its fields, not both",
            buffer.name, whole.name
        ))),
        None => Ok(()),
    }
}

/// All the scalars of a buffer whose `shape` leaves out the gaps between them. With a `dtype`, the shape of a buffer
/// that is not differentiated counts the gaps.
fn with_gaps(buffer: &BufferLayout, tensor: usize, sides: &Sides) -> Option<Field> {
    let is_differentiated = buffer.owner.grad.is_some();
    if !buffer.views.iter().any(|view| view.has_gaps) || (buffer.owner.dtype.is_some() && !is_differentiated) {
        return None;
    }
    let field = sides.steps().find_map(|step| {
        let variable =
            step.variables_on(tensor).find(|variable| Element::of(&step.code.module, variable.ty).has_gaps)?;
        Field::of(&step.code.module, variable.ty, &[]).ok()
    })?;
    let may_mix = !is_differentiated && !buffer.has_values();
    (field.scalars.iter().all(|(_, scalar)| scalar.width > 1) && (field.scalar().is_some() || may_mix)).then_some(field)
}

/// Any pass may declare the field. The others may see the same bytes as words.
fn named(buffer: &BufferLayout, tensor: usize, container: usize, path: &str, sides: &Sides) -> Result<Found> {
    let (name, place) = (buffer.name, &buffer.owner.place);
    if !buffer.views.is_empty() {
        return Err(place
            .error(format!("`{name}` is a field, so a variable cannot be bound to it alone. Bind the whole buffer")));
    }
    let (path, slice) = path.split_once('[').map_or((path, None), |(path, slice)| (path, Some(slice)));
    let malformed = || place.error(format!("`{name}` has a slice that is not of the form [3], [3:5] or [3:5/9]"));
    let slice = slice.map(|text| Slice::parse(text).ok_or_else(malformed)).transpose()?;
    let path: Vec<&str> = path.split('.').skip(1).collect();
    let (mut fields, mut misses) = (Vec::new(), Vec::new());
    for step in sides.steps() {
        for variable in step.variables_on(container) {
            match Field::of(&step.code.module, variable.ty, &path) {
                Ok(field) => fields.push((field, &step.pass.entry)),
                Err(miss) => misses.push(miss),
            }
        }
    }
    let Some((first, entry)) = fields.first() else { return Err(place.locate(no_field(name, misses))) };
    let halves = |field: &Field| Places { most_records: None, ..Places::of(field) };
    if let Some((_, other)) = fields.iter().find(|(field, _)| halves(field) != halves(first)) {
        return Err(place.error(format!(
            "`{entry}` and `{other}` have `{name}` at different bytes of its buffer. Give both the same struct"
        )));
    } else if first.scalars.iter().any(|(_, scalar)| scalar.width == 1) {
        return Err(place.error(format!(
            "`{name}` has 8-bit values, which no tensor holds. Declare its whole buffer as a `raw` constant"
        )));
    }
    // Where one pass has atomics for the bits of a float, the float tells the type.
    let is_float = |field: &&Field| field.scalar().is_some_and(|scalar| scalar.kind == naga::ScalarKind::Float);
    let field = fields.iter().map(|(field, _)| field).find(is_float).unwrap_or(first).clone();
    Ok(Found { tensor, container, field, slice })
}

fn no_field(name: &str, misses: Vec<NoField>) -> Error {
    let most_telling =
        misses.into_iter().max_by_key(|miss| if let NoField::Unknown(_, known) = miss { known.len() } else { 0 });
    Error::case(match most_telling {
        Some(NoField::Unknown(field, known)) if known.is_empty() => {
            format!(
                "`{name}` names `{field}` in a type without fields. A part of each 9 values of a flat array is written as in `grads[3:5/9]`"
            )
        }
        Some(NoField::Unknown(field, known)) => {
            format!(
                "`{name}` names no field: there is no `{field}`. {}",
                suggestion(&field, known.iter().map(String::as_str))
            )
        }
        _ => format!("`{name}` is too large or too irregular for one tensor. Declare the fields within it"),
    })
}

/// Counts each tensor's records, and sizes the containers.
pub(super) fn place(layout: &mut Layout, found: Vec<Found>) -> Result<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    for found in found {
        let part = found.counted(&layout.buffers[found.tensor])?;
        let (buffer, places) = (&layout.buffers[part.tensor], &part.places);
        for other in parts.iter().filter(|other| other.container == part.container) {
            let (name, other_name) = (buffer.name, layout.buffers[other.tensor].name);
            if places.first().any(|half| other.places.contains(other.records, half)) {
                return Err(buffer
                    .owner
                    .place
                    .error(format!("`{name}` overlaps `{other_name}`. Declare each value once")));
            } else if (places.start, places.stride) == (other.places.start, other.places.stride)
                && part.records != other.records
            {
                return Err(buffer.owner.place.error(format!(
                    "the shape of `{name}` makes {} elements of its buffer, but that of `{other_name}` makes {}",
                    part.records, other.records
                )));
            }
        }
        let bytes = (places.start + part.records * places.stride) * HALF;
        let container = &mut layout.buffers[part.container];
        let padded = container.views.iter().filter(|view| !view.is_windowed).map(|view| view.padded(bytes));
        container.size = padded.fold(container.size.max(bytes), usize::max).next_multiple_of(4);
        container.shape = vec![container.size / 4];
        parts.push(part);
    }
    Ok(parts)
}

impl Found {
    fn counted(&self, buffer: &BufferLayout) -> Result<Part> {
        let (name, shape, width) = (buffer.name, &buffer.shape, buffer.dtype.size() / HALF);
        let refusal = |message: String| buffer.owner.place.error(message);
        let mut places = Places::of(&self.field);
        if let Some(slice) = &self.slice {
            let values = places.offsets.len() / width;
            places = places.sliced(slice, width).ok_or_else(|| {
                refusal(format!("the slice of `{name}` does not fit the {values} values that each element has there. For records of 9 in a flat array, write as in `[3:5/9]`"))
            })?;
        }
        let (each, mut distinct) = (places.offsets.len() / width, places.offsets.clone());
        distinct.sort_unstable();
        distinct.dedup();
        if distinct.len() < places.offsets.len() || !places.offsets.len().is_multiple_of(width) {
            return Err(refusal(format!(
                "`{name}` must be a whole number of {} values, each named once",
                buffer.dtype
            )));
        }
        let counts_gaps =
            each > 1 && matches!(shape[..], [_, .., last] if last != each && last * width == places.stride);
        if counts_gaps || !buffer.len().is_multiple_of(each) {
            return Err(refusal(format!(
                "each element of `{name}` has {each} values, but its shape is {shape:?}. A shape counts no padding: end it in {each}"
            )));
        }
        let records = buffer.len() / each;
        if let Some(most) = places.most_records.filter(|&most| records > most) {
            return Err(refusal(format!(
                "`{name}` has {} values, but the shader declares only {}",
                buffer.len(),
                most * each
            )));
        }
        Ok(Part { tensor: self.tensor, container: self.container, places, records, is_sliced: self.slice.is_some() })
    }
}
