//! Reads what the entry points of a shader declare.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use naga::{Expression, Handle, Literal, Module, ShaderStage, TypeInner};

use super::fields::MOST_NAMED;
use super::names::{self, BufferName, Side};
use crate::adapters::wgsl::modules;
use crate::error::{Error, Result};
use crate::shader::fields::Field;
#[cfg(feature = "cli")]
use crate::shader::files::Language;
use crate::shader::limits::{Excess, admit_module};
use crate::shader::reflect::{Element, Variable, reached_names, takes_params, variables};
use crate::shader::source::{Parsed, validate};
use crate::spec::wgsl::Wgsl;

const TABLE: &str = "info meta metadata params dims shape sizes config cfg settings uniforms args";
/// No adapter has more in a workgroup.
const MOST_THREADS: u32 = 2048;

/// A storage buffer, as one entry point uses it.
pub(super) struct Storage {
    pub name: String,
    pub element: Element,
    /// The floats in each element, if it has only those and padding, as a `vec3` has.
    pub padded_floats: Option<usize>,
    pub is_read: bool,
    pub is_written: bool,
    /// Whether the entry point asks for its `arrayLength`.
    pub is_measured: bool,
}

pub(super) struct Declared {
    pub name: String,
    /// Whether any entry point uses it.
    pub is_used: bool,
}

/// An override with a default that sizes nothing.
pub(super) struct Defaulted {
    pub name: String,
    /// Its default and another value, as TOML.
    pub values: [String; 2],
}

pub(super) struct Entry {
    pub file: PathBuf,
    pub name: String,
    /// Only this entry point.
    pub module: Module,
    pub storage: Vec<Storage>,
    /// The variables that params fill.
    pub settings: Vec<Variable>,
    /// Those among them that are storage arrays, which a case lists as constants.
    pub tables: Vec<String>,
    /// The fields and variables that it reaches.
    pub reached: Vec<String>,
    pub defaults: Vec<Defaulted>,
    /// Every variable of its file.
    pub declared: Rc<[Declared]>,
}

pub(super) fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into()
}

#[cfg(feature = "cli")]
pub(crate) fn is_shader(path: &Path) -> bool {
    Language::of_path(path).is_some()
}

/// The limits that hold without an adapter, for a module with one entry point.
pub(super) fn admit_pass(module: &Module) -> std::result::Result<(), Excess> {
    let size = module.entry_points[0].workgroup_size;
    let threads = size.into_iter().fold(1, u32::saturating_mul);
    if threads > MOST_THREADS {
        let name = &module.entry_points[0].name;
        let message = format!("`{name}` has {threads} threads in a workgroup; the limit is {MOST_THREADS}");
        return Err(Excess { span: naga::Span::UNDEFINED, message });
    }
    admit_module(module)
}

fn measured(module: &Module) -> Vec<Handle<naga::GlobalVariable>> {
    let functions = module.functions.iter().map(|(_, function)| function);
    let mut globals = Vec::new();
    for function in functions.chain(module.entry_points.iter().map(|point| &point.function)) {
        for (_, expression) in function.expressions.iter() {
            if let Expression::ArrayLength(array) = *expression {
                globals.extend(function.originating_global(array));
            }
        }
    }
    globals
}

/// Gives a length to each storage array of integers that is named for settings, and is read at fixed places.
fn fix_tables(module: &mut Module) -> Vec<String> {
    let mut tables = Vec::new();
    for (handle, global) in module.global_variables.iter_mut() {
        let name = global.name.clone().unwrap_or_default();
        let TypeInner::Array { base, stride, .. } = module.types[global.ty].inner else { continue };
        let functions = module
            .functions
            .iter()
            .map(|(_, function)| function)
            .chain(module.entry_points.iter().map(|point| &point.function));
        let places = functions.flat_map(|function| {
            function.expressions.iter().filter_map(move |(_, expression)| {
                let is_own =
                    |base: Handle<Expression>| function.expressions[base] == Expression::GlobalVariable(handle);
                match *expression {
                    Expression::AccessIndex { base, index } if is_own(base) => Some(index),
                    Expression::Access { base, .. } | Expression::ArrayLength(base) if is_own(base) => Some(u32::MAX),
                    _ => None,
                }
            })
        });
        let is_plain = matches!(module.types[base].inner, TypeInner::Scalar(naga::Scalar::U32 | naga::Scalar::I32));
        let is_read_only = global.space == naga::AddressSpace::Storage { access: naga::StorageAccess::LOAD };
        if let Some(last) = places.max().filter(|&last| (last as usize) < MOST_NAMED)
            && is_plain
            && is_read_only
            && names::mentions(&name, TABLE)
        {
            let size = naga::ArraySize::Constant(std::num::NonZeroU32::MIN.saturating_add(last));
            global.ty = module.types.insert(
                naga::Type { name: None, inner: TypeInner::Array { base, size, stride } },
                naga::Span::UNDEFINED,
            );
            tables.push(name);
        }
    }
    tables
}

/// Settings may be `read_write` for the sake of a counter among them, or of another shader.
fn is_writable_settings(module: &Module, variable: &Variable) -> bool {
    let TypeInner::Struct { members, .. } = &module.types[variable.ty].inner else { return false };
    let atomics = members.iter().filter(|member| matches!(module.types[member.ty].inner, TypeInner::Atomic(_))).count();
    let is_named = !variable.written && names::mentions(&variable.name, TABLE);
    Element::of(module, variable.ty).stride.is_none() && (is_named || (1..members.len()).contains(&atomics))
}

fn padded_floats(module: &Module, variable: &Variable) -> Option<usize> {
    let field = Field::of(module, variable.ty, &[]).ok()?;
    let is_padded = Element::of(module, variable.ty).has_gaps && field.start == 0;
    (is_padded && field.scalar() == Some(naga::Scalar::F32)).then_some(field.scalars.len())
}

fn defaulted(module: &Module, constant: &naga::Override) -> Option<Defaulted> {
    let values = match module.global_expressions[constant.init?] {
        Expression::Literal(Literal::Bool(flag)) => [flag, !flag].map(|flag| flag.to_string()),
        Expression::Literal(Literal::F32(number)) => {
            [number, if number == 0.0 { 0.25 } else { 0.75 * number }].map(|number| format!("{number:?}"))
        }
        _ => return None,
    };
    Some(Defaulted { name: constant.name.clone()?, values })
}

impl Entry {
    fn new(file: &Path, parsed: &Parsed, name: &str, declared: Rc<[Declared]>) -> Result<Self> {
        let mut module = parsed.module.clone();
        module.entry_points.retain(|point| point.name == name && point.stage == ShaderStage::Compute);
        naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
        admit_pass(&module).map_err(|excess| parsed.refusal(excess))?;
        let tables = fix_tables(&mut module);
        let info = validate(&module).map_err(|error| Error::shader(error).within(file.display()))?;
        let variables = variables(&module, &info, 0).map_err(|name| {
            Error::case(format!("`{name}` is neither a uniform nor a storage buffer. Write a case file"))
                .within(file.display())
        })?;
        let is_cotangent =
            |variable: &Variable| variable.access.is_some() && BufferName::new(&variable.name).is_gradient;
        let (settings, buffers): (Vec<_>, Vec<_>) = variables.into_iter().partition(|variable| {
            (takes_params(&module, variable) && !is_cotangent(variable))
                || tables.contains(&variable.name)
                || is_writable_settings(&module, variable)
        });
        let measured = measured(&module);
        let storage = buffers.iter().map(|variable| Storage {
            element: Element::of(&module, variable.ty),
            padded_floats: padded_floats(&module, variable),
            is_read: info.get_entry_point(0)[variable.handle].contains(naga::valid::GlobalUse::READ),
            is_written: variable.written,
            is_measured: measured.contains(&variable.handle),
            name: variable.name.clone(),
        });
        let overrides = module.overrides.iter().filter_map(|(_, constant)| constant.name.as_deref());
        let reached = reached_names(&module, &info).into_iter().chain(overrides).map(String::from).collect();
        Ok(Self {
            file: file.into(),
            name: name.into(),
            storage: storage.collect(),
            settings,
            tables,
            reached,
            defaults: module.overrides.iter().filter_map(|(_, constant)| defaulted(&module, constant)).collect(),
            declared,
            module,
        })
    }

    pub fn uses(&self, name: &str) -> Option<&Storage> {
        self.storage.iter().find(|storage| storage.name == name)
    }

    pub fn writes(&self, name: &str) -> bool {
        self.uses(name).is_some_and(|storage| storage.is_written)
    }

    pub fn written(&self) -> impl Iterator<Item = &Storage> {
        self.storage.iter().filter(|storage| storage.is_written)
    }

    /// The side that its own name or its file's gives.
    pub fn named_side(&self) -> Option<Side> {
        names::side(&self.name).or_else(|| names::side(&stem(&self.file)))
    }

    pub fn looks_backward(&self) -> bool {
        let has_gradient = || self.storage.iter().any(|storage| BufferName::new(&storage.name).is_gradient);
        self.named_side().map_or_else(has_gradient, |side| side == Side::Backward)
    }
}

pub(super) fn read(file: &Path, around: &Wgsl) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for parsed in modules(file, around)? {
        if let Some(why) = parsed.opaque() {
            let message = format!("a draft needs the code, which naga cannot read: {why}. Write a case file");
            return Err(Error::shader(message).within(file.display()));
        }
        let mut used = parsed.module.clone();
        naga::compact::compact(&mut used, naga::compact::KeepUnused::No);
        let names = |module: &Module| -> Vec<String> {
            module.global_variables.iter().filter_map(|(_, global)| global.name.clone()).collect()
        };
        let used = names(&used);
        let declared: Rc<[Declared]> =
            names(&parsed.module).into_iter().map(|name| Declared { is_used: used.contains(&name), name }).collect();
        for point in parsed.module.entry_points.iter().filter(|point| point.stage == ShaderStage::Compute) {
            entries.push(Entry::new(file, &parsed, &point.name, declared.clone())?);
        }
    }
    match entries.is_empty() {
        true => Err(Error::case("the shader has no compute entry point").within(file.display())),
        false => Ok(entries),
    }
}
