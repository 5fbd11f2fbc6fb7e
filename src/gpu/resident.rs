//! A tensor that stays on the device, and the shaders that work on all of it.

use std::ops::Range;

use bytemuck::Pod;

use super::executor::{DeviceExecutor, team};
use super::kernel::{Cells, Kernel, WORKGROUP};
use super::launcher::Launcher;
use super::params::{self, Run};
use super::records::{ContrastRecord, PredictionRecord, SummaryRecord};
use crate::engine::executor::{Buffer, Executor, Stack};
use crate::engine::tensor::{OnDevice, Tensor};
use crate::engine::ticket::Ticket;
use crate::host::batch::Probe;
use crate::host::blend::Blend;
use crate::host::digest::{BINS, BLOCK, Contrast, Likeness, Motion, Prediction, Summary};
use crate::host::dtype::Dtype;
use crate::host::lanes::Order;
use crate::host::values::{Values, store};

/// The most positions that one thread takes of a run.
const LONGEST_PART: usize = 4096;

pub(super) struct Resident<L: Launcher> {
    pub executor: DeviceExecutor<L>,
    pub stack: Stack,
}

fn parts(positions: Range<usize>) -> impl Iterator<Item = Run> {
    let part = move |start: usize| Run {
        start: start as u32,
        len: LONGEST_PART.min(positions.end - start) as u32,
        element: 0,
    };
    positions.step_by(LONGEST_PART).map(part)
}

fn over(order: &Order, threads: usize) -> params::Runs {
    params::Runs { threads: threads as u32, zero: 0, order: order.into() }
}

impl<L: Launcher> DeviceExecutor<L> {
    /// Queues a prediction for each of so many uploaded probes.
    pub(super) fn predict(
        &self,
        x: &Stack,
        gradients: [&Stack; 4],
        order: &Order,
        (probes, count): (&Buffer, usize),
        motion: Motion,
    ) -> Buffer {
        let records = self.allocate_zeroed(count * size_of::<PredictionRecord>());
        let (codec, gradient, flat) = (x.dtype.into(), gradients[0].dtype.into(), order.digits.is_empty());
        let kernel = Kernel::Predict { codec, gradient, flat, motion, accumulator: self.accumulator };
        let [a, b, c, d] = gradients.map(|gradient| &gradient.buffer);
        self.run(kernel, over(order, count), &[probes, &x.buffer, a, b, c, d, &records], count);
        records
    }
}

impl<L: Launcher> Resident<L> {
    fn cells(&self) -> Cells {
        Cells::of(self.stack.dtype, self.stack.len)
    }

    /// A new tensor of this length, which `write` fills.
    fn derived(&self, dtype: Dtype, write: impl FnOnce(&Stack)) -> Tensor {
        let stack = self.executor.allocate_stack(dtype, self.stack.len, self.stack.len, 1);
        write(&stack);
        Tensor::on_device(Self { executor: self.executor.clone(), stack })
    }

    fn upload(&self, items: &[impl Pod]) -> Buffer {
        self.executor.upload(bytemuck::cast_slice(items))
    }

    /// Words that `is_whole` finds written.
    fn read_words(
        &self,
        buffer: &Buffer,
        count: usize,
        is_whole: impl Fn(&[u32]) -> bool + 'static,
    ) -> Ticket<Vec<u32>> {
        let words = self.executor.read(buffer, count, |&word: &u32| Some(word));
        words.and_then(move |words| if is_whole(&words) { Ok(words) } else { Err(super::executor::unwritten()) })
    }
}

impl<L: Launcher> OnDevice for Resident<L> {
    fn stack(&self) -> &Stack {
        &self.stack
    }

    fn values(&self) -> Ticket<Values> {
        let Stack { dtype, len, .. } = self.stack;
        self.executor
            .download(&self.stack.buffer, self.stack.size())
            .map(move |bytes| Values::from_bytes(dtype, len, bytes))
    }

    fn pick(&self, indices: &[usize]) -> Ticket<Vec<f64>> {
        let list = self.upload(&indices.iter().map(|&index| index as u32).chain([0]).collect::<Vec<_>>());
        let params = params::Extent { len: self.stack.len as u32, threads: indices.len() as u32 };
        self.executor.run(Kernel::Pick(self.stack.dtype.into()), params, &[&self.stack.buffer, &list], indices.len());
        let words = self.read_words(&list, indices.len() + 1, |words| words.ends_with(&[1]));
        words.map(|words| words[..words.len() - 1].iter().map(|&bits| f32::from_bits(bits).into()).collect())
    }

    fn summaries(&self) -> Ticket<Vec<Summary>> {
        let blocks = self.stack.len.div_ceil(BLOCK);
        let (records, threads) =
            (self.executor.allocate_zeroed(blocks * size_of::<SummaryRecord>()), blocks * WORKGROUP);
        let params = params::Extent { len: self.stack.len as u32, threads: threads as u32 };
        self.executor.run(Kernel::Summary(self.cells()), params, &[&self.stack.buffer, &records], threads);
        self.executor.read(&records, blocks, SummaryRecord::summary)
    }

    fn contrast(&self, others: [&Stack; 2], likeness: &Likeness) -> Ticket<Contrast> {
        let (record, threads) =
            (self.executor.allocate_zeroed(size_of::<ContrastRecord>()), team(1, self.stack.len / 4));
        let params = params::Contrast {
            len: self.stack.len as u32,
            threads: threads as u32,
            factors: likeness.factors.map(|factor| factor as f32),
            share: likeness.share as f32,
            typical: (likeness.typical as f32).min(f32::MAX),
            ceiling: (likeness.ceiling as f32).min(f32::MAX),
        };
        let [first, second] = others.map(|other| &other.buffer);
        self.executor.run(
            Kernel::Contrast(self.cells()),
            params,
            &[&self.stack.buffer, first, second, &record],
            threads,
        );
        let len = self.stack.len;
        self.executor
            .read(&record, 1, move |record: &ContrastRecord| record.contrast(len))
            .map(|mut read| read.remove(0))
    }

    fn predict(
        &self,
        gradients: [&Stack; 4],
        order: &Order,
        probes: &[Probe],
        motion: Motion,
    ) -> Ticket<Vec<Prediction>> {
        let cut = |probe: &Probe| {
            let probe = *probe;
            parts(probe.positions()).map(move |Run { start, len, .. }| Probe { start, len, ..probe })
        };
        let cut: Vec<Probe> = probes.iter().flat_map(cut).collect();

        let records = self.executor.predict(&self.stack, gradients, order, (&self.upload(&cut), cut.len()), motion);
        let counts: Vec<usize> = probes.iter().map(|probe| parts(probe.positions()).count()).collect();
        self.executor.read(&records, cut.len(), PredictionRecord::prediction).map(|found| {
            let mut found = found.into_iter();
            counts
                .into_iter()
                .map(|count| found.by_ref().take(count).fold(Prediction::NONE, Prediction::joined))
                .collect()
        })
    }

    fn histogram(&self, order: &Order, runs: &[Range<usize>], edges: &[f32]) -> Ticket<Vec<usize>> {
        let cut: Vec<Run> = runs.iter().cloned().flat_map(parts).collect();
        let edges: [u32; BINS] = std::array::from_fn(|at| edges.get(at).map_or(u32::MAX, |edge| edge.to_bits()));
        let counts = self.executor.allocate_zeroed(BINS * size_of::<u32>());
        let kernel = Kernel::Histogram { codec: self.stack.dtype.into(), flat: order.digits.is_empty() };
        let buffers = [&self.upload(&cut), &self.stack.buffer, &self.upload(&edges), &counts];
        self.executor.run(kernel, over(order, cut.len()), &buffers, cut.len());
        let members: u32 = cut.iter().map(|run| run.len).sum();
        let counts = self.read_words(&counts, BINS, move |counts| counts.iter().sum::<u32>() == members);
        counts.map(|counts| counts.into_iter().map(|count| count as usize).collect())
    }

    fn with(&self, order: &Order, runs: &[(Range<usize>, f64)]) -> Tensor {
        let dtype = self.stack.dtype;
        let cut = |(positions, value): &(Range<usize>, f64)| {
            let mut bytes = [0; 4];
            store(dtype, &mut bytes, 0, *value);
            parts(positions.clone()).map(move |part| Run { element: u32::from_le_bytes(bytes), ..part })
        };
        let cut: Vec<Run> = runs.iter().flat_map(cut).collect();
        self.derived(dtype, |copy| {
            self.executor.tile(&self.stack.buffer, copy, 0..1);
            let kernel = Kernel::Put { codec: dtype.into(), flat: order.digits.is_empty() };
            self.executor.run(kernel, over(order, cut.len()), &[&self.upload(&cut), &copy.buffer], cut.len());
        })
    }

    fn repeating(&self, period: usize) -> Tensor {
        self.derived(self.stack.dtype, |whole| {
            let slices = Stack::single(whole.buffer.clone(), whole.dtype, period);
            self.executor.tile(&self.stack.buffer, &slices, 0..whole.len / period);
        })
    }

    fn blended(&self, others: &[&Stack], blend: Blend, dtype: Dtype) -> Tensor {
        let sources: Vec<&Stack> = [&self.stack].into_iter().chain(others.iter().copied()).collect();
        let len = blend.len(self.stack.len);
        let (stack, threads) = (self.executor.allocate_stack(dtype, len, len, 1), team(1, len));
        let params = params::Blending::new(
            blend,
            dtype,
            &sources.iter().map(|source| source.dtype).collect::<Vec<_>>(),
            len,
            threads,
        );
        let [a, b, c, d] = [0, 1, 2, 3].map(|at| &sources.get(at).unwrap_or(&sources[0]).buffer);
        self.executor.run(Kernel::Blend(dtype.into()), params, &[a, b, c, d, &stack.buffer], threads);
        Tensor::on_device(Self { executor: self.executor.clone(), stack })
    }
}
