//! Runs the forward on many copies of one input. Every buffer that it writes is copied along.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::rc::Rc;

use super::layout::BufferLayout;
use super::pipeline::Pipeline;
use super::program::{Program, Resource, Step, writes};
use crate::engine::executor::{Executor, Stack};
use crate::engine::subject::{Route, Stacking};
use crate::error::Result;
use crate::gpu::adapter::Gpu;
use crate::gpu::executor::DeviceExecutor;
use crate::gpu::session::Session;
use crate::host::dtype::Dtype;
use crate::shader::replicas::{Replicated, replicate};

/// The copies of one buffer that the forward writes.
struct Written {
    /// What they hold before a run, unless they start as the perturbed input.
    start: Option<wgpu::Buffer>,
    sides: [wgpu::Buffer; 2],
}

#[derive(Default)]
struct Bound {
    /// The input stack that `groups` refer to.
    stack: Option<wgpu::Buffer>,
    /// By step, and by replica on the queued route.
    groups: HashMap<(usize, Option<usize>), Vec<wgpu::BindGroup>>,
}

/// A buffer, as far as copying it goes.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub dtype: Dtype,
    pub len: usize,
    /// In bytes, with padding.
    pub size: usize,
    /// The bytes from one replica to the next.
    pub stride: usize,
}

/// Passes that are run on many copies of one buffer.
#[derive(Clone)]
pub(super) struct Passes<'a> {
    pub steps: Vec<Rc<Step<'a>>>,
    pub buffers: Vec<Extent>,
    pub input: usize,
    pub outputs: Vec<usize>,
}

impl<'a> Passes<'a> {
    /// The probed forward, as a function of the buffer `input`.
    pub fn probed(program: &Program<'a>, input: usize) -> Self {
        let extent = |buffer: &BufferLayout| Extent {
            dtype: buffer.dtype,
            len: buffer.len(),
            size: buffer.size,
            stride: buffer.replica_stride(),
        };
        let (buffers, outputs) =
            (program.layout.buffers.iter().map(extent), program.layout.outputs.iter().map(|port| port.value));
        Self { steps: program.probed().into(), buffers: buffers.collect(), input, outputs: outputs.collect() }
    }
}

pub(super) struct Replicas<'a> {
    pub passes: Passes<'a>,
    largest_buffer: usize,
    most_workgroups: u32,
    capacity: usize,
    written: HashMap<usize, Written>,
    bound: [Bound; 2],
    rewritten: Option<std::result::Result<Vec<(naga::Module, String)>, String>>,
    /// The pipelines of each route, once it is taken.
    queued: Vec<Pipeline<'a>>,
    stacked: Vec<Pipeline<'a>>,
}

impl<'a> Replicas<'a> {
    pub fn new(passes: Passes<'a>, gpu: &Gpu) -> Self {
        Self {
            passes,
            largest_buffer: gpu.largest_buffer(),
            most_workgroups: gpu.device.limits().max_compute_workgroups_per_dimension,
            capacity: 0,
            written: HashMap::new(),
            bound: Default::default(),
            rewritten: None,
            queued: Vec::new(),
            stacked: Vec::new(),
        }
    }

    /// Frees the copies, which hold the values of one point.
    pub fn clear(&mut self) {
        (self.capacity, self.written, self.bound) = Default::default();
    }

    fn is_written(&self, buffer: usize) -> bool {
        writes(&self.passes.steps, buffer) || self.passes.outputs.contains(&buffer)
    }

    fn is_replicated(&self, buffer: usize) -> bool {
        buffer == self.passes.input || self.is_written(buffer)
    }

    /// Without the spare element if a buffer is so large that only one replica fits anyway.
    fn stride(&self, buffer: usize) -> usize {
        let layout = &self.passes.buffers[buffer];
        Some(layout.stride).filter(|&stride| stride <= self.largest_buffer).unwrap_or(layout.size)
    }

    pub fn stacking(&mut self, route: Route) -> std::result::Result<Stacking, String> {
        let buffers = &self.passes.buffers;
        let replicated: Vec<usize> = (0..buffers.len()).filter(|&buffer| self.is_replicated(buffer)).collect();
        let widest = replicated.iter().map(|&buffer| buffers[buffer].stride).max().expect("the input is replicated");
        let mut max_replicas = (self.largest_buffer / widest).max(1);
        if route == Route::Stacked {
            if self.rewritten.is_none() {
                self.rewritten = Some(self.passes.steps.iter().map(|step| self.rewrite(step)).collect());
            }
            self.rewritten.as_ref().expect("just made").as_ref().map_err(String::clone)?;
            let layers = self.passes.steps.iter().map(|step| step.workgroups[2]).max().unwrap_or(1);
            max_replicas = max_replicas.min((self.most_workgroups / layers) as usize);
            if max_replicas < 2 {
                return Err("two copies do not fit the adapter's limits".into());
            }
        }
        let stride = self.stride(self.passes.input) / buffers[self.passes.input].dtype.size();
        Ok(Stacking {
            stride,
            max_replicas,
            bytes_per_replica: 3 * replicated.into_iter().map(|buffer| self.stride(buffer)).sum::<usize>(),
        })
    }

    /// The step's module for many replicas, and what sets it apart from other rewrites of that module.
    fn rewrite(&self, step: &Step) -> std::result::Result<(naga::Module, String), String> {
        step.opaque().map_or(Ok(()), Err)?;
        let replicated = step.bindings.iter().filter_map(|(variable, resource)| match *resource {
            Resource::Buffer(buffer) if self.is_replicated(buffer) => Some(Replicated {
                variable: variable.handle,
                size: self.passes.buffers[buffer].size,
                stride: self.stride(buffer),
            }),
            _ => None,
        });
        let (replicated, layers): (Vec<_>, _) = (replicated.collect(), step.workgroups[2]);
        Ok((
            replicate(&step.module, &step.info, &replicated, layers).map_err(|why| why.to_string())?,
            format!("{replicated:?} {layers}"),
        ))
    }

    fn grow(&mut self, executor: &DeviceExecutor<Session>, pristine: &[wgpu::Buffer], capacity: usize) {
        (self.capacity, self.bound) = (capacity, Default::default());
        let layout = &self.passes;
        let written = |buffer: usize| {
            let (dtype, stride) = (layout.buffers[buffer].dtype, self.stride(buffer));
            let allocate = || {
                executor.allocate_stack(
                    dtype,
                    layout.buffers[buffer].size / dtype.size(),
                    stride / dtype.size(),
                    capacity,
                )
            };
            let start = (buffer != self.passes.input).then(|| {
                if capacity == 1 {
                    return pristine[buffer].clone();
                }
                let stack = allocate();
                executor.tile(&pristine[buffer], &stack, 0..capacity);
                stack.buffer
            });
            let first = allocate().buffer;
            // Only outputs are still needed once the other side runs.
            let second = if layout.outputs.contains(&buffer) { allocate().buffer } else { first.clone() };
            (buffer, Written { start, sides: [first, second] })
        };
        self.written = (0..layout.buffers.len()).filter(|&buffer| self.is_written(buffer)).map(written).collect();
    }

    pub fn run(
        &mut self,
        executor: &DeviceExecutor<Session>,
        pristine: &[wgpu::Buffer],
        stack: &Stack<wgpu::Buffer>,
        count: usize,
        route: Route,
        side: usize,
    ) -> Result<Vec<Stack<wgpu::Buffer>>> {
        let session = &executor.launcher;
        if count > self.capacity {
            self.grow(executor, pristine, (stack.buffer.size() as usize / self.stride(self.passes.input)).max(count));
        }
        if let (Route::Stacked, true, Some(Ok(modules))) = (route, self.stacked.is_empty(), &self.rewritten) {
            let compile = |(step, (module, variation)): (&Rc<Step<'a>>, &(naga::Module, String))| {
                Pipeline::new(session, step, module, variation)
            };
            self.stacked = self.passes.steps.iter().zip(modules).map(compile).collect::<Result<_>>()?;
        }
        if route == Route::Queued && self.queued.is_empty() {
            self.queued = self
                .passes
                .steps
                .iter()
                .map(|step| Pipeline::new(session, step, &step.module, ""))
                .collect::<Result<_>>()?;
        }
        let layout = &self.passes;
        for (&buffer, written) in &self.written {
            let start = written.start.as_ref().unwrap_or(&stack.buffer);
            session.copy(start, &written.sides[side], (count * self.stride(buffer)).min(start.size() as usize));
        }

        let mut bound = std::mem::take(&mut self.bound[side]);
        if bound.stack.replace(stack.buffer.clone()).as_ref() != Some(&stack.buffer) {
            bound.groups.clear();
        }
        let region = |buffer: usize, replica: Option<usize>| {
            let copies = self
                .written
                .get(&buffer)
                .map(|written| &written.sides[side])
                .or((buffer == self.passes.input).then_some(&stack.buffer));
            match (copies, replica) {
                (Some(copies), Some(replica)) => wgpu::BufferBinding {
                    buffer: copies,
                    offset: (replica * self.stride(buffer)) as u64,
                    size: NonZeroU64::new(layout.buffers[buffer].size as u64),
                },
                _ => copies.unwrap_or_else(|| &pristine[buffer]).as_entire_buffer_binding(),
            }
        };
        let (pipelines, replicas, layers): (_, Vec<_>, _) = match route {
            Route::Stacked => (&self.stacked[..], vec![None], count as u32),
            Route::Queued => (&self.queued, (0..count).map(Some).collect(), 1),
        };
        for (number, pipeline) in pipelines.iter().enumerate() {
            let [x, y, z] = pipeline.step.workgroups;
            for &replica in &replicas {
                let groups = bound
                    .groups
                    .entry((number, replica))
                    .or_insert_with(|| pipeline.bind(session, |buffer| region(buffer, replica)));
                session.dispatch(&pipeline.compiled, groups.clone(), [x, y, z * layers]);
            }
        }
        self.bound[side] = bound;

        let output = |buffer: usize| {
            let (dtype, len) = (layout.buffers[buffer].dtype, layout.buffers[buffer].len);
            Stack {
                buffer: self.written[&buffer].sides[side].clone(),
                dtype,
                len,
                stride: self.stride(buffer) / dtype.size(),
            }
        };
        Ok(layout.outputs.iter().map(|&buffer| output(buffer)).collect())
    }
}
