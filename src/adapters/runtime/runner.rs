//! Calls a user's op, each time from the same state. It may write any buffer, so it only ever sees copies.

use std::sync::Arc;

use super::{Buffers, Op};
use crate::adapters::memory::{Memory, Writes};
use crate::adapters::record::{Mark, Origin, Recordable, Recorder, Recording, Refusal, Side};
use crate::adapters::wgsl::layout::Layout;
use crate::engine::executor::{Buffer, Executor, Stack};
use crate::engine::op::{Backward, Fill, Forward, Moved, Point, Request, Route, Runs, Stacking};
use crate::engine::signature::Signature;
use crate::error::{Result, catch_panic};
use crate::gpu::executor::DeviceExecutor;
use crate::gpu::launcher::Launcher;
use crate::gpu::session::Session;
use crate::host::params::Params;
use crate::spec::Spec;
use crate::spec::declaration::Declaration;

const ANY: Writes = &|_| true;

pub(super) struct OwnRunner<'a> {
    op: &'a dyn Op,
    executor: DeviceExecutor<Session>,
    params: &'a Params,
    memory: Memory<'a>,
}

impl<'a> OwnRunner<'a> {
    pub fn new(
        op: &'a dyn Op,
        executor: DeviceExecutor<Session>,
        layout: &'a Layout<'a>,
        params: &'a Params,
        seed: u64,
    ) -> Result<Self> {
        Ok(Self { op, params, memory: Memory::new(executor.clone(), layout, params, seed)?, executor })
    }

    /// Our own commands go first, since the op submits its own.
    fn call(&self, part: &str, pass: fn(&dyn Op, &Buffers), state: &[Buffer]) -> Result<()> {
        let (session, buffers) =
            (&self.executor.launcher, Buffers { layout: self.memory.layout, params: self.params, state });
        session.flush()?;
        session.meter().add(|cost| cost.dispatches += 1);
        session.guarded(|_| catch_panic(part, || pass(self.op, &buffers)))?;
        session.status()
    }

    fn call_forward(&self, state: &[Buffer]) -> Result<()> {
        self.call("the op's forward", |op, buffers| op.forward(buffers), state)
    }

    fn run_forward(&self, point: &Point, fill: Fill) -> Result<Vec<Buffer>> {
        let state = self.memory.state(point, fill, ANY)?;
        self.call_forward(&state).map(|()| state)
    }
}

impl Runs for OwnRunner<'_> {
    fn executor(&self) -> &dyn Executor {
        &self.executor
    }

    fn signature(&self) -> &Signature {
        &self.memory.signature
    }

    fn stacking(&self, input: usize, route: Route) -> std::result::Result<Stacking, String> {
        if route == Route::Stacked {
            return Err("an op of your own runs on one copy at a time".into());
        }
        let Layout { buffers, inputs, outputs } = self.memory.layout;
        let own = &buffers[inputs[input].value];
        let sizes = outputs.iter().map(|port| buffers[port.value].size).chain([own.size]);
        let max_replicas = self.executor.largest_buffer() / sizes.clone().max().unwrap_or(1);
        Ok(Stacking { stride: own.size / own.dtype.size(), max_replicas, bytes_per_replica: 2 * sizes.sum::<usize>() })
    }

    fn forward(&self, point: &Point, fill: Fill) -> Result<Forward> {
        self.memory.after_forward(point, &self.run_forward(point, fill)?, ANY)
    }

    fn forward_replicas(&self, point: &Point, Moved { input, stack, count, .. }: Moved) -> Result<Vec<Stack>> {
        let (session, Layout { buffers, inputs, outputs }) = (&self.executor.launcher, self.memory.layout);
        let allocate = |at: usize| {
            let (dtype, size) = (buffers[at].dtype, buffers[at].size);
            self.executor.allocate_stack(dtype, buffers[at].len(), size / dtype.size(), count)
        };
        let (stacks, moved): (Vec<_>, _) =
            (outputs.iter().map(|port| allocate(port.value)).collect(), inputs[input].value);
        let (shared, state) = (self.memory.shared(point, &[])?, self.memory.state(point, Fill::Poison, ANY)?);
        for replica in 0..count {
            for at in (0..state.len()).filter(|&at| !buffers[at].is_gradient) {
                let (source, start) =
                    if at == moved { (&stack.buffer, replica * state[at].size()) } else { (&shared[at], 0) };
                session.copy_part(source, start..start + state[at].size(), &state[at]);
            }
            self.call_forward(&state)?;
            for (port, copies) in outputs.iter().zip(&stacks) {
                let size = buffers[port.value].size;
                session.try_copy(&state[port.value], &copies.buffer, replica * size, size);
            }
        }
        Ok(stacks)
    }

    fn backward(&self, point: &Point, request: Request) -> Result<Backward> {
        let call = |state: &[Buffer]| self.call("the op's backward", |op, buffers| op.backward(buffers), state);
        self.memory.backward(point, &self.run_forward(point, request.fill)?, request, ANY, call)
    }
}

impl Recordable for OwnRunner<'_> {
    const ORIGIN: Origin = Origin::Wgpu;

    fn declarations(&self, spec: &Spec) -> Vec<Declaration> {
        let dtype = |name: &String| self.memory.layout.find(name).map(|at| self.memory.layout.buffers[at].dtype);
        let typed = |tensor: &Declaration| Declaration {
            dtype: dtype(&tensor.name).filter(|_| !tensor.raw),
            grad_dtype: tensor.grad.as_ref().and_then(dtype),
            ..tensor.clone()
        };
        spec.tensors.iter().map(typed).collect()
    }

    fn record(&self, point: &Point, recorder: &Arc<Recorder>) -> std::result::Result<Recording, Refusal> {
        let state = self.memory.state(point, Fill::Poison, ANY)?;
        self.executor.launcher.flush()?;
        let mut recording = Recording::start(recorder);
        for (buffer, held) in self.memory.layout.buffers.iter().zip(&state) {
            recording.marks.push(Mark::given(buffer.name, Recorder::span(held.wgpu())?));
        }
        self.call_forward(&state)?;
        recording.end(Side::Forward);
        self.call("the op's backward", |op, buffers| op.backward(buffers), &state)?;
        recording.end(Side::Backward);
        Ok(recording)
    }
}
