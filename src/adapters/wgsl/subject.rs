//! Runs a program's passes, each run from the same state.

use std::collections::HashMap;
use std::rc::Rc;

use super::pipeline::Pipeline;
use super::program::{Program, Step, writes};
use super::replicas::{Passes, Replicas};
use super::tangents::Tangents;
use crate::engine::executor::{Executor, Pair, Stack};
use crate::engine::job::drawn;
use crate::engine::subject::{
    Backward, Fill, Forward, Gradient, Guard, Point, Route, Shadowed, Shadows, Signature, Stacking, Subject, Variant,
};
use crate::engine::tensor::Tensor;
use crate::error::{Error, Result};
use crate::gpu::executor::DeviceExecutor;
use crate::gpu::session::Session;
use crate::host::builtins::Builtin;
use crate::host::params::Params;
use crate::host::values::POISON;
use crate::report::Finding;
use crate::shader::builtins::approximable;
use crate::spec::declaration::Role;

pub(crate) struct WgslSubject<'a> {
    executor: DeviceExecutor<Session>,
    program: &'a Program<'a>,
    signature: Signature,
    /// What each buffer holds before a run. No pass ever writes these.
    pristine: Vec<wgpu::Buffer>,
    /// The buffers as the last forward on poison left them, for backward to go on from.
    after_forward: Option<Vec<wgpu::Buffer>>,
    probed: Vec<Pipeline<'a>>,
    forward: Vec<Pipeline<'a>>,
    backward: Vec<Pipeline<'a>>,
    replicas: Option<Replicas<'a>>,
    /// For each input, once they are asked for: its passes with tangents, or why it has none.
    tangents: HashMap<usize, std::result::Result<(Tangents<'a>, Replicas<'a>), String>>,
}

/// The same contents in a buffer of `size` bytes, since a shader can see the length of what it is given.
fn fitted(executor: &DeviceExecutor<Session>, buffer: wgpu::Buffer, size: usize) -> wgpu::Buffer {
    if buffer.size() as usize == size {
        return buffer;
    }
    let padded = executor.allocate_zeroed(size);
    executor.launcher.copy(&buffer, &padded, size.min(buffer.size() as usize));
    padded
}

impl<'a> WgslSubject<'a> {
    pub fn new(
        executor: DeviceExecutor<Session>,
        program: &'a Program<'a>,
        params: &Params,
        seed: u64,
    ) -> Result<Self> {
        let session = &executor.launcher;
        let mut pristine = Vec::new();
        for buffer in &program.layout.buffers {
            let owner = buffer.owner;
            pristine.push(if owner.raw {
                session.upload_padded(&owner.raw_bytes()?, buffer.size)
            } else if buffer.has_values() {
                fitted(&executor, executor.buffer(&drawn(&executor, owner, buffer.dtype, params, seed)?), buffer.size)
            } else if buffer.is_blank() {
                fitted(&executor, executor.filled(buffer.dtype, buffer.len(), POISON), buffer.size)
            } else {
                executor.allocate_zeroed(buffer.size)
            });
        }
        let compile = |steps: &[Rc<Step<'a>>]| {
            steps.iter().map(|step| Pipeline::new(session, step, &step.module, "")).collect::<Result<Vec<_>>>()
        };
        let (probed, forward, backward) =
            (compile(program.probed())?, compile(&program.forward)?, compile(&program.backward)?);
        Ok(Self {
            executor,
            program,
            signature: program.layout.signature(),
            pristine,
            after_forward: None,
            probed,
            forward,
            backward,
            replicas: None,
            tangents: HashMap::new(),
        })
    }

    fn fresh(&self, buffer: usize, source: &wgpu::Buffer, fill: Fill) -> wgpu::Buffer {
        let session = &self.executor.launcher;
        let copy = self.executor.allocate_zeroed(source.size() as usize);
        let layout = &self.program.layout.buffers[buffer];
        if !layout.is_blank() || fill.poisons(&self.signature, layout.name) {
            session.copy(source, &copy, source.size() as usize);
        }
        copy
    }

    /// The buffers for one run: copies of those that `is_copied`, and the pristine ones otherwise.
    fn state(&self, fill: Fill, is_copied: impl Fn(usize) -> bool) -> Vec<wgpu::Buffer> {
        let start = |(buffer, pristine): (usize, &wgpu::Buffer)| {
            if is_copied(buffer) || (fill != Fill::Poison && self.program.layout.buffers[buffer].is_blank()) {
                self.fresh(buffer, pristine, fill)
            } else {
                pristine.clone()
            }
        };
        self.pristine.iter().enumerate().map(start).collect()
    }

    fn run(&self, pipelines: &[Pipeline], state: &[wgpu::Buffer]) {
        let session = &self.executor.launcher;
        for pipeline in pipelines {
            let groups = pipeline.bind(session, |buffer| state[buffer].as_entire_buffer_binding());
            session.dispatch(&pipeline.compiled, groups, pipeline.step.workgroups);
        }
    }

    /// The buffers after a forward, with copies of those that backward writes.
    fn before_backward(&self, fill: Fill) -> Vec<wgpu::Buffer> {
        let Program { layout, forward, backward, .. } = self.program;
        let is_rewritten = |buffer| writes(backward, buffer) && !layout.buffers[buffer].is_gradient;
        if let Some(saved) = self.after_forward.as_ref().filter(|_| fill == Fill::Poison) {
            let own = |(buffer, saved): (usize, &wgpu::Buffer)| {
                if is_rewritten(buffer) { self.fresh(buffer, saved, fill) } else { saved.clone() }
            };
            return saved.iter().enumerate().map(own).collect();
        }
        let state = self.state(fill, |buffer| writes(forward, buffer) || is_rewritten(buffer));
        self.run(&self.forward, &state);
        state
    }

    fn guard(&self, buffer: usize, now: &wgpu::Buffer, before: &wgpu::Buffer) -> Guard<wgpu::Buffer> {
        let (layout, input) = (
            &self.program.layout.buffers[buffer],
            self.program.layout.inputs.iter().position(|port| port.value == buffer),
        );
        let pair = Pair { subject: Stack::single(now.clone(), layout.dtype, layout.len()), reference: before.clone() };
        Guard { name: layout.name.into(), input, shape: layout.shape.clone(), pair }
    }

    fn input_guards(&self, steps: &[Rc<Step>], state: &[wgpu::Buffer]) -> Vec<Guard<wgpu::Buffer>> {
        let at_risk = self.program.layout.buffers.iter().enumerate().filter(|(at, buffer)| {
            matches!(buffer.owner.role, Role::Input | Role::Constant)
                && !buffer.is_gradient
                && !buffer.owner.in_place
                && writes(steps, *at)
        });
        at_risk.map(|(at, _)| self.guard(at, &state[at], &self.pristine[at])).collect()
    }
}

impl Subject for WgslSubject<'_> {
    type Executor = DeviceExecutor<Session>;

    fn executor(&self) -> &Self::Executor {
        &self.executor
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn load(&mut self, point: &Point) -> Result<()> {
        self.clear_replicas();
        self.after_forward = None;
        for (port, values) in self.program.layout.inputs.iter().zip(point) {
            self.pristine[port.value] =
                fitted(&self.executor, self.executor.buffer(values), self.program.layout.buffers[port.value].size);
        }
        self.executor.launcher.status()
    }

    fn stacking(&mut self, input: usize, route: Route) -> std::result::Result<Stacking, String> {
        self.replicas_of(input).stacking(route)
    }

    fn forward(&mut self, fill: Fill) -> Result<Forward<wgpu::Buffer>> {
        let steps = self.program.probed();
        let state = self.state(fill, |buffer| writes(steps, buffer));
        self.run(&self.probed, &state);
        let outputs = self.program.layout.outputs.iter().map(|port| state[port.value].clone()).collect();
        let guards = self.input_guards(steps, &state);
        if fill == Fill::Poison && !self.program.has_surrogate() {
            self.after_forward = Some(state);
        }
        Ok(Forward { outputs, guards })
    }

    fn forward_replicas(
        &mut self,
        input: usize,
        stack: &Stack<wgpu::Buffer>,
        count: usize,
        route: Route,
        side: usize,
    ) -> Result<Vec<Stack<wgpu::Buffer>>> {
        self.replicas_of(input);
        let replicas = self.replicas.as_mut().expect("just made");
        replicas.run(&self.executor, &self.pristine, stack, count, route, side)
    }

    fn backward(&mut self, cotangents: &[Tensor], fill: Fill, _: Variant) -> Result<Backward<wgpu::Buffer>> {
        let (program, layout) = (self.program, &self.program.layout);
        let mut state = self.before_backward(fill);
        for port in &layout.inputs {
            state[port.gradient] = self.fresh(port.gradient, &self.pristine[port.gradient], fill);
        }
        let mut guards = self.input_guards(&program.backward, &state);
        for (port, cotangent) in layout.outputs.iter().zip(cotangents) {
            let given = fitted(&self.executor, self.executor.buffer(cotangent), layout.buffers[port.gradient].size);
            state[port.gradient] = given.clone();
            if writes(&program.backward, port.gradient) {
                state[port.gradient] = self.fresh(port.gradient, &given, Fill::Poison);
                let may_change =
                    port.declaration.in_place || layout.inputs.iter().any(|input| input.gradient == port.gradient);
                guards.extend((!may_change).then(|| self.guard(port.gradient, &state[port.gradient], &given)));
            }
        }
        self.run(&self.backward, &state);
        let ports = layout.inputs.iter().zip(&self.signature.inputs);
        let gradients =
            ports.map(|(port, slot)| Stack::single(state[port.gradient].clone(), slot.grad_dtype, slot.len()));
        let gradients = self.executor.hold(gradients.collect())?.into_iter().map(Gradient::Found).collect();
        Ok(Backward { gradients, tracked_outputs: None, guards })
    }

    fn shadows(&mut self, input: usize, route: Route) -> Option<std::result::Result<Shadows, String>> {
        Some(self.tangents_of(input).and_then(|(tangents, replicas)| {
            Ok(Shadows {
                stacking: replicas.stacking(route)?,
                input: tangents.input,
                outputs: tangents.outputs.clone(),
            })
        }))
    }

    fn forward_shadowed(
        &mut self,
        input: usize,
        pool: &Stack<wgpu::Buffer>,
        count: usize,
        route: Route,
    ) -> Result<Shadowed<wgpu::Buffer>> {
        let Some(Ok((_, replicas))) = self.tangents.get_mut(&input) else {
            return Err(Error::device("this input has no tangents"));
        };
        let mut outputs = replicas.run(&self.executor, &self.pristine, pool, count, route, 0)?;
        Ok(Shadowed { pool: outputs.pop().expect("the pool is an output"), outputs })
    }

    fn restores_inputs(&self) -> bool {
        true
    }

    fn cut_loop(&self) -> Result<Option<Finding>> {
        super::watch::cut_loop(&self.executor.launcher)
    }

    fn builtins(&self) -> Vec<&'static Builtin> {
        self.program.probed().iter().flat_map(|step| approximable(&step.module)).collect()
    }
}

impl<'a> WgslSubject<'a> {
    fn clear_replicas(&mut self) {
        let shadowed = self.tangents.values_mut().flatten().map(|(_, replicas)| replicas);
        shadowed.chain(&mut self.replicas).for_each(Replicas::clear);
    }

    fn tangents_of(&mut self, input: usize) -> std::result::Result<&mut (Tangents<'a>, Replicas<'a>), String> {
        if !self.tangents.contains_key(&input) {
            self.clear_replicas();
        }
        let gpu = &self.executor.launcher.gpu;
        let make = || {
            let tangents = Tangents::new(self.program, self.program.layout.inputs[input].value, gpu)?;
            let replicas = Replicas::new(tangents.passes.clone(), gpu);
            Ok((tangents, replicas))
        };
        self.tangents.entry(input).or_insert_with(make).as_mut().map_err(|why| why.clone())
    }

    fn replicas_of(&mut self, input: usize) -> &mut Replicas<'a> {
        let buffer = self.program.layout.inputs[input].value;
        self.replicas.take_if(|replicas| replicas.passes.input != buffer);
        self.replicas
            .get_or_insert_with(|| Replicas::new(Passes::probed(self.program, buffer), &self.executor.launcher.gpu))
    }
}
