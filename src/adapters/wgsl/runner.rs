//! Runs a program's passes as they were written.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::instruments::InstrumentState;
use super::pipeline::Pipeline;
use super::program::{Program, Step};
use super::replicas::{Copies, Dialled, Passes, Slab, stride_of};
use super::shadowing::Rewrites;
use crate::adapters::memory::Memory;
use crate::engine::executor::{Buffer, Executor, Stack};
use crate::engine::op::{Backward, CutLoops, Fill, Forward, Moved, Point, Request, Rewritable, Route, Runs, Stacking};
use crate::engine::shadows::Shadowing;
use crate::engine::signature::Signature;
use crate::engine::tensor::Tensor;
use crate::error::Result;
use crate::gpu::alarms::cut_loops;
use crate::gpu::executor::DeviceExecutor;
use crate::gpu::session::Session;
use crate::host::batch::Jitter;
use crate::host::builtins::Builtin;
use crate::host::params::Params;
use crate::shader::builtins::approximable;
use crate::spec::Spec;

/// Some of the user's own passes, compiled.
pub(super) struct Compiled<'a> {
    pipelines: Vec<Pipeline<'a>>,
    /// By buffer.
    written: Vec<bool>,
}

impl<'a> Compiled<'a> {
    fn new(session: &Session, steps: &[Rc<Step<'a>>], buffers: usize) -> Result<Self> {
        let pipelines = steps.iter().map(|step| Pipeline::new(session, step)).collect::<Result<_>>()?;
        let mut written = vec![false; buffers];
        steps.iter().flat_map(|step| step.buffers()).for_each(|(at, is_written)| written[at] |= is_written);
        Ok(Self { pipelines, written })
    }

    pub fn writes(&self) -> impl Fn(usize) -> bool {
        |buffer| self.written[buffer]
    }

    fn run(&self, session: &Session, state: &[Buffer]) {
        for pipeline in &self.pipelines {
            session.dispatch(
                &pipeline.compiled,
                pipeline.bind(session, |buffer| state[buffer].binding()),
                pipeline.step.workgroups,
            );
        }
    }
}

/// The buffers that a forward on poison has left at a point.
type Saved = (Weak<[Tensor]>, Vec<Buffer>);

pub(crate) struct ProgramRunner<'a> {
    pub(super) executor: DeviceExecutor<Session>,
    pub(super) program: &'a Program<'a>,
    pub(super) memory: Memory<'a>,
    pub(super) is_batched: bool,
    probed: Compiled<'a>,
    pub(super) forward: Compiled<'a>,
    pub(super) backward: Compiled<'a>,
    /// The last, for backward to go on from.
    saved: RefCell<Option<Saved>>,
    /// The probed passes as they are, and rewritten for the replicas of one input.
    queued: Rc<Passes<'a>>,
    stacked: RefCell<Option<(usize, Rc<Passes<'a>>)>>,
    pub(super) copies: RefCell<Copies>,
    pub(super) rewrites: Rewrites<'a>,
    pub(super) instruments: RefCell<InstrumentState<'a>>,
}

impl<'a> ProgramRunner<'a> {
    pub fn new(
        executor: DeviceExecutor<Session>,
        program: &'a Program<'a>,
        params: &Params,
        spec: &Spec,
    ) -> Result<Self> {
        let (session, settings) = (&executor.launcher, &spec.settings);
        session.emulated_subgroup_size.set(super::subgroups::base_size(&session.gpu, settings));
        session.cut_rewrites.replace(settings.cut_rewrites.clone());
        let mut memory =
            Memory::new(executor.clone(), &program.layout, params, settings.seed)?.with_movable_constants();
        memory.signature.launches = program.steps().count();
        memory.signature.zeroing_advice = spec.zeroing_advice.unwrap_or(memory.signature.zeroing_advice);
        let compile = |steps| Compiled::new(session, steps, program.layout.buffers.len());
        Ok(Self {
            probed: compile(program.probed())?,
            forward: compile(&program.forward)?,
            backward: compile(&program.backward)?,
            instruments: InstrumentState::new(&session.gpu, settings).into(),
            is_batched: settings.batched,
            saved: RefCell::default(),
            queued: Passes::plain(program.probed()).into(),
            stacked: RefCell::default(),
            copies: RefCell::default(),
            rewrites: Rewrites::default(),
            executor,
            program,
            memory,
        })
    }

    fn run_forward(&self, passes: &Compiled, point: &Point, fill: Fill) -> Result<Vec<Buffer>> {
        self.executor.launcher.status()?;
        let state = self.memory.state(point, fill, &passes.writes())?;
        passes.run(&self.executor.launcher, &state);
        if fill == Fill::Poison && (std::ptr::eq(passes, &self.forward) || !self.program.has_surrogate()) {
            self.saved.replace(Some((Rc::downgrade(point), state.clone())));
        }
        Ok(state)
    }

    /// The buffers as the op's own forward leaves them. They must not be written.
    pub(super) fn after_forward(&self, point: &Point, fill: Fill) -> Result<Vec<Buffer>> {
        let saved = self
            .saved
            .borrow()
            .clone()
            .filter(|(known, _)| fill == Fill::Poison && known.ptr_eq(&Rc::downgrade(point)));
        saved.map_or_else(|| self.run_forward(&self.forward, point, fill), |(_, state)| Ok(state))
    }

    /// The probed passes for replicas of the buffer `moved`.
    fn passes(&self, moved: usize, route: Route) -> Rc<Passes<'a>> {
        if route == Route::Queued {
            return self.queued.clone();
        }
        let mut stacked = self.stacked.borrow_mut();
        stacked.take_if(|(known, _)| *known != moved);
        let rewrite = || {
            Passes::stacked(self.program.probed().iter().map(Dialled::from).collect(), |buffer| {
                buffer == moved || self.probed.written[buffer]
            })
        };
        stacked.get_or_insert_with(|| (moved, rewrite().into())).1.clone()
    }

    /// The buffers of which each replica of the probed forward has a copy of its own.
    fn written(&self) -> Vec<usize> {
        let layout = &self.program.layout;
        let is_output = |buffer| layout.outputs.iter().any(|port| port.value == buffer);
        (0..layout.buffers.len()).filter(|&buffer| self.probed.written[buffer] || is_output(buffer)).collect()
    }
}

impl Runs for ProgramRunner<'_> {
    fn executor(&self) -> &dyn Executor {
        &self.executor
    }

    fn signature(&self) -> &Signature {
        &self.memory.signature
    }

    fn forward(&self, point: &Point, fill: Fill) -> Result<Forward> {
        self.memory.after_forward(point, &self.run_forward(&self.probed, point, fill)?, &self.probed.writes())
    }

    fn backward(&self, point: &Point, request: Request) -> Result<Backward> {
        self.memory.backward(
            point,
            &self.after_forward(point, request.fill)?,
            request,
            &self.backward.writes(),
            |state| {
                self.backward.run(&self.executor.launcher, state);
                Ok(())
            },
        )
    }

    fn stacking(&self, input: usize, route: Route) -> std::result::Result<Stacking, String> {
        let (layout, session) = (&self.program.layout, &self.executor.launcher);
        let gpu = &session.gpu;
        let (moved, stride) = (layout.inputs[input].value, |buffer: usize| stride_of(&layout.buffers[buffer], gpu));
        let strides: Vec<usize> = self.written().into_iter().chain([moved]).map(stride).collect();
        let passes = self.passes(moved, route);
        session.attempt(|| passes.compile(session).map(drop)).map_err(|error| error.to_string())?;
        passes.stacking(gpu, route, stride(moved) / layout.buffers[moved].dtype.size(), &strides)
    }

    fn forward_replicas(&self, point: &Point, Moved { input, stack, count, route, side }: Moved) -> Result<Vec<Stack>> {
        let (layout, mut slabs): (_, Vec<Slab>) =
            (&self.program.layout, self.memory.shared(point, &[])?.iter().map(Slab::shared).collect());
        let moved = layout.inputs[input].value;
        slabs[moved] = Slab::of(stack, layout.buffers[moved].size);
        for at in self.written() {
            // Only outputs are still needed once the other side runs.
            let side = if layout.outputs.iter().any(|port| port.value == at) { side } else { 0 };
            slabs[at] =
                self.copies.borrow_mut().restored(&self.executor, (at, side), &layout.buffers[at], &slabs[at], count);
        }
        self.passes(moved, route).run(&self.executor.launcher, &slabs, count, route, Jitter::default())?;
        Ok(layout.outputs.iter().map(|port| slabs[port.value].stack(&layout.buffers[port.value])).collect())
    }
}

impl Rewritable for ProgramRunner<'_> {
    fn shadowing(&self) -> std::result::Result<&dyn Shadowing, String> {
        self.prepare_tangents().map(|()| self as _)
    }

    fn cut_loops(&self) -> Option<CutLoops> {
        cut_loops(&self.executor.launcher.alarms.borrow())
    }

    fn builtins(&self) -> Vec<&'static Builtin> {
        self.program.probed().iter().flat_map(|step| approximable(&step.code.module)).collect()
    }
}
