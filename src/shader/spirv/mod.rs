//! SPIR-V, made ready for one pass: its constants fixed, and its buffers named and numbered as wgpu wants.
//!
//! That SPIR-V is what runs. naga reads it too where it can, and its IR is for the rewrites alone.

mod constants;
mod editor;
mod graph;
mod hlsl;
mod lowering;
mod non_finite;
mod resources;
mod sentinel;
mod switches;

use naga::back::PipelineConstants;
use naga::front::spv::{Frontend, Options};
use rspirv::binary::Assemble;
use rspirv::dr::{Instruction, Module, Operand};
use rspirv::spirv::{Capability, ExecutionModel, Op, StorageClass};

use self::graph::{id, text_of};
use self::resources::Resource;
pub(crate) use self::sentinel::with_sentinel;
use super::reflect::{Variable, variables};
use super::source::{Parsed, validate};
use super::text::Text;
use crate::error::place::suggestion;
use crate::error::{Error, Result, catch_panic, with_causes};

/// A module as it was compiled.
pub(crate) struct Binary {
    name: String,
    module: Module,
    /// What its `OpLine`s count the lines of. It is empty for a `.spv` file.
    text: Text,
}

/// One entry point of it.
pub(crate) struct Native {
    pub words: Vec<u32>,
    pub capabilities: Vec<Capability>,
    /// Why naga cannot read its code, if it cannot.
    pub opaque: Option<String>,
    /// What it binds, if it is opaque. Whatever is not `readonly` counts as written.
    pub variables: Vec<Variable>,
    /// Every name that its buffers answer to, used or not.
    pub names: Vec<String>,
    /// From which byte on of what naga read each line holds.
    lines: Vec<(usize, usize)>,
}

impl Native {
    pub(super) fn line_at(&self, offset: usize) -> Option<usize> {
        Some(self.lines[self.lines.partition_point(|&(start, _)| start <= offset).checked_sub(1)?].1)
    }
}

impl Binary {
    pub fn new(name: &str, bytes: &[u8], text: Text) -> Result<Self> {
        let broken = |why: &dyn std::fmt::Display| Error::shader(format!("{name} is not a whole SPIR-V module: {why}"));
        let words = graph::without_source(bytes).map_err(|why| broken(&why))?;
        let module = catch_panic("its parser", || rspirv::dr::load_words(words))
            .map_err(|error| broken(&error))?
            .map_err(|error| broken(&error))?;
        graph::check(&module).map_err(|why| broken(&why))?;
        Ok(Self { name: name.into(), module, text })
    }

    /// The names of its compute entry points.
    pub fn entry_names(&self) -> Vec<String> {
        let compute = Operand::ExecutionModel(ExecutionModel::GLCompute);
        let points = self.module.entry_points.iter().filter(|point| point.operands.first() == Some(&compute));
        points.map(|point| text_of(point).into()).collect()
    }

    /// For a module that glslang has compiled from HLSL.
    pub(super) fn normalise_hlsl(&mut self) {
        hlsl::normalise(&mut self.module);
    }

    /// Its specialisation constants, as the overrides of an otherwise empty module.
    pub fn overrides(&self) -> naga::Module {
        constants::as_overrides(&self.module)
    }

    /// Of the names that a buffer answers to, it takes the first that `is_known`.
    pub fn specialise(
        &self,
        entry: &str,
        values: &PipelineConstants,
        is_known: &dyn Fn(&str) -> bool,
    ) -> Result<Parsed> {
        let refused = |why: String| Error::shader(why).within(&self.name);
        let mut module = self.module.clone();
        let is_compute =
            |point: &&Instruction| point.operands.first() == Some(&Operand::ExecutionModel(ExecutionModel::GLCompute));
        let points = || self.module.entry_points.iter().filter(is_compute);
        let point = points().find(|point| text_of(point) == entry).ok_or_else(|| {
            let known = suggestion(entry, points().map(text_of));
            Error::case(format!("{} has no compute entry point `{entry}`. {known}", self.name))
        })?;
        let function = id(point, 1);
        module.entry_points = vec![point.clone()];
        module.execution_modes.retain(|mode| id(mode, 0) == function);

        let size = constants::fix(&mut module, values).map_err(refused)?;
        let declared = resources::declared(&module);
        graph::keep_reached(&mut module, vec![function]);
        crate::shader::limits::admit_spirv(&module, function, &self.name, &self.text)?;
        let resources = resources::bind(&mut module, &declared, is_known).map_err(refused)?;

        let capabilities = module.capabilities.iter().filter_map(|declared| match declared.operands[..] {
            [Operand::Capability(capability)] => Some(capability),
            _ => None,
        });
        let names = declared.into_iter().flat_map(|resource| resource.names).collect();
        let mut native = Native {
            words: module.assemble(),
            capabilities: capabilities.collect(),
            opaque: None,
            variables: Vec::new(),
            names,
            lines: Vec::new(),
        };
        let module = match translate(module.clone(), &resources) {
            Ok((translated, lines)) => {
                native.lines = lines;
                translated
            }
            Err(why) => {
                let declarations = declarations(module, &resources, entry, size).map_err(refused)?;
                (native.opaque, native.variables) = (Some(why), resources::variables(&declarations, &resources));
                declarations
            }
        };
        Ok(Parsed {
            text: self.text.clone(),
            module,
            dropped_subgroups: false,
            native: Some(native),
            name: self.name.clone(),
        })
    }
}

fn read(module: &Module, resources: &[Resource]) -> std::result::Result<naga::Module, String> {
    let options = Options { adjust_coordinate_space: false, strict_capabilities: false, block_ctx_dump_prefix: None };
    let parsed = catch_panic("naga", || Frontend::new(module.assemble().into_iter(), &options).parse());
    let mut parsed = parsed.map_err(|error| error.to_string())?.map_err(|error| with_causes(&error))?;
    resources::describe(&mut parsed, resources);
    Ok(parsed)
}

/// naga's IR, and the lines of its spans.
fn translate(
    mut module: Module,
    resources: &[Resource],
) -> std::result::Result<(naga::Module, Vec<(usize, usize)>), String> {
    lowering::lower(&mut module).map_err(|why| why.to_string())?;
    let mut translated = read(&module, resources)?;
    switches::fill_empty_cases(&mut translated);

    let info = validate(&translated).map_err(|error| with_causes(error.as_inner()))?;
    if translated.entry_points.len() != 1 || variables(&translated, &info, 0)?.len() != resources.len() {
        return Err("it loses a buffer that the shader mentions".into());
    }
    let (mut offset, mut lines) = (graph::HEADER_WORDS * size_of::<u32>(), Vec::new());
    for instruction in module.all_inst_iter() {
        if let (Op::Line, [_, Operand::LiteralBit32(line), _]) = (instruction.class.opcode, &instruction.operands[..]) {
            lines.push((offset, *line as usize));
        }
        offset += instruction.assemble().len() * size_of::<u32>();
    }
    Ok((translated, lines))
}

/// The buffers and the workgroup memory, as naga reflects them, and an entry point that does nothing.
fn declarations(
    mut module: Module,
    resources: &[Resource],
    entry: &str,
    workgroup_size: [u32; 3],
) -> std::result::Result<naga::Module, String> {
    let is_shared = |global: &&Instruction| global.operands[..] == [Operand::StorageClass(StorageClass::Workgroup)];
    let shared = module.types_global_values.iter().filter(is_shared).filter_map(|variable| variable.result_id);
    let roots = shared.chain(resources.iter().map(|resource| resource.id)).collect();
    (module.entry_points, module.execution_modes, module.extensions, module.ext_inst_imports, module.capabilities) =
        Default::default();
    graph::keep_reached(&mut module, roots);
    let mut declared =
        read(&module, resources).map_err(|why| format!("cannot tell the layout of its buffers: {why}"))?;
    declared.entry_points.push(naga::EntryPoint {
        name: entry.into(),
        workgroup_size,
        ..empty_module().entry_points.remove(0)
    });
    Ok(declared)
}

/// An entry point that does nothing.
pub(crate) fn empty_module() -> naga::Module {
    naga::front::wgsl::parse_str("@compute @workgroup_size(1) fn main() {}").expect("this is valid WGSL")
}
