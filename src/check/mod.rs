//! The builder that users start from, and what is common to every kind of op.

pub(crate) mod agreement;
#[cfg(any(feature = "burn", feature = "cubecl"))]
mod closures;
mod expectation;
pub(crate) mod kind;
pub(crate) mod sweep;

use std::time::Duration;

use crate::case::declaration::{Declaration, Expectation, Input, Role, expressions};
use crate::case::expr::Expr;
use crate::case::params::ParamTable;
use crate::case::place::Place;
use crate::error::{Error, Result};
use crate::host::report::Params;
use crate::host::values::Values;
use crate::host::weights::{Weight, Weights};
use crate::probe::case::Job;
use crate::probe::subject::{Signature, Slot};
use crate::settings::{Accumulator, Plan, Settings};

/// A gradient check of one op, of kind `K`. Nothing runs until `run`.
///
/// Start with [`Check::case_file`] or [`Check::wgsl`], or with `Check::burn`, `Check::burn_module` or
/// `Check::cubecl` under their features. The methods here apply to all of them.
#[derive(Debug, Clone)]
#[must_use = "a check does nothing until `run` is called"]
pub struct Check<K> {
    pub(crate) spec: Spec,
    pub(crate) kind: K,
}

/// How a failure says to run it again.
#[derive(Debug, Clone)]
pub(crate) enum Replay {
    Builder,
    /// The command's leading arguments.
    Command(Vec<String>),
}

#[derive(Debug, Clone)]
pub(crate) struct Spec {
    pub name: String,
    pub params: ParamTable,
    pub tensors: Vec<Declaration>,
    /// About a module's parameters, by path.
    pub parameter_expectations: Vec<(String, Expectation)>,
    pub given_weights: Vec<(String, Vec<f64>)>,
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

    /// Generates the declared inputs, which lead the signature, and the weights.
    pub fn job(&self, params: &Params, signature: &Signature) -> Result<Job<'_>> {
        let (mut point, mut domains) = (Vec::new(), Vec::new());
        for (input, slot) in self.with_role(Role::Input).zip(&signature.inputs) {
            point.push(input.values(slot.dtype, params, self.settings.seed)?);
            domains.push(input.init.clone().unwrap_or_default().domain(slot.dtype, params)?);
        }
        let given = self
            .given_weights
            .iter()
            .map(|(name, values)| given_weight(name, values, signature))
            .collect::<Result<_>>()?;
        Ok(Job {
            settings: &self.settings,
            weights: Weights::new(self.settings.seed, self.settings.weights, given),
            point,
            domains,
        })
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

fn given_weight(name: &str, values: &[f64], signature: &Signature) -> Result<Weight> {
    let len: usize = signature.outputs.iter().map(|slot| slot.len()).sum();
    if values.len() != len {
        return Err(Error::case(format!(
            "the weight `{name}` has {} values, but the outputs have {len}",
            values.len()
        )));
    }
    let mut rest = values.iter();
    // The device keeps weights as f32, and backward gets them in the cotangent's type.
    let of_output = |slot: &Slot| {
        Values::from_fn(slot.grad_dtype, slot.len(), |_| rest.next().map_or(0.0, |&weight| (weight as f32).into()))
    };
    let outputs: Vec<Values> = signature.outputs.iter().map(of_output).collect();
    let entries = || outputs.iter().flat_map(Values::iter);
    if !entries().all(f64::is_finite) || entries().all(|weight| weight == 0.0) {
        return Err(Error::case(format!(
            "the weight `{name}` must be finite in the cotangent's type, and not all zero"
        )));
    }
    Ok(Weight::Given { name: name.into(), outputs })
}

impl<K> Check<K> {
    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.spec.settings);
        self
    }

    /// Adds an input that is differentiated. Closures get inputs and constants in the order given.
    pub fn input(mut self, input: Input) -> Self {
        self.spec.declare(Role::Input, input.0);
        self
    }

    /// Adds an input that is read but never differentiated.
    pub fn constant(mut self, input: Input) -> Self {
        self.spec.declare(Role::Constant, input.0);
        self
    }

    /// Sets a param to one value or expression, replacing any earlier one or sweep.
    pub fn param(self, name: &str, value: impl Into<Expr>) -> Self {
        self.sweep(name, [value])
    }

    /// Runs a case for each value. Several sweeps give their product. See [`AWKWARD_SIZES`](crate::AWKWARD_SIZES).
    pub fn sweep(mut self, name: &str, values: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        self.spec.params.set(name, expressions(values));
        self
    }

    /// The seed of all generated values, weights and signs. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        self.set(|settings| settings.seed = seed)
    }

    /// How components are probed.
    pub fn plan(self, plan: Plan) -> Self {
        self.set(|settings| settings.plan = plan)
    }

    /// How the device adds up output differences.
    pub fn accumulator(self, accumulator: Accumulator) -> Self {
        self.set(|settings| settings.accumulator = accumulator)
    }

    /// Runs on the adapter whose name contains this text, in place of `WGPU_ADAPTER_NAME`.
    pub fn adapter(self, name: impl Into<String>) -> Self {
        self.set(|settings| settings.adapter = Some(name.into()))
    }

    /// The relative error that a component may have. The default follows the element type.
    pub fn rel_tol(self, share: f64) -> Self {
        self.set(|settings| settings.rel_tol = Some(share))
    }

    /// The detection limit to reach, as a share of the gradient's RMS.
    pub fn detection_limit(self, share: f64) -> Self {
        self.set(|settings| settings.detection_limit = Some(share))
    }

    /// The share of components that may stay unchecked in an ok result.
    pub fn max_unchecked(self, share: f64) -> Self {
        self.set(|settings| settings.max_unchecked = Some(share))
    }

    /// Ends each case, as inconclusive, before it takes more forwards than this.
    pub fn max_forwards(self, forwards: u64) -> Self {
        self.set(|settings| settings.max_forwards = Some(forwards))
    }

    /// Ends each case, as inconclusive, once it has taken this long.
    pub fn max_time(self, time: Duration) -> Self {
        self.set(|settings| settings.max_time = Some(time))
    }

    /// How many weight vectors to generate. The default is four: three random, and all ones.
    pub fn weights(self, count: usize) -> Self {
        self.set(|settings| settings.weights = count)
    }

    /// Adds a weight vector of your own: a value for each element of each output in turn. With
    /// `weights(0)`, only yours are used.
    pub fn weight(mut self, name: impl Into<String>, values: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        self.spec.given_weights.push((name.into(), values.into_iter().map(Into::into).collect()));
        self
    }

    /// The most device memory for perturbed copies, in bytes. One copy a side is always made.
    pub fn memory_budget(self, bytes: usize) -> Self {
        self.set(|settings| settings.memory_budget = bytes)
    }

    /// How long a WGSL check waits for the device before it gives up. The default is two minutes.
    pub fn timeout(self, time: Duration) -> Self {
        self.set(|settings| settings.timeout = time)
    }

    /// Whether many perturbed copies may share one forward. The default is `true`.
    pub fn batched(self, batched: bool) -> Self {
        self.set(|settings| settings.batched = batched)
    }

    /// Whether to also try exact zeros, ties and large magnitudes. The default is `true`.
    pub fn special_values(self, tried: bool) -> Self {
        self.set(|settings| settings.special_values = tried)
    }

    /// Whether a failing sweep looks for a smaller failing size. The default is `true`.
    pub fn shrink(self, shrink: bool) -> Self {
        self.set(|settings| settings.shrink = shrink)
    }

    /// Makes it an error if the probes would have to be made and reduced on the host.
    pub fn require_device(self) -> Self {
        self.set(|settings| settings.require_device = true)
    }
}
