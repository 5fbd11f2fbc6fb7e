//! A WGSL case at one set of params, resolved down to modules, bindings and workgroup counts.

use std::rc::Rc;

use super::code::Code;
use super::layout::Layout;
use super::lowering::{Sides, lower};
use super::resolver::Resolver;
use super::second_order::refuse_saved_constants;
use super::uniforms::Filled;
use crate::error::Result;
use crate::host::params::Params;
use crate::report::Location;
use crate::shader::reflect::Variable;
use crate::shader::rolled::count_loops;
use crate::shader::settled::Given;
use crate::shader::source::Parsed;
use crate::spec::Spec;
use crate::spec::wgsl::{Pass, Wgsl};

/// A tiled matmul has so many, and a softmax that is called from a branch for each size.
const MANY_LOOPS: usize = 24;
/// Over so little data, a pass with many loops takes far longer to compile than to run.
const MOST_SMALL_BYTES: usize = 1 << 14;

#[derive(Clone)]
pub(crate) enum Resource {
    /// A place in the layout's buffers.
    Buffer(usize),
    Bytes(Vec<u8>),
}

/// One pass, ready to be compiled.
#[derive(Clone)]
pub(crate) struct Step<'a> {
    pub pass: &'a Pass,
    /// See [`Step::opaque`] before rewriting it.
    pub code: Rc<Code>,
    pub bindings: Vec<(Variable, Resource)>,
    pub workgroups: [u32; 3],
    /// Whether all that it binds is small.
    pub is_small: bool,
    /// Whether it is a rewrite that a check can do without.
    pub is_optional: bool,

    /// What the module's spans point into.
    pub source: Rc<Parsed>,
    pub filled: Filled,
}

impl Step<'_> {
    /// Why its module has none of the shader's code, if it has none. No rewrite of it means anything then.
    pub fn opaque(&self) -> Option<String> {
        self.source.opaque().map(|why| format!("naga cannot read the code of {}: {why}", self.source.name()))
    }

    /// Where a span of the module lies in the user's own files.
    pub fn location(&self, span: naga::Span) -> Option<Location> {
        let place = self.source.place(span).filter(|_| !self.pass.is_generated)?;
        let (file, line, column, text) = place.position()?;
        Some(Location { file: file.into(), line, column, text: text.into() })
    }

    pub fn is_slow_to_compile(&self) -> bool {
        count_loops(&self.code.module) >= MANY_LOOPS
    }

    /// The variables that params fill.
    pub fn given(&self) -> Given<'_> {
        self.bindings
            .iter()
            .filter_map(|(variable, resource)| match resource {
                Resource::Bytes(bytes) if !variable.written => Some((variable.handle, &bytes[..])),
                _ => None,
            })
            .collect()
    }

    pub fn storage_buffers(&self) -> u32 {
        self.bindings.iter().filter(|(variable, _)| variable.access.is_some()).count() as u32
    }

    pub fn groups(&self) -> u32 {
        self.bindings.iter().map(|(variable, _)| variable.group.saturating_add(1)).max().unwrap_or(0)
    }

    /// Each bound buffer, with whether the pass writes it.
    pub fn buffers(&self) -> impl Iterator<Item = (usize, bool)> {
        self.bindings.iter().filter_map(|(variable, resource)| match resource {
            Resource::Buffer(buffer) => Some((*buffer, variable.written)),
            Resource::Bytes(_) => None,
        })
    }
}

pub(crate) fn writes(steps: &[Rc<Step>], buffer: usize) -> bool {
    steps.iter().flat_map(|step| step.buffers()).any(|used| used == (buffer, true))
}

pub(crate) struct Program<'a> {
    pub layout: Layout<'a>,
    pub forward: Vec<Rc<Step<'a>>>,
    pub backward: Vec<Rc<Step<'a>>>,
    surrogate: Vec<Rc<Step<'a>>>,
    /// The pairs of buffers that may be one.
    pub aliases: Vec<[usize; 2]>,
    pub notes: Vec<String>,
}

impl<'a> Program<'a> {
    pub fn new(wgsl: &'a Wgsl, spec: &'a Spec, params: &Params) -> Result<Self> {
        if wgsl.forward.is_empty() || wgsl.backward.is_empty() {
            return Err(spec.place.error("a case needs at least one [[forward]] and one [[backward]] pass"));
        }
        if let Some(pass) = wgsl.surrogate.first().filter(|_| !wgsl.double_backward.is_empty()) {
            return Err(pass.place.error(
                "a case has either [[surrogate]] or [[double_backward]] passes; check the other in a case of its own",
            ));
        }
        let mut resolver = Resolver::new(wgsl, params, Layout::declare(spec, params)?);
        let mut steps = |passes: &'a [Pass]| passes.iter().map(|pass| resolver.step(pass)).collect::<Result<Vec<_>>>();
        let mut sides = Sides {
            forward: steps(&wgsl.forward)?,
            backward: steps(&wgsl.backward)?,
            surrogate: steps(&wgsl.surrogate)?,
        };
        let double_backward = steps(&wgsl.double_backward)?;
        let (mut layout, notes) = resolver.finish();
        if !double_backward.is_empty() {
            refuse_saved_constants(&layout, &sides.forward)?;
            sides.forward.extend(std::mem::replace(&mut sides.backward, double_backward));
        }
        let sides = lower(&mut layout, sides, params)?;
        let finished = |step: Step<'a>| {
            let is_small = step.buffers().all(|(buffer, _)| layout.buffers[buffer].size <= MOST_SMALL_BYTES);
            Rc::new(Step { is_small, ..step })
        };
        let [forward, backward, surrogate] = sides.map(|side| side.into_iter().map(finished).collect());

        let aliases = spec.aliases.iter().map(|(names, place)| layout.joinable(names, place)).collect::<Result<_>>()?;
        Ok(Self { layout, forward, backward, surrogate, aliases, notes })
    }

    pub fn has_surrogate(&self) -> bool {
        !self.surrogate.is_empty()
    }

    /// The passes that the probes measure.
    pub fn probed(&self) -> &[Rc<Step<'a>>] {
        if self.has_surrogate() { &self.surrogate } else { &self.forward }
    }

    /// Those of the user's own passes.
    pub fn steps(&self) -> impl Iterator<Item = &Step<'a>> {
        self.forward
            .iter()
            .chain(&self.backward)
            .chain(&self.surrogate)
            .map(Rc::as_ref)
            .filter(|step| !step.pass.is_generated)
    }
}
