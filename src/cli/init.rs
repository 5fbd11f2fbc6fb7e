//! `gradprobe init`: drafts a case file from what a shader declares.

use std::io::Write;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use naga::{Module, ShaderStage, TypeInner};
use serde::Serialize;

use super::{complain, say, status};
use crate::error::place::Source;
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::shader::reflect::{Element, takes_params, variables};
use crate::shader::source::{Parsed, validate};

#[derive(Serialize)]
struct DraftBuffer {
    section: &'static str,
    name: String,
    grad: Option<String>,
    holds_integers: bool,
    /// Whether the buffer, and whether only its gradient, is declared as words that hold floats.
    bits: bool,
    grad_bits: bool,
    zeroed: bool,
}

#[derive(Serialize)]
struct DraftPass {
    section: &'static str,
    entry: String,
    /// Whether its name says which side it is on.
    is_certain: bool,
    by_workgroup: bool,
    /// Vector, matrix and array fields, with their lengths.
    lists: IndexMap<String, usize>,
}

/// How the two sides use a storage variable: not at all, reading it (`false`), or writing it.
struct Usage {
    ty: naga::Handle<naga::Type>,
    forward: Option<bool>,
    backward: Option<bool>,
}

type Storage = IndexMap<String, Usage>;

pub(super) fn run(shaders: &[PathBuf]) -> Result<i32> {
    let mut status = status::OK;
    for shader in shaders {
        match write_case(shader) {
            Ok(case) => say(format!(
                "wrote {}; review the lines marked GUESS, then run `gradprobe check` on it\n",
                case.display()
            )),
            Err(error) => {
                complain(&error);
                status = status::UNCHECKED;
            }
        }
    }
    Ok(status)
}

fn write_case(shader: &Path) -> Result<PathBuf> {
    let module = Parsed::new(vec![Source::read(shader)?])?.module;
    let text = draft(&module, &shader.file_name().unwrap_or_default().to_string_lossy())
        .map_err(|error| error.within(shader.display()))?;
    let path = shader.with_extension("toml");
    let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written
        .map_err(|error| Error::case(format!("cannot create {}: {error}. Nothing was overwritten", path.display())))?;
    Ok(path)
}

/// The tensor whose gradient a variable of this name would be.
fn owners(name: &str) -> impl Iterator<Item = &str> {
    let prefixed = ["grad_", "d_", "grad", "d", "g"].into_iter().filter_map(|prefix| name.strip_prefix(prefix));
    prefixed.chain(["_grad", "Grad", "_bar"].into_iter().filter_map(|suffix| name.strip_suffix(suffix)))
}

fn draft(module: &Module, file_name: &str) -> Result<String> {
    let info = validate(module).map_err(Error::case)?;
    let mut params = IndexMap::new();
    let (mut passes, mut storage) = (Vec::new(), Storage::new());
    for (number, point) in
        module.entry_points.iter().enumerate().filter(|(_, point)| point.stage == ShaderStage::Compute)
    {
        let named = |words: &[&str]| words.iter().any(|word| point.name.to_lowercase().contains(word));
        let is_backward = named(&["back", "bwd", "grad", "vjp"]);
        let mut lists = IndexMap::new();
        for variable in variables(module, &info, number)
            .map_err(|name| Error::case(format!("`{name}` is neither a uniform nor a storage buffer")))?
        {
            if takes_params(module, &variable) {
                collect_params(module, &variable.name, variable.ty, &mut params, &mut lists);
                continue;
            }
            let usage = storage.entry(variable.name.clone()).or_insert(Usage {
                ty: variable.ty,
                forward: None,
                backward: None,
            });
            let side = if is_backward { &mut usage.backward } else { &mut usage.forward };
            *side = Some(variable.written || *side == Some(true));
        }
        let has = |builtin| {
            point.function.arguments.iter().any(|argument| argument.binding == Some(naga::Binding::BuiltIn(builtin)))
        };
        let section = if is_backward { "backward" } else { "forward" };
        let by_workgroup = has(naga::BuiltIn::WorkGroupId) && !has(naga::BuiltIn::GlobalInvocationId);
        passes.push(DraftPass {
            section,
            entry: point.name.clone(),
            is_certain: is_backward || named(&["forward", "fwd"]),
            by_workgroup,
            lists,
        });
    }
    if passes.is_empty() {
        return Err(Error::case("the shader has no compute entry point"));
    }
    for (_, constant) in module.overrides.iter().filter(|(_, constant)| constant.init.is_none()) {
        collect_params(module, constant.name.as_deref().unwrap_or("_"), constant.ty, &mut params, &mut IndexMap::new());
    }
    let is_matrix = params.contains_key("cols");
    for size in if is_matrix { &["rows", "cols"][..] } else { &["n"] } {
        params.entry((*size).into()).or_insert("33");
    }
    if let Some(n) = params.get_mut("n").filter(|_| is_matrix) {
        *n = "\"rows * cols\"";
    }

    let mut environment = minijinja::Environment::new();
    environment.add_filter("quoted", |text: &str| toml::Value::from(text).to_string());
    environment.add_filter(
        "key",
        |name: &str| if name.is_ascii() { name.into() } else { toml::Value::from(name).to_string() },
    );
    let context = Draft { file_name, params, buffers: buffers(module, &storage), passes, is_matrix };
    environment
        .render_str(include_str!("case.toml.jinja"), minijinja::value::Serde(context))
        .map(|text| text + "\n")
        .map_err(Error::case)
}

#[derive(Serialize)]
struct Draft<'a> {
    file_name: &'a str,
    params: IndexMap<String, &'static str>,
    buffers: Vec<DraftBuffer>,
    passes: Vec<DraftPass>,
    is_matrix: bool,
}

fn collect_params(
    module: &Module,
    name: &str,
    ty: naga::Handle<naga::Type>,
    params: &mut IndexMap<String, &str>,
    lists: &mut IndexMap<String, usize>,
) {
    match &module.types[ty].inner {
        TypeInner::Struct { members, .. } => members
            .iter()
            .for_each(|member| collect_params(module, member.name.as_deref().unwrap_or("_"), member.ty, params, lists)),
        _ if name.starts_with('_') || name.starts_with("pad") => {}
        TypeInner::Scalar(scalar) => {
            let guess = match scalar.kind {
                naga::ScalarKind::Float if name.contains("eps") => "1e-5",
                naga::ScalarKind::Float => "1.0",
                naga::ScalarKind::Bool => "true",
                _ => "33",
            };
            params.insert(name.into(), guess);
        }
        other => drop(lists.insert(name.into(), other.size(module.to_ctx()) as usize / 4)),
    }
}

fn buffers(module: &Module, storage: &Storage) -> Vec<DraftBuffer> {
    let is_float = |name: &String| Element::of(module, storage[name].ty).dtype.is_some_and(Dtype::is_float);
    let is_atomic = |name: &String| matches!(module.types[storage[name].ty].inner, TypeInner::Array { base, .. } if matches!(module.types[base].inner, TypeInner::Atomic(_)));
    let gradient_of = |name: &String| {
        let is_output = storage[name].forward?;
        let candidates: Vec<&String> = storage
            .keys()
            .filter(|grad| storage[*grad].forward.is_none() && storage[*grad].backward == Some(!is_output))
            .collect();
        let by_name = candidates.iter().find(|grad| owners(grad).any(|owner| owner.eq_ignore_ascii_case(name)));
        // One candidate on each side pairs up, whatever they are called.
        let peers = storage.keys().filter(|peer| storage[*peer].forward == Some(is_output) && is_float(peer));
        by_name.or(candidates.first().filter(|_| candidates.len() == 1 && peers.eq([name]))).copied()
    };
    let draft = |(name, usage): (&String, &Usage)| {
        let grad = gradient_of(name);
        let section = match (grad.is_some(), usage.forward.or(usage.backward) == Some(true)) {
            (true, false) => "inputs",
            (true, true) => "outputs",
            (false, false) => "constants",
            (false, true) => "scratch",
        };
        DraftBuffer {
            section,
            name: name.clone(),
            grad: grad.cloned(),
            holds_integers: section == "constants" && !is_float(name),
            bits: grad.is_some() && !is_float(name),
            grad_bits: grad.is_some_and(|grad| !is_float(grad) && is_float(name)),
            zeroed: if section == "inputs" {
                grad.is_some_and(is_atomic)
            } else {
                section != "constants" && is_atomic(name)
            },
        }
    };
    storage
        .iter()
        .filter(|(name, _)| !storage.keys().any(|owner| gradient_of(owner) == Some(name)))
        .map(draft)
        .collect()
}
