//! The seam between kinds of op and the things that are done with them.

use std::sync::LazyLock;

use super::record::{RecordedCase, Refusal};
use crate::engine::arithmetic::run_fairly;
use crate::engine::evidence::Evidence;
use crate::engine::host_executor::HostExecutor;
use crate::engine::job::Job;
use crate::engine::meter::Meter;
use crate::engine::op::Op;
use crate::engine::slopes::self_test;
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::adapter::{Gpu, adapters, label};
use crate::gpu::session::Session;
use crate::host::builtins::{Builtin, Deviation};
use crate::host::params::Params;
use crate::host::sizes::Sizes;
use crate::report::{AdapterReport, Finding, Kind};
use crate::spec::Spec;
use crate::spec::settings::Settings;
use crate::spec::wgsl::Wgsl;

pub(crate) const NO_F64_TENSORS: &str = "gradprobe's shaders do not read f64 tensors";

/// A kind of op: it turns one point of a sweep into an op.
pub(crate) trait OpKind {
    /// The op as shaders that can be edited, if it is that.
    fn shaders(&self) -> Option<&Wgsl> {
        None
    }

    /// Finds what is wrong with a point without running anything.
    fn validate(&self, spec: &Spec, params: &Params) -> Result<()>;
    /// The sizes around which the op may change its ways, as they are at a point.
    fn sizes(&self, _spec: &Spec, _params: &Params) -> Result<Sizes> {
        Ok(Sizes::default())
    }
    /// The op's launches at a point, as a case. `None` for a kind that has no launches to record.
    fn record(&self, _spec: &Spec, _params: &Params) -> Option<std::result::Result<RecordedCase, Refusal>> {
        None
    }
    /// A device's controls have passed by the time that `work` gets its op.
    fn with_op<T>(&self, spec: &Spec, params: &Params, work: impl FnOnce(Op, &Job, Setting) -> Result<T>) -> Result<T>;
}

/// Where an op runs.
pub(crate) struct Setting {
    pub adapter: AdapterReport,
    /// Why its probes cannot stay on a device, if they cannot.
    pub host_reason: Option<String>,
    pub notes: Vec<Finding>,
}

/// The gradient check itself.
pub(crate) fn check(op: Op, job: &Job, mut setting: Setting) -> Result<(AdapterReport, Evidence)> {
    static HOST_CONTROLS: LazyLock<Result<()>> = LazyLock::new(|| self_test(&HostExecutor::default()));
    if let Some(reason) = setting.host_reason {
        if job.settings.require_device {
            return Err(Error::new(ErrorKind::Adapter, format!("the device executor is required, but {reason}")));
        }
        HOST_CONTROLS.clone()?;
        setting.adapter.accumulator = "f64".into();
        setting.notes.push(Finding::new(
            Kind::HostExecutor,
            format!("probes were made and reduced on the host, because {reason}"),
        ));
    }
    let evidence = run_fairly(op, job, setting.notes, &|builtin| deviation(&setting.adapter, job.settings, builtin))?;
    Ok((setting.adapter, evidence))
}

/// A builtin's error on the wgpu adapter that an op runs on. A backend that is none of those computes it exactly.
fn deviation(adapter: &AdapterReport, settings: &Settings, builtin: &Builtin) -> Result<Deviation> {
    let same_name = || adapters().iter().map(wgpu::Adapter::get_info).filter(|info| info.name == adapter.name);
    match same_name().find(|info| info.backend.to_string() == adapter.backend).or_else(|| same_name().next()) {
        Some(info) => {
            Session::new(Gpu::open(Some(&label(&info)))?, Meter::default(), settings.timeout).deviation(builtin)
        }
        None => Ok(Deviation::default()),
    }
}
