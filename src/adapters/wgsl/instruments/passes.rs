//! A pass as the instrumented runs have it: instrumented where it can be, and else as it is.

use std::collections::BTreeMap;
use std::rc::Rc;

use indexmap::IndexSet;
use naga::{AddressSpace, ResourceBinding, StorageAccess};

use crate::adapters::wgsl::code::Code;
use crate::adapters::wgsl::pipeline::Pipeline;
use crate::adapters::wgsl::program::{Program, Resource, Step};
use crate::error::{Error, Result};
use crate::gpu::session::Session;
use crate::report::{Finding, Kind, Location, PassName};
use crate::shader::files::Language;
use crate::shader::sanitize::{Chart, Journal, Orders, Rules, Site, View, instrument};

/// How the passes of a run are compiled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    /// With instruments, and perhaps with a pair of buffers as one.
    Watched(Option<[usize; 2]>),
    Native,
    SubgroupSize(u32),
}

pub(super) struct InstrumentedPass<'a> {
    pub pipeline: Pipeline<'a>,
    pub chart: Option<Rc<Chart>>,
    /// Why it does not have the form that was wanted.
    pub gap: Option<Finding>,
    pub name: PassName,
    /// The bytes of each buffer, by the numbers that its chart knows them by.
    sizes: Vec<usize>,
}

/// The numbers of the further buffers, after those of the case.
pub(super) const JOURNAL: usize = 0;
pub(super) const SETUP: usize = 1;

impl<'a> InstrumentedPass<'a> {
    /// `number` is among the forward's passes and then the backward's.
    pub fn new(session: &Session, program: &Program<'a>, number: usize, form: Form) -> Result<Self> {
        let (side, steps, at) = match number.checked_sub(program.forward.len()) {
            Some(at) => ("backward", &program.backward, at),
            None => (PassName::FORWARD, &program.forward, number),
        };
        let index = steps[..at].iter().filter(|step| !step.pass.is_generated).count();
        let name = PassName { side, index, name: steps[at].pass.entry.clone() };
        let step = &if let Form::Watched(Some(pair)) = form { sharing(&steps[at], pair) } else { steps[at].clone() };
        let built = |pipeline, chart, sizes| Self { pipeline, chart, gap: None, name: name.clone(), sizes };
        let plain = || Ok(built(Pipeline::new(session, step)?, None, Vec::new()));
        let (attempt, lack) = match form {
            Form::Watched(joined) if !step.pass.is_generated => {
                let watched = || {
                    let (step, chart, sizes) = instrumented(session, program, step, joined)?;
                    Ok(built(Pipeline::new(session, &step)?, Some(chart), sizes))
                };
                (session.attempt(watched), "races and stray accesses were not looked for".to_owned())
            }
            Form::SubgroupSize(size) => {
                let emulated = || Ok(built(Pipeline::at_subgroup_size(session, step, Some(size))?, None, Vec::new()));
                (session.attempt(emulated), format!("subgroups of {size} lanes were not tried"))
            }
            Form::Watched(_) | Form::Native => return plain(),
        };
        attempt.or_else(|why| {
            let pass: Result<Self> = plain();
            let pass = pass?;
            let gap = Finding::new(Kind::Unwatched, format!("{lack} in {}: {why}", pass.title()));
            Ok(Self {
                gap: Some(Finding { pass: matches!(form, Form::Watched(_)).then(|| name.clone()), ..gap }),
                ..pass
            })
        })
    }

    pub fn language(&self) -> Language {
        let source = &self.pipeline.step.source;
        match source.native {
            None => Language::Wgsl,
            Some(_) if source.text.contains("numthreads") => Language::Hlsl,
            Some(_) => Language::Glsl,
        }
    }

    /// What a finding calls it. In GLSL every entry point is `main`.
    pub fn title(&self) -> String {
        let PassName { side, name, .. } = &self.name;
        let file = std::path::Path::new(self.pipeline.step.source.name()).file_name().unwrap_or_default();
        if name == "main" { format!("the {side} pass {}", file.display()) } else { format!("`{name}`") }
    }

    pub fn workgroups(&self) -> usize {
        self.pipeline.step.workgroups.iter().map(|&count| count as usize).product()
    }

    pub fn sites(&self) -> &[Site] {
        self.chart.as_ref().map_or(&[], |chart| &chart.sites)
    }

    pub fn variable(&self, site: usize) -> &str {
        self.sites()[site].name.as_deref().unwrap_or("a variable without a name")
    }

    pub fn location(&self, site: usize) -> Option<Location> {
        self.pipeline.step.location(self.sites().get(site)?.span)
    }

    pub fn journal(&self, orders: Orders) -> Option<Journal<'_>> {
        Some(Journal::new(self.chart.as_ref()?, orders, self.workgroups(), |buffer| self.sizes[buffer]))
    }
}

impl Step<'_> {
    /// For the journal and the setup.
    pub(crate) fn free_bindings(&self) -> [ResourceBinding; 2] {
        let first = self.free_binding();
        let is_taken = |binding| {
            self.bindings.iter().any(|(variable, _)| (variable.group, variable.binding) == (first.group, binding))
        };
        [
            first,
            ResourceBinding {
                binding: (first.binding + 1..).find(|&binding| !is_taken(binding)).unwrap_or(0),
                ..first
            },
        ]
    }
}

/// wgpu lets a pass have one buffer twice only if neither variable is read-only.
fn sharing<'a>(step: &Rc<Step<'a>>, pair: [usize; 2]) -> Rc<Step<'a>> {
    if !pair.iter().all(|&wanted| step.buffers().any(|(buffer, _)| buffer == wanted)) {
        return step.clone();
    }
    let (mut shared, access) = (Step::clone(step), StorageAccess::LOAD | StorageAccess::STORE);
    for (variable, resource) in &mut shared.bindings {
        if matches!(resource, Resource::Buffer(buffer) if pair.contains(buffer)) && variable.is_read_only() {
            let (mut module, Code { info, identity, .. }) = (shared.code.module.clone(), &*shared.code);
            module.global_variables[variable.handle].space = AddressSpace::Storage { access };
            shared.code =
                Code::original(module, info.clone(), format!("sharing {:?} {identity}", variable.handle)).into();
            variable.access = Some(access);
        }
    }
    Rc::new(shared)
}

/// The step with instruments, its chart, and the sizes of the memories that it binds.
fn instrumented<'a>(
    session: &Session,
    program: &Program,
    step: &Step<'a>,
    joined: Option<[usize; 2]>,
) -> Result<(Rc<Step<'a>>, Rc<Chart>, Vec<usize>)> {
    if let Some(why) = step.opaque() {
        return Err(Error::shader(why));
    }
    let (buffers, mut views, mut memories) = (&program.layout.buffers, BTreeMap::new(), IndexSet::new());
    for (variable, resource) in &step.bindings {
        if let &Resource::Buffer(at) = resource {
            let [first, second] = joined.filter(|pair| pair.contains(&at)).unwrap_or([at; 2]);
            let window = variable.window.clone().unwrap_or(0..buffers[first].size.max(buffers[second].size));
            let (buffer, _) = memories.insert_full((first, window));
            views.insert(
                variable.handle,
                View::Of { buffer, dtype: buffers[at].dtype, is_blank: buffers[at].is_blank() },
            );
        } else if step.pass.unused.contains(&variable.name) {
            views.insert(variable.handle, View::Unused);
        }
    }
    let mut rules = if step.source.native.is_some() { Rules::SPIRV } else { Rules::WGSL };
    rules.zeroes_workgroup_memory = step.pass.zeroes_workgroup_memory.unwrap_or(rules.zeroes_workgroup_memory);
    let bindings @ [_, setup] = step.free_bindings();
    let label = &format!("watched {views:?} {rules:?}");
    let rewrite = || {
        let (mut module, chart) =
            instrument(&step.code.module, &views, rules, bindings).map_err(|why| why.to_string())?;
        // The setup is a uniform only where storage buffers are short, since lavapipe compiles anew for a uniform's values.
        // One more may be needed to watch loops.
        if step.storage_buffers() + 3 > session.gpu.device.limits().max_storage_buffers_per_shader_stage {
            let mut globals = module.global_variables.iter_mut().filter(|(_, global)| global.binding == Some(setup));
            globals.next_back().into_iter().for_each(|(_, global)| global.space = AddressSpace::Uniform);
        }
        step.code.rewritten(label, module).map(|code| (code, Rc::new(chart)))
    };
    let (code, chart) = step.code.once(label, rewrite).map_err(Error::shader)?;
    let mut step = step.with_code(code, buffers.len() + JOURNAL).map_err(Error::shader)?;
    for (_, resource) in step
        .bindings
        .iter_mut()
        .filter(|(variable, _)| (variable.group, variable.binding) == (setup.group, setup.binding))
    {
        *resource = Resource::Buffer(buffers.len() + SETUP);
    }
    step.fits(&session.gpu).map_err(Error::shader)?;
    Ok((Rc::new(step), chart, memories.into_iter().map(|(_, window)| window.len()).collect()))
}
