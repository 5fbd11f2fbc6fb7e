//! The shaders and passes of a WGSL case.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::declaration::expressions;
use super::expr::Expr;
use crate::error::Result;
use crate::error::place::{Place, Source};

/// WGSL text, in a file or in a string.
#[derive(Debug, Clone)]
pub struct Shader {
    origin: Origin,
    place: Place,
}

#[derive(Debug, Clone)]
enum Origin {
    Path(PathBuf),
    Text(String),
}

impl Shader {
    /// The file at `path`, read when the check runs.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self { origin: Origin::Path(path.into()), place: Place::default() }
    }

    /// This source text.
    pub fn source(text: impl Into<String>) -> Self {
        Self { origin: Origin::Text(text.into()), place: Place::default() }
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    pub(crate) fn read(&self) -> Result<Source> {
        match &self.origin {
            Origin::Path(path) => Source::read(path).map_err(|error| self.place.locate(error)),
            Origin::Text(text) => Ok(Source::new("shader", text)),
        }
    }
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
    pub(crate) params: IndexMap<String, Vec<Expr>>,
    pub(crate) unused: Vec<String>,
    pub(crate) place: Place,
}

impl Pass {
    /// A pass of this entry point. It needs [`threads`](Self::threads) or [`workgroups`](Self::workgroups).
    pub fn new(entry: impl Into<String>) -> Self {
        Self { entry: entry.into(), ..Self::default() }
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

    /// Binds a shader variable to a buffer of another name.
    pub fn bind(mut self, variable: impl Into<String>, buffer: impl Into<String>) -> Self {
        self.bind.insert(variable.into(), buffer.into());
        self
    }

    /// Binds a dummy to a variable that the entry point mentions but does not need.
    pub fn unused(mut self, variable: impl Into<String>) -> Self {
        self.unused.push(variable.into());
        self
    }

    /// Gives a uniform field or an override a value, for this pass only.
    pub fn param(self, name: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.param_list(name, [value])
    }

    /// Gives a vector, matrix or array field its values.
    pub fn param_list(mut self, name: impl Into<String>, values: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        self.params.insert(name.into(), expressions(values));
        self
    }
}

/// The kind of a [`Check`](crate::Check) of WGSL shaders.
#[derive(Debug, Clone, Default)]
pub struct Wgsl {
    pub(crate) shader: Option<Shader>,
    pub(crate) prelude: Vec<Shader>,
    pub(crate) replacements: Vec<(String, Expr)>,
    pub(crate) forward: Vec<Pass>,
    pub(crate) backward: Vec<Pass>,
    pub(crate) surrogate: Vec<Pass>,
}
