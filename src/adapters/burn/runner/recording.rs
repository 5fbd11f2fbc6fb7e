//! Records a burn closure. burn decides where its results lie, so they are marked once it has made them.

use std::sync::Arc;

use burn::tensor::DType;

use super::{BurnRunner, Held, objective};
use crate::adapters::burn::bridge::Bridge;
use crate::adapters::burn::cube_bridge::{CubeBridge, handle_of_ints};
use crate::adapters::burn::supply::{Flat, factor};
use crate::adapters::cubecl::recorded::{end, recorded, span};
use crate::adapters::record::{Mark, Origin, Recordable, Recorder, Recording, Refusal, Side};
use crate::engine::executor::{Buffer, Stack};
use crate::engine::op::{Point, Runs, Variant};
use crate::engine::signature::Slot;
use crate::host::dtype::Dtype;
use crate::host::params::Params;
use crate::spec::Spec;
use crate::spec::declaration::{self, Declaration, Input, Role, expressions};

impl Held {
    /// The type in which a case can draw it. Flags and wide integers stay the bytes that burn has made of them.
    fn drawn_as(&self) -> Option<Dtype> {
        self.dtype.or(matches!(&self.entry.flat, Flat::Int(flat) if flat.dtype() == DType::I32).then_some(Dtype::I32))
    }
}

impl Recordable for BurnRunner<'_, CubeBridge> {
    const ORIGIN: Origin = Origin::CubeCl;

    fn declarations(&self, spec: &Spec) -> Vec<Declaration> {
        let parameters = self.op.op.parameters.iter().flat_map(|all| all.iter()).map(|parameter| {
            let (Slot { name, shape, .. }, expectations) = (&parameter.slot, &spec.parameter_expectations);
            let expect = expectations.iter().find(|(path, _)| path == name).map(|(_, expect)| expect.clone());
            Declaration { expect, ..Input::values(shape.clone(), parameter.values.iter()).named(name).0 }
        });
        let read = spec.read().cloned().chain(parameters).zip(&self.op.held).filter_map(|(tensor, held)| {
            let (shape, dtype) = (&held.entry.shape, held.drawn_as()?);
            let grad = held.entry.is_input.then(|| Slot::plain(&held.name, shape, dtype).grad_name);
            let (shape, grad_dtype) = (expressions(shape.to_vec()), grad.as_ref().and(Some(dtype)));
            Some(Declaration {
                shape,
                dtype: Some(dtype),
                grad,
                grad_dtype,
                zeroed: false,
                accumulates: false,
                ..tensor
            })
        });
        let output = |slot: &Slot| {
            let buffer =
                declaration::Buffer::new(&slot.name, slot.shape.clone()).dtype(slot.dtype).grad(&slot.grad_name);
            Declaration { role: Role::Output, ..buffer.grad_dtype(slot.grad_dtype).0 }
        };
        read.chain(self.op.signature.outputs.iter().map(output)).collect()
    }

    fn point(&self, spec: &Spec, params: &Params) -> crate::error::Result<Point> {
        Ok(self.op.op.job(self, spec, params)?.point)
    }

    fn record(&self, point: &Point, recorder: &Arc<Recorder>) -> Result<Recording, Refusal> {
        let (op, executor) = (&self.op, self.executor());
        let (client, mut entries) = (self.bridge.client(), self.private_entries(point)?);
        // A handle that we hold keeps burn from reusing its memory.
        let (mut marks, mut handles) = (Vec::new(), Vec::new());
        let mut mark = |name: &str, buffer: Buffer, size: Option<usize>, made_by| {
            let span = span(client, buffer.handle())?.part(0, size.map(|size| size as u64));
            marks.push(Mark { name: name.into(), span, made_by });
            handles.push(buffer);
            Ok::<_, Refusal>(())
        };
        for (held, entry) in op.held.iter().zip(&entries) {
            match (held.drawn_as(), entry.flat.clone()) {
                (Some(dtype), Flat::Float(flat)) => mark(&held.name, self.bridge.buffer(flat, dtype), None, None)?,
                (Some(_), Flat::Int(flat)) => mark(&held.name, handle_of_ints(flat).into(), None, None)?,
                _ => {}
            }
        }
        let mut cotangents = Vec::new();
        for slot in &op.signature.outputs {
            let stack = Stack::single(executor.filled(slot.grad_dtype, slot.len(), 0), slot.grad_dtype, slot.len());
            let cotangent = self.bridge.tensor(&stack, 0, slot.len());
            mark(&slot.grad_name, self.bridge.buffer(cotangent.clone(), slot.grad_dtype), None, None)?;
            cotangents.push(factor(cotangent, Variant::Plain));
        }
        let mut untracked = op.supply(entries.clone(), Variant::Plain);
        op.inputs.iter().for_each(|&at| entries[at].tracked = true);
        let (mut supply, _randomness) = (op.supply(entries, Variant::Plain), op.randomness());
        let size = |slot: &Slot| Some(slot.dtype.padded_size(slot.len()));
        let mut recording = recorded(client, recorder, |recording| {
            let outputs = op.call(&op.op.op.call, &mut supply)?;
            let mut results = vec![(Side::Forward, self.buffers(&outputs, 1)?)];
            end(client, recording, Side::Forward)?;
            let gradients = objective(&outputs, None, &cotangents, Variant::Plain).map(|total| total.backward());
            for (&at, slot) in op.inputs.iter().zip(&op.signature.inputs) {
                let gradient = supply.leaf(at).zip(gradients.as_ref()).and_then(|(leaf, all)| leaf.gradient(all));
                let gradient = gradient.filter(|gradient| gradient.sizes() == slot.shape);
                let gradient = gradient.ok_or_else(|| Refusal::NoGradient(slot.name.clone()))?;
                mark(&slot.grad_name, self.gradient_buffer(&*gradient, slot, 1.0), size(slot), Some(Side::Backward))?;
            }
            end(client, recording, Side::Backward)?;
            if let Some(surrogate) = &op.op.surrogate {
                results.push((Side::Surrogate, self.buffers(&op.call(&surrogate.call, &mut untracked)?, 1)?));
                end(client, recording, Side::Surrogate)?;
            }
            for (side, buffers) in results {
                let mut named = buffers.into_iter().zip(&op.signature.outputs);
                named.try_for_each(|(handle, slot)| mark(&slot.name, handle, size(slot), Some(side)))?;
            }
            Ok(())
        })?;
        recording.marks = marks;
        Ok(recording)
    }
}
