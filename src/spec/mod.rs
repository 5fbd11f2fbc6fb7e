//! What to check: declarations, params, sweeps, settings, and the case file that holds them.
//!
//! A `Spec` is plain data, and the same whether the builder or a case file made it. Its sizes are expressions over params,
//! so it is resolved anew at each point of a sweep. Every part remembers its place, so that an error can show the line.

#[cfg(any(feature = "burn", feature = "cubecl"))]
mod closures;
pub(crate) mod declaration;
#[cfg(any(feature = "cli", feature = "harness"))]
pub(crate) mod discover;
pub(crate) mod expr;
pub(crate) mod file;
pub(crate) mod init;
pub(crate) mod loss;
pub(crate) mod params;
mod preflight;
pub(crate) mod settings;
mod tensor_file;
pub(crate) mod wgsl;

use self::declaration::{Declaration, Expectation, Role};
use self::params::ParamTable;
use self::settings::{Accumulator, Method, Plan, Settings};
use crate::error::place::Place;
use crate::host::params::Params;
use crate::report::{Finding, InputReport};

/// How a failure says to run it again.
#[derive(Debug, Clone)]
pub(crate) enum Replay {
    Builder,
    /// The command's leading arguments.
    Command(Vec<String>),
}

/// How a known flaw shows.
pub(crate) trait Symptoms: std::fmt::Debug + Sync {
    fn fit(&self, finding: &Finding, input: &InputReport) -> bool;
}

/// A fault or a doubt that is narrower than an expectation: any other finding counts, in the same input too.
#[derive(Debug, Clone)]
pub(crate) struct KnownFlaw {
    pub reason: &'static str,
    pub input: String,
    pub must_show: bool,
    pub symptoms: &'static dyn Symptoms,
}

#[derive(Debug, Clone)]
pub(crate) struct Spec {
    pub name: String,
    pub params: ParamTable,
    pub tensors: Vec<Declaration>,
    /// About a module's parameters, by path.
    pub parameter_expectations: Vec<(String, Expectation)>,
    pub given_weights: Vec<(String, Vec<f64>)>,
    /// What a draft is unsure of. While there is any, no fault counts.
    pub guesses: Vec<String>,
    pub known: Vec<KnownFlaw>,
    /// Why the op is known not to run at all, if it is.
    pub known_panic: Option<&'static str>,
    /// For a recording, what to tell the author of the op that was recorded about memory that it never wrote.
    pub zeroing_advice: Option<&'static str>,
    /// The pairs of buffers that may be one.
    pub aliases: Vec<([String; 2], Place)>,
    pub settings: Settings,
    pub replay: Replay,
    /// Where to point an error about the case as a whole.
    pub place: Place,
}

impl Spec {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            params: ParamTable::default(),
            tensors: Vec::new(),
            parameter_expectations: Vec::new(),
            given_weights: Vec::new(),
            guesses: Vec::new(),
            known: Vec::new(),
            known_panic: None,
            zeroing_advice: None,
            aliases: Vec::new(),
            settings: Settings::default(),
            replay: Replay::Builder,
            place: Place::default(),
        }
    }

    pub fn declare(&mut self, role: Role, mut declaration: Declaration) {
        if declaration.name.is_empty() {
            declaration.name = match self.read().count() {
                0 => "x".into(),
                earlier => format!("x{earlier}"),
            };
        }
        self.tensors.push(Declaration { role, ..declaration });
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Declaration> {
        self.tensors.iter().filter(move |tensor| tensor.role == role)
    }

    /// The inputs and constants, in the order of their declaration.
    pub fn read(&self) -> impl Iterator<Item = &Declaration> {
        self.tensors.iter().filter(|tensor| matches!(tensor.role, Role::Input | Role::Constant))
    }

    /// What runs one point of the sweep again.
    pub fn replay(&self, point: &Params) -> String {
        let (settings, varied) = (&self.settings, self.params.select(point, |param| param.varied));
        let Replay::Command(lead) = &self.replay else {
            let params: String = varied.iter().map(|(name, value)| format!(".param({name:?}, {value})")).collect();
            return format!("{params}.seed({})", settings.seed);
        };
        let mut words: Vec<String> = ["gradprobe".into()].into_iter().chain(lead.iter().cloned()).collect();
        words.extend(varied.iter().flat_map(|(name, value)| ["--param".into(), format!("{name}={value}")]));
        words.extend(["--seed".into(), settings.seed.to_string()]);
        let flags = [
            (settings.method != Method::Auto).then(|| ["--method".into(), settings.method.key().into()]),
            (settings.plan != Plan::Auto).then(|| ["--plan".into(), format!("{:?}", settings.plan).to_lowercase()]),
            (settings.accumulator != Accumulator::Auto)
                .then(|| ["--accumulator".into(), settings.accumulator.key().into()]),
            settings.adapter.clone().map(|adapter| ["--adapter".into(), adapter]),
        ];
        words.extend(flags.into_iter().flatten().flatten().chain((!settings.batched).then(|| "--unbatched".into())));
        // shlex quotes every `=`, which only clutters a word that is otherwise plain.
        let quote = |word: &String| match shlex::try_quote(&word.replace(['=', '\0'], "_")) {
            Ok(std::borrow::Cow::Borrowed(_)) => word.clone(),
            _ => shlex::try_quote(word).unwrap_or_default().into_owned(),
        };
        words.iter().map(quote).collect::<Vec<_>>().join(" ")
    }
}
