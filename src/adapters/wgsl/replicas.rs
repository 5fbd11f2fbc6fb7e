//! Runs passes on many copies of the buffers that they write.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::num::NonZeroU64;
use std::rc::Rc;

use naga::{GlobalVariable, Handle};

use super::layout::BufferLayout;
use super::pipeline::{Pipeline, within};
use super::program::{Resource, Step};
use super::rewritten::DIALS;
use crate::engine::executor::{Buffer, Executor, Stack};
use crate::engine::op::{Route, Stacking};
use crate::error::Result;
use crate::gpu::adapter::Gpu;
use crate::gpu::executor::DeviceExecutor;
use crate::gpu::session::Session;
use crate::host::batch::Jitter;
use crate::host::dtype::Dtype;
use crate::shader::dials::{self, Row};
use crate::shader::reflect::{Element, Variable};
use crate::shader::replicas::replicate;

/// What stands for one of the case's buffers in a run.
#[derive(Clone)]
pub(super) struct Slab {
    pub buffer: Buffer,
    /// The bytes of one copy.
    pub size: usize,
    /// The bytes from one replica to the next. It is zero where all share one copy.
    pub stride: usize,
}

impl Slab {
    pub fn shared(buffer: &Buffer) -> Self {
        Self { buffer: buffer.clone(), size: buffer.size(), stride: 0 }
    }

    pub fn of(stack: &Stack, size: usize) -> Self {
        Self { buffer: stack.buffer.clone(), size, stride: stack.stride * stack.dtype.size() }
    }

    pub fn stack(&self, layout: &BufferLayout) -> Stack {
        Stack {
            buffer: self.buffer.clone(),
            dtype: layout.dtype,
            len: layout.len(),
            stride: self.stride / layout.dtype.size(),
        }
    }
}

/// Without the spare element if a buffer is so large that only one replica fits anyway.
pub(super) fn stride_of(layout: &BufferLayout, gpu: &Gpu) -> usize {
    Some(layout.replica_stride()).filter(|&stride| stride <= gpu.largest_buffer()).unwrap_or(layout.size)
}

/// The copies of written buffers. They serve one run after another.
#[derive(Default)]
pub(super) struct Copies {
    /// By buffer and side.
    live: HashMap<(usize, usize), Buffer>,
    /// By buffer: what it starts as, and many copies of that, from which one command restores all.
    starts: HashMap<usize, [Buffer; 2]>,
}

impl Copies {
    /// `count` copies of the buffer numbered `key.0`, as `source` has it or them.
    pub fn restored(
        &mut self,
        executor: &DeviceExecutor<Session>,
        key: (usize, usize),
        layout: &BufferLayout,
        source: &Slab,
        count: usize,
    ) -> Slab {
        let stride = stride_of(layout, &executor.launcher.gpu);
        let fits = |buffer: &Buffer| buffer.size() >= count * stride;
        if !self.live.get(&key).is_some_and(fits) {
            self.live.insert(key, executor.allocate(count * stride));
        }
        let mut start = &source.buffer;
        if source.stride == 0 && count > 1 {
            if !self.starts.get(&key.0).is_some_and(|[one, all]| one.is(&source.buffer) && fits(all)) {
                let all = executor.allocate_stack(Dtype::U32, layout.size / 4, stride / 4, count);
                executor.tile(&source.buffer, &all, 0..count);
                self.starts.insert(key.0, [source.buffer.clone(), all.buffer]);
            }
            start = &self.starts[&key.0][1];
        }
        executor.launcher.copy(start, &self.live[&key], (count * stride).min(start.size()));
        Slab { buffer: self.live[&key].clone(), size: layout.size, stride }
    }
}

/// A step, with what its dials say besides the strides.
#[derive(Clone)]
pub(super) struct Dialled<'a> {
    pub step: Rc<Step<'a>>,
    pub shadows: Vec<(Handle<GlobalVariable>, [u32; 2])>,
    pub first_decision: usize,
}

impl<'a> From<&Rc<Step<'a>>> for Dialled<'a> {
    fn from(step: &Rc<Step<'a>>) -> Self {
        Self { step: step.clone(), shadows: Vec::new(), first_decision: 0 }
    }
}

pub(super) struct Passes<'a> {
    steps: Vec<Dialled<'a>>,
    /// Why one dispatch cannot run several replicas, if it cannot.
    obstacle: Option<String>,
    /// They are compiled for the first run.
    pipelines: OnceCell<Vec<Pipeline<'a>>>,
}

impl<'a> Passes<'a> {
    /// The user's own passes, which run one replica at a time.
    pub fn plain(steps: &[Rc<Step<'a>>]) -> Self {
        Self {
            steps: steps.iter().map(Dialled::from).collect(),
            obstacle: Some("they are not rewritten".into()),
            pipelines: OnceCell::new(),
        }
    }

    /// Rewrites the steps, as far as they let it, to run replicas of the buffers that `may_differ` between those.
    pub fn stacked(mut steps: Vec<Dialled<'a>>, may_differ: impl Fn(usize) -> bool) -> Self {
        let mut obstacle = None;
        for Dialled { step, .. } in &mut steps {
            let differs = |resource: &Resource| matches!(*resource, Resource::Buffer(buffer) if buffer != DIALS && may_differ(buffer));
            let variables: Vec<_> = step
                .bindings
                .iter()
                .filter(|(_, resource)| differs(resource))
                .map(|(variable, _)| variable.handle)
                .collect();
            let rewritten = || {
                step.opaque().map_or(Ok(()), Err)?;
                let (code, layers) = (&step.code, step.workgroups[2]);
                let label = &format!("replicas {variables:?} {layers}");
                let module = || replicate(&code.module, &code.info, &variables, layers).map_err(|why| why.to_string());
                step.with_code(code.once(label, || code.rewritten(label, module()?))?, DIALS)
            };
            match rewritten() {
                Ok(rewritten) => *step = rewritten.into(),
                Err(why) => drop(obstacle.get_or_insert(why)),
            }
        }
        Self { steps, obstacle, pipelines: OnceCell::new() }
    }

    pub fn writes(&self, buffer: usize) -> bool {
        self.steps.iter().flat_map(|dialled| dialled.step.buffers()).any(|used| used == (buffer, true))
    }

    /// What a route allows, where replicas have buffers of these `strides` in bytes, and the moved one `stride` elements.
    pub fn stacking(
        &self,
        gpu: &Gpu,
        route: Route,
        stride: usize,
        strides: &[usize],
    ) -> std::result::Result<Stacking, String> {
        let mut max_replicas = (gpu.largest_buffer() / strides.iter().max().unwrap_or(&1)).max(1);
        if route == Route::Stacked {
            self.obstacle.clone().map_or(Ok(()), Err)?;
            let layers = self.steps.iter().map(|dialled| dialled.step.workgroups[2]).max().unwrap_or(1);
            max_replicas =
                max_replicas.min((gpu.device.limits().max_compute_workgroups_per_dimension / layers) as usize);
            if max_replicas < 2 {
                return Err("two copies do not fit the adapter's limits".into());
            }
        }
        Ok(Stacking { stride, max_replicas, bytes_per_replica: 3 * strides.iter().sum::<usize>() })
    }

    pub fn compile(&self, session: &Session) -> Result<&[Pipeline<'a>]> {
        if let Some(pipelines) = self.pipelines.get() {
            return Ok(pipelines);
        }
        let compile = |Dialled { step, .. }: &Dialled<'a>| Pipeline::new(session, step);
        let pipelines = self.steps.iter().map(compile).collect::<Result<_>>()?;
        Ok(self.pipelines.get_or_init(|| pipelines))
    }

    pub fn run(&self, session: &Session, slabs: &[Slab], count: usize, route: Route, jitter: Jitter) -> Result<()> {
        let pipelines = self.compile(session)?;
        let (dispatches, at_once) = if route == Route::Stacked { (1, count) } else { (count, 1) };
        for (pipeline, Dialled { step, shadows, first_decision }) in pipelines.iter().zip(&self.steps) {
            let row = |(variable, resource): &(Variable, Resource)| {
                let Resource::Buffer(buffer) = *resource else { return None };
                let (slab, unit) = (slabs.get(buffer)?, Element::of(&step.code.module, variable.ty).unit);
                let size = variable.window.as_ref().map_or(slab.size, ExactSizeIterator::len);
                let shadows = shadows
                    .iter()
                    .find(|(handle, _)| *handle == variable.handle)
                    .map_or([0; 2], |(_, shadows)| *shadows);
                Some((
                    variable.handle,
                    Row { shadows, replicas: [slab.stride, size].map(|bytes| (bytes / unit) as u32) },
                ))
            };
            let setting =
                dials::setting(&step.code.module, jitter, *first_decision as u32, step.bindings.iter().filter_map(row));
            let [x, y, z] = step.workgroups;
            for replica in 0..dispatches {
                let groups = session.with_params(&setting, |dials| {
                    pipeline.bind_each(session, |variable, buffer| {
                        slabs.get(buffer).map_or(dials.clone(), |slab| region(slab, variable, replica, at_once))
                    })
                });
                session.dispatch(&pipeline.compiled, groups, [x, y, z * at_once as u32]);
            }
        }
        Ok(())
    }
}

/// The part of a slab that a variable sees, for `count` replicas from `first` on.
fn region<'b>(slab: &'b Slab, variable: &Variable, first: usize, count: usize) -> wgpu::BufferBinding<'b> {
    let one = wgpu::BufferBinding {
        buffer: slab.buffer.wgpu(),
        offset: (first * slab.stride) as u64,
        size: NonZeroU64::new(slab.size as u64),
    };
    let one = within(one, variable.window.as_ref());
    if count == 1 || slab.stride == 0 {
        return one;
    }
    wgpu::BufferBinding { size: NonZeroU64::new((count * slab.stride) as u64 - one.offset), ..one }
}
