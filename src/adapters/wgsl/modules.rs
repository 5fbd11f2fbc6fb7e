//! Reads a shader that has no case yet, the way that a case would.

use std::path::Path;
use std::rc::Rc;

use super::shaders::{Loaded, Shaders};
use crate::error::{ErrorKind, Result};
use crate::host::params::Params;
use crate::shader::files::Language;
use crate::shader::glsl;
use crate::shader::source::Parsed;
use crate::shader::spirv::Binary;
use crate::spec::wgsl::{Pass, Shader, Wgsl};

/// Modules that together hold every entry point of `file`. `around` gives the prelude, the includes and the defines.
pub(crate) fn modules(file: &Path, around: &Wgsl) -> Result<Vec<Rc<Parsed>>> {
    if Language::of_path(file) != Some(Language::Hlsl) {
        return compiled(file, "main", around);
    }
    // HLSL is compiled one kernel at a time, and a condition may leave one out.
    let (mut modules, mut absent) = (Vec::new(), None);
    for kernel in glsl::kernel_names(&Shader::path(file).read()?) {
        match compiled(file, &kernel, around) {
            Err(error) if error.kind() == ErrorKind::Case => absent = Some(error),
            other => modules.extend(other?),
        }
    }
    absent.filter(|_| modules.is_empty()).map_or(Ok(modules), Err)
}

fn compiled(file: &Path, entry: &str, around: &Wgsl) -> Result<Vec<Rc<Parsed>>> {
    let pass = Pass::new(entry).shader(Shader::path(file));
    match Shaders::new(around).of(&pass, &Params::default())? {
        Loaded::Wgsl(parsed) => Ok(vec![parsed]),
        Loaded::Spirv(binary) => binary.entry_names().iter().map(|entry| at_defaults(&binary, entry)).collect(),
    }
}

/// Blocks that share a binding are one buffer, so they all get the name of the first.
fn at_defaults(binary: &Binary, entry: &str) -> Result<Rc<Parsed>> {
    let first = binary.specialise(entry, &Default::default(), &|_| false)?;
    let names = first.native.as_ref().map_or(&[][..], |native| &native.names);
    let mut by_binding = std::collections::HashMap::new();
    // The names of each block end with that of its binding.
    for of_block in names.split_inclusive(|name| name.starts_with("binding_") || name.contains(' ')) {
        by_binding.entry(of_block.last()).or_insert(&of_block[0]);
    }
    binary.specialise(entry, &Default::default(), &|name| by_binding.values().any(|first| *first == name)).map(Rc::new)
}
