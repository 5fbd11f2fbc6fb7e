//! Turns what was found out about an op into the text of a case file.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::buffers::Buffer;
use super::fields::{Shape, fields};
use super::formulas::{Count, Formulas};
use super::names::Side;
use super::ops::Op;
use super::pairing::{Link, Pairing};
use super::search::Attempt;
use super::shaders::Defaulted;
use super::sizes::{Rule, Unstated};
use super::survey::{Slot, Survey};
use crate::error::{Error, Result};
use crate::host::params::ParamValue;
use crate::spec::expr::Expr;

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
    pub op: &'a Op<'a>,
    pub slots: &'a [Slot],
    pub attempt: &'a Attempt,
    /// The same op at other sizes.
    pub witness: Option<&'a Attempt>,
    pub pairing: &'a Pairing,
    pub range: Range,
    /// An override that is swept.
    pub change: Option<&'a Defaulted>,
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
    guesses: &'a [String],
    params: IndexMap<String, String>,
    buffers: Vec<Buffer>,
    passes: Vec<Pass>,
}

/// The path of `file` from the folder of `case`.
fn relative(file: &Path, case: &Path) -> String {
    let folder = |path: &Path| {
        Path::new(".").join(path).parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default()
    };
    let (from, to) = (folder(case), folder(file));
    let common = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(common).map(|_| std::path::Component::ParentDir);
    let path: PathBuf = up.chain(to.components().skip(common)).collect();
    path.join(file.file_name().unwrap_or_default()).to_string_lossy().into()
}

impl Plan<'_> {
    pub fn survey(&self) -> &Survey {
        &self.attempt.survey
    }

    fn params(&self) -> IndexMap<String, String> {
        let Survey { sizes, values, .. } = self.survey();
        let needed = sizes.params.iter().filter(|(name, _)| sizes.is_listed(name));
        let text = |name: &str, rule: &Rule| match (rule, values.params.get(name)) {
            (Rule::Formula(formula), _) => format!("{formula:?}"),
            (_, Some(ParamValue::Float(number))) => format!("{number:?}"),
            (_, Some(ParamValue::Bool(flag))) => flag.to_string(),
            _ => values.of(name).to_string(),
        };
        let swept = self.change.map(|change| (change.name.clone(), format!("[{}]", change.values.join(", "))));
        needed.map(|(name, param)| (name.clone(), text(name, &param.rule))).chain(swept).collect()
    }

    pub fn render(&self, case: &Path, guesses: &[String]) -> Result<String> {
        let surveys: Vec<&Survey> =
            [self.attempt].into_iter().chain(self.witness).map(|attempt| &attempt.survey).collect();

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
        let mut environment = minijinja::Environment::new();
        environment.add_filter("quoted", |text: &str| toml::Value::from(text).to_string());
        environment.add_filter(
            "key",
            |name: &str| if name.is_ascii() { name.into() } else { toml::Value::from(name).to_string() },
        );
        let context = Case {
            shader: relative(main, case),
            guesses,
            buffers: self.buffers(&formulas),
            params: self.params(),
            passes,
        };
        let text = environment.render_str(include_str!("../case.toml.jinja"), minijinja::value::Serde(context));
        text.map(|text| text + "\n").map_err(Error::case)
    }

    fn pairing_guesses(&self, guesses: &mut Vec<String>) {
        let name = |at: usize| &self.slots[at].name;
        let rivals = || self.attempt.pairings.iter().filter(|other| self.pairing.is_close_to(other));
        for (place, &(at, link)) in self.pairing.links.iter().enumerate() {
            let is_contested = rivals().any(|other| other.links[place].1 != link);
            guesses.push(match link {
                Link::Stray => format!("what `{}` is: nothing in the forward matches it", name(at)),
                Link::InPlace { .. } => format!("that `{}` holds a cotangent, and then a gradient", name(at)),
                Link::Gradient(_) if !self.survey().usages[at].is_float => {
                    format!("that the integers in `{}` are the bits of floats", name(at))
                }
                _ if !is_contested => continue,
                Link::Same(owner) => format!("that backward's `{}` is the forward's `{}`", name(at), name(owner)),
                Link::Cotangent(owner) => format!("that `{}` is the cotangent of `{}`", name(at), name(owner)),
                Link::Gradient(owner) => format!("that `{}` is the gradient of `{}`", name(at), name(owner)),
                Link::Temporary => format!("that `{}` is no gradient", name(at)),
            });
        }
        if !self.pairing.has_cotangent() && self.ignored_cotangent().is_none() {
            guesses.push("that backward means a cotangent of 1, since it reads none".into());
        }
    }

    fn value_guesses(&self, guesses: &mut Vec<String>) {
        let survey = self.survey();
        let scatters =
            survey.usages.iter().filter_map(|usage| usage.footprint.scattered_by).fold(0, |all, slots| all | slots);
        for (at, slot) in self.slots.iter().enumerate() {
            let (name, footprint) = (&slot.name, &survey.usages[at].footprint);
            let is_updated =
                slot.side == Side::Forward && slot.is_written && footprint.is_read_first && !footprint.is_atomic;
            let doubts = [
                (self.holds_integers(at) && self.either_has(scatters, at), "that indices may repeat in"),
                (
                    self.holds_integers(at) && self.either_has(survey.uses.as_limit, at),
                    "that any lengths or offsets will do in",
                ),
                (slot.side == Side::Forward && footprint.is_unbounded, "how far data may index"),
                (slot.element.dtype.is_none(), "the layout of"),
                (is_updated, "what the forward expects to find in"),
            ];
            guesses.extend(doubts.iter().filter(|(applies, _)| *applies).map(|(_, doubt)| format!("{doubt} `{name}`")));
        }
        let is_half = |at: usize| {
            [self.slots[at].element.dtype, survey.usages[at].footprint.packing]
                .iter()
                .flatten()
                .any(|dtype| dtype.size() == 2)
        };
        if survey.uses.rounds && !(0..self.slots.len()).any(is_half) {
            guesses.push("that it computes as finely as its buffers hold, though it rounds some floats".into());
        }
        // A size that the forward leaves to its dispatch is tied to backward's by the buffers' lengths.
        let stands_in = |name: &str| {
            survey.sizes.unstated.iter().any(|(key, formula)| {
                !matches!(key, Unstated::Length(_)) && Expr::from(formula.as_str()).names().contains(&name)
            })
        };
        for (name, param) in &survey.sizes.params {
            if param.is_only_read_by(Side::Backward) && !stands_in(name) {
                guesses.push(format!("the value of `{name}`, which only backward reads"));
            } else if param.is_only_read_by(Side::Forward) && matches!(param.rule, Rule::Fixed(_)) && param.is_integer()
            {
                guesses.push(format!("the value of `{name}`, which only the forward reads"));
            }
        }
    }

    /// The choices that, if wrong, could make a right kernel look wrong.
    pub fn guesses(&self) -> Vec<String> {
        let (mut guesses, sizes) = (self.op.guesses.clone(), &self.survey().sizes);
        self.pairing_guesses(&mut guesses);
        self.value_guesses(&mut guesses);
        // With a single size, no relation between sizes can have been missed.
        let has_choice =
            sizes.params.values().filter(|param| param.is_integer()).count() > 1 || !sizes.unstated.is_empty();
        if self.survey().is_partial() {
            guesses.push("every shape and dispatch: a pass takes too long to follow".into());
        } else if let Some((_, misfit)) = self.attempt.misfits.first().filter(|_| has_choice) {
            guesses.push(format!("the sizes, at which {misfit}"));
        }
        guesses
    }
}
