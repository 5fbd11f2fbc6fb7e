//! Turns what was found out about an op into the text of a case file.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::Drafter;
use super::buffers::Buffer;
use super::fields::{Shape, fields};
use super::formulas::{Count, Formulas};
use super::names::Side;
use super::ops::Op;
use super::pairing::Pairing;
use super::search::{Attempt, Found};
use super::shaders::Defaulted;
use super::sizes::Rule;
use super::survey::{Seen, Survey};
use crate::error::{Error, Result};
use crate::host::params::ParamValue;

/// The most scalars of a uniform that a draft lists.
const MOST_LISTED: usize = 16_384;

/// The values that float inputs and constants get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Range {
    Normal,
    /// Well inside (0, 1), where most functions are defined.
    Unit,
    /// The same for only those that go into a logarithm, a root or the like.
    UnitWhereNeeded,
    UnitConstants,
    /// Targets are one-hot rows of this length.
    OneHot(usize),
}

/// All the choices that make one draft.
#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub options: &'a Drafter,
    pub op: &'a Op<'a>,
    pub slots: &'a [Seen],
    pub found: &'a Found,
    /// The one of those found that is drafted from.
    pub attempt: &'a Attempt,
    pub pairing: &'a Pairing,
    pub range: Range,
    /// A float param, with the formula that gives it.
    pub derived: Option<&'a (String, String)>,
    /// An override that is swept.
    pub swept: Option<&'a Defaulted>,
}

#[derive(Serialize)]
struct Pass {
    section: &'static str,
    shader: Option<String>,
    entry: String,
    by_thread: bool,
    counts: Vec<Count>,
    bind: IndexMap<String, String>,
    /// Vector, matrix and array fields.
    lists: IndexMap<String, Vec<Count>>,
}

#[derive(Serialize)]
struct Case<'a> {
    shader: String,
    prelude: Vec<String>,
    include: Vec<String>,
    defines: &'a IndexMap<String, Option<String>>,
    guesses: &'a [String],
    params: Vec<(String, String)>,
    /// Whether some count is a plain number that other params would change.
    is_rigid: bool,
    /// Whether that is so of a shape or a dispatch.
    has_plain_counts: bool,
    buffers: Vec<Buffer>,
    passes: Vec<Pass>,
}

/// The path of a file or a folder from the folder of `case`.
fn relative(path: &Path, case: &Path) -> String {
    let resolved =
        |folder: Option<&Path>| Path::new(".").join(folder.unwrap_or(Path::new(""))).canonicalize().unwrap_or_default();
    let to = if path.is_dir() {
        resolved(Some(path))
    } else {
        resolved(path.parent()).join(path.file_name().unwrap_or_default())
    };
    let from = resolved(case.parent());
    let common = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(common).map(|_| std::path::Component::ParentDir);
    let path: PathBuf = up.chain(to.components().skip(common)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path.to_string_lossy().into() }
}

impl Plan<'_> {
    pub fn survey(&self) -> &Survey {
        &self.attempt.survey
    }

    fn params(&self) -> Vec<(String, String)> {
        let Survey { sizes, values, .. } = self.survey();
        let needed = sizes.params.iter().filter(|(name, _)| sizes.is_listed(name));
        let text = |name: &str, rule: &Rule| match (rule, values.params.get(name)) {
            _ if let Some((_, formula)) = self.derived.filter(|(derived, _)| derived == name) => format!("{formula:?}"),
            (Rule::Formula(formula), _) => format!("{formula:?}"),
            (_, Some(ParamValue::Float(number))) => format!("{number:?}"),
            (_, Some(ParamValue::Bool(flag))) => flag.to_string(),
            _ => values.of(name).to_string(),
        };
        let swept = self.swept.map(|Defaulted { name, values }| (name.clone(), format!("[{}]", values.join(", "))));
        needed.map(|(name, param)| (name.clone(), text(name, &param.rule))).chain(swept).collect()
    }

    fn case<'g>(&'g self, case: &Path, guesses: &'g [String]) -> Case<'g> {
        let surveys: Vec<&Survey> =
            [self.survey(), &self.found.small.survey].into_iter().chain(&self.found.witnesses).collect();
        let formulas = Formulas::new(&surveys);
        let main = &self.op.forward[0].file;
        let mut passes = Vec::new();
        for (number, (side, entry)) in self.op.passes().enumerate() {
            let own = (0..self.slots.len())
                .filter(|&at| self.slots[at].side == side && entry.uses(&self.slots[at].name).is_some());
            let bind = own
                .map(|at| (self.slots[at].name.clone(), self.buffer_name(at)))
                .filter(|(variable, buffer)| variable != buffer);
            let lists = fields(entry).into_iter().filter_map(|(name, shape)| match shape {
                Shape::List { .. } if entry.tables.iter().any(|table| table == name) => None,
                Shape::List { names, .. } => Some((name.into(), names.iter().map(|name| Count::of(name)).collect())),
                Shape::Table(len) => Some((name.into(), vec![Count::of("1"); len.min(MOST_LISTED)])),
                _ => None,
            });
            let (by_thread, counts) = formulas.dispatch(number);
            passes.push(Pass {
                section: if side == Side::Forward { "forward" } else { "backward" },
                shader: (entry.file != *main).then(|| relative(&entry.file, case)),
                entry: entry.name.clone(),
                by_thread,
                counts,
                bind: bind.collect(),
                lists: lists.collect(),
            });
        }
        let buffers = self.buffers(&formulas);
        let lists_values =
            matches!(self.range, Range::OneHot(_)) || self.op.passes().any(|(_, entry)| !entry.tables.is_empty());
        let is_rigid = formulas.is_rigid.get() || lists_values;
        let all_relative = |paths: &[PathBuf]| paths.iter().map(|path| relative(path, case)).collect();
        Case {
            shader: relative(main, case),
            prelude: all_relative(&self.options.prelude),
            include: all_relative(&self.options.include),
            defines: &self.options.defines,
            has_plain_counts: formulas.is_rigid.get(),
            guesses,
            params: self.params(),
            is_rigid,
            buffers,
            passes,
        }
    }

    /// Whether some shape or dispatch holds only for the params as they are.
    pub fn has_plain_counts(&self) -> bool {
        self.case(Path::new(""), &[]).has_plain_counts
    }

    pub fn render(&self, case: &Path, guesses: &[String]) -> Result<String> {
        let mut environment = minijinja::Environment::new();
        environment.add_filter("quoted", |text: &str| toml::Value::from(text).to_string());
        environment.add_filter("key", |name: &str| {
            if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                name.into()
            } else {
                toml::Value::from(name).to_string()
            }
        });
        let context = self.case(case, guesses);
        let text = environment.render_str(include_str!("case.toml.jinja"), minijinja::value::Serde(context));
        text.map(|text| text + "\n").map_err(Error::case)
    }
}
