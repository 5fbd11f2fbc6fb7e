//! Checks burn ops and modules, on the user's own device.
#![cfg_attr(feature = "burn-wgpu", doc = include_str!("../../../docs/burn.md"))]

mod arguments;
mod bridge;
mod classic;
#[cfg(feature = "burn-wgpu")]
mod cube_bridge;
mod module;
mod subject;
mod supply;

use std::rc::Rc;

use burn::module::Module;
use burn::tensor::Device;

pub use self::arguments::{Argument, ModuleOp, Op, Outputs};
use self::arguments::{Call, Closure, Sort};
use self::bridge::HostBridge;
pub use self::classic::Burn;
use self::module::Parameter;
use self::subject::{BurnSubject, Described};
use crate::case::declaration::{Expectation, Role};
use crate::case::place::suggestion;
use crate::check::agreement::{self, Evaluation};
use crate::check::kind::{Kind, Setting, Use};
use crate::check::{Check, Spec, sweep};
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::host::report::{AdapterReport, CheckReport, Params};
use crate::probe::special::Domain;

/// The device that checks use unless they are given one: on the adapter that `WGPU_ADAPTER_NAME` and
/// `WGPU_BACKEND` choose, or else burn's default.
///
/// Under burn's `vulkan` and `metal` features, probes stay on the device only if this call, or a
/// check, is the device's first use.
///
/// # Errors
/// If there is no such adapter, or no backend is enabled.
pub fn device() -> Result<Device> {
    default_device(None)
}

#[cfg_attr(not(feature = "burn-wgpu"), expect(unused_variables, reason = "only wgpu has adapters"))]
fn default_device(adapter: Option<&str>) -> Result<Device> {
    #[cfg(feature = "burn-wgpu")]
    if let Some(device) = cube_bridge::chosen_device(adapter)? {
        return Ok(device);
    }
    catch_panic("`Device::default()`", Device::default).map_err(|error| Error::new(ErrorKind::Adapter, error))
}

#[derive(Clone)]
enum Batching {
    /// These inputs and constants, and all outputs, grow along their first axis.
    Axis(Vec<String>),
    Stacked(Closure),
}

/// The kind of a [`Check`] of a burn closure or module.
#[derive(Clone)]
pub struct BurnOp {
    op: Closure,
    /// A module's parameters, or why they could not be read.
    parameters: Result<Rc<[Parameter]>>,
    device: Option<Device>,
    batching: Option<Batching>,
    surrogate: Option<Closure>,
}

impl Check<BurnOp> {
    fn of(name: impl Into<String>, op: Closure) -> Self {
        Self {
            spec: Spec::new(name),
            kind: BurnOp { op, parameters: Ok(Rc::new([])), device: None, batching: None, surrogate: None },
        }
    }

    /// Starts a check of a closure. It takes up to eight [`Argument`]s, one for each `input` and
    /// `constant` in the order given, and returns its [`Outputs`].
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
        let copy = module::private_copy(module);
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

    /// Runs the check. It reseeds burn's random numbers.
    ///
    /// # Errors
    /// If nothing could be checked, as when the closure panics or its arguments do not fit the inputs.
    pub fn run(self) -> Result<CheckReport> {
        sweep::run(&self)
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

fn validate_arguments(closure: &Closure, spec: &Spec, added_rank: usize) -> Result<()> {
    if closure.arguments.len() != spec.read().count() {
        return Err(Error::case(format!(
            "the closure takes {} tensors, but the check has {} inputs and constants",
            closure.arguments.len(),
            spec.read().count()
        )));
    }
    for (&(sort, rank), tensor) in closure.arguments.iter().zip(spec.read()) {
        // burn has no tensor of rank zero.
        let (name, declared) = (&tensor.name, tensor.shape.len().max(1) + added_rank);
        if rank != declared {
            return Err(Error::case(format!(
                "`{name}` needs an argument of rank {declared}, but the closure takes rank {rank} there"
            )));
        } else if tensor.role == Role::Input && sort != Sort::Float {
            return Err(Error::case(format!(
                "`{name}` is a {sort:?} tensor, which has no gradient; add it with `constant`"
            )));
        }
    }
    Ok(())
}

impl Kind for BurnOp {
    fn validate(&self, spec: &Spec, params: &Params) -> Result<()> {
        let parameters = self.parameters.clone()?;
        spec.validate_tensors(params, usize::MAX)?;
        [&self.op].into_iter().chain(&self.surrogate).try_for_each(|closure| validate_arguments(closure, spec, 0))?;
        match &self.batching {
            Some(Batching::Axis(names)) => spec.validate_names("batch_axis", names)?,
            Some(Batching::Stacked(closure)) => {
                validate_arguments(closure, spec, 1).map_err(|error| error.within("in the stacked forward"))?
            }
            None => {}
        }
        let paths = || parameters.iter().map(|parameter| parameter.slot.name.as_str());
        if let Some((path, _)) =
            spec.parameter_expectations.iter().find(|(path, _)| !paths().any(|known| known == path))
        {
            return Err(Error::case(format!(
                "the module has no trainable parameter `{path}`. {}",
                suggestion(path, paths())
            )));
        } else if parameters.is_empty() && spec.with_role(Role::Input).next().is_none() {
            return Err(Error::case("a check needs at least one `input`"));
        }
        Ok(())
    }

    fn with_subject<U: Use>(&self, spec: &Spec, params: &Params, usage: U) -> Result<U::Output> {
        let device = self
            .device
            .clone()
            .map_or_else(|| default_device(spec.settings.adapter.as_deref()), Ok)?
            .without_autodiff();
        #[cfg(feature = "burn-wgpu")]
        let admission = cube_bridge::admit(&device, spec, params)?;
        let described = Described::new(self, spec, params, &device)?;
        let mut job = spec.job(params, &described.signature)?;
        for parameter in self.parameters.clone()?.iter() {
            job.point.push(parameter.values.clone());
            job.domains.push(Domain::default());
        }

        let name = format!("{:?}", device.as_dispatch());
        let backend = name.split('(').next().unwrap_or_default().to_lowercase();
        let host_reason = Some(format!("gradprobe's shaders do not run on {backend}"));
        let setting = Setting {
            adapter: AdapterReport { name, backend, accumulator: String::new() },
            host_reason,
            notes: Vec::new(),
        };
        #[cfg(feature = "burn-wgpu")]
        let setting = match admission.map(|admission| admission.bridge(&described.signature)) {
            Some((Some(bridge), setting)) => {
                return catch_panic("burn", || usage.apply(BurnSubject::new(described, bridge), &job, setting))?;
            }
            Some((None, setting)) => setting,
            None => setting,
        };
        catch_panic("burn", || usage.apply(BurnSubject::new(described, HostBridge::new(&device)), &job, setting))?
    }
}

impl BurnOp {
    fn probed(&self) -> &Call {
        &self.surrogate.as_ref().unwrap_or(&self.op).call
    }
}
