//! The probed passes with tangents for one input, and the pool that holds those.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use naga::{AddressSpace, ResourceBinding};

use super::program::{Program, Resource, Step};
use super::replicas::{Extent, Passes};
use super::uniforms::Filled;
use crate::gpu::adapter::Gpu;
use crate::host::dtype::Dtype;
use crate::shader::reflect::variables;
use crate::shader::source::validate;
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
            check_limits(step, gpu)?;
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
    let is_taken =
        |binding| step.bindings.iter().any(|(variable, _)| (variable.group, variable.binding) == (0, binding));
    let binding = ResourceBinding { group: 0, binding: (0..).find(|&binding| !is_taken(binding)).unwrap_or(0) };
    let module = differentiate(&step.module, &step.info, activity, &regions.iter().copied().collect(), binding)
        .map_err(|why| why.to_string())?;
    let info = validate(&module).map_err(|error| error.to_string())?;
    let resource = |handle| {
        step.bindings
            .iter()
            .find(|(known, _)| known.handle == handle)
            .map_or(Resource::Buffer(pool), |(_, resource)| resource.clone())
    };
    let bindings = variables(&module, &info, 0)?
        .into_iter()
        .map(|variable| (variable.clone(), resource(variable.handle)))
        .collect();
    let identity = format!("tangents {regions:?} {}", step.identity);
    Ok(Step {
        pass: step.pass,
        module,
        info,
        bindings,
        workgroups: step.workgroups,
        identity,
        source: step.source.clone(),
        filled: Filled::default(),
        is_original: false,
    })
}

fn check_limits(step: &Step, gpu: &Gpu) -> Result<(), String> {
    let (limits, module, entry) = (gpu.device.limits(), &step.module, &step.pass.entry);
    let shared = module.global_variables.iter().filter(|(_, global)| global.space == AddressSpace::WorkGroup);
    let bytes: u32 = shared.map(|(_, global)| module.types[global.ty].inner.size(module.to_ctx())).sum();
    let buffers = step.bindings.iter().filter(|(variable, _)| variable.access.is_some()).count();
    if bytes > limits.max_compute_workgroup_storage_size {
        Err(format!("`{entry}` would need {bytes} bytes of workgroup memory, more than the adapter has"))
    } else if buffers > limits.max_storage_buffers_per_shader_stage as usize {
        Err(format!("`{entry}` has all the storage buffers that the adapter allows, and they need one more"))
    } else {
        Ok(())
    }
}
