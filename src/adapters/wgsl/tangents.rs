//! A program's passes with shadows, and the pool that holds those.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::layout::{BufferLayout, Port};
use super::program::{Program, Resource, Step, writes};
use super::replicas::{Dialled, Passes, stride_of};
use crate::engine::op::Route;
use crate::engine::shadows::{Decision, Shadows};
use crate::gpu::adapter::Gpu;
use crate::host::dtype::Dtype;
use crate::shader::tangent::{Activity, Wanted, differentiate, may_decide};

/// The offset alignment that every adapter accepts.
pub(super) const ALIGNMENT: usize = 256;

pub(super) struct Shadowed<'a> {
    pub passes: Passes<'a>,
    pub shadows: Shadows,
    /// The first slot of each input's gradient.
    pub gradients: Vec<usize>,
    pub decisions: Vec<Decision>,
    /// Whether some pass is too large for a rounding shadow.
    pub is_lean: bool,
}

/// Integers may hold anything, so each of their halves has a slot.
fn slot_bytes(buffer: &BufferLayout) -> usize {
    if buffer.dtype == Dtype::F32 { 4 } else { 2 }
}

/// Follows floats from pass to pass, and gives out the pool's regions.
struct Flow<'p, 'a> {
    program: &'p Program<'a>,
    slots: usize,
    /// The first slot of each buffer that has shadows.
    starts: HashMap<usize, usize>,
    /// The buffers whose floats count, with shadows or without.
    floats: HashSet<usize>,
    /// The buffers that depend on a tensor which the check may move.
    data: HashSet<usize>,
    /// Those of them that are constants.
    constants: &'p [usize],
    shakes_values: bool,
    decisions: Vec<Decision>,
    is_lean: bool,
}

impl<'a> Flow<'_, 'a> {
    fn start(&mut self, buffer: usize) -> usize {
        let layout = &self.program.layout.buffers[buffer];
        self.floats.insert(buffer);
        *self.starts.entry(buffer).or_insert_with(|| {
            self.slots += layout.size / slot_bytes(layout);
            self.slots - layout.size / slot_bytes(layout)
        })
    }

    fn shadowed(&mut self, step: &Rc<Step<'a>>) -> Result<Dialled<'a>, String> {
        let buffers = &self.program.layout.buffers;
        let bound: Vec<_> = step
            .bindings
            .iter()
            .filter_map(
                |(variable, resource)| {
                    if let Resource::Buffer(buffer) = *resource { Some((variable, buffer)) } else { None }
                },
            )
            .collect();
        let holding = |set: &HashSet<usize>| -> Vec<_> {
            bound.iter().filter(|(_, buffer)| set.contains(buffer)).map(|(variable, _)| variable.handle).collect()
        };
        let mut wanted = Wanted {
            seeds: holding(&self.floats),
            pooled: Vec::new(),
            data: holding(&self.data),
            shakes_values: self.shakes_values,
        };
        if wanted.seeds.is_empty() && wanted.data.is_empty() {
            return Ok(step.into());
        }
        step.opaque().map_or(Ok(()), Err)?;
        let code = &step.code;
        let [floats, data] = [&wanted.seeds, &wanted.data].map(|seeds| {
            code.once(&format!("activity {seeds:?}"), || {
                Rc::new(Activity::of(&code.module, &code.info, seeds.iter().copied()))
            })
        });
        let mut shadows = Vec::new();
        for &(variable, buffer) in &bound {
            self.data.extend(data.reaches(variable.handle).then_some(buffer));
            if floats.reaches(variable.handle) && (variable.written || self.starts.contains_key(&buffer)) {
                let (window, slot_bytes) =
                    (variable.window.clone().unwrap_or(0..buffers[buffer].size), slot_bytes(&buffers[buffer]));
                wanted.pooled.push((variable.handle, slot_bytes as u32));
                shadows.push((
                    variable.handle,
                    [self.start(buffer) + window.start / slot_bytes, window.len()].map(|word| word as u32),
                ));
            }
        }
        self.is_lean |= floats.is_large();
        if step.pass.is_generated || floats.is_large() || !may_decide(&code.module, &code.info, &data) {
            wanted.data.clear();
        }
        let label = &format!("shadows {wanted:?}");
        let (rewritten, sites) = code.once(label, || {
            let (module, sites) = differentiate(&code.module, &wanted).map_err(|why| why.to_string())?;
            code.rewritten(label, module).map(|code| (code, sites))
        })?;
        let first_decision = self.decisions.len();
        let constants: Vec<usize> = (0..self.constants.len())
            .filter(|&at| bound.iter().any(|(_, buffer)| *buffer == self.constants[at]))
            .collect();
        self.decisions.extend(sites.into_iter().map(|site| Decision {
            location: step.location(site.span),
            kind: site.kind,
            dtype: site.dtype,
            is_fixed: site.is_fixed,
            is_in_backward: self.program.backward.iter().any(|other| Rc::ptr_eq(other, step)),
            constants: constants.clone(),
        }));
        Ok(Dialled { step: step.with_code(rewritten, buffers.len())?.into(), shadows, first_decision })
    }
}

impl<'a> Shadowed<'a> {
    /// With `constants`, the buffers of those that the check may move, decisions are reported too. The error says why
    /// the steps can have no shadows.
    pub fn new<'s>(
        program: &Program<'a>,
        steps: impl Iterator<Item = &'s Rc<Step<'a>>>,
        constants: Option<&[usize]>,
        shakes_values: bool,
        gpu: &Gpu,
        is_batched: bool,
    ) -> Result<Self, String>
    where
        'a: 's,
    {
        let layout = &program.layout;
        let given = (0..layout.buffers.len())
            .filter(|&at| layout.buffers[at].has_values() && layout.buffers[at].dtype.is_float());
        let data = constants
            .into_iter()
            .flat_map(|constants| layout.inputs.iter().map(|port| port.value).chain(constants.iter().copied()));
        let mut flow = Flow {
            program,
            slots: 0,
            starts: HashMap::new(),
            floats: given.chain(layout.outputs.iter().map(|port| port.gradient)).collect(),
            data: data.collect(),
            constants: constants.unwrap_or_default(),
            shakes_values,
            decisions: Vec::new(),
            is_lean: false,
        };
        let [inputs, outputs] =
            [&layout.inputs, &layout.outputs].map(|ports| ports.iter().map(|port| flow.start(port.value)).collect());
        let steps = steps.map(|step| flow.shadowed(step)).collect::<Result<Vec<_>, _>>()?;
        steps.iter().try_for_each(|dialled| dialled.step.fits(gpu))?;
        let gradients =
            layout.inputs.iter().filter_map(|port: &Port| flow.starts.get(&port.gradient).copied()).collect();
        // One slot is spare, for what strays.
        let size = ((flow.slots + 1) * size_of::<f32>()).next_multiple_of(ALIGNMENT);
        if size > gpu.largest_buffer() {
            return Err(format!(
                "they need {size} bytes, and the adapter's largest buffer has {}",
                gpu.largest_buffer()
            ));
        }
        // Whatever any pass writes, so that the forward's pipelines are the same with backward and without.
        let is_written =
            |buffer| [program.probed(), &program.forward, &program.backward].iter().any(|steps| writes(steps, buffer));
        let passes = Passes::stacked(steps, |buffer| buffer >= layout.buffers.len() || is_written(buffer));
        let written = (0..layout.buffers.len())
            .filter(|&buffer| passes.writes(buffer))
            .map(|buffer| stride_of(&layout.buffers[buffer], gpu));
        let strides: Vec<usize> = written.chain([size]).collect();
        let by =
            |route| passes.stacking(gpu, route, size / size_of::<f32>(), &strides).map(|stacking| (route, stacking));
        let (route, stacking) =
            by(if is_batched { Route::Stacked } else { Route::Queued }).or_else(|_| by(Route::Queued))?;
        let obstacle = by(Route::Stacked).err();
        Ok(Self {
            passes,
            shadows: Shadows { stacking, route, obstacle, inputs, outputs },
            gradients,
            decisions: flow.decisions,
            is_lean: flow.is_lean,
        })
    }
}
