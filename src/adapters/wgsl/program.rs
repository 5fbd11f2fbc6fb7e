//! A WGSL case at one set of params, resolved down to modules, bindings and workgroup counts.

use std::rc::Rc;

use naga::valid::ModuleInfo;
use naga::{Module, ShaderStage};

use super::layout::Layout;
use super::uniforms::{Filled, Filler};
use crate::error::place::{Source, suggestion};
use crate::error::{Error, Result, with_causes};
use crate::shader::limits::admit_module;

use crate::host::params::Params;
use crate::shader::landmarks::landmarks;
use crate::shader::reflect::{Element, Variable, takes_params, variables};
use crate::shader::source::{Parsed, validate};
use crate::spec::Spec;
use crate::spec::expr::Expr;
use crate::spec::wgsl::{Pass, Wgsl};

#[derive(Clone)]
pub(crate) enum Resource {
    /// A place in the layout's buffers.
    Buffer(usize),
    Bytes(Vec<u8>),
}

/// One pass, ready to be compiled.
pub(crate) struct Step<'a> {
    pub pass: &'a Pass,
    /// Only this entry point, with its overrides resolved.
    pub module: Module,
    pub info: ModuleInfo,
    pub bindings: Vec<(Variable, Resource)>,
    pub workgroups: [u32; 3],
    /// Tells this module from every other.
    pub identity: String,
    /// What the module's spans point into.
    pub source: Rc<Parsed>,
    pub filled: Filled,
}

impl Step<'_> {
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
        let mut resolver =
            Resolver { parsed: Vec::new(), wgsl, params, layout: Layout::declare(spec, params)?, notes: Vec::new() };
        let mut steps =
            |passes: &'a [Pass]| passes.iter().map(|pass| resolver.step(pass).map(Rc::new)).collect::<Result<Vec<_>>>();
        let (forward, backward, surrogate) = (steps(&wgsl.forward)?, steps(&wgsl.backward)?, steps(&wgsl.surrogate)?);
        let Resolver { mut layout, mut notes, .. } = resolver;
        layout.settle()?;
        notes.dedup();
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

    pub fn steps(&self) -> impl Iterator<Item = &Step<'a>> {
        self.forward.iter().chain(&self.backward).chain(&self.surrogate).map(Rc::as_ref)
    }

    /// The values at which some pass changes its branch, ascending.
    pub fn landmarks(&self) -> Vec<f64> {
        let of_step =
            |step: &Step| landmarks(&step.module, &|name| step.filled.given.iter().find(|(given, _)| given == name)?.1);
        let mut all: Vec<f64> = self.steps().flat_map(of_step).collect();
        all.sort_by(f64::total_cmp);
        all.dedup_by(|a, b| (*a - *b).abs() <= 1e-6 * b.abs());
        all
    }
}

struct Resolver<'a, 'p> {
    wgsl: &'a Wgsl,
    params: &'p Params,
    layout: Layout<'a>,
    notes: Vec<String>,
    /// Each shader with the texts that it came from, since most passes share one.
    parsed: Vec<(Vec<Source>, Rc<Parsed>)>,
}

impl<'a> Resolver<'a, '_> {
    fn parse(&mut self, pass: &Pass) -> Result<Rc<Parsed>> {
        let shader = pass.shader.as_ref().or(self.wgsl.shader.as_ref());
        let shader = shader
            .ok_or_else(|| pass.place.error("this pass has no `shader`, and the case has none for all passes"))?;
        let mut files: Vec<Source> =
            self.wgsl.prelude.iter().chain([shader]).map(|shader| shader.read()).collect::<Result<_>>()?;
        for (text, value) in &self.wgsl.replacements {
            let replacement = value.evaluate(self.params)?.to_string();
            let grown = |file: &Source| file.text.len() + file.text.matches(text.as_str()).count() * replacement.len();
            if text.is_empty() || files.iter().any(|file| grown(file) as u64 > crate::host::limits::TEXT_FILE_BYTES) {
                return Err(value
                    .place
                    .error("the text to `replace` is empty, or replacing it makes the shader too large"));
            }
            files.iter_mut().for_each(|file| file.text = file.text.replace(text, &replacement));
        }
        if let Some((_, parsed)) = self.parsed.iter().find(|(known, _)| *known == files) {
            return Ok(parsed.clone());
        }
        let parsed = Rc::new(Parsed::new(files.clone())?);
        self.parsed.push((files, parsed.clone()));
        if parsed.dropped_subgroups {
            self.notes.push(format!(
                "`enable subgroups;` was dropped from {}: naga has subgroups without it, and refuses it",
                parsed.name()
            ));
        }
        Ok(parsed)
    }

    fn step(&mut self, pass: &'a Pass) -> Result<Step<'a>> {
        let parsed = self.parse(pass)?;
        let (entry, file) = (&pass.entry, parsed.name());
        let declared = || parsed.module.global_variables.iter().filter_map(|(_, global)| global.name.as_deref());
        if let Some(unknown) =
            pass.bind.keys().chain(&pass.unused).find(|name| !declared().any(|declared| declared == *name))
        {
            return Err(pass
                .place
                .error(format!("{file} has no variable `{unknown}`. {}", suggestion(unknown, declared()))));
        }
        let counts = pass.threads.iter().chain(&pass.workgroups).flatten().flat_map(Expr::names);
        let mentioned: Vec<&str> =
            parsed.text.split(|c: char| !c.is_alphanumeric() && c != '_').chain(counts).collect();
        for name in pass.params.keys().filter(|name| !mentioned.contains(&name.as_str())) {
            self.notes.push(format!("the param `{name}` of `{entry}` has no effect: {file} has nothing of that name"));
        }
        let mut module = parsed.module.clone();
        module.entry_points.retain(|point| point.name == *entry && point.stage == ShaderStage::Compute);
        if module.entry_points.is_empty() {
            let known = parsed
                .module
                .entry_points
                .iter()
                .filter(|point| point.stage == ShaderStage::Compute)
                .map(|point| point.name.as_str());
            return Err(pass
                .place
                .error(format!("{file} has no compute entry point `{entry}`. {}", suggestion(entry, known))));
        }
        naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
        let mut filled = Filled::default();
        let constants = Filler { module: &module, pass, params: self.params, filled: &mut filled }.overrides()?;
        let refused = |error: &dyn std::error::Error| {
            let error = with_causes(error);
            pass.place
                .locate(Error::shader(format!("`{entry}` in {file} does not compile with these overrides: {error}")))
        };
        let info = validate(&module).map_err(|error| refused(&error).caused_by(error))?;
        let (module, info) = naga::back::pipeline_constants::process_overrides(&module, &info, None, &constants)
            .map_err(|error| refused(&error).caused_by(error))?;

        admit_module(&module).map_err(|excess| parsed.refusal(excess))?;
        let unbindable = |name| {
            pass.place.error(format!("`{entry}` uses `{name}`, but only uniform and storage buffers can be bound"))
        };
        let bind = |variable: Variable| Ok((variable.clone(), self.resource(pass, &module, &variable, &mut filled)?));
        let bindings =
            variables(&module, &info, 0).map_err(unbindable)?.into_iter().map(bind).collect::<Result<_>>()?;
        let mut constants: Vec<_> = constants.iter().collect();
        constants.sort_by_key(|(name, _)| *name);
        Ok(Step {
            pass,
            bindings,
            filled,
            workgroups: self.workgroups(pass, module.entry_points[0].workgroup_size)?,
            identity: format!("{entry} {constants:?} {}", parsed.text),
            source: parsed.clone(),
            module: module.into_owned(),
            info: info.into_owned(),
        })
    }

    fn resource(&mut self, pass: &Pass, module: &Module, variable: &Variable, filled: &mut Filled) -> Result<Resource> {
        let (name, element) = (&variable.name, Element::of(module, variable.ty));
        let bound = pass.bind.get(name);
        let wanted = bound.unwrap_or(name);
        if pass.unused.contains(name) {
            return Ok(Resource::Bytes(vec![0; element.padded(16).min(1 << 24).next_multiple_of(16)]));
        }
        if let Some(buffer) = self.layout.find(wanted).filter(|_| variable.access.is_some() || bound.is_some()) {
            self.layout.buffers[buffer].views.push(element);
            return Ok(Resource::Buffer(buffer));
        }
        if bound.is_none() && takes_params(module, variable) {
            return Filler { module, pass, params: self.params, filled }.bytes(name, variable.ty).map(Resource::Bytes);
        }
        let known = suggestion(wanted, self.layout.buffers.iter().map(|buffer| buffer.name));
        Err(pass.place.error(format!("`{}` uses `{name}`, but there is no buffer `{wanted}`. {known} Declare it, `bind` it to another, or list it in `unused`", pass.entry)))
    }

    fn workgroups(&self, pass: &Pass, size: [u32; 3]) -> Result<[u32; 3]> {
        let (counts, per_group) = match (&pass.threads, &pass.workgroups) {
            (Some(threads), None) if (1..=3).contains(&threads.len()) => (threads, size),
            (None, Some(workgroups)) if (1..=3).contains(&workgroups.len()) => (workgroups, [1; 3]),
            _ => {
                return Err(pass.place.error(format!(
                    "`{}` needs either `threads` or `workgroups`, with one to three entries",
                    pass.entry
                )));
            }
        };
        let mut params = self.params.clone();
        for (name, values) in &pass.params {
            if let [value] = &values[..] {
                params.0.insert(name.clone(), value.evaluate(self.params)?);
            }
        }
        let mut workgroups = [1; 3];
        for (axis, count) in counts.iter().enumerate() {
            workgroups[axis] =
                count.count(&params)?.div_ceil(per_group[axis].max(1) as usize).try_into().unwrap_or(u32::MAX);
        }
        Ok(workgroups)
    }
}
