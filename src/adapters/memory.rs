//! The one way in which an op's buffers are poisoned, restored and guarded.
//!
//! What a buffer holds before a run is kept, and never written. A run gets a copy of each buffer that it may write, so no
//! run depends on an earlier one. Of a shader we know which those are; a closure may write any. A copy of something that
//! the caller still needs is guarded: it is compared with the original afterwards.

use super::wgsl::layout::Layout;
use crate::engine::executor::{Buffer, Executor, Pair, Stack};
use crate::engine::job::drawn;
use crate::engine::op::{Backward, Fill, Forward, Gradient, Guard, Point, Request};
use crate::engine::signature::{Signature, Slot};
use crate::engine::tensor::Tensor;
use crate::error::Result;
use crate::host::params::Params;
use crate::host::values::POISON;
use crate::spec::declaration::Role;

/// Whether a run may write the buffer of this number.
pub(crate) type Writes<'w> = &'w dyn Fn(usize) -> bool;

pub(crate) struct Memory<'a> {
    executor: Box<dyn Executor>,
    pub layout: &'a Layout<'a>,
    pub signature: Signature,
    /// The buffers of the signature's constants.
    pub constants: Vec<usize>,
    /// What each buffer holds before a run, unless the point says otherwise. Inputs and cotangents are zeros here.
    starts: Vec<Buffer>,
}

fn fitted(executor: &dyn Executor, buffer: Buffer, size: usize) -> Result<Buffer> {
    // A shader can see the length of what it is given.
    if buffer.size() == size { Ok(buffer) } else { executor.copy_of(&buffer, size) }
}

impl<'a> Memory<'a> {
    pub fn new(executor: impl Executor + 'static, layout: &'a Layout<'a>, params: &Params, seed: u64) -> Result<Self> {
        let mut starts = Vec::new();
        for buffer in &layout.buffers {
            let (owner, size) = (buffer.owner, buffer.size);
            let start = if owner.raw && buffer.has_values() {
                let mut bytes = owner.raw_bytes()?.to_vec();
                bytes.resize(size, 0);
                executor.upload(&bytes)
            } else if let Some((_, bytes)) = &buffer.settings {
                executor.upload(bytes)
            } else if buffer.has_values() {
                fitted(&executor, executor.buffer(&drawn(&executor, owner, buffer.dtype, params, seed)?.tensor)?, size)?
            } else if buffer.is_blank() {
                fitted(&executor, executor.filled(buffer.dtype, buffer.len(), POISON), size)?
            } else {
                executor.allocate_zeroed(size)
            };
            starts.push(start);
        }
        Ok(Self { executor: Box::new(executor), layout, signature: layout.signature(), constants: Vec::new(), starts })
    }

    /// Lets points move the constants too.
    pub fn with_movable_constants(mut self) -> Self {
        let buffers = &self.layout.buffers;
        self.constants = (0..buffers.len()).filter(|&at| buffers[at].owner.is_movable_constant()).collect();
        let slot = |&at: &usize| Slot::plain(buffers[at].name, &buffers[at].shape, buffers[at].dtype);
        self.signature.constants = self.constants.iter().map(slot).collect();
        self
    }

    /// `contents` in a buffer of the size of the one numbered `at`.
    pub fn fitted(&self, at: usize, contents: Buffer) -> Result<Buffer> {
        fitted(&*self.executor, contents, self.layout.buffers[at].size)
    }

    fn holding(&self, at: usize, tensor: &Tensor) -> Result<Buffer> {
        self.fitted(at, self.executor.buffer(tensor)?)
    }

    /// The buffers as a run finds them, with the cotangents if there are any. They must not be written.
    pub fn shared(&self, point: &Point, cotangents: &[Tensor]) -> Result<Vec<Buffer>> {
        let (layout, mut buffers) = (self.layout, self.starts.clone());
        let moved = layout.inputs.iter().map(|port| port.value).chain(self.constants.iter().copied()).zip(point.iter());
        for (at, tensor) in moved.chain(layout.outputs.iter().map(|port| port.gradient).zip(cotangents)) {
            buffers[at] = self.holding(at, tensor)?;
        }
        Ok(buffers)
    }

    /// A copy of `source`, or zeros for a blank buffer that `fill` does not poison.
    pub fn fresh(&self, at: usize, source: &Buffer, fill: Fill) -> Result<Buffer> {
        let layout = &self.layout.buffers[at];
        if layout.is_blank() && !fill.poisons(&self.signature, layout.name) {
            return Ok(self.executor.allocate_zeroed(source.size()));
        }
        self.executor.copy_of(source, source.size())
    }

    /// The buffers for one forward.
    pub fn state(&self, point: &Point, fill: Fill, writes: Writes) -> Result<Vec<Buffer>> {
        let start = |(at, shared): (usize, Buffer)| {
            let is_own = writes(at) || (fill != Fill::Poison && self.layout.buffers[at].is_blank());
            if is_own { self.fresh(at, &shared, fill) } else { Ok(shared) }
        };
        self.shared(point, &[])?.into_iter().enumerate().map(start).collect()
    }

    fn guard(&self, at: usize, now: &Buffer, before: &Buffer) -> Guard {
        let (layout, input) = (&self.layout.buffers[at], self.layout.inputs.iter().position(|port| port.value == at));
        let pair = Pair { subject: Stack::single(now.clone(), layout.dtype, layout.len()), reference: before.clone() };
        Guard { name: layout.name.into(), input, shape: layout.shape.clone(), pair }
    }

    fn input_guards(&self, point: &Point, state: &[Buffer], writes: Writes) -> Result<Vec<Guard>> {
        let at_risk: Vec<usize> =
            (0..state.len()).filter(|&at| self.layout.buffers[at].must_be_kept() && writes(at)).collect();
        let before = if at_risk.is_empty() { Vec::new() } else { self.shared(point, &[])? };
        Ok(at_risk.into_iter().map(|at| self.guard(at, &state[at], &before[at])).collect())
    }

    /// What a forward has left in `state`.
    pub fn after_forward(&self, point: &Point, state: &[Buffer], writes: Writes) -> Result<Forward> {
        let outputs = self.layout.outputs.iter().map(|port| state[port.value].clone()).collect();
        Ok(Forward { outputs, guards: self.input_guards(point, state, writes)? })
    }

    /// Gives a forward's buffers their gradients and cotangents, and says which of those backward must leave alone.
    pub fn hand_over(
        &self,
        state: &mut [Buffer],
        Request { cotangents, fill, onto }: Request,
        writes: Writes,
    ) -> Result<Vec<Guard>> {
        let (layout, mut guards) = (self.layout, Vec::new());
        for (input, port) in layout.inputs.iter().enumerate() {
            let start = onto
                .filter(|&(own, _)| own == input)
                .map(|(_, start)| self.holding(port.gradient, start))
                .transpose()?;
            state[port.gradient] =
                self.fresh(port.gradient, start.as_ref().unwrap_or(&self.starts[port.gradient]), fill)?;
        }
        for (port, cotangent) in layout.outputs.iter().zip(cotangents) {
            let (at, given) = (port.gradient, self.holding(port.gradient, cotangent)?);
            state[at] = if writes(at) { self.executor.copy_of(&given, given.size())? } else { given.clone() };

            guards.extend((writes(at) && layout.keeps_cotangent(port)).then(|| self.guard(at, &state[at], &given)));
        }
        Ok(guards)
    }

    /// The buffers for a backward, from those that a forward has left, which stay as they are.
    pub fn resumed(&self, after_forward: &[Buffer], writes: Writes) -> Result<Vec<Buffer>> {
        let own = |(at, left): (usize, &Buffer)| {
            if writes(at) && !self.layout.buffers[at].is_gradient {
                self.executor.copy_of(left, left.size())
            } else {
                Ok(left.clone())
            }
        };
        after_forward.iter().enumerate().map(own).collect()
    }

    /// Lets `run` launch a backward after the forward that has left these buffers.
    pub fn backward(
        &self,
        point: &Point,
        after_forward: &[Buffer],
        request: Request,
        writes: Writes,
        run: impl FnOnce(&[Buffer]) -> Result<()>,
    ) -> Result<Backward> {
        let mut state = self.resumed(after_forward, writes)?;
        let mut guards = self.input_guards(point, &state, writes)?;
        guards.extend(self.hand_over(&mut state, request, writes)?);
        // The caller and a second backward still need the outputs.
        for (at, buffer) in
            self.layout.buffers.iter().enumerate().filter(|(at, buffer)| writes(*at) && !buffer.is_gradient)
        {
            guards.extend(
                (buffer.owner.role == Role::Output && !buffer.owner.in_place)
                    .then(|| self.guard(at, &state[at], &after_forward[at])),
            );
        }
        run(&state)?;
        Ok(Backward {
            gradients: self.gradients(&state).into_iter().map(Gradient::Found).collect(),
            tracked_outputs: None,
            guards,
        })
    }

    pub fn gradients(&self, state: &[Buffer]) -> Vec<Tensor> {
        let ports = self.layout.inputs.iter().zip(&self.signature.inputs);
        ports
            .map(|(port, slot)| {
                self.executor.hold(Stack::single(state[port.gradient].clone(), slot.grad_dtype, slot.len()))
            })
            .collect()
    }
}
