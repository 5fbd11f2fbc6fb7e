//! Reads shaders, and finds the files that belong to one case.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use naga::valid::ModuleInfo;
use naga::{Expression, Literal, Module, ShaderStage};

use super::names::{self, BufferName, Side, op_words};
use crate::error::place::Source;
use crate::error::{Error, Result};
use crate::shader::reflect::{Element, Variable, reached_names, takes_params, variables};
use crate::shader::source::{Parsed, validate};

/// A storage buffer, as one entry point uses it.
pub(super) struct Storage {
    pub name: String,
    pub element: Element,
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
    pub info: ModuleInfo,
    pub storage: Vec<Storage>,
    /// The variables that params fill.
    pub settings: Vec<Variable>,
    /// The fields and variables that it reaches.
    pub reached: Vec<String>,
    pub defaults: Vec<Defaulted>,
    /// Every variable of its file.
    pub declared: Rc<[Declared]>,
}

pub(super) fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into()
}

pub(in crate::cli) fn is_shader(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wgsl"))
}

fn measured(module: &Module) -> Vec<naga::Handle<naga::GlobalVariable>> {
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
    fn new(file: &Path, whole: &Module, name: &str, declared: Rc<[Declared]>) -> Result<Self> {
        let mut module = whole.clone();
        module.entry_points.retain(|point| point.name == name && point.stage == ShaderStage::Compute);
        naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
        let info = validate(&module).map_err(Error::shader)?;
        let variables = variables(&module, &info, 0)
            .map_err(|name| Error::case(format!("`{name}` is neither a uniform nor a storage buffer")))?;
        let is_cotangent =
            |variable: &Variable| variable.access.is_some() && BufferName::new(&variable.name).is_gradient;
        let (settings, buffers): (Vec<_>, Vec<_>) =
            variables.into_iter().partition(|variable| takes_params(&module, variable) && !is_cotangent(variable));
        let measured = measured(&module);
        let storage = buffers.into_iter().map(|variable| Storage {
            element: Element::of(&module, variable.ty),
            is_read: info.get_entry_point(0)[variable.handle].contains(naga::valid::GlobalUse::READ),
            is_written: variable.written,
            is_measured: measured.contains(&variable.handle),
            name: variable.name,
        });
        let overrides = module.overrides.iter().filter_map(|(_, constant)| constant.name.as_deref());
        let reached = reached_names(&module, &info).into_iter().chain(overrides).map(String::from).collect();
        Ok(Self {
            file: file.into(),
            name: name.into(),
            storage: storage.collect(),
            settings,
            reached,
            defaults: module.overrides.iter().filter_map(|(_, constant)| defaulted(&module, constant)).collect(),
            declared,
            module,
            info,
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

fn read(file: &Path) -> Result<Vec<Entry>> {
    let module = Parsed::new(vec![Source::read(file)?])?.module;
    let mut used = module.clone();
    naga::compact::compact(&mut used, naga::compact::KeepUnused::No);
    let names = |module: &Module| -> Vec<String> {
        module.global_variables.iter().filter_map(|(_, global)| global.name.clone()).collect()
    };
    let used = names(&used);
    let declared: Rc<[Declared]> =
        names(&module).into_iter().map(|name| Declared { is_used: used.contains(&name), name }).collect();
    let points = module.entry_points.iter().filter(|point| point.stage == ShaderStage::Compute);
    let entries =
        points.map(|point| Entry::new(file, &module, &point.name, declared.clone())).collect::<Result<Vec<_>>>();
    let some = |entries: Vec<Entry>| match entries.is_empty() {
        true => Err(Error::case("the shader has no compute entry point")),
        false => Ok(entries),
    };
    entries.and_then(some).map_err(|error| error.within(file.display()))
}

/// The one side that a file holds, if it does not hold both.
fn only_side(entries: &[Entry]) -> Option<Side> {
    match entries.iter().filter(|entry| entry.looks_backward()).count() {
        0 => Some(Side::Forward),
        count => (count == entries.len()).then_some(Side::Backward),
    }
}

/// The op that a file is named for: `matmul_backward_a` is of `matmul`.
fn op_of(file: &Path) -> Vec<String> {
    let words = names::words(&stem(file));
    let marker = words.iter().position(|word| names::side(word).is_some()).filter(|&at| at > 0);
    op_words(&words[..marker.map_or(words.len(), |at| at + 1)].join("_"))
}

fn siblings(file: &Path) -> Vec<PathBuf> {
    let folder = file.parent().unwrap_or(Path::new(""));
    let listing = std::fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> =
        listing.map(|entry| folder.join(entry.file_name())).filter(|path| is_shader(path)).collect();
    files.sort();
    files
}

/// The entry points of each set of files that go together, under the file that names their case.
pub(super) fn gather(given: &[PathBuf]) -> Vec<(PathBuf, Result<Vec<Entry>>)> {
    if let [first, second] = given
        && let (Ok(a), Ok(b)) = (read(first), read(second))
        && (only_side(&a) == Some(Side::Backward)) != (only_side(&b) == Some(Side::Backward))
    {
        return vec![(first.clone(), Ok(combine(a, b)))];
    }
    let identity = |file: &Path| file.canonicalize().unwrap_or_else(|_| file.into());
    let (mut sets, mut taken) = (Vec::new(), Vec::new());
    for file in given {
        if taken.contains(&identity(file)) {
            continue;
        }
        taken.push(identity(file));
        let mut entries = read(file);
        if let Ok(entries) = &mut entries
            && only_side(entries).is_some()
        {
            for other in given.iter().cloned().chain(siblings(file)).filter(|other| op_of(other) == op_of(file)) {
                if !taken.contains(&identity(&other))
                    && let Some(more) = read(&other).ok().filter(|more| only_side(more).is_some())
                {
                    taken.push(identity(&other));
                    entries.extend(more);
                }
            }
        }
        sets.push((file.clone(), entries));
    }
    sets
}

/// A file of backward passes takes the place of the other file's passes that write the same buffers.
fn combine(a: Vec<Entry>, b: Vec<Entry>) -> Vec<Entry> {
    let (mut entries, backward) = if only_side(&a) == Some(Side::Backward) { (b, a) } else { (a, b) };
    let is_replaced =
        |entry: &Entry| entry.written().any(|storage| backward.iter().any(|new| new.writes(&storage.name)));
    entries.retain(|entry| !(entry.looks_backward() && is_replaced(entry)));
    entries.extend(backward);
    entries
}
