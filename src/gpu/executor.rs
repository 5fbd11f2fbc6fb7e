//! The executor that runs our shaders, whoever launches them.

use std::ops::Range;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};

use super::batch::Batch;
use super::kernel::{Cells, Kernel, Walk, grid};
use super::launcher::Launcher;
use super::params;
use super::records::{ComparisonRecord, Record, ResultRecord};
use super::resident::Resident;
use crate::engine::executor::{
    Buffer, Executor, Groups, Pair, ProbeSet, Projection, Records, Replica, Shadow, Sides, Stack, Term,
};
use crate::engine::meter::Meter;
use crate::engine::tensor::Tensor;
use crate::engine::ticket::Ticket;
use crate::error::{Error, Result};
use crate::host::batch::{Comparison, Sums};
use crate::host::digest::Motion;
use crate::host::dtype::Dtype;
use crate::host::screening::{GroupResult, Screening};
use crate::host::twins;
use crate::host::values::{POISON, Values};
use crate::host::weights::Ingredient;
use crate::spec::settings::{Accumulator, Settings};

/// The most elements that one thread loops over. lavapipe silently ends loops at 65,535 rounds.
const ELEMENTS_PER_THREAD: usize = 256;
/// Threads enough to keep a device busy, where there is work for that many.
const BUSY_THREADS: usize = 1024;
/// The most records that one thread adds up.
const FOLD_RUN: usize = 256;
/// Replicas of this many bytes are tiled by one copy each.
const WORTH_A_COPY: usize = 1 << 16;

pub(crate) struct DeviceExecutor<L: Launcher> {
    pub launcher: Rc<L>,
    pub accumulator: Accumulator,
    /// Tensors of more elements stay on the device.
    most_on_host: usize,
    batch: Rc<Batch>,
}

impl<L: Launcher> Clone for DeviceExecutor<L> {
    fn clone(&self) -> Self {
        Self { launcher: self.launcher.clone(), batch: self.batch.clone(), ..*self }
    }
}

/// How many threads share each of `jobs` jobs of up to `len` elements. A power of two.
pub(super) fn team(jobs: usize, len: usize) -> usize {
    len.div_ceil(ELEMENTS_PER_THREAD).max((BUSY_THREADS / jobs).min(len / 16)).next_power_of_two()
}

pub(super) fn unwritten() -> Error {
    Error::device("a gradprobe shader left its results unwritten: the launch failed or the device was reset")
}

impl<L: Launcher> DeviceExecutor<L> {
    pub fn new(launcher: L, accumulator: Accumulator) -> Self {
        Self {
            launcher: launcher.into(),
            accumulator,
            most_on_host: Settings::default().most_on_host,
            batch: Rc::default(),
        }
    }

    /// `usize::MAX` is for an op whose tensors our shaders cannot work on.
    pub fn keeping_on_host(self, most_on_host: usize) -> Self {
        Self { most_on_host, ..self }
    }

    /// So many records of a buffer, as `read` makes them out.
    pub(super) fn read<R: Pod, T: 'static>(
        &self,
        buffer: &Buffer,
        count: usize,
        read: impl Fn(&R) -> Option<T> + 'static,
    ) -> Ticket<Vec<T>> {
        let one = move |bytes: &[u8]| read(&bytemuck::pod_read_unaligned(bytes)).ok_or_else(unwritten);
        self.download(buffer, count * size_of::<R>()).and_then(|bytes| bytes.chunks(size_of::<R>()).map(one).collect())
    }

    fn resident(&self, stack: Stack) -> Tensor {
        Tensor::on_device(Resident { executor: self.clone(), stack })
    }

    pub(super) fn run(&self, kernel: Kernel, params: impl Pod, buffers: &[&Buffer], threads: usize) {
        self.launcher.launch(kernel, bytemuck::bytes_of(&params), buffers, grid(threads));
    }

    fn records(&self, count: usize) -> Buffer {
        self.launcher.allocate_zeroed(count * size_of::<Record>())
    }

    /// Lets `launch` reduce each output into records with so many threads, and folds those.
    fn weigh(&self, set: &ProbeSet, launch: impl Fn(usize, params::Reduce, &Buffer, usize)) -> Records {
        let ProbeSet { lanes, probes, .. } = set;
        let most_lanes = probes.iter().map(|probe| lanes.touched(probe.positions()).len()).max().unwrap_or(1);
        // Several outputs share one team size, so that their records fold in equal runs.
        let team =
            lanes.outputs.iter().map(|order| team(probes.len(), most_lanes * order.lane_size)).max().unwrap_or(1);
        let per_probe = team * lanes.outputs.len();
        let records = self.records(probes.len() * per_probe);
        for (output, order) in lanes.outputs.iter().enumerate() {
            let params = params::Reduce {
                probe_count: probes.len() as u32,
                threads_per_probe: team as u32,
                input_lane_size: lanes.input.lane_size as u32,
                output_lane_size: order.lane_size as u32,
                records_per_probe: per_probe as u32,
                first_record: (output * team) as u32,
                order: order.into(),
                ..Zeroable::zeroed()
            };
            launch(output, params, &records, probes.len() * team);
        }
        Records { buffer: self.fold(records, probes.len(), per_probe), count: probes.len() }
    }

    /// Adds up each probe's `per_probe` records.
    fn fold(&self, mut records: Buffer, probes: usize, mut per_probe: usize) -> Buffer {
        while per_probe > 1 {
            let run = if per_probe <= FOLD_RUN { per_probe } else { FOLD_RUN.min(1 << per_probe.trailing_zeros()) };
            let run = if run == 1 { per_probe } else { run };
            per_probe /= run;
            let count = probes * per_probe;
            let parts = std::mem::replace(&mut records, self.records(count));
            let params = params::Fold { count: count as u32, run: run as u32, zero: 0 };
            self.run(Kernel::Fold(self.accumulator), params, &[&parts, &records], count);
        }
        records
    }
}

impl<L: Launcher> Executor for DeviceExecutor<L> {
    fn is_host(&self) -> bool {
        false
    }

    fn meter(&self) -> &Meter {
        self.launcher.meter()
    }

    fn largest_buffer(&self) -> usize {
        self.launcher.largest_buffer()
    }

    fn upload(&self, bytes: &[u8]) -> Buffer {
        self.launcher.upload(bytes)
    }

    fn allocate(&self, size: usize) -> Buffer {
        self.launcher.allocate(size)
    }

    fn allocate_zeroed(&self, size: usize) -> Buffer {
        self.launcher.allocate_zeroed(size)
    }

    fn download(&self, buffer: &Buffer, size: usize) -> Ticket<Vec<u8>> {
        self.batch.order(&self.launcher, buffer, size)
    }

    fn copy_of(&self, source: &Buffer, size: usize) -> Result<Buffer> {
        let shared = size.min(source.size());
        let copy = if shared == size { self.allocate(size) } else { self.allocate_zeroed(size) };
        if self.launcher.try_copy(source, &copy, 0, shared) {
            return Ok(copy);
        } else if self.most_on_host == usize::MAX {
            self.launcher.write(&copy, 0, &self.download(source, shared).wait()?);
        } else {
            self.tile(source, &Stack::single(copy.clone(), Dtype::U32, shared.div_ceil(size_of::<u32>())), 0..1);
        }
        Ok(copy)
    }

    fn flush(&self) -> Result<()> {
        self.launcher.flush()
    }

    fn hold(&self, stack: Stack) -> Tensor {
        if stack.len > self.most_on_host {
            return self.resident(stack);
        }
        let (dtype, len, bytes) = (stack.dtype, stack.len, self.download(&stack.buffer, stack.size()));
        Tensor::on_host(dtype, len, bytes.map(move |bytes| Values::from_bytes(dtype, len, bytes)), Some(stack.buffer))
    }

    fn assemble(&self, dtype: Dtype, len: usize, parts: &mut dyn Iterator<Item = Result<Values>>) -> Result<Tensor> {
        if len <= self.most_on_host {
            return Tensor::joined(dtype, len, parts);
        }
        let (stack, mut offset) = (self.allocate_stack(dtype, len, len, 1), 0);
        for part in parts {
            let part = part?;
            self.launcher.write(&stack.buffer, offset, part.bytes());
            offset += part.bytes().len();
        }
        Ok(self.resident(stack))
    }

    fn buffer(&self, tensor: &Tensor) -> Result<Buffer> {
        tensor.buffer(|values| self.upload(values.bytes()))
    }

    fn cotangent(&self, dtype: Dtype, len: usize, mix: &[Ingredient]) -> Tensor {
        if len <= self.most_on_host {
            return twins::cotangent(dtype, len, mix).into();
        } else if mix.is_empty() {
            return self.resident(Stack::single(self.allocate_zeroed(dtype.padded_size(len)), dtype, len));
        }
        let (stack, threads) = (self.allocate_stack(dtype, len, len, 1), team(1, len));
        let mix = [0, 1].map(|at| mix.get(at).copied().unwrap_or_else(Zeroable::zeroed));
        let params = params::Cotangent { len: len as u32, threads: threads as u32, mix };
        self.run(Kernel::Cotangent(Cells::of(dtype, len)), params, &[&stack.buffer], threads);
        self.resident(stack)
    }

    fn filled(&self, dtype: Dtype, len: usize, word: u32) -> Buffer {
        if len <= self.most_on_host {
            return self.upload(Values::filled(dtype, len, word).bytes());
        }
        let stack = self.allocate_stack(dtype, len, len, 1);
        self.fill(&stack, word);
        stack.buffer
    }

    fn fill(&self, stack: &Stack, word: u32) {
        if word != 0 || !self.launcher.try_clear(&stack.buffer, stack.size()) {
            let threads = team(1, stack.len);
            let params = params::Fill { len: stack.len as u32, threads: threads as u32, word };
            self.run(Kernel::Fill(Cells::of(stack.dtype, stack.len)), params, &[&stack.buffer], threads);
        }
    }

    fn tile(&self, source: &Buffer, stack: &Stack, replicas: Range<usize>) {
        let (size, stride) = (stack.len * stack.dtype.size(), stack.stride * stack.dtype.size());
        let is_plain =
            size.is_multiple_of(4) && stride.is_multiple_of(4) && (size >= WORTH_A_COPY || replicas.len() == 1);
        if is_plain
            && replicas.clone().all(|replica| self.launcher.try_copy(source, &stack.buffer, replica * stride, size))
        {
            return;
        }

        // A copy does not care what a word holds, and a double is two of them.
        let words = (stack.dtype.size() / 4).max(1);
        let threads = team(1, stack.stride * words * replicas.len());
        let params = params::Tile {
            len: (stack.len * words) as u32,
            stride: (stack.stride * words) as u32,
            first: replicas.start as u32,
            count: replicas.len() as u32,
            threads: threads as u32,
        };
        self.run(Kernel::Tile(stack.dtype.into()), params, &[source, &stack.buffer], threads);
    }

    #[cfg(feature = "burn")]
    fn gather(&self, sources: &[&Buffer], stack: &Stack, first: usize) {
        let [len, stride] = [stack.len, stack.stride].map(|count| stack.dtype.padded_size(count) / 4);
        let threads = team(1, len);
        let params = params::Tile {
            len: len as u32,
            stride: stride as u32,
            first: first as u32,
            count: sources.len() as u32,
            threads: threads as u32,
        };
        let bound = sources.iter().copied().cycle().take(crate::engine::executor::GATHERED_AT_ONCE);
        self.run(Kernel::Gather, params, &[&stack.buffer].into_iter().chain(bound).collect::<Vec<_>>(), threads);
    }

    fn perturb(&self, set: &ProbeSet, input: &Sides, _undo: bool) {
        let team = team(set.probes.len(), set.longest());
        let params = params::Perturb {
            probe_count: set.probes.len() as u32,
            threads_per_probe: team as u32,
            stride: input.plus.stride as u32,
            order: (&set.lanes.input).into(),
        };
        let kernel = Kernel::Perturb { codec: input.plus.dtype.into(), flat: set.lanes.input.digits.is_empty() };
        let buffers = [&set.uploaded, input.base, &input.plus.buffer, &input.minus.buffer];
        self.run(kernel, params, &buffers, set.probes.len() * team);
    }

    fn raise_noise(&self, [near, far]: [Replica; 2], noise: &Buffer, capped: bool) {
        let Stack { dtype, len, .. } = *near.sides.plus;
        let threads = team(1, len);
        let params = params::Noise {
            len: len as u32,
            threads: threads as u32,
            near_start: near.start() as u32,
            far_start: far.start() as u32,
            capped: capped.into(),
            epsilon: dtype.epsilon() as f32,
            smallest_gap: dtype.smallest_gap() as f32,
        };
        let (near, far) = (near.sides, far.sides);
        let buffers = [near.base, &near.plus.buffer, &near.minus.buffer, noise, &far.plus.buffer, &far.minus.buffer];
        self.run(Kernel::Noise(dtype.into()), params, &buffers, threads);
    }

    fn reduce(&self, set: &ProbeSet, terms: &[Term]) -> Records {
        self.weigh(set, |output, params, records, threads| {
            let (Term { sides: Sides { base, plus, minus }, noise, recipe, table }, order) =
                (&terms[output], &set.lanes.outputs[output]);
            let is_aligned = order.lane_size.is_multiple_of(4) && plus.stride.is_multiple_of(4);
            let walk = match order.digits[..] {
                [] if is_aligned && plus.dtype.size() == 4 => Walk::Vectors,
                [] => Walk::Flat,
                _ => Walk::Digits,
            };
            let kernel = Kernel::Reduce { codec: plus.dtype.into(), walk, accumulator: self.accumulator };
            // Without a table any buffer of 16 bytes will do, since it is not read.
            let buffers =
                [base, &plus.buffer, &minus.buffer, noise, &set.uploaded, table.unwrap_or(&set.uploaded), records];
            let params = params::Reduce {
                epsilon: plus.dtype.epsilon() as f32,
                smallest_gap: plus.dtype.smallest_gap() as f32,
                ..params
            };
            self.run(kernel, params.of(plus.stride, 0, *recipe, table.is_some()), &buffers, threads);
        })
    }

    fn seed(&self, set: &ProbeSet, x: &Stack, shadows: &Shadow) {
        let team = team(set.probes.len(), set.longest());
        let params = params::Seed {
            probe_count: set.probes.len() as u32,
            threads_per_probe: team as u32,
            stride: shadows.pool.stride as u32,
            start: shadows.start as u32,

            order: (&set.lanes.input).into(),
        };
        let kernel = Kernel::Seed { codec: x.dtype.into(), flat: set.lanes.input.digits.is_empty() };
        self.run(kernel, params, &[&set.uploaded, &x.buffer, &shadows.pool.buffer], set.probes.len() * team);
    }

    fn project(&self, set: &ProbeSet, terms: &[Projection]) -> Records {
        self.weigh(set, |output, params, records, threads| {
            let Projection { shadow: Shadow { pool, start }, recipe, table } = &terms[output];
            let kernel =
                Kernel::Project { flat: set.lanes.outputs[output].digits.is_empty(), accumulator: self.accumulator };
            let buffers = [&pool.buffer, &set.uploaded, table.unwrap_or(&set.uploaded), records];
            self.run(kernel, params.of(pool.stride, *start, *recipe, table.is_some()), &buffers, threads);
        })
    }

    fn sums(&self, records: &Records) -> Ticket<Vec<Sums>> {
        self.read(&records.buffer, records.count, Record::sums)
    }

    fn screen(
        &self,
        Groups { set, x, gradients, rungs }: Groups,
        screening: &Screening,
        earlier: Option<Records>,
    ) -> Records {
        let count = set.probes.len();
        let motion = Motion::Realized;
        let predictions = self.predict(x, gradients, &set.lanes.input, (&set.uploaded, count), motion);
        let results =
            earlier.map_or_else(|| self.allocate_zeroed(count * size_of::<ResultRecord>()), |earlier| earlier.buffer);
        let [near, middle, far] = [0, 1, 2].map(|at| &rungs[at.min(rungs.len() - 1)].buffer);
        let buffers = [&set.uploaded, near, middle, far, &predictions, &results];
        self.run(Kernel::Screen, params::Screen::new(screening, count), &buffers, count);
        Records { buffer: results, count }
    }

    fn group_results(&self, records: &Records) -> Ticket<Vec<GroupResult>> {
        self.read(&records.buffer, records.count, ResultRecord::result)
    }

    fn compare(&self, Pair { subject, reference }: &Pair) -> Ticket<Comparison> {
        let (record, len) = (self.launcher.allocate_zeroed(size_of::<ComparisonRecord>()), subject.len);
        let threads = len.div_ceil(ELEMENTS_PER_THREAD);
        let params = params::Compare { len: len as u32, threads: threads as u32, poison: POISON };
        self.run(
            Kernel::Compare(Cells::of(subject.dtype, len)),
            params,
            &[&subject.buffer, reference, &record],
            threads,
        );
        self.read(&record, 1, move |record: &ComparisonRecord| record.comparison(len)).map(|read| read[0])
    }
}
