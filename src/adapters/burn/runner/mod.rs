//! Runs a burn closure for the engine.
//!
//! A first call shows the shapes and types of its outputs (`described`). Every later one gets fresh tensors for the point,
//! so that nothing a call does to its arguments reaches the next. `recording` makes one such call on a proxy device.

mod described;
#[cfg(feature = "burn-wgpu")]
mod recording;

use std::rc::Rc;

use burn::tensor::Tensor;

use self::described::Held;
pub(super) use self::described::{Described, exclusive_randomness};
use super::Batching;
use super::arguments::Call;
use super::bridge::{Bridge, burn_dtype, dtype_of};
use super::supply::{Entry, Flat, Returned, SLICE_PADDING, Supply, factor, swappable};
use crate::engine::executor::{Buffer, Executor, GATHERED_AT_ONCE, Pair, Stack};
use crate::engine::op::{
    Backward, Fill, Forward, Gradient, Graph, Guard, Moved, Point, Request, Route, Runs, Stacking, Variant,
};
use crate::engine::signature::{Signature, Slot};
use crate::engine::tensor::Tensor as Contents;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::host::dtype::Dtype;
use crate::host::shape::element_count;
use crate::host::values::POISON;

/// How many blocks of each tensor's size are dirtied before a run.
const DIRTIED_BLOCKS: usize = 4;
/// Beyond this many inputs, tracking each alone costs more than the rest of the check.
const MOST_TRACKED_ALONE: usize = 8;

fn wide(dtype: Dtype) -> Dtype {
    if dtype.is_half() { Dtype::F32 } else { dtype }
}

fn widened(entries: Vec<Entry>) -> Vec<Entry> {
    let widen = |entry: Entry| match entry.flat {
        Flat::Float(flat) if dtype_of(flat.dtype()).is_ok_and(Dtype::is_half) => {
            Entry { flat: Flat::Float(flat.cast(burn_dtype(Dtype::F32))), ..entry }
        }
        _ => entry,
    };
    entries.into_iter().map(widen).collect()
}

/// What backward starts from, unless nothing tracked reaches an output.
fn objective(
    outputs: &[Box<dyn Returned>],
    twins: Option<&[Box<dyn Returned>]>,
    cotangents: &[Tensor<1>],
    variant: Variant,
) -> Option<Tensor<1>> {
    let terms = |(at, cotangent): (usize, &Tensor<1>)| {
        outputs[at].objective(twins.map(|twins| &*twins[at]), cotangent.clone(), variant == Variant::StridedCotangent)
    };
    // Backward starts from ones, so the terms of a single output need no sum. Not `sum`, whose kernel crashes
    // Mesa 22's lavapipe under burn's `vulkan` compiler.
    cotangents.iter().enumerate().filter_map(terms).reduce(|total, terms| {
        let dtype = total.dtype();
        total.sum_dim(0) + terms.sum_dim(0).cast(dtype)
    })
}

pub(super) struct BurnRunner<'a, B> {
    op: Rc<Described<'a>>,
    bridge: Rc<B>,
    /// The op's own, or that of its forward in f32.
    signature: Signature,
}

impl<'a, B: Bridge> BurnRunner<'a, B> {
    pub fn new(mut op: Described<'a>, bridge: B) -> Self {
        for held in op.held.iter_mut().filter(|held| !held.entry.is_input) {
            let (Some(dtype), Flat::Float(flat)) = (held.dtype, &held.entry.flat) else { continue };
            let stack = Stack::single(bridge.buffer(flat.clone(), dtype), dtype, element_count(&held.entry.shape));
            held.values = Some(bridge.executor().hold(stack));
        }
        Self { signature: op.signature.clone(), op: op.into(), bridge: bridge.into() }
    }

    /// The op may write it.
    fn copy_of(&self, values: &Contents) -> Result<Tensor<1>> {
        let (executor, stack) = (self.bridge.executor(), self.bridge.executor().stack_of(values)?);
        Ok(self.bridge.tensor(
            &Stack { buffer: executor.copy_of(&stack.buffer, stack.size())?, ..stack },
            0,
            values.len(),
        ))
    }

    /// Each argument's and parameter's values, if it is a float.
    fn values<'p>(&'p self, point: &'p Point) -> impl Iterator<Item = Option<&'p Contents>> {
        let mut inputs = point.iter();
        self.op.held.iter().map(move |held| if held.entry.is_input { inputs.next() } else { held.values.as_ref() })
    }

    /// Entries that the op must not write.
    fn shared_entries(&self, point: &Point) -> Result<Vec<Entry>> {
        self.entries(point, |values| Ok(self.bridge.tensor(&self.bridge.executor().stack_of(values)?, 0, values.len())))
    }

    fn entries(&self, point: &Point, tensor: impl Fn(&Contents) -> Result<Tensor<1>>) -> Result<Vec<Entry>> {
        let entry = |(held, values): (&Held, Option<&Contents>)| match values {
            Some(values) => Ok(Entry { flat: Flat::Float(tensor(values)?), ..held.entry.clone() }),
            None => Ok(held.entry.clone()),
        };
        self.op.held.iter().zip(self.values(point)).map(entry).collect()
    }

    /// Leaves free blocks in the memory pool, of the sizes that the op is likely to ask for next.
    fn dirty_pool(&self, slots: &[Slot], fill: Fill) {
        let word = if fill == Fill::Poison { POISON } else { 0 };
        let blocks = slots.iter().take(8).flat_map(|slot| {
            [(); DIRTIED_BLOCKS].map(|()| self.bridge.executor().filled(slot.dtype, slot.len(), word))
        });
        drop(blocks.collect::<Vec<_>>());
    }

    /// The entries as the probed forward takes them.
    fn for_probes(&self, entries: Vec<Entry>) -> Vec<Entry> {
        if self.signature.is_widened { widened(entries) } else { entries }
    }

    /// Entries whose floats are copies, so that an op which overwrites one does no lasting harm.
    fn private_entries(&self, point: &Point) -> Result<Vec<Entry>> {
        self.entries(point, |values| self.copy_of(values))
    }

    fn guards(&self, point: &Point, supply: &Supply) -> Result<Vec<Guard>> {
        let mut guards = Vec::new();
        for (at, (held, values)) in
            self.op.held.iter().zip(self.values(point)).enumerate().filter(|_| !self.signature.is_widened)
        {
            let (Some(values), Flat::Float(after), true) = (values, supply.flat(at), held.guarded) else { continue };
            let subject = Stack::single(self.bridge.buffer(after, values.dtype()), values.dtype(), values.len());
            let (input, reference) =
                (self.op.inputs.iter().position(|&input| input == at), self.bridge.executor().buffer(values)?);
            guards.push(Guard {
                name: held.name.clone(),
                input,
                shape: held.entry.shape.clone(),
                pair: Pair { subject, reference },
            });
        }
        Ok(guards)
    }

    /// The outputs' buffers, which must hold `replicas` copies of what the first run gave.
    fn buffers(&self, outputs: &[Box<dyn Returned>], replicas: usize) -> Result<Vec<Buffer>> {
        self.bridge.executor().meter().add(|cost| cost.dispatches += 1);
        let slots = &self.signature.outputs;
        let fits = |(output, slot): (&dyn Returned, &Slot)| {
            element_count(&output.sizes()) == replicas * slot.len() && output.element_type() == burn_dtype(slot.dtype)
        };
        if outputs.len() != slots.len() || !outputs.iter().map(AsRef::as_ref).zip(slots).all(fits) {
            let shapes: Vec<_> = outputs.iter().map(|output| output.sizes()).collect();
            let first: Vec<_> = slots.iter().map(|slot| &slot.shape).collect();
            return Err(Error::new(
                ErrorKind::Panic,
                format!(
                    "the forward gave shapes {shapes:?} for {replicas} copies, where it first gave {first:?} for one"
                ),
            ));
        }
        catch_panic("the forward", || {
            outputs.iter().zip(slots).map(|(output, slot)| self.bridge.buffer(output.flattened(), slot.dtype)).collect()
        })
    }

    fn probe(&self, call: &Call, entries: Vec<Entry>, replicas: usize) -> Result<Vec<Buffer>> {
        // A fusing backend draws its random numbers only when the outputs are asked for.
        let _randomness = self.op.randomness();
        self.buffers(&self.op.call(call, &mut self.op.supply(self.for_probes(entries), Variant::Plain))?, replicas)
    }

    fn is_stacked(&self, at: usize) -> bool {
        match &self.op.op.batching {
            Some(Batching::Axis(names)) => names.contains(&self.op.held[at].name),
            other => other.is_some() && at < self.op.op.op.arguments.len(),
        }
    }

    fn forward_stacked(&self, point: &Point, focus: usize, stack: &Stack, count: usize) -> Result<Vec<Stack>> {
        let stacked_forward =
            if let Some(Batching::Stacked(closure)) = &self.op.op.batching { Some(&closure.call) } else { None };
        let mut entries = self.shared_entries(point)?;
        for (at, entry) in entries.iter_mut().enumerate().filter(|(at, _)| self.is_stacked(*at)) {
            entry.flat = match entry.flat.clone() {
                _ if at == focus => Flat::Float(self.bridge.tensor(stack, 0, count * stack.len)),
                Flat::Float(flat) => Flat::Float(flat.repeat_dim(0, count)),
                Flat::Int(flat) => Flat::Int(flat.repeat_dim(0, count)),
                Flat::Bool(flat) => Flat::Bool(flat.repeat_dim(0, count)),
            };
            if stacked_forward.is_some() { entry.shape.insert(0, count) } else { entry.shape[0] *= count }
        }
        let buffers = self.probe(stacked_forward.unwrap_or(self.op.op.probed()), entries, count)?;
        Ok(buffers
            .into_iter()
            .zip(&self.signature.outputs)
            .map(|(buffer, slot)| Stack::single(buffer, slot.dtype, slot.len()))
            .collect())
    }

    fn gradient_buffer(&self, gradient: &dyn Returned, slot: &Slot, factor: f64) -> Buffer {
        let mut flat = gradient.flattened();
        if flat.dtype() != burn_dtype(slot.grad_dtype) {
            flat = flat.cast(burn_dtype(slot.grad_dtype));
        }
        self.bridge.buffer(if factor == 1.0 { flat } else { flat.mul_scalar(factor) }, slot.grad_dtype)
    }

    fn read_gradient(&self, gradient: Option<Box<dyn Returned>>, slot: &Slot, factor: f64) -> Gradient {
        let Some(gradient) = gradient else { return Gradient::Missing };
        if gradient.sizes() != slot.shape {
            return Gradient::WrongShape(gradient.sizes());
        }
        let buffer = self.gradient_buffer(&*gradient, slot, factor);
        Gradient::Found(self.executor().hold(Stack::single(buffer, slot.grad_dtype, slot.len())))
    }
}

impl<B: Bridge> Runs for BurnRunner<'_, B> {
    fn executor(&self) -> &dyn Executor {
        self.bridge.executor()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn stacking(&self, input: usize, route: Route) -> std::result::Result<Stacking, String> {
        if route == Route::Stacked && !self.is_stacked(self.op.inputs[input]) {
            return Err("declare a `batch_axis`, or give a `stacked` forward".into());
        }
        let Signature { inputs, outputs, .. } = &self.signature;
        let stride = |slot: &Slot| {
            if route == Route::Stacked { slot.len() } else { self.bridge.aligned_stride(slot.len(), slot.dtype) }
        };
        let copied = inputs
            .iter()
            .enumerate()
            .filter(|(other, _)| *other == input || route == Route::Stacked)
            .map(|(_, slot)| slot);
        let sizes = copied.chain(outputs).map(|slot| stride(slot) * slot.dtype.size());
        let max_replicas = self.executor().largest_buffer() / sizes.clone().max().unwrap_or(1);
        // As much again for the op's own temporaries.
        Ok(Stacking { stride: stride(&inputs[input]), max_replicas, bytes_per_replica: 4 * sizes.sum::<usize>() })
    }

    fn forward(&self, point: &Point, fill: Fill) -> Result<Forward> {
        let mut supply = self.op.supply(self.for_probes(self.private_entries(point)?), Variant::Plain);
        let _randomness = self.op.randomness();
        self.dirty_pool(&self.signature.outputs, fill);
        let outputs = self.buffers(&self.op.call(self.op.op.probed(), &mut supply)?, 1)?;
        Ok(Forward { outputs, guards: self.guards(point, &supply)? })
    }

    fn forward_replicas(&self, point: &Point, Moved { input, stack, count, route, .. }: Moved) -> Result<Vec<Stack>> {
        let focus = self.op.inputs[input];
        if route == Route::Stacked {
            return self.forward_stacked(point, focus, stack, count);
        }
        let slots = &self.signature.outputs;
        let shared = self.op.held.iter().all(|held| held.guarded).then(|| self.shared_entries(point)).transpose()?;
        let run = |replica: usize| {
            let mut entries = shared.clone().map_or_else(|| self.private_entries(point), Ok)?;
            let x = self.bridge.tensor(stack, replica * stack.stride, stack.len);
            entries[focus].flat = Flat::Float(if self.op.held[focus].guarded { x } else { x.mul_scalar(1) });
            self.probe(self.op.op.probed(), entries, 1)
        };
        if count == 1 {
            return Ok(run(0)?
                .into_iter()
                .zip(slots)
                .map(|(buffer, slot)| Stack::single(buffer, slot.dtype, slot.len()))
                .collect());
        }
        let gathered =
            |slot: &Slot| self.executor().allocate_stack(slot.dtype, slot.len(), slot.len().next_multiple_of(2), count);
        let stacks: Vec<_> = slots.iter().map(gathered).collect();
        for first in (0..count).step_by(GATHERED_AT_ONCE) {
            let runs = (first..count.min(first + GATHERED_AT_ONCE)).map(run).collect::<Result<Vec<_>>>()?;
            for (output, stack) in stacks.iter().enumerate() {
                self.executor().gather(&runs.iter().map(|outputs| &outputs[output]).collect::<Vec<_>>(), stack, first);
            }
        }
        Ok(stacks)
    }

    fn backward(&self, point: &Point, request: Request) -> Result<Backward> {
        self.backward_as(point, request, Variant::Plain)
    }
}

impl<B: Bridge> Graph for BurnRunner<'_, B> {
    fn backward_as(
        &self,
        point: &Point,
        Request { cotangents, fill, .. }: Request,
        variant: Variant,
    ) -> Result<Backward> {
        let op = &self.op;
        let mut entries = self.private_entries(point)?;
        for (input, &at) in op.inputs.iter().enumerate() {
            entries[at].tracked = !matches!(variant, Variant::Alone(other) if other != input);
        }
        let mut supply = op.supply(entries, variant);
        let cotangents = cotangents
            .iter()
            .map(|cotangent| Ok(factor(self.copy_of(cotangent)?, variant)))
            .collect::<Result<Vec<_>>>()?;
        let _randomness = self.op.randomness();
        let mut outputs = op.call(&op.op.op.call, &mut supply)?;
        let twins = (variant == Variant::UsedTwice).then(|| op.call(&op.op.op.call, &mut supply)).transpose()?;
        let gradients = catch_panic("the backward", || {
            let total = objective(&outputs, twins.as_deref(), &cotangents, variant);
            self.dirty_pool(&self.signature.inputs, fill);
            let gradients = total.map(|total| total.backward());
            let gradient = |leaf: Option<&dyn Returned>| leaf?.gradient(gradients.as_ref()?);
            if variant == Variant::Checkpointed {
                let recomputed = cotangents.iter().map(|cotangent| gradient(Some(cotangent)));
                outputs = recomputed
                    .zip(outputs.drain(..))
                    .map(|(recomputed, output)| recomputed.unwrap_or(output))
                    .collect();
            }
            let share = if twins.is_some() { 0.5 } else { 1.0 };
            let read = |(&at, slot): (&usize, &Slot)| self.read_gradient(gradient(supply.leaf(at)), slot, share);
            op.inputs.iter().zip(&self.signature.inputs).map(read).collect()
        })?;
        let is_probed = !self.signature.is_widened && op.op.surrogate.is_none();
        let tracked_outputs = is_probed.then(|| self.buffers(&outputs, 1)).transpose()?;
        Ok(Backward { gradients, tracked_outputs, guards: self.guards(point, &supply)? })
    }

    fn forward_as(&self, point: &Point, variant: Variant, only: Option<usize>) -> Result<Vec<Buffer>> {
        let mut entries = self.private_entries(point)?;
        for (at, entry) in entries.iter_mut().enumerate() {
            entry.arranged = only.is_none_or(|input| self.op.inputs[input] == at);
        }
        let _randomness = self.op.randomness();
        if variant != Variant::Widened {
            return self.buffers(&self.op.call(self.op.op.probed(), &mut self.op.supply(entries, variant))?, 1);
        }
        let outputs = self.op.call(self.op.op.probed(), &mut self.op.supply(widened(entries), variant))?;
        // An output that is still a half was rounded on purpose.
        let rounded = |(output, slot): (&dyn Returned, &Slot)| {
            let is_wide = output.element_type() == burn_dtype(wide(slot.dtype));
            is_wide.then(|| Box::new(output.flattened().cast(burn_dtype(slot.dtype))) as Box<dyn Returned>)
        };
        let rounded: Vec<_> =
            outputs.iter().map(AsRef::as_ref).zip(&self.signature.outputs).filter_map(rounded).collect();
        self.buffers(&rounded, 1)
    }

    fn widened(&self) -> Box<dyn Graph + '_> {
        let mut signature = Signature { is_widened: true, ..self.signature.clone() };
        signature.inputs.iter_mut().chain(&mut signature.outputs).for_each(|slot| slot.dtype = wide(slot.dtype));
        Box::new(Self { op: self.op.clone(), bridge: self.bridge.clone(), signature })
    }

    fn variants(&self) -> (Vec<Variant>, Vec<Variant>) {
        let Signature { inputs, outputs, .. } = &self.signature;
        let shapes = || self.op.held.iter().map(|held| &held.entry.shape);
        let padded = |shape: &Vec<usize>| element_count(&shape[..shape.len() - 1]) * SLICE_PADDING;
        let applicable = [
            (Variant::Transposed, shapes().any(|shape| swappable(shape).is_some())),
            (Variant::Sliced, shapes().any(|shape| shape.len() > 1) && shapes().all(|shape| padded(shape) <= 1 << 22)),
            (Variant::StridedCotangent, outputs.iter().any(|slot| swappable(&slot.shape).is_some())),
            (Variant::UsedTwice, self.op.held.iter().all(|held| held.guarded)),
            (Variant::Checkpointed, self.op.op.is_checkpointed),
        ];
        let alone = (0..inputs.len()).filter(|_| (2..=MOST_TRACKED_ALONE).contains(&inputs.len())).map(Variant::Alone);

        let broadcast = inputs.iter().any(|slot| slot.len() > 1).then_some(Variant::Broadcast);
        let variants = applicable
            .into_iter()
            .filter(|(_, applies)| *applies)
            .map(|(variant, _)| variant)
            .chain(alone)
            .chain(broadcast);
        variants.partition(|&variant| self.bridge.keeps(variant))
    }
}
