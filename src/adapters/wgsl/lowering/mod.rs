//! Lowers a case with structs, gaps, scales or a loss to the plain kind that the engine knows.
//!
//! The engine sees dense tensors of one type. Where a shader keeps a tensor otherwise, as a field of a struct or as
//! `vec3`s with gaps, the tensor keeps its dense buffer and the shader's variable gets a *container*: scratch, in the
//! shader's layout. Generated passes scatter the tensors into their containers before a side runs, and gather them
//! after it. Since they move bits, poison, zeros, tangents and an overwritten input all get through as they are.
//!
//! A gradient with a `grad_scale` is divided by it where it lies, after backward. A `loss` is one more pass of the
//! forward, whose result is the output that the engine sees. Textures become buffers earlier, in `textures.rs`.

mod generated;
mod integers;
mod loss;
mod parts;
mod places;
mod scale;
mod textures;
mod undeclared;

use self::generated::Generator;
use self::parts::Part;
pub(super) use self::parts::path_within;
pub(super) use self::scale::Scale;
pub(super) use self::textures::lower_textures;
use super::layout::Layout;
use super::program::{Resource, Step};
use crate::error::Result;
use crate::host::params::Params;
use crate::shader::reflect::Variable;
use crate::shader::usage::Usage;

/// The steps of a case, in the order in which they run.
pub(super) struct Sides<'a> {
    pub forward: Vec<Step<'a>>,
    pub backward: Vec<Step<'a>>,
    pub surrogate: Vec<Step<'a>>,
}

impl<'a> Sides<'a> {
    fn steps(&self) -> impl Iterator<Item = &Step<'a>> {
        self.forward.iter().chain(&self.backward).chain(&self.surrogate)
    }

    fn steps_mut(&mut self) -> impl Iterator<Item = &mut Step<'a>> {
        self.forward.iter_mut().chain(&mut self.backward).chain(&mut self.surrogate)
    }
}

impl Step<'_> {
    fn usage(&self) -> Usage<'_> {
        Usage { module: &self.code.module, info: &self.code.info }
    }

    fn variables_on(&self, buffer: usize) -> impl Iterator<Item = &Variable> {
        let is_it = move |resource: &Resource| matches!(resource, Resource::Buffer(bound) if *bound == buffer);
        self.bindings.iter().filter(move |(_, resource)| is_it(resource)).map(|(variable, _)| variable)
    }
}

/// Settles the layout, and returns the forward, the backward and the surrogate with the generated passes around them.
pub(super) fn lower<'a>(layout: &mut Layout<'a>, mut sides: Sides<'a>, params: &Params) -> Result<[Vec<Step<'a>>; 3]> {
    let fields = parts::separate(layout, &mut sides)?;
    scale::settle(layout, &sides.backward, params)?;
    integers::refuse_two_types(layout, &sides)?;
    layout.settle()?;
    let parts = parts::place(layout, fields)?;
    undeclared::refuse(layout, &sides, &parts)?;
    sides.steps_mut().try_for_each(|step| step.fit_windows(layout))?;

    let mut generator = Generator::default();
    let losses = loss::steps(layout, &mut generator, params)?;
    let is_in_forward =
        |part: &Part| sides.forward.iter().any(|step| step.variables_on(part.container).next().is_some());
    let (before, after) = moves(layout, &mut generator, &parts, &sides.backward, |part| {
        let tensor = &layout.buffers[part.tensor];
        [tensor.is_gradient || !is_in_forward(part), tensor.is_gradient || tensor.must_be_kept()]
    })?;
    let (to_stored, from_stored) = scale::steps(layout, &mut generator)?;
    let backward = vec![to_stored, before, sides.backward, after, from_stored];
    let mut around = |steps: Vec<Step<'a>>| -> Result<_> {
        let (before, after) =
            moves(layout, &mut generator, &parts, &steps, |part| [!layout.buffers[part.tensor].is_gradient; 2])?;
        let losses = if steps.is_empty() { Vec::new() } else { losses.clone() };
        Ok(vec![before, steps, after, losses])
    };
    let sides = [around(sides.forward)?, backward, around(sides.surrogate)?];
    Ok(sides.map(|side| side.into_iter().flatten().collect()))
}

/// The scatters before a side and the gathers after it. `concerns` says which of the two a part may need.
fn moves<'a>(
    layout: &Layout,
    generator: &mut Generator,
    parts: &[Part],
    side: &[Step],
    concerns: impl Fn(&Part) -> [bool; 2],
) -> Result<(Vec<Step<'a>>, Vec<Step<'a>>)> {
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for part in parts {
        let variables = || side.iter().flat_map(|step| step.variables_on(part.container));
        let [is_scattered, is_gathered] = concerns(part);
        if is_scattered && variables().next().is_some() {
            before.push(part.scatter(layout, generator)?);
        }
        if is_gathered && variables().any(|variable| variable.written) {
            after.push(part.gather(layout, generator)?);
        }
    }
    Ok((before, after))
}
