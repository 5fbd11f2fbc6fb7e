//! Checks CubeCL kernels, on the user's own client and buffers.
//!
//! The user gives two closures that launch kernels on buffers which gradprobe names. On wgpu their launches are recorded
//! once, and checked as shaders are. On other runtimes the closures are called for each forward.
#![doc = include_str!("../../../docs/cubecl.md")]

pub(crate) mod device;
pub(crate) mod launcher;
pub(crate) mod recorded;
mod runner;

use std::rc::Rc;

use cubecl::client::Client;
use cubecl::server::Handle;
use indexmap::IndexMap;

use self::runner::CubeRunner;
use super::kind::{NO_F64_TENSORS, OpKind, Setting};
use super::record::{RecordedCase, Refusal, case_of};
use super::wgsl::layout::Layout;
use crate::engine::job::Job;
use crate::engine::op::{Op, Runs};
use crate::error::place::suggestion;
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::host::params::Params;
use crate::host::shape::element_count;
use crate::spec::Spec;
use crate::spec::declaration::Role;

/// A wgpu client on the adapter that `WGPU_ADAPTER_NAME` and `WGPU_BACKEND` choose.
///
/// Make this call the device's first use: gradprobe then sees what is launched on it.
///
/// # Errors
/// If there is no such adapter.
pub fn client() -> Result<Client> {
    device::set_up(&device::chosen_device(None)?)
}

/// The buffers of one launch. Its methods panic on a name that the check does not declare.
pub struct Launch<'a> {
    client: &'a Client,
    params: &'a Params,
    replicas: usize,
    tensors: IndexMap<&'a str, (Handle, Vec<usize>)>,
    gradients: IndexMap<&'a str, Handle>,
}

impl Launch<'_> {
    /// The client to launch on.
    pub fn client(&self) -> &Client {
        self.client
    }

    /// The params of this case.
    pub fn params(&self) -> &Params {
        self.params
    }

    /// How many copies each buffer holds, one after another. It is 1 except in a stacked forward.
    pub fn replicas(&self) -> usize {
        self.replicas
    }

    fn tensor(&self, name: &str) -> &(Handle, Vec<usize>) {
        self.tensors.get(name).unwrap_or_else(|| {
            panic!("there is no buffer `{name}`. {}", suggestion(name, self.tensors.keys().copied()))
        })
    }

    /// An input, constant, output or scratch buffer: contiguous and row-major.
    pub fn buffer(&self, name: &str) -> Handle {
        self.tensor(name).0.clone()
    }

    /// In backward: where an output's cotangent is read, or an input's gradient written.
    pub fn grad(&self, name: &str) -> Handle {
        self.gradients
            .get(name)
            .cloned()
            .unwrap_or_else(|| panic!("`{name}` has no gradient here; only inputs and outputs do, in backward"))
    }

    /// A buffer's shape.
    pub fn shape(&self, name: &str) -> &[usize] {
        &self.tensor(name).1
    }

    /// A buffer's number of elements.
    pub fn elements(&self, name: &str) -> usize {
        element_count(self.shape(name))
    }
}

type Closure = Rc<dyn Fn(&Launch)>;

#[derive(Clone)]
pub(crate) enum Batching {
    /// These inputs and constants, and all outputs and scratch, grow along their first axis.
    Axis(Vec<String>),
    Stacked(Closure),
}

/// The kind of a [`Check`](crate::Check) of CubeCL kernels.
#[derive(Clone)]
pub struct Kernels {
    pub(crate) client: Client,
    pub(crate) forward: Closure,
    pub(crate) backward: Closure,
    pub(crate) batching: Option<Batching>,
}

fn has_f64(spec: &Spec) -> bool {
    spec.tensors.iter().any(|tensor| [tensor.dtype, tensor.grad_dtype].contains(&Some(Dtype::F64)))
}

impl OpKind for Kernels {
    fn validate(&self, spec: &Spec, params: &Params) -> Result<()> {
        spec.validate_tensors(params, self.client.properties().memory.max_page_size as usize)?;
        if let Some(Batching::Axis(names)) = &self.batching {
            spec.validate_names("batch_axis", names)?;
        }
        if spec.with_role(Role::Input).next().is_none() || spec.with_role(Role::Output).next().is_none() {
            return Err(Error::case("a check needs at least one `input` and one `output`"));
        }
        Ok(())
    }

    fn record(&self, spec: &Spec, params: &Params) -> Option<std::result::Result<RecordedCase, Refusal>> {
        let record = |on: &device::RecordingClient| {
            let kernels = Self { client: on.client.clone(), ..self.clone() };
            let executor = device::admit(&on.client, &spec.settings)?.executor;
            let typed = runner::typed(spec);
            let layout = Layout::plain(&typed, params)?;
            case_of(
                &CubeRunner::new(&kernels, executor, &layout, params, spec.settings.seed, has_f64(spec))?,
                &on.recorder,
                spec,
                params,
            )
        };
        Some(device::recording_client(&self.client).and_then(|on| record(&on).map_err(|why| on.explain(why))))
    }

    fn with_op<T>(&self, spec: &Spec, params: &Params, work: impl FnOnce(Op, &Job, Setting) -> Result<T>) -> Result<T> {
        let device::Admission { executor, adapter, host_reason } = device::admit(&self.client, &spec.settings)?;
        let has_f64 = has_f64(spec);
        let host_reason = host_reason.or(has_f64.then(|| NO_F64_TENSORS.into()));
        let (typed, is_via_host) = (runner::typed(spec), host_reason.is_some());
        let layout = Layout::plain(&typed, params)?;
        let runner = CubeRunner::new(self, executor, &layout, params, spec.settings.seed, is_via_host)?;
        let job = Job { is_via_host, ..Job::new(runner.executor(), spec, params, runner.signature())? };
        work(Op::Closure(&runner), &job, Setting { adapter, host_reason, notes: Vec::new() })
    }
}
