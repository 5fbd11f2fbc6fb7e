//! The executor made of the shaders' twins, for subjects whose memory our shaders cannot reach.

use std::cell::RefCell;
use std::ops::Range;

use super::executor::{
    Buffer, Executor, Groups, Pair, ProbeSet, Projection, Records, Replica, Shadow, Sides, Stack, Term,
};
use super::meter::Meter;
use super::tensor::Tensor;
use super::ticket::Ticket;
use crate::error::Result;
use crate::host::batch::{Comparison, Sums};
use crate::host::digest::Motion;
use crate::host::dtype::Dtype;
use crate::host::screening::{GroupResult, Screening};
use crate::host::twins;
use crate::host::twins::{Outputs, Replicas, Weighting};
use crate::host::values::Values;
use crate::host::weights::Ingredient;

#[derive(Default)]
pub(crate) struct HostExecutor {
    pub meter: Meter,
}

fn replicas<'a>(stack: &Stack, bytes: &'a [u8]) -> Replicas<'a> {
    Replicas { dtype: stack.dtype, bytes, stride: stack.stride }
}

fn values(stack: &Stack) -> Values {
    Values::from_bytes(stack.dtype, stack.len, stack.buffer.bytes().borrow().clone())
}

fn records<T: 'static>(list: Vec<T>) -> Records {
    Records { count: list.len(), buffer: Buffer::new(list, 0) }
}

fn listed<T: Clone + 'static>(records: &Records) -> Vec<T> {
    records.buffer.own::<Vec<T>>().clone()
}

fn with_outputs<T>(sides: &Sides, read: impl FnOnce(&Outputs) -> T) -> T {
    let (base, plus, minus) =
        (sides.base.bytes().borrow(), sides.plus.buffer.bytes().borrow(), sides.minus.buffer.bytes().borrow());
    read(&Outputs {
        base: replicas(sides.plus, &base),
        plus: replicas(sides.plus, &plus),
        minus: replicas(sides.minus, &minus),
    })
}

impl Executor for HostExecutor {
    fn is_host(&self) -> bool {
        true
    }

    fn meter(&self) -> &Meter {
        &self.meter
    }

    fn largest_buffer(&self) -> usize {
        u32::MAX as usize
    }

    fn upload(&self, bytes: &[u8]) -> Buffer {
        Buffer::new(RefCell::new(bytes.to_vec()), bytes.len())
    }

    fn allocate(&self, size: usize) -> Buffer {
        Buffer::new(RefCell::new(vec![0_u8; size]), size)
    }

    fn allocate_zeroed(&self, size: usize) -> Buffer {
        self.allocate(size)
    }

    fn download(&self, buffer: &Buffer, size: usize) -> Ticket<Vec<u8>> {
        Ticket::ready(buffer.bytes().borrow()[..size].to_vec())
    }

    fn copy_of(&self, source: &Buffer, size: usize) -> Result<Buffer> {
        let mut bytes = source.bytes().borrow().clone();
        bytes.resize(size, 0);
        Ok(Buffer::new(RefCell::new(bytes), size))
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn hold(&self, stack: Stack) -> Tensor {
        values(&stack).into()
    }

    fn assemble(&self, dtype: Dtype, len: usize, parts: &mut dyn Iterator<Item = Result<Values>>) -> Result<Tensor> {
        Tensor::joined(dtype, len, parts)
    }

    fn buffer(&self, tensor: &Tensor) -> Result<Buffer> {
        Ok(self.upload(tensor.values().wait()?.bytes()))
    }

    fn cotangent(&self, dtype: Dtype, len: usize, mix: &[Ingredient]) -> Tensor {
        twins::cotangent(dtype, len, mix).into()
    }

    fn filled(&self, dtype: Dtype, len: usize, word: u32) -> Buffer {
        self.upload(Values::filled(dtype, len, word).bytes())
    }

    fn fill(&self, stack: &Stack, word: u32) {
        stack.buffer.bytes().borrow_mut()[..stack.size()]
            .copy_from_slice(Values::filled(stack.dtype, stack.len, word).bytes());
    }

    fn tile(&self, source: &Buffer, stack: &Stack, replicas: Range<usize>) {
        let (size, stride) = (stack.len * stack.dtype.size(), stack.stride * stack.dtype.size());
        let target = &mut stack.buffer.bytes().borrow_mut()[replicas.start * stride..];
        twins::tile(&source.bytes().borrow(), size, target, stride, replicas.len());
    }

    #[cfg(feature = "burn")]
    fn gather(&self, sources: &[&Buffer], stack: &Stack, first: usize) {
        (first..).zip(sources).for_each(|(replica, source)| self.tile(source, stack, replica..replica + 1));
    }

    fn perturb(&self, set: &ProbeSet, input: &Sides, undo: bool) {
        let (mut plus, mut minus) = (input.plus.buffer.bytes().borrow_mut(), input.minus.buffer.bytes().borrow_mut());
        let base = input.base.bytes().borrow();
        twins::perturb(replicas(input.plus, &base), &set.lanes.input, set.probes, [&mut plus, &mut minus], undo);
    }

    fn raise_noise(&self, [near, far]: [Replica; 2], noise: &Buffer, capped: bool) {
        let mut levels: Vec<f32> = bytemuck::pod_collect_to_vec(&noise.bytes().borrow());
        let numbers = [near.number, far.number];
        with_outputs(&near.sides, |near| {
            with_outputs(&far.sides, |far| twins::noise([near, far], numbers, &mut levels, capped))
        });
        noise.bytes().borrow_mut().copy_from_slice(bytemuck::cast_slice(&levels));
    }

    fn reduce(&self, set: &ProbeSet, terms: &[Term]) -> Records {
        let mut sums = vec![Sums::default(); set.probes.len()];
        for (output, term) in terms.iter().enumerate() {
            let noise: Vec<f32> = bytemuck::pod_collect_to_vec(&term.noise.bytes().borrow());
            let table: Option<Vec<[f32; 4]>> =
                term.table.map(|table| bytemuck::pod_collect_to_vec(&table.bytes().borrow()));
            let weighting = Weighting { recipe: term.recipe, table: table.as_deref() };
            with_outputs(&term.sides, |outputs| {
                for (probe, sums) in set.probes.iter().zip(&mut sums) {
                    twins::reduce(outputs, &noise, &weighting, set.lanes, output, probe, sums);
                }
            });
        }
        records(sums)
    }

    fn seed(&self, set: &ProbeSet, x: &Stack, Shadow { pool, start }: &Shadow) {
        let shadows = &mut pool.buffer.bytes().borrow_mut()[start * size_of::<f32>()..];
        twins::seed(replicas(x, &x.buffer.bytes().borrow()), &set.lanes.input, set.probes, shadows, pool.stride);
    }

    fn project(&self, set: &ProbeSet, terms: &[Projection]) -> Records {
        let mut sums = vec![Sums::default(); set.probes.len()];
        for (output, Projection { shadow: Shadow { pool, start }, recipe, table }) in terms.iter().enumerate() {
            let table: Option<Vec<[f32; 4]>> = table.map(|table| bytemuck::pod_collect_to_vec(&table.bytes().borrow()));
            let (weighting, bytes) =
                (Weighting { recipe: *recipe, table: table.as_deref() }, pool.buffer.bytes().borrow());
            for (probe, sums) in set.probes.iter().zip(&mut sums) {
                twins::project(
                    replicas(pool, &bytes[start * size_of::<f32>()..]),
                    &weighting,
                    set.lanes,
                    output,
                    probe,
                    sums,
                );
            }
        }
        records(sums)
    }

    fn sums(&self, records: &Records) -> Ticket<Vec<Sums>> {
        Ticket::ready(listed(records))
    }

    fn screen(
        &self,
        Groups { set, x, gradients, rungs }: Groups,
        screening: &Screening,
        earlier: Option<Records>,
    ) -> Records {
        let rungs: Vec<Vec<Sums>> = rungs.into_iter().map(listed).collect();
        let mut results = earlier.as_ref().map_or_else(|| vec![GroupResult::default(); set.probes.len()], listed);
        let motion = Motion::Realized;
        let (x, gradients) = (values(x), gradients.map(values));
        for (at, (probe, result)) in set.probes.iter().zip(&mut results).enumerate() {
            let prediction = twins::predict(&x, gradients.each_ref(), &set.lanes.input, probe, motion);
            screening.rule(result, probe.step(), &rungs.iter().map(|rung| rung[at]).collect::<Vec<_>>(), &prediction);
        }
        records(results)
    }

    fn group_results(&self, records: &Records) -> Ticket<Vec<GroupResult>> {
        Ticket::ready(listed(records))
    }

    fn compare(&self, Pair { subject, reference }: &Pair) -> Ticket<Comparison> {
        Ticket::ready(twins::compare(
            subject.dtype,
            subject.len,
            &subject.buffer.bytes().borrow(),
            &reference.bytes().borrow(),
        ))
    }
}

impl Buffer {
    /// The contents of a buffer of the [`HostExecutor`].
    pub fn bytes(&self) -> &RefCell<Vec<u8>> {
        self.own()
    }
}
