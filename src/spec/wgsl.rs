//! The shaders and passes of a WGSL case.

use std::io::Read;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::declaration::expressions;
use super::expr::Expr;
use crate::error::place::{Place, Source, open_limited};
use crate::error::{Error, Result};
use crate::host::limits::TEXT_FILE_BYTES;
use crate::host::params::Params;
use crate::report::Fix;
use crate::shader::files::Language;

/// A shader, in a file or in a string: WGSL, Vulkan GLSL (`.comp`, `.glsl`, or text with a `#version`), or a
/// `.spv` file.
#[derive(Debug, Clone)]
pub struct Shader {
    origin: Origin,
    place: Place,
}

#[derive(Debug, Clone)]
enum Origin {
    Path(PathBuf),
    /// A name, and the text.
    Text(String, String),
}

impl Shader {
    /// The file at `path`, read when the check runs.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self { origin: Origin::Path(path.into()), place: Place::default() }
    }

    /// This source text.
    pub fn source(text: impl Into<String>) -> Self {
        Self::named("shader", text)
    }

    pub(crate) fn named(name: &str, text: impl Into<String>) -> Self {
        Self { origin: Origin::Text(name.into(), text.into()), place: Place::default() }
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    /// The path and the bytes of a `.spv` file.
    pub(crate) fn read_binary(&self) -> Result<Option<(&Path, Vec<u8>)>> {
        let Origin::Path(path) = &self.origin else { return Ok(None) };
        let read = |mut file: std::fs::File| {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)
                .map(|_| (path.as_path(), bytes))
                .map_err(|error| Error::unreadable(path, error))
        };
        let is_binary = Language::of_path(path) == Some(Language::Spirv);
        is_binary
            .then(|| open_limited(path, TEXT_FILE_BYTES).and_then(read))
            .transpose()
            .map_err(|error| self.place.locate(error))
    }

    pub(crate) fn read(&self) -> Result<Source> {
        match &self.origin {
            Origin::Path(path) if let Some(way) = way_to_record(path) => Err(self
                .place
                .error(format!("{} is a program, not a shader. Record what it dispatches: {way}", path.display()))),
            Origin::Path(path) => Source::read(path).map_err(|error| self.place.locate(error)),
            Origin::Text(name, text) => Ok(Source::new(name, text)),
        }
    }
}

/// How to check the shaders in a file of a host language.
fn way_to_record(path: &Path) -> Option<&'static str> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "ts" | "tsx" | "mts" | "js" | "jsx" | "mjs" | "cjs" => Some("wrap its `GPUDevice`, as docs/recording.md shows"),
        "rs" => Some("see docs/runtime.md for wgpu, docs/cubecl.md or docs/burn.md"),
        _ => None,
    }
}

/// What goes in place of a placeholder or a define.
#[derive(Debug, Clone)]
pub(crate) enum Insert {
    Value(Expr),
    Text(String, Place),
}

impl Insert {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into(), Place::default())
    }

    pub fn place(&self) -> &Place {
        match self {
            Self::Value(value) => &value.place,
            Self::Text(_, place) => place,
        }
    }

    /// The params that it mentions.
    pub fn names(&self) -> Vec<&str> {
        if let Self::Value(value) = self { value.names() } else { Vec::new() }
    }

    pub fn evaluate(&self, params: &Params) -> Result<String> {
        match self {
            Self::Value(value) => value.evaluate_insert(params).map(|value| value.to_string()),
            Self::Text(text, _) => Ok(text.clone()),
        }
    }
}

/// The bytes of a buffer that a variable is bound to.
#[derive(Debug, Clone)]
pub(crate) struct Window {
    pub offset: Expr,
    /// `None` for all that follow.
    pub size: Option<Expr>,
}

/// One dispatch of one entry point.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Pass {
    pub(crate) entry: String,
    pub(crate) shader: Option<Shader>,
    pub(crate) threads: Option<Vec<Expr>>,
    pub(crate) workgroups: Option<Vec<Expr>>,
    pub(crate) bind: IndexMap<String, String>,
    /// By the keys of `bind`.
    pub(crate) windows: IndexMap<String, Window>,
    pub(crate) params: IndexMap<String, Vec<Expr>>,
    pub(crate) unused: Vec<String>,
    /// Whether gradprobe wrote it, to move data between layouts. No finding points into it.
    pub(crate) is_generated: bool,
    /// `None` for what the shader's language says.
    pub(crate) zeroes_workgroup_memory: Option<bool>,
    pub(crate) defines: IndexMap<String, Insert>,
    pub(crate) replacements: Vec<(String, Insert)>,
    pub(crate) place: Place,
}

impl Pass {
    /// A pass of this entry point. It needs [`threads`](Self::threads) or [`workgroups`](Self::workgroups).
    pub fn new(entry: impl Into<String>) -> Self {
        Self { entry: entry.into(), ..Self::default() }
    }

    /// Whether workgroup memory starts at zero. It does in WGSL, unless the pipeline turns that off, as CubeCL's do.
    pub fn zeroes_workgroup_memory(self, zeroes: bool) -> Self {
        Self { zeroes_workgroup_memory: Some(zeroes), ..self }
    }

    /// At least this many threads along each of up to three axes.
    pub fn threads(self, counts: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        Self { threads: Some(expressions(counts)), ..self }
    }

    /// Exactly this many workgroups along each of up to three axes.
    pub fn workgroups(self, counts: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        Self { workgroups: Some(expressions(counts)), ..self }
    }

    /// The shader of this pass, in place of the check's.
    pub fn shader(self, shader: Shader) -> Self {
        Self { shader: Some(shader), ..self }
    }

    /// Binds a shader variable to a buffer of another name. `"0:2"` means the variable of group 0 and binding 2.
    pub fn bind(mut self, variable: impl Into<String>, buffer: impl Into<String>) -> Self {
        self.bind.insert(variable.into(), buffer.into());
        self
    }

    /// As [`bind`](Self::bind), to `size` bytes of the buffer from `offset` on.
    pub fn bind_range(
        mut self,
        variable: impl Into<String>,
        buffer: impl Into<String>,
        offset: impl Into<Expr>,
        size: impl Into<Expr>,
    ) -> Self {
        let variable = variable.into();
        self.windows.insert(variable.clone(), Window { offset: offset.into(), size: Some(size.into()) });
        self.bind(variable, buffer)
    }

    /// Binds a dummy to a variable that the entry point mentions but does not need.
    pub fn unused(mut self, variable: impl Into<String>) -> Self {
        self.unused.push(variable.into());
        self
    }

    /// Gives a uniform field or an override a value, for this pass only. An override may go by its `@id`.
    pub fn param(self, name: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.param_list(name, [value])
    }

    /// As [`Check::define`](crate::Check::define), for this pass only.
    pub fn define(mut self, name: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.defines.insert(name.into(), Insert::Value(value.into()));
        self
    }

    /// As [`Check::define_text`](crate::Check::define_text), for this pass only.
    pub fn define_text(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.defines.insert(name.into(), Insert::text(text));
        self
    }

    /// As [`Check::replace`](crate::Check::replace), for this pass, and in place of what the check has for `text`.
    pub fn replace(mut self, text: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.replacements.push((text.into(), Insert::Value(value.into())));
        self
    }

    /// As [`replace`](Self::replace), with other text.
    pub fn replace_text(mut self, text: impl Into<String>, other: impl Into<String>) -> Self {
        self.replacements.push((text.into(), Insert::text(other)));
        self
    }

    /// Gives a vector, matrix or array field its values.
    pub fn param_list(mut self, name: impl Into<String>, values: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        self.params.insert(name.into(), expressions(values));
        self
    }
}

/// The kind of a [`Check`](crate::Check) of shaders, in any of the languages that a [`Shader`] may have.
#[derive(Debug, Clone, Default)]
pub struct Wgsl {
    pub(crate) shader: Option<Shader>,
    pub(crate) prelude: Vec<Shader>,
    pub(crate) include: Vec<(PathBuf, Place)>,
    pub(crate) defines: IndexMap<String, Insert>,
    pub(crate) replacements: Vec<(String, Insert)>,
    pub(crate) forward: Vec<Pass>,
    pub(crate) backward: Vec<Pass>,
    pub(crate) surrogate: Vec<Pass>,
    /// A line that is read in place of what its file has, to check a fix.
    pub(crate) fix: Option<Fix>,
    pub(crate) double_backward: Vec<Pass>,
}

impl Wgsl {
    /// The pass's own, and those of the case that it does not override.
    pub(crate) fn defines_of<'a>(&'a self, pass: &'a Pass) -> IndexMap<&'a String, &'a Insert> {
        self.defines.iter().chain(&pass.defines).collect()
    }

    /// As [`Self::defines_of`].
    pub(crate) fn replacements_of<'a>(&'a self, pass: &'a Pass) -> impl Iterator<Item = &'a (String, Insert)> {
        let shared = self.replacements.iter().filter(|(text, _)| !pass.replacements.iter().any(|(own, _)| own == text));
        pass.replacements.iter().chain(shared)
    }
}
