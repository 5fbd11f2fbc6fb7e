//! The builder that users start from, and what is common to every kind of op.
//!
//! A [`Check`] is a spec and a kind of op. `sweep` resolves it at each set of params. `recorded` chooses between a
//! recording and the op itself, and has the engine gather evidence on that. The engine's one judge then gives each case its
//! outcome. What looks across cases lives here too: shrinking a failure, neutral params, and the search for a cause.

pub(crate) mod agreement;
#[cfg(feature = "burn")]
mod burn;
mod causes;
#[cfg(feature = "cubecl")]
mod cubecl;

#[cfg(test)]
mod mishap_tests;
mod neutral;
mod ranges;
mod recorded;
mod runtime;
pub(crate) mod sweep;
#[cfg(test)]
mod tests;
mod unreached;
mod wgsl;

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::error::place::Place;
use crate::spec::Spec;
use crate::spec::declaration::{Input, Role, expressions};
use crate::spec::expr::Expr;
use crate::spec::params::Param;
use crate::spec::settings::{Accumulator, Arithmetic, Method, Plan, Settings};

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

    /// Sweeps a param over whole numbers, at sizes that are picked from the shaders and the case. Several ranges
    /// are covered in pairs.
    pub fn range(mut self, name: &str, sizes: RangeInclusive<i64>) -> Self {
        self.spec.params.0.insert(name.into(), Param::range(sizes, Place::default()));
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

    /// Where the forward's slopes come from.
    pub fn method(self, method: Method) -> Self {
        self.set(|settings| settings.method = method)
    }

    /// How the device adds up output differences.
    pub fn accumulator(self, accumulator: Accumulator) -> Self {
        self.set(|settings| settings.accumulator = accumulator)
    }

    /// Runs on the adapter whose name contains this text, in place of `WGPU_ADAPTER_NAME`.
    pub fn adapter(self, name: impl Into<String>) -> Self {
        self.set(|settings| settings.adapter = Some(name.into()))
    }

    /// Declares that the op computes this coarsely, whatever its tensors hold, and checks it to that precision.
    pub fn precision(self, precision: Arithmetic) -> Self {
        self.set(|settings| settings.precision = Some(precision))
    }

    /// Names WGSL builtins, such as `"asin"`, that the forward calls where gradprobe cannot see that: in a burn op or
    /// a CubeCL kernel. Their error on the device is then measured, and allowed for.
    pub fn builtins(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.set(|settings| settings.builtins = names.into_iter().map(Into::into).collect())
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

    /// Whether to also try exact zeros, ties, level rows and unlikely magnitudes. The default is `true`.
    pub fn special_values(self, tried: bool) -> Self {
        self.set(|settings| settings.special_values = tried)
    }

    /// Whether shaders get an instrumented run, which finds races and stray accesses. The default is `true`.
    pub fn sanitize(self, sanitize: bool) -> Self {
        self.set(|settings| settings.sanitize = sanitize)
    }

    /// Whether a failing sweep looks for a smaller failing size. The default is `true`.
    pub fn shrink(self, shrink: bool) -> Self {
        self.set(|settings| settings.shrink = shrink)
    }

    /// The sizes of cotangent that the caller gives. The default is 1e-5 to 1e3, within the range of their type.
    pub fn cotangent_range(self, low: f64, high: f64) -> Self {
        self.set(|settings| settings.cotangent_range = Some([low, high]))
    }

    /// Whether to also try values and params just outside those declared. The default is `true`.
    pub fn beyond(self, tried: bool) -> Self {
        self.set(|settings| settings.beyond = tried)
    }

    /// The subgroup widths that the kernel is written for. The default is the device's own, 32 and 64.
    pub fn subgroup_sizes(self, sizes: impl IntoIterator<Item = u32>) -> Self {
        self.set(|settings| settings.subgroup_sizes = sizes.into_iter().collect())
    }

    /// Whether to search for the cause of a fault. The default is `true`.
    pub fn causes(self, searched: bool) -> Self {
        self.set(|settings| settings.causes = searched)
    }

    /// Names something that the case only guesses. While there is any such thing, a fault counts as inconclusive.
    pub fn guess(mut self, what: impl Into<String>) -> Self {
        self.spec.guesses.push(what.into());
        self
    }

    /// Makes it an error if the probes would have to be made and reduced on the host.
    pub fn require_device(self) -> Self {
        self.set(|settings| settings.require_device = true)
    }
}
