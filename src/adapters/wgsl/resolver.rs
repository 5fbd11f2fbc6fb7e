//! Makes a step of each pass: its entry point, its constants, what its variables are bound to, and its grid.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use indexmap::IndexSet;
use naga::{Module, ShaderStage};

use super::code::Code;
use super::layout::{BufferLayout, Layout};
use super::lowering::{lower_textures, path_within};
use super::program::{Resource, Step};
use super::shaders::{Loaded, Shaders};
use super::uniforms::{Filled, Filler};
use super::windows::{entry_for, is_slot, slot_of, window};
use crate::error::place::suggestion;
use crate::error::{Error, Result};
use crate::host::params::Params;
use crate::shader::adapt::resolve;
use crate::shader::limits::admit_module;
use crate::shader::reflect::{Element, Variable, takes_params, variables};
use crate::shader::source::{Parsed, validate};
use crate::shader::spirv::empty_module;
use crate::spec::wgsl::{Pass, Wgsl};

pub(super) struct Resolver<'a, 'p> {
    wgsl: &'a Wgsl,
    params: &'p Params,
    layout: Layout<'a>,
    shaders: Shaders<'a>,
    /// By identity. A recorded network launches few kernels many times.
    resolved: HashMap<String, (Rc<Code>, [u32; 3])>,
    notes: Vec<String>,
}

/// One entry point, with its constants fixed.
struct Entry {
    code: Rc<Code>,
    variables: Vec<Variable>,
    /// As the shader's author counts threads.
    workgroup_size: [u32; 3],
}

impl<'a, 'p> Resolver<'a, 'p> {
    pub fn new(wgsl: &'a Wgsl, params: &'p Params, layout: Layout<'a>) -> Self {
        Self { wgsl, params, layout, shaders: Shaders::new(wgsl), resolved: HashMap::new(), notes: Vec::new() }
    }

    pub fn finish(self) -> (Layout<'a>, Vec<String>) {
        let notes: IndexSet<String> = self.shaders.notes().into_iter().chain(self.notes).collect();
        (self.layout, notes.into_iter().collect())
    }

    pub fn step(&mut self, pass: &'a Pass) -> Result<Step<'a>> {
        let (mut filled, mut params) = (Filled::default(), self.params.clone());
        for (name, values) in &pass.params {
            if let [value] = &values[..] {
                params.0.insert(name.clone(), value.evaluate(self.params)?);
            }
        }
        let source = match self.shaders.of(pass, &params)? {
            Loaded::Wgsl(parsed) => parsed,
            Loaded::Spirv(binary) => {
                let values = Filler { module: &binary.overrides(), pass, params: self.params, filled: &mut filled }
                    .overrides()?;
                let is_known = |name: &str| {
                    pass.bind.keys().chain(&pass.unused).any(|known| known == name)
                        || self
                            .layout
                            .buffers
                            .iter()
                            .any(|buffer| buffer.name == name || path_within(buffer.name, name).is_some())
                };
                binary.specialise(&pass.entry, &values, &is_known).map_err(|error| pass.place.locate(error))?.into()
            }
        };
        let (file, names) = (source.name(), || source.variable_names());
        // A bind group may have entries that its shader does not declare.
        let is_unknown = |name: &&String| !is_slot(name) && !names().any(|known| known == *name);
        if let Some(unknown) = pass.bind.keys().chain(&pass.unused).find(is_unknown) {
            return Err(pass
                .place
                .error(format!("{file} has no variable `{unknown}`. {}", suggestion(unknown, names()))));
        }
        let Entry { code, variables, workgroup_size } = self.entry(pass, &source, &mut filled)?;
        admit_module(&code.module).map_err(|excess| source.refusal(excess))?;
        let bind = |variable: Variable| {
            let variable = Variable { window: window(pass, &variable, &params)?, ..variable };
            let resource = self.resource(pass, &code.module, &variable, &mut filled)?;
            Ok((variable, resource))
        };
        let bindings = variables.into_iter().map(bind).collect::<Result<_>>()?;

        let workgroups = workgroups(pass, &params, workgroup_size)?;
        let step = Step { pass, code, bindings, workgroups, is_small: false, is_optional: false, source, filled };
        self.take_notes(&step);
        Ok(step)
    }

    fn take_notes(&mut self, step: &Step<'a>) {
        let (entry, file, wanted) = (&step.pass.entry, step.source.name(), step.wanted_names(self.wgsl));
        let is_mentioned =
            |name: &str| step.source.text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
        for name in step.pass.params.keys().filter(|name| !wanted.contains(&name.as_str()) && !is_mentioned(name)) {
            self.notes.push(format!("the param `{name}` of `{entry}` has no effect: {file} has nothing of that name"));
        }
        self.notes.extend(
            step.opaque()
                .map(|why| format!("{why}. It runs as it is, without tangents, batching or an instrumented run")),
        );
    }

    fn entry(&mut self, pass: &Pass, source: &Parsed, filled: &mut Filled) -> Result<Entry> {
        let (entry, file, mut module) = (&pass.entry, source.name(), source.module.clone());
        let hash =
            BuildHasherDefault::<DefaultHasher>::new().hash_one(source.native.as_ref().map(|native| &native.words));
        if let Some(native) = source.native.as_ref().filter(|native| native.opaque.is_some()) {
            // naga need not find the declarations valid, and no function uses them.
            let info = validate(&empty_module()).map_err(Error::shader)?;
            let (workgroup_size, identity) = (module.entry_points[0].workgroup_size, format!("{entry} {hash}"));
            let code = Code::original(module, info, identity).into();
            return Ok(Entry { code, variables: native.variables.clone(), workgroup_size });
        }
        module.entry_points.retain(|point| point.stage == ShaderStage::Compute);
        let Some(at) = module.entry_points.iter().position(|point| point.name == *entry) else {
            let known = suggestion(entry, module.entry_points.iter().map(|point| point.name.as_str()));
            return Err(pass.place.error(format!("{file} has no compute entry point `{entry}`. {known}")));
        };
        module.entry_points = vec![module.entry_points.swap_remove(at)];
        naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
        let constants = Filler { module: &module, pass, params: self.params, filled }.overrides()?;
        let identity = format!("{entry} {:?} {hash} {}", constants.iter().collect::<BTreeMap<_, _>>(), source.text);
        if !self.resolved.contains_key(&identity) {
            let (module, info, workgroup_size) = resolve(module, &constants).map_err(|why| {
                pass.place
                    .locate(Error::shader(format!("`{entry}` in {file} does not compile with these overrides: {why}")))
            })?;
            self.resolved
                .insert(identity.clone(), (Code::original(module, info, identity.clone()).into(), workgroup_size));
        }
        let (mut code, workgroup_size) = self.resolved[&identity].clone();
        if let Some(lowered) = lower_textures(&self.layout, pass, source, (&code.module, &code.info))? {
            self.notes.extend(lowered.notes);
            code = code.rewritten(&format!("textures {}", lowered.sizes), lowered.module).map_err(Error::shader)?;
        }
        let variables = variables(&code.module, &code.info, 0).map_err(|name| {
            pass.place.error(format!(
                "`{entry}` uses `{name}`, but only buffers and textures can be bound. Declare it as one of those"
            ))
        })?;
        Ok(Entry { code, variables, workgroup_size })
    }

    /// In a struct of which the case declares some fields as tensors, params may fill the others.
    fn fill_beside_fields(&mut self, container: usize, mut filler: Filler, variable: &Variable) -> Result<()> {
        if !filler.knows_a_field(variable.ty) {
            return Ok(());
        }
        let name = self.layout.buffers[container].name;
        let paths = self.layout.buffers.iter().filter_map(|buffer| path_within(buffer.name, name));
        let declared: Vec<&str> = paths.filter_map(|path| path.split(['.', '[']).nth(1)).collect();
        let bytes = filler.bytes(name, variable.ty, &declared)?;
        self.layout.start_with(container, bytes).map_err(|error| filler.pass.place.locate(error))
    }

    fn resource(&mut self, pass: &Pass, module: &Module, variable: &Variable, filled: &mut Filled) -> Result<Resource> {
        let (name, element) = (&variable.name, Element::of(module, variable.ty));
        let bound = entry_for(&pass.bind, variable);
        let wanted = bound.unwrap_or(name);
        if pass.unused.contains(name) || pass.unused.contains(&slot_of(variable)) {
            return Ok(Resource::Bytes(vec![0; element.padded(16).min(1 << 24).next_multiple_of(16)]));
        }
        let is_meant = |buffer: &BufferLayout| {
            variable.access.is_some() || bound.is_some() || buffer.owner.raw || buffer.is_container
        };
        let found = self.layout.find(wanted).or_else(|| self.layout.container(wanted));
        if let Some(buffer) = found.filter(|&buffer| is_meant(&self.layout.buffers[buffer])) {
            self.layout.buffers[buffer].views.push(Element { is_windowed: variable.window.is_some(), ..element });
            if self.layout.buffers[buffer].is_container && element.stride.is_none() {
                self.fill_beside_fields(buffer, Filler { module, pass, params: self.params, filled }, variable)?;
            }
            return Ok(Resource::Buffer(buffer));
        }
        let mut filler = Filler { module, pass, params: self.params, filled };
        if bound.is_none()
            && (takes_params(module, variable) || element.stride.is_none() && filler.knows_a_field(variable.ty))
        {
            let bytes = filler.bytes(name, variable.ty, &[])?;
            return Ok(self
                .layout
                .settings(name, &bytes, variable.written, element)
                .map_or(Resource::Bytes(bytes), Resource::Buffer));
        }
        let known = suggestion(
            wanted,
            self.layout.buffers.iter().filter(|buffer| buffer.can_be_bound()).map(|buffer| buffer.name),
        );
        Err(pass.place.error(format!("`{}` uses `{name}`, but there is no buffer `{wanted}`. {known} Declare it, `bind` it to another, or list it in `unused`", pass.entry)))
    }
}

fn workgroups(pass: &Pass, params: &Params, size: [u32; 3]) -> Result<[u32; 3]> {
    let (counts, per_group) = match (&pass.threads, &pass.workgroups) {
        (Some(threads), None) if (1..=3).contains(&threads.len()) => (threads, size),
        (None, Some(workgroups)) if (1..=3).contains(&workgroups.len()) => (workgroups, [1; 3]),
        _ => {
            return Err(pass
                .place
                .error(format!("`{}` needs either `threads` or `workgroups`, with one to three entries", pass.entry)));
        }
    };
    let mut workgroups = [1; 3];
    for (axis, count) in counts.iter().enumerate() {
        workgroups[axis] =
            count.count(params)?.div_ceil(per_group[axis].max(1) as usize).try_into().unwrap_or(u32::MAX);
    }
    Ok(workgroups)
}
