//! Rewrites a compute shader so that it reports its own stray indices, races, reads of unwritten storage, and the
//! statements that it ran.
//!
//! Each thing that is watched is a *site*. What happens there goes to one further buffer, the *ledger*. Sizes are
//! in the ledger too, so one pipeline serves a whole sweep.

mod function;
mod ledger;
mod memory;
mod values;
mod watcher;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use naga::valid::ModuleInfo;
use naga::{GlobalVariable, Handle, Module, ResourceBinding, Span};

use self::function::Watching;
pub(crate) use self::ledger::{Event, Invocation, Ledger, Orders};
use self::memory::Memory;
use self::watcher::Watcher;
use super::Unsupported;
use super::rebuild::{Builder, Library, Original, Rebuilt, rebuild};
use super::source::validate;
use crate::error::with_causes;
use crate::host::dtype::Dtype;

static RUNTIME: LazyLock<Module> = LazyLock::new(|| {
    naga::front::wgsl::parse_str(include_str!("../../../shaders/sanitizer.wgsl")).expect("our own shader is valid")
});

/// What the case says of a bound variable.
#[derive(Debug, Clone, Copy)]
pub(crate) enum View {
    /// Variables with one `buffer` are the same memory. A blank one starts as poison.
    Of { buffer: usize, dtype: Dtype, is_blank: bool },
    /// A dummy, whose size and contents mean nothing.
    Unused,
}

pub(crate) type Views = BTreeMap<Handle<GlobalVariable>, View>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Watch {
    Statement,
    /// A read whose value can be replaced if it is out of bounds.
    ReadIndex,
    WriteIndex,
    /// A `workgroupUniformLoad`, whose value cannot be replaced.
    SharedIndex,
    Unwritten,
    /// An access to the chart's memory of this number.
    Access {
        memory: usize,
        writes: bool,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct Site {
    pub watch: Watch,
    pub span: Span,
    /// Of the variable that it touches.
    pub name: Option<String>,
    pub global: Option<Handle<GlobalVariable>>,
}

/// What an instrumented module's ledger means.
pub(crate) struct Chart {
    /// Numbered from one in the ledger.
    pub sites: Vec<Site>,
    memories: Vec<Memory>,
    workgroup_size: u32,
    /// Whether the order of its workgroups could matter without a race.
    pub has_atomics: bool,
    /// Whether it turns floats into integers, so that other values may lead it to other indices.
    pub casts_floats: bool,
}

/// `original` has one entry point. The ledger goes at `binding`.
pub(crate) fn instrument(original: &Module, views: &Views, binding: ResourceBinding) -> Rebuilt<(Module, Chart)> {
    let mut linked = original.clone();
    let library = Library::link(&RUNTIME, &mut linked);
    linked.global_variables[library.globals[0]].binding = Some(binding);
    let info: ModuleInfo = validate(&linked).map_err(|error| Unsupported::Invalid(with_causes(error.as_inner())))?;
    let functions: Vec<Original> = Original::all(&linked, &info).skip(library.len()).collect();

    let builder = Builder::new(linked.clone());
    let watcher = Watcher::new(&builder, &library, views, &functions)?;
    for &function in &functions {
        rebuild(&builder, function, || Watching::new(&watcher, function))?;
    }
    let chart = watcher.finish()?;
    Ok((builder.into_module(), chart))
}
