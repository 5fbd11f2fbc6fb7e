//! Checks burn ops and modules, on the user's own device.
//!
//! A closure is called as burn would call it, on tensors that require their gradients. On wgpu its launches are recorded
//! once, and the recording is checked as shaders are. The closure itself is still tried with other layouts and graphs. On
//! other backends, and where it cannot be recorded, it is checked from outside, by differences.
#![cfg_attr(feature = "burn-wgpu", doc = include_str!("../../../docs/burn.md"))]

mod arguments;
mod bridge;
#[cfg(feature = "burn-wgpu")]
mod cube_bridge;
mod module;
mod runner;
mod supply;

use std::rc::Rc;

use burn::tensor::Device;

pub(crate) use self::arguments::Closure;
pub use self::arguments::{Argument, ModuleOp, Op, Outputs};
use self::arguments::{Call, Sort};
use self::bridge::HostBridge;
#[cfg(all(feature = "burn-wgpu", feature = "cli"))]
pub(crate) use self::cube_bridge::devices;
#[cfg(all(feature = "burn-wgpu", any(feature = "cli", feature = "harness")))]
pub(crate) use self::cube_bridge::on_device_thread;
#[cfg(feature = "burn-wgpu")]
pub(crate) use self::cube_bridge::set_up_early;
use self::module::Parameter;
pub(crate) use self::module::private_copy;
use self::runner::{BurnRunner, Described};
use super::kind::{OpKind, Setting};
use crate::engine::job::Job;
use crate::engine::known::Known;
use crate::engine::op;
use crate::engine::op::{Graph, Runs};
use crate::error::place::suggestion;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::host::domain::Domain;
use crate::host::params::Params;
use crate::report::AdapterReport;
use crate::spec::Spec;
use crate::spec::declaration::Role;

/// The device that checks use unless they are given one: on the adapter that `WGPU_ADAPTER_NAME` and
/// `WGPU_BACKEND` choose, or else burn's default.
///
/// Make this call, or a check, the device's first use: gradprobe then sees what is launched on it.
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
pub(crate) enum Batching {
    /// These inputs and constants, and all outputs, grow along their first axis.
    Axis(Vec<String>),
    Stacked(Closure),
}

/// The kind of a [`Check`](crate::Check) of a burn closure or module.
#[derive(Clone)]
pub struct BurnOp {
    pub(crate) op: Closure,
    /// A module's parameters, or why they could not be read.
    pub(crate) parameters: Result<Rc<[Parameter]>>,
    pub(crate) device: Option<Device>,
    pub(crate) batching: Option<Batching>,
    pub(crate) surrogate: Option<Closure>,
    pub(crate) is_checkpointed: bool,
    /// False only where it is known to draw no random numbers, so that it need not wait for burn's one generator.
    pub(crate) may_draw: bool,
}

/// burn as a [`Backend`](crate::Backend) of the classic interface:
/// `Tensor<D>` on burn's default device, summed with burn's own `sum`.
#[derive(Debug, Clone, Copy)]
pub struct Burn<const D: usize>;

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

impl OpKind for BurnOp {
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

    #[cfg(feature = "burn-wgpu")]
    fn record(
        &self,
        spec: &Spec,
        params: &Params,
    ) -> Option<std::result::Result<super::record::RecordedCase, super::record::Refusal>> {
        cube_bridge::record(self, &self.device(spec).ok()?, spec, params)
    }

    fn with_op<T>(
        &self,
        spec: &Spec,
        params: &Params,
        work: impl FnOnce(op::Op, &Job, Setting) -> Result<T>,
    ) -> Result<T> {
        let device = self.device(spec)?;
        #[cfg(feature = "burn-wgpu")]
        let admission = cube_bridge::admit(&device, spec, params)?;
        let described = Described::new(self, spec, params, &device)?;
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
                return self.apply(&BurnRunner::new(described, bridge), spec, params, work, setting);
            }
            Some((None, setting)) => setting,
            None => setting,
        };
        self.apply(&BurnRunner::new(described, HostBridge::new(&device)), spec, params, work, setting)
    }
}

impl BurnOp {
    fn apply<T>(
        &self,
        graph: &dyn Graph,
        spec: &Spec,
        params: &Params,
        work: impl FnOnce(op::Op, &Job, Setting) -> Result<T>,
        setting: Setting,
    ) -> Result<T> {
        let job = self.job(graph, spec, params)?;
        catch_panic("burn", || work(op::Op::Graph(graph), &job, setting))?
    }

    /// The parameters follow the declared inputs.
    fn job<'a>(&self, runner: &dyn Runs, spec: &'a Spec, params: &Params) -> Result<Job<'a>> {
        let mut job = Job::new(runner.executor(), spec, params, runner.signature())?;
        for Parameter { values, .. } in self.parameters.clone()?.iter() {
            job.drawn.push(Known::assembled(
                runner.executor(),
                values.dtype(),
                values.len(),
                [Ok(values.clone())].into_iter(),
            )?);
            job.domains.push(Domain::default());
        }
        Ok(Job { point: job.drawn.iter().map(|x| x.tensor.clone()).collect(), ..job })
    }

    fn device(&self, spec: &Spec) -> Result<Device> {
        Ok(self.device.clone().map_or_else(|| default_device(spec.settings.adapter.as_deref()), Ok)?.without_autodiff())
    }

    fn probed(&self) -> &Call {
        &self.surrogate.as_ref().unwrap_or(&self.op).call
    }
}
