//! The probed passes with tangents for one input, and the pool that holds those.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::program::{Program, Resource, Step};
use super::replicas::{Extent, Passes};

use crate::gpu::adapter::Gpu;
use crate::host::dtype::Dtype;

use crate::shader::tangent::{Activity, Region, differentiate};

pub(super) struct Tangents<'a> {
    /// Their input is the pool, and so is their last output.
    pub passes: Passes<'a>,
    /// The first slot of the differentiated input, and of each output.
    pub input: usize,
    pub outputs: Vec<usize>,
}

/// Gives out the pool's regions.
struct Allocator {
    slots: usize,
    of_buffer: HashMap<usize, Region>,
}

impl Allocator {
    /// Integers may hold anything, so each of their halves has a slot.
    fn region(&mut self, bytes: usize, dtype: Dtype) -> Region {
        let slot_bytes = if dtype == Dtype::F32 { 4 } else { 2 };
        let region = Region { start: self.slots as u32, bytes: bytes as u32, slot_bytes };
        self.slots += bytes / slot_bytes as usize;
        region
    }

    fn of_buffer(&mut self, program: &Program, buffer: usize) -> Region {
        let layout = &program.layout.buffers[buffer];
        let region = self.of_buffer.get(&buffer).copied().unwrap_or_else(|| self.region(layout.size, layout.dtype));
        *self.of_buffer.entry(buffer).or_insert(region)
    }
}

impl<'a> Tangents<'a> {
    /// The error says why the buffer `input` has none.
    pub fn new(program: &Program<'a>, input: usize, gpu: &Gpu) -> Result<Self, String> {
        let mut passes = Passes::probed(program, input);
        let mut pool = Allocator { slots: 0, of_buffer: HashMap::new() };
        let mut start = |buffer| pool.of_buffer(program, buffer).start as usize;
        let (first, outputs) = (start(input), passes.outputs.iter().map(|&buffer| start(buffer)).collect());
        let (mut active, number) = (HashSet::from([input]), passes.buffers.len());
        for step in &mut passes.steps {
            let is_active =
                |resource: &Resource| matches!(resource, Resource::Buffer(buffer) if active.contains(buffer));
            let seeds: Vec<_> = step
                .bindings
                .iter()
                .filter(|(_, resource)| is_active(resource))
                .map(|(variable, _)| variable.handle)
                .collect();
            if seeds.is_empty() {
                continue;
            }
            step.opaque().map_or(Ok(()), Err)?;
            let activity = Activity::of(&step.module, &step.info, seeds);
            let reached = step.bindings.iter().filter(|(variable, _)| activity.reaches(variable.handle));
            let regions = reached.map(|(variable, resource)| match resource {
                Resource::Buffer(buffer) => {
                    active.insert(*buffer);
                    (variable.handle, pool.of_buffer(program, *buffer))
                }
                Resource::Bytes(bytes) => (variable.handle, pool.region(bytes.len(), Dtype::U32)),
            });
            let regions: Vec<_> = regions.collect();
            *step = Rc::new(shadowed(step, &activity, &regions, number)?);
            step.fits(gpu)?;
        }
        let size = pool.slots * size_of::<f32>();
        if size > gpu.largest_buffer() {
            return Err(format!(
                "they need {size} bytes, and the adapter's largest buffer has {}",
                gpu.largest_buffer()
            ));
        }
        passes.buffers.push(Extent {
            dtype: Dtype::F32,
            len: pool.slots,
            size,
            stride: (size + 4).next_multiple_of(256),
        });
        passes.outputs.push(number);
        Ok(Self { passes: Passes { input: number, ..passes }, input: first, outputs })
    }
}

/// `pool` is the pool's number among the buffers.
fn shadowed<'a>(
    step: &Step<'a>,
    activity: &Activity,
    regions: &[(naga::Handle<naga::GlobalVariable>, Region)],
    pool: usize,
) -> Result<Step<'a>, String> {
    let module =
        differentiate(&step.module, &step.info, activity, &regions.iter().copied().collect(), step.free_binding())
            .map_err(|why| why.to_string())?;
    step.rewritten(module, &format!("tangents {regions:?}"), pool)
}
