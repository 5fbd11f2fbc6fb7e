//! Calls the user's launch closures.

use std::sync::Arc;

use super::launcher::{CubeLauncher, launch_failure, view};
use super::recorded::{end, recorded, span};
use super::{Batching, Closure, Kernels, Launch};
use crate::adapters::memory::{Memory, Writes};
use crate::adapters::record::{Mark, Origin, Recordable, Recorder, Recording, Refusal, Side};
use crate::adapters::wgsl::layout::{BufferLayout, Layout};
use crate::engine::executor::{Buffer, Executor, Stack};
use crate::engine::op::{Backward, Fill, Forward, Moved, Point, Request, Route, Runs, Stacking};
use crate::engine::signature::{Signature, Slot};
use crate::error::{Result, catch_panic};
use crate::gpu::executor::DeviceExecutor;
use crate::host::dtype::Dtype;
use crate::host::params::Params;
use crate::host::values::Values;
use crate::spec::Spec;
use crate::spec::declaration::{Declaration, Role};
use crate::spec::init::Init;

const ANY: Writes = &|_| true;

/// `spec` with a type for every tensor, and a name for every gradient.
pub(super) fn typed(spec: &Spec) -> Spec {
    let typed = |tensor: &Declaration| {
        let is_whole = tensor.role != Role::Input && matches!(tensor.init, Some(Init::Integers(_) | Init::Permutation));
        let dtype = tensor.dtype.unwrap_or(if is_whole { Dtype::I32 } else { Dtype::F32 });
        let name = || {
            tensor
                .grad
                .clone()
                .filter(|_| tensor.is_terminal)
                .unwrap_or_else(|| Slot::plain(&tensor.name, &[], dtype).grad_name)
        };
        let grad = matches!(tensor.role, Role::Input | Role::Output).then(name);
        let grad_dtype = grad.as_ref().map(|_| tensor.grad_dtype.unwrap_or(dtype));
        Declaration { dtype: Some(dtype), grad, grad_dtype, ..tensor.clone() }
    };
    Spec { tensors: spec.tensors.iter().map(typed).collect(), ..spec.clone() }
}

pub(super) struct CubeRunner<'a> {
    kernels: &'a Kernels,
    executor: DeviceExecutor<CubeLauncher>,
    params: &'a Params,
    memory: Memory<'a>,
    /// Whether our shaders cannot work on its buffers. Input stacks are then copies already, made for the host executor.
    is_via_host: bool,
}

/// One call of a closure.
struct Call<'c> {
    part: &'c str,
    closure: &'c Closure,
    /// What [`Launch::replicas`] says.
    replicas: usize,
    shape: &'c dyn Fn(&BufferLayout) -> Vec<usize>,
    has_gradients: bool,
}

impl<'a> CubeRunner<'a> {
    pub fn new(
        kernels: &'a Kernels,
        executor: DeviceExecutor<CubeLauncher>,
        layout: &'a Layout<'a>,
        params: &'a Params,
        seed: u64,
        is_via_host: bool,
    ) -> Result<Self> {
        let executor = if is_via_host { executor.keeping_on_host(usize::MAX) } else { executor };
        let mut memory = Memory::new(executor.clone(), layout, params, seed)?;
        // Replicas share the inputs that they do not move.
        memory.signature.restores_inputs = false;
        memory.signature.zeroing_advice = "Write every element; or, if a buffer is meant to start at zero, call `.zeroed()` on it (for a gradient, on its input)";
        Ok(Self { kernels, executor, params, memory, is_via_host })
    }

    fn forward_call(&self) -> Call<'a> {
        Call {
            part: "the forward closure",
            closure: &self.kernels.forward,
            replicas: 1,
            shape: &|buffer| buffer.shape.clone(),
            has_gradients: false,
        }
    }

    fn call(&self, Call { part, closure, replicas, shape, has_gradients }: &Call, state: &[Buffer]) -> Result<()> {
        let named = |is_gradient| {
            self.memory.layout.buffers.iter().zip(state).filter(move |(buffer, _)| buffer.is_gradient == is_gradient)
        };
        let tensors =
            named(false).map(|(buffer, held)| (buffer.name, (held.handle().clone(), shape(buffer)))).collect();
        let gradients = named(true)
            .filter(|_| *has_gradients)
            .map(|(buffer, held)| (buffer.owner.name.as_str(), held.handle().clone()))
            .collect();
        let launch =
            Launch { client: &self.kernels.client, params: self.params, replicas: *replicas, tensors, gradients };
        self.executor.meter().add(|cost| cost.dispatches += 1);
        catch_panic(part, || closure(&launch))
    }

    /// A failed launch shows only on the buffers that it should have written.
    fn check_written(&self, state: &[Buffer]) -> Result<()> {
        let sync = || pollster::block_on(self.kernels.client.sync_buffers(state.iter().map(Buffer::handle)));
        self.executor.meter().waiting(sync).map_err(launch_failure)
    }

    fn call_backward(&self, state: &[Buffer]) -> Result<()> {
        self.call(
            &Call {
                part: "the backward closure",
                closure: &self.kernels.backward,
                has_gradients: true,
                ..self.forward_call()
            },
            state,
        )?;
        self.check_written(state)
    }

    fn run_forward(&self, point: &Point, fill: Fill) -> Result<Vec<Buffer>> {
        let state = self.memory.state(point, fill, &|at| !self.memory.layout.buffers[at].is_gradient)?;
        self.call(&self.forward_call(), &state)?;
        self.check_written(&state).map(|()| state)
    }

    fn stride(&self, buffer: &BufferLayout, route: Route) -> usize {
        if route == Route::Stacked {
            buffer.len()
        } else {
            self.executor.launcher.aligned_stride(buffer.len(), buffer.dtype.size())
        }
    }

    fn is_stacked(&self, BufferLayout { owner, .. }: &BufferLayout) -> bool {
        match &self.kernels.batching {
            Some(Batching::Axis(names)) => {
                names.contains(&owner.name) || matches!(owner.role, Role::Output | Role::Scratch)
            }
            other => other.is_some(),
        }
    }

    /// `count` copies of `source`, `stride` elements apart.
    fn copies(&self, source: &Buffer, buffer: &BufferLayout, stride: usize, count: usize) -> Result<Buffer> {
        if self.is_via_host {
            let mut one = self.executor.download(source, buffer.size).wait()?;
            one.resize(stride * buffer.dtype.size(), 0);
            return Ok(self
                .executor
                .upload(Values::from_bytes(buffer.dtype, count * stride, one.repeat(count)).bytes()));
        }
        let copies = self.executor.allocate_stack(buffer.dtype, buffer.len(), stride, count);
        self.executor.tile(source, &copies, 0..count);
        Ok(copies.buffer)
    }
}

impl Runs for CubeRunner<'_> {
    fn executor(&self) -> &dyn Executor {
        &self.executor
    }

    fn signature(&self) -> &Signature {
        &self.memory.signature
    }

    fn forward(&self, point: &Point, fill: Fill) -> Result<Forward> {
        self.memory.after_forward(point, &self.run_forward(point, fill)?, ANY)
    }

    fn backward(&self, point: &Point, request: Request) -> Result<Backward> {
        self.memory
            .backward(point, &self.run_forward(point, request.fill)?, request, ANY, |state| self.call_backward(state))
    }

    fn stacking(&self, input: usize, route: Route) -> std::result::Result<Stacking, String> {
        let Layout { buffers, inputs, .. } = self.memory.layout;
        let moved = &buffers[inputs[input].value];
        if route == Route::Stacked && !self.is_stacked(moved) {
            return Err("declare a `batch_axis`, or give a `stacked` forward".into());
        }
        let sizes = buffers
            .iter()
            .filter(|buffer| !buffer.is_gradient)
            .map(|buffer| self.stride(buffer, route) * buffer.dtype.size());
        let max_replicas = self.executor.largest_buffer() / sizes.clone().max().unwrap_or(1);
        Ok(Stacking { stride: self.stride(moved, route), max_replicas, bytes_per_replica: 2 * sizes.sum::<usize>() })
    }

    fn forward_replicas(&self, point: &Point, Moved { input, stack, count, route, .. }: Moved) -> Result<Vec<Stack>> {
        let (Layout { buffers, inputs, outputs }, shared) = (self.memory.layout, self.memory.shared(point, &[])?);
        // Each buffer's copies, or `None` where all replicas share one.
        let copies = |(at, buffer): (usize, &BufferLayout)| match at == inputs[input].value {
            true if buffer.must_be_kept() || self.is_via_host => Some(Ok(stack.buffer.clone())),
            true => Some(self.executor.copy_of(&stack.buffer, stack.buffer.size())),
            false
                if buffer.is_gradient
                    || (buffer.must_be_kept() && !(route == Route::Stacked && self.is_stacked(buffer))) =>
            {
                None
            }
            false => Some(self.copies(&shared[at], buffer, self.stride(buffer, route), count)),
        };
        let copies = buffers.iter().enumerate().map(copies).map(Option::transpose).collect::<Result<Vec<_>>>()?;
        let state = |first: usize, replicas: usize| -> Vec<Buffer> {
            let part = |(at, buffer): (usize, &BufferLayout)| {
                let (start, size) = (
                    first * self.stride(buffer, route) * buffer.dtype.size(),
                    buffer.dtype.padded_size(replicas * buffer.len()),
                );
                copies[at]
                    .as_ref()
                    .map_or_else(|| shared[at].clone(), |copies| view(copies.handle(), start, size).into())
            };
            buffers.iter().enumerate().map(part).collect()
        };
        match (route, &self.kernels.batching) {
            (Route::Queued, _) => {
                (0..count).try_for_each(|replica| self.call(&self.forward_call(), &state(replica, 1)))?
            }
            (Route::Stacked, Some(Batching::Stacked(closure))) => {
                let shape = &|buffer: &BufferLayout| [&[count], &buffer.shape[..]].concat();
                self.call(
                    &Call { part: "the stacked forward", closure, replicas: count, shape, has_gradients: false },
                    &state(0, count),
                )?;
            }
            (Route::Stacked, _) => {
                let shape = &|buffer: &BufferLayout| {
                    let rows = buffer.shape.first().unwrap_or(&1) * if self.is_stacked(buffer) { count } else { 1 };
                    [rows].into_iter().chain(buffer.shape.iter().skip(1).copied()).collect()
                };
                self.call(&Call { part: "the batched forward", shape, ..self.forward_call() }, &state(0, count))?;
            }
        }
        let output = |at: usize| {
            let (buffer, copies) = (&buffers[at], copies[at].clone().expect("outputs are copied"));
            Stack { buffer: copies, dtype: buffer.dtype, len: buffer.len(), stride: self.stride(buffer, route) }
        };
        Ok(outputs.iter().map(|port| output(port.value)).collect())
    }
}

impl Recordable for CubeRunner<'_> {
    const ORIGIN: Origin = Origin::CubeCl;

    fn declarations(&self, spec: &Spec) -> Vec<Declaration> {
        typed(spec).tensors
    }

    fn record(&self, point: &Point, recorder: &Arc<Recorder>) -> std::result::Result<Recording, Refusal> {
        let (client, state) = (&self.kernels.client, self.memory.state(point, Fill::Poison, ANY)?);
        let mark =
            |(buffer, held): (&BufferLayout, &Buffer)| Ok(Mark::given(buffer.name, span(client, held.handle())?));
        let marks =
            self.memory.layout.buffers.iter().zip(&state).map(mark).collect::<std::result::Result<_, Refusal>>()?;
        recorded(client, recorder, |recording| {
            recording.marks = marks;
            self.call(&self.forward_call(), &state)?;
            end(client, recording, Side::Forward)?;
            self.call_backward(&state)?;
            end(client, recording, Side::Backward)
        })
    }
}
