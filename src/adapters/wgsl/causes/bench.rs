//! Runs some passes many times from one state, each time with a few bytes changed, and reads the results together.

use std::num::NonZeroU64;
use std::rc::Rc;

use indexmap::IndexSet;

use super::Faulty;
use crate::adapters::wgsl::admitted_executor;
use crate::adapters::wgsl::pipeline::Pipeline;
use crate::adapters::wgsl::program::{Program, Step, writes};
use crate::adapters::wgsl::runner::ProgramRunner;
use crate::engine::executor::Buffer;
use crate::engine::job::Job;
use crate::engine::known::Known;
use crate::engine::op::{Fill, Point, Request, Runs};
use crate::engine::signature::Slot;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::error::{Error, Result};
use crate::gpu::launcher::Launcher;
use crate::host::hash::unit;
use crate::host::values::Values;
use crate::shader::edits::TAPE;
use crate::spec::Spec;

/// The offset alignment that every adapter accepts.
const ALIGNMENT: usize = 256;
/// What is read back at a time. The deadline is looked at in between.
const MOST_RUNS: usize = 96;
const MOST_BYTES: usize = 16 << 20;

/// Bytes to put at an offset of a buffer before a run.
pub(super) struct Poke {
    pub buffer: usize,
    pub offset: usize,
    pub bytes: Vec<u8>,
}

/// A program at the point at which the case fails.
pub(super) struct Bench<'a> {
    pub case: Faulty<'a>,
    pub program: &'a Program<'a>,
    pub runner: ProgramRunner<'a>,
    point: Point,
    pub inputs: Vec<Known>,
    pub cotangents: Vec<Values>,
}

/// Passes that are ready to run again and again.
pub(super) struct Rerun<'b, 'a> {
    bench: &'b Bench<'a>,
    pipelines: Vec<Pipeline<'a>>,
    start: Vec<Buffer>,
    /// The buffers of which each run has a copy, and what those hold at first.
    own: IndexSet<usize>,
    contents: Vec<Vec<u8>>,
    read: IndexSet<usize>,
}

/// What one run left.
pub(super) struct Run<'r, 'a> {
    rerun: &'r Rerun<'r, 'a>,
    stacks: &'r [Vec<u8>],
    slot: usize,
}

impl Run<'_, '_> {
    pub fn bytes(&self, buffer: usize) -> &[u8] {
        let (stack, size) =
            (&self.stacks[self.rerun.read.get_index_of(&buffer).expect("it is read")], self.before(buffer).len());
        &stack[self.slot * size.next_multiple_of(ALIGNMENT)..][..size]
    }

    pub fn before(&self, buffer: usize) -> &[u8] {
        &self.rerun.contents[self.rerun.own.get_index_of(&buffer).expect("it is copied")]
    }
}

impl<'a> Bench<'a> {
    pub fn new(case: Faulty<'a>, spec: &Spec, program: &'a Program<'a>) -> Result<Self> {
        let runner = ProgramRunner::new(admitted_executor(&spec.settings)?, program, case.params(), spec)?;
        let job = Job::new(&runner.executor, spec, case.params(), runner.signature())?;
        let (point, cotangents): (Point, _) = match case.failure {
            Some((_, failure)) => {
                (failure.point.iter().cloned().map(Tensor::from).collect(), failure.cotangents.clone())
            }
            None => {
                // With signs alone, dividing by a cotangent would be as right as multiplying.
                let size = |index| if job.weights.are_free() { 0.5 + unit(1, index) } else { 1.0 };
                let weights = |(at, slot): (usize, &Slot)| {
                    let entry = job.weights.entries(0, at);
                    Values::from_fn(slot.grad_dtype, slot.len(), |index| size(index + at) * entry(index))
                };
                (job.point.clone(), runner.signature().outputs.iter().enumerate().map(weights).collect())
            }
        };
        let inputs = ticket::all(point.iter().map(Tensor::known)).wait()?;
        ticket::all(inputs.iter().map(|x| x.fetch(0..x.len()))).wait()?;
        Ok(Self { case, program, runner, point, inputs, cotangents })
    }

    fn pipeline(&self, step: &Rc<Step<'a>>) -> Result<Pipeline<'a>> {
        let session = &self.runner.executor.launcher;
        match step.source.native {
            // An edit may index out of bounds, which only naga's translation makes safe.
            Some(_) if step.opaque().is_none() => {
                let code = step.code.rewritten("translated", step.code.module.clone()).map_err(Error::shader)?;
                Pipeline::new(session, &Step { code, ..Step::clone(step) }.into())
            }
            _ => Pipeline::new(session, step),
        }
    }

    /// `poked` and `read` are the buffers that runs will change first, and look at.
    pub fn forward(&self, poked: &[usize], read: &[usize]) -> Result<Rerun<'_, 'a>> {
        self.rerun(self.program.probed(), self.runner.memory.shared(&self.point, &[])?, poked, read)
    }

    /// The passes before the `first` run only once.
    pub fn backward(&self, first: usize, read: &[usize]) -> Result<Rerun<'_, 'a>> {
        let (runner, writes) = (&self.runner, &self.runner.backward.writes());
        let (mut state, session) = (
            runner.memory.resumed(&runner.after_forward(&self.point, Fill::Poison)?, writes)?,
            &runner.executor.launcher,
        );
        let cotangents: Vec<Tensor> = self.cotangents.iter().cloned().map(Tensor::from).collect();
        runner.memory.hand_over(&mut state, Request::new(&cotangents, Fill::Poison), writes)?;
        for step in &self.program.backward[..first] {
            let pipeline = Pipeline::new(session, step)?;
            let groups = pipeline.bind(session, |buffer| state[buffer].binding());
            session.dispatch(&pipeline.compiled, groups, step.workgroups);
        }
        self.rerun(&self.program.backward[first..], state, &[], read)
    }

    fn rerun(
        &self,
        steps: &[Rc<Step<'a>>],
        start: Vec<Buffer>,
        poked: &[usize],
        read: &[usize],
    ) -> Result<Rerun<'_, 'a>> {
        let pipelines = steps.iter().map(|step| self.pipeline(step)).collect::<Result<_>>()?;
        // One run leaves the tape for the next.
        let written =
            (0..start.len()).filter(|&buffer| writes(steps, buffer) && Some(buffer) != self.program.layout.find(TAPE));
        let own: IndexSet<usize> = written.chain(poked.iter().chain(read).copied()).collect();
        let wanted: Vec<_> = own.iter().map(|&buffer| (&start[buffer], start[buffer].size())).collect();
        let contents = self.runner.executor.launcher.download(&wanted)?;
        Ok(Rerun { bench: self, pipelines, start, own, contents, read: read.iter().copied().collect() })
    }
}

impl Rerun<'_, '_> {
    /// Makes one run for each list of pokes, in order, until the deadline.
    pub fn each(&self, runs: &[Vec<Poke>], mut look: impl FnMut(usize, Run)) -> Result<()> {
        let session = &self.bench.runner.executor.launcher;
        let strides: Vec<usize> = self.contents.iter().map(|bytes| bytes.len().next_multiple_of(ALIGNMENT)).collect();
        let at_once = (MOST_BYTES / strides.iter().sum::<usize>().max(1)).clamp(1, MOST_RUNS);
        for (number, batch) in runs.chunks(at_once).enumerate().take_while(|_| !self.bench.case.is_late()) {
            let stack = |(at, buffer): (usize, &usize)| {
                let mut bytes = [&self.contents[at][..], &[0; ALIGNMENT]].concat()[..strides[at]].repeat(batch.len());
                for (slot, pokes) in batch.iter().enumerate() {
                    for poke in pokes.iter().filter(|poke| poke.buffer == *buffer) {
                        bytes[slot * strides[at] + poke.offset..][..poke.bytes.len()].copy_from_slice(&poke.bytes);
                    }
                }
                session.upload(&bytes)
            };
            let stacks: Vec<Buffer> = self.own.iter().enumerate().map(stack).collect();
            for (slot, pipeline) in
                (0..batch.len()).flat_map(|slot| self.pipelines.iter().map(move |pipeline| (slot, pipeline)))
            {
                let region = |buffer: usize| match self.own.get_index_of(&buffer) {
                    Some(at) => wgpu::BufferBinding {
                        buffer: stacks[at].wgpu(),
                        offset: (slot * strides[at]) as u64,
                        size: NonZeroU64::new(self.contents[at].len() as u64),
                    },
                    None => self.start[buffer].binding(),
                };
                session.dispatch(&pipeline.compiled, pipeline.bind(session, region), pipeline.step.workgroups);
            }
            let read = self.read.iter().filter_map(|buffer| Some(&stacks[self.own.get_index_of(buffer)?]));
            let stacks = &session.download(&read.map(|stack| (stack, stack.size())).collect::<Vec<_>>())?;
            (0..batch.len()).for_each(|slot| look(number * at_once + slot, Run { rerun: self, stacks, slot }));
        }
        Ok(())
    }
}
