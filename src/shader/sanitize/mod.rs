//! Rewrites a compute shader so that it reports where it breaks the rules of its language: stray indices, races,
//! barriers that only some invocations reach, lost updates, and values that nothing defines. It also reports the
//! statements that it ran.
//!
//! Each thing that is watched is a *site*. What happens there goes to a further buffer, the *journal*. Sizes and what
//! the run is for are in another, the *setup*, so one pipeline serves every run and a whole sweep.
//!
//! Races are found from a history of each place that is written: who last wrote and read it, and in which *epoch*,
//! which is the count of the barriers that order that memory. Values that nothing defines are only noted here.
//! Whether they matter shows in further runs, with others in their place.

mod barriers;
mod function;
mod journal;
mod memory;
mod unset;
mod updates;
mod values;
mod watcher;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use naga::valid::ModuleInfo;
use naga::{GlobalVariable, Handle, Module, ResourceBinding, Span};

use self::function::Watching;
pub(crate) use self::journal::{Event, Invocation, Journal, Orders};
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
    /// Variables with one number as `buffer` are the same memory. A blank one starts as poison.
    Of { buffer: usize, dtype: Dtype, is_blank: bool },
    /// A dummy, whose size and contents mean nothing.
    Unused,
}

/// Where languages differ.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rules {
    /// Whether writing one component of a vector may touch all of it.
    pub writes_whole_vectors: bool,
    pub zeroes_workgroup_memory: bool,
    /// Local and private ones.
    pub zeroes_variables: bool,
}

impl Rules {
    pub const WGSL: Self = Self { writes_whole_vectors: true, zeroes_workgroup_memory: true, zeroes_variables: true };
    pub const SPIRV: Self =
        Self { writes_whole_vectors: false, zeroes_workgroup_memory: false, zeroes_variables: false };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// A write of one component, which counts for the whole vector.
    WriteComponent,
    /// An atomic write of what was worked out from an earlier, separate read.
    Update,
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
    /// A variable without a first value. Nothing happens here: the site names what stands in for that value.
    Variable,
    /// A read of the variable that has this site, before anything has written it.
    Unset {
        variable: usize,
    },
    NegativeBase,
    /// A barrier, which is flagged if only some of a workgroup reach it.
    Barrier,
    /// An access to the chart's memory of this number.
    Access {
        memory: usize,
        access: Access,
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

/// What an instrumented module's journal means.
pub(crate) struct Chart {
    /// Numbered from one in the journal.
    pub sites: Vec<Site>,
    memories: Vec<Memory>,
    workgroup_size: u32,
    has_subgroup_barriers: bool,
    /// Whether the order of its workgroups could matter without a race.
    pub has_atomics: bool,
    /// Whether it turns floats into integers, so that other values may lead it to other indices.
    pub casts_floats: bool,
}

/// `original` has one entry point. The journal and the setup go at `bindings`.
pub(crate) fn instrument(
    original: &Module,
    views: &Views,
    rules: Rules,
    bindings: [ResourceBinding; 2],
) -> Rebuilt<(Module, Chart)> {
    let mut linked = original.clone();
    let library = Library::link(&RUNTIME, &mut linked);
    for (&global, binding) in library.globals.iter().zip(bindings) {
        linked.global_variables[global].binding = Some(binding);
    }
    let info: ModuleInfo = validate(&linked).map_err(|error| Unsupported::Invalid(with_causes(error.as_inner())))?;
    let functions: Vec<Original> = Original::all(&linked, &info).skip(library.len()).collect();

    let builder = Builder::new(linked.clone());
    let watcher = Watcher::new(&builder, &library, views, rules, &functions)?;
    for &function in &functions {
        rebuild(&builder, function, || Watching::new(&watcher, function))?;
    }
    let chart = watcher.finish()?;
    Ok((builder.into_module(), chart))
}
