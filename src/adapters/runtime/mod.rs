//! Checks an op that runs on your own wgpu device, through your own pipelines.
//!
//! gradprobe makes the buffers, and the op encodes its passes on them. Its shaders stay unseen, so it is checked by
//! differences. On a [`recording`] device, the same code gets tangents and the sanitizer.
#![doc = include_str!("../../../docs/runtime.md")]

mod runner;

use std::rc::Rc;
use std::sync::Arc;

use self::runner::OwnRunner;
use super::kind::{NO_F64_TENSORS, OpKind, Setting};
use super::record::{self, RecordedCase, Recorder, Refusal, case_of};
use super::wgsl::admitted_on;
use super::wgsl::layout::Layout;
use crate::engine::executor::Buffer;
use crate::engine::job::Job;
use crate::engine::op;
use crate::engine::op::Runs;
use crate::error::place::suggestion;
use crate::error::{Error, Result};
use crate::gpu::adapter::{Gpu, adapters, choose};
use crate::host::params::Params;
use crate::spec::Spec;

/// A device and its queue, on which gradprobe sees what is launched. Build your pipelines on it, and a check has
/// tangents and the sanitizer. It is on the adapter that `WGPU_ADAPTER_NAME` and `WGPU_BACKEND` choose, with all of
/// that adapter's limits and stable features.
///
/// # Errors
/// If there is no such adapter.
pub fn device() -> Result<(wgpu::Device, wgpu::Queue)> {
    record::open(&adapters()[choose(None)?])
}

/// As [`device`], in front of a device that you have opened. What was created on that one cannot be used on this.
pub fn recording(device: &wgpu::Device, queue: &wgpu::Queue) -> (wgpu::Device, wgpu::Queue) {
    Recorder::proxy(device, queue)
}

/// A forward and a backward pass. Each submits its work to the check's queue before it returns, and need not wait
/// for it. Each is called many times, and must keep nothing from one call to the next but pipelines and their like.
pub trait Op {
    /// Reads the inputs and constants, and writes the outputs and scratch.
    fn forward(&self, buffers: &Buffers);

    /// Reads the cotangents and what forward left, and writes the gradients. It always follows a `forward` on the
    /// same buffers.
    fn backward(&self, buffers: &Buffers);
}

/// The buffers of one call: contiguous, row-major, and usable as storage, as uniforms and in copies. Its methods
/// panic on a name that the check does not declare.
pub struct Buffers<'a> {
    layout: &'a Layout<'a>,
    params: &'a Params,
    state: &'a [Buffer],
}

impl Buffers<'_> {
    fn find(&self, name: &str) -> usize {
        let known = || self.layout.buffers.iter().filter(|buffer| buffer.can_be_bound()).map(|buffer| buffer.name);
        self.layout.find(name).unwrap_or_else(|| panic!("there is no buffer `{name}`. {}", suggestion(name, known())))
    }

    /// An input, constant, output or scratch buffer by its name, or a gradient or cotangent by the name given to `grad`.
    pub fn get(&self, name: &str) -> &wgpu::Buffer {
        self.state[self.find(name)].wgpu()
    }

    /// A buffer's shape.
    pub fn shape(&self, name: &str) -> &[usize] {
        &self.layout.buffers[self.find(name)].shape
    }

    /// The params of this case.
    pub fn params(&self) -> &Params {
        self.params
    }
}

/// The kind of a [`Check`](crate::Check) of an [`Op`].
#[derive(Clone)]
pub struct Runtime {
    pub(crate) gpu: Arc<Gpu>,
    pub(crate) op: Rc<dyn Op>,
}

impl OpKind for Runtime {
    fn validate(&self, spec: &Spec, params: &Params) -> Result<()> {
        if spec.settings.adapter.is_some() {
            return Err(Error::case("this op runs on the device that it was given, so `adapter` cannot apply"));
        }
        let most = self.gpu.largest_buffer();
        Layout::plain(spec, params)?.buffers.iter().find(|buffer| buffer.size > most).map_or(Ok(()), |buffer| {
            Err(Error::limit(format!(
                "`{}` needs {} bytes, but the device's largest buffer has {most}",
                buffer.name, buffer.size
            )))
        })
    }

    fn record(&self, spec: &Spec, params: &Params) -> Option<std::result::Result<RecordedCase, Refusal>> {
        let record = |recorder| {
            let (layout, executor) = (Layout::plain(spec, params)?, admitted_on(&self.gpu, &spec.settings)?);
            case_of(&OwnRunner::new(&*self.op, executor, &layout, params, spec.settings.seed)?, &recorder, spec, params)
        };
        Some(Recorder::of(&self.gpu.device).ok_or(Refusal::PlainDevice).and_then(record))
    }

    fn with_op<T>(
        &self,
        spec: &Spec,
        params: &Params,
        work: impl FnOnce(op::Op, &Job, Setting) -> Result<T>,
    ) -> Result<T> {
        let (layout, executor) = (Layout::plain(spec, params)?, admitted_on(&self.gpu, &spec.settings)?);
        let adapter = self.gpu.report(executor.accumulator.key());

        let executor = executor.fitted(&spec.settings, &layout)?;
        let runner = OwnRunner::new(&*self.op, executor, &layout, params, spec.settings.seed)?;
        let job =
            Job { is_via_host: layout.has_f64(), ..Job::new(runner.executor(), spec, params, runner.signature())? };
        work(
            op::Op::Closure(&runner),
            &job,
            Setting { adapter, notes: Vec::new(), host_reason: layout.has_f64().then(|| NO_F64_TENSORS.into()) },
        )
    }
}
