//! The builder's methods for burn closures and modules.

use std::rc::Rc;

use burn::module::Module;
use burn::tensor::Device;

use super::agreement::{self, Evaluation};
use super::{Check, sweep};
use crate::adapters::burn::{Batching, BurnOp, Closure, ModuleOp, Op, private_copy};
use crate::error::Result;
use crate::host::dtype::Dtype;
use crate::report::CheckReport;
use crate::spec::Spec;
use crate::spec::declaration::{Expectation, Role};

impl Check<BurnOp> {
    fn of(name: impl Into<String>, op: Closure) -> Self {
        Self {
            spec: Spec::new(name),
            kind: BurnOp {
                op,
                parameters: Ok(Rc::new([])),
                device: None,
                batching: None,
                surrogate: None,
                is_checkpointed: false,
                may_draw: true,
            },
        }
    }

    /// Starts a check of a closure. It takes up to eight [`Argument`](crate::adapters::burn::Argument)s, one for each `input` and
    /// `constant` in the order given, and returns its [`Outputs`](crate::adapters::burn::Outputs).
    pub fn burn<Args>(name: impl Into<String>, op: impl Op<Args>) -> Self {
        Self::of(name, op.erase())
    }

    /// Starts a check of a module's inputs and of every trainable parameter, named by its path. `op`
    /// gets a copy of the module in training mode, so `module` and its running statistics stay as they are.
    pub fn burn_module<M: Module + 'static, Args>(
        name: impl Into<String>,
        module: &M,
        op: impl ModuleOp<M, Args>,
    ) -> Self {
        // Reading the parameters may be the device's first use.
        #[cfg(feature = "burn-wgpu")]
        module.devices().iter().for_each(crate::adapters::burn::set_up_early);
        let copy = private_copy(module);
        let mut check =
            Self::of(name, op.erase(copy.as_ref().map_or_else(|_| module.clone(), |(copy, _)| copy.clone())));
        check.kind.device = module.devices().into_iter().next();
        check.kind.parameters = copy.map(|(_, parameters)| parameters.into());
        check
    }

    /// Runs on this device, which may be in use already. It comes before any choice of adapter.
    pub fn device(mut self, device: &Device) -> Self {
        self.kind.device = Some(device.clone());
        self
    }

    /// Declares that the first axis of these inputs, and of all outputs, is a batch, so that the closure
    /// can take many perturbed copies at once.
    pub fn batch_axis(mut self, inputs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.kind.batching = Some(Batching::Axis(inputs.into_iter().map(Into::into).collect()));
        self
    }

    /// A forward for many copies at once: every argument and output has a new first axis of copies.
    pub fn stacked<Args>(mut self, forward: impl Op<Args>) -> Self {
        self.kind.batching = Some(Batching::Stacked(forward.erase()));
        self
    }

    /// The smooth function that a straight-through backward differentiates. It is probed in place of the op.
    pub fn surrogate<Args>(mut self, forward: impl Op<Args>) -> Self {
        self.kind.surrogate = Some(forward.erase());
        self
    }

    /// Also runs the op under burn's gradient checkpointing. Its gradients must stay the same, and so must its
    /// outputs when burn recomputes them. burn panics if a tensor that the closure holds has another strategy.
    pub fn checkpointing(mut self) -> Self {
        self.kind.is_checkpointed = true;
        self
    }

    /// Declares that the module's parameter at `path` has no effect, as a bias before a batch norm has none.
    pub fn expect_zero(mut self, path: impl Into<String>) -> Self {
        self.spec.parameter_expectations.push((path.into(), Expectation::Zero));
        self
    }

    /// Declares a known bug in the gradient of the module's parameter at `path`.
    pub fn expect_fault(mut self, path: impl Into<String>, reason: impl Into<String>) -> Self {
        self.spec.parameter_expectations.push((path.into(), Expectation::Fault(reason.into())));
        self
    }

    super::recorded::recording_methods!();

    /// Runs the check. It reseeds burn's random numbers.
    ///
    /// # Errors
    /// If nothing could be checked, as when the closure panics or its arguments do not fit the inputs.
    pub fn run(self) -> Result<CheckReport> {
        let Some(mixed) = self.mixed_types() else { return sweep::run(&self) };
        let mut report = sweep::run(&self).map_err(|error| error.within(&mixed))?;
        for case in &mut report.cases {
            if let Some(first) = case.findings.iter_mut().find(|finding| !finding.is_note()) {
                first.message += &format!(". Note that {mixed}, and few of burn's ops take two types");
            }
        }
        Ok(report)
    }

    /// Names an input and a parameter of different floats. A module may cast, so that is no error by itself.
    fn mixed_types(&self) -> Option<String> {
        let parameters = self.kind.parameters.as_ref().ok()?;
        self.spec.with_role(Role::Input).find_map(|input| {
            let given = input.dtype.unwrap_or(Dtype::F32);
            let other = &parameters.iter().find(|parameter| parameter.slot.dtype != given)?.slot;
            Some(format!("`{}` is {given}, but the module's `{}` is {}", input.name, other.name, other.dtype))
        })
    }

    /// Runs forward and backward without probing, to [compare](Evaluation::compare) them with another
    /// op's or another device's.
    ///
    /// # Errors
    /// As for `run`, and if the check sweeps.
    pub fn evaluate(self) -> Result<Evaluation> {
        agreement::evaluate(&self, true)
    }

    /// Like [`evaluate`](Self::evaluate), for a reference that has no backward.
    ///
    /// # Errors
    /// As for `evaluate`.
    pub fn evaluate_forward(self) -> Result<Evaluation> {
        agreement::evaluate(&self, false)
    }
}
