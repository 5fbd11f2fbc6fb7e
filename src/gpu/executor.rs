//! The executor that runs our shaders, whoever launches them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::kernel::{Kernel, WORKGROUP, Walk, grid};
use super::params::{self, CensusRecord, Record};
use crate::engine::executor::{Batch, Executor, Meter, Pair, Projection, Replica, Shadow, Sides, Stack, Term};
use crate::error::{Error, Result};
use crate::host::batch::{Census, Sums};
use crate::host::values::POISON;
use crate::spec::settings::Accumulator;

/// The most elements that one thread loops over. lavapipe silently ends loops at 65,535 rounds.
const ELEMENTS_PER_THREAD: usize = 256;
/// Threads enough to keep a device busy, where there is work for that many.
const BUSY_THREADS: usize = 1024;
/// The most records that one thread adds up.
const FOLD_RUN: usize = 256;

/// Gets buffers and dispatches to a device: wgpu itself, or CubeCL.
pub(crate) trait Launcher {
    type Buffer: Clone;

    fn meter(&self) -> &Meter;
    fn largest_buffer(&self) -> usize;
    fn has_subgroups(&self) -> bool;
    fn upload(&self, bytes: &[u8]) -> Self::Buffer;
    fn allocate(&self, size: usize) -> Self::Buffer;
    /// Zero-filled.
    fn allocate_zeroed(&self, size: usize) -> Self::Buffer;
    fn download(&self, buffers: &[(&Self::Buffer, usize)]) -> Result<Vec<Vec<u8>>>;
    fn flush(&self) -> Result<()>;
    fn launch(&self, kernel: Kernel, bindings: &[&Self::Buffer], workgroups: [u32; 3]);
}

pub(crate) struct DeviceExecutor<L> {
    pub launcher: L,
    pub accumulator: Accumulator,
}

/// How many threads share each of `jobs` jobs of up to `len` elements. A power of two.
fn team(jobs: usize, len: usize) -> usize {
    len.div_ceil(ELEMENTS_PER_THREAD).max((BUSY_THREADS / jobs).min(len / 16)).next_power_of_two()
}

fn unwritten() -> Error {
    Error::device("a gradprobe shader left its results unwritten: the launch failed or the device was reset")
}

impl<L: Launcher> DeviceExecutor<L> {
    fn run(&self, kernel: Kernel, params: impl Pod, buffers: &[&L::Buffer], threads: usize) {
        let params = self.launcher.upload(bytemuck::bytes_of(&params));
        self.launcher.launch(kernel, &[&[&params], buffers].concat(), grid(threads));
    }

    fn records(&self, count: usize) -> L::Buffer {
        self.launcher.allocate_zeroed(count * size_of::<Record>())
    }

    /// Lets `launch` reduce each output into records with so many threads, and folds those.
    fn weigh(
        &self,
        batch: &Batch<L::Buffer>,
        launch: impl Fn(usize, params::Reduce, &L::Buffer, usize),
    ) -> (L::Buffer, usize) {
        let Batch { lanes, probes, .. } = batch;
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
        (self.fold(records, probes.len(), per_probe), probes.len())
    }

    /// Adds up each probe's `per_probe` records.
    fn fold(&self, mut records: L::Buffer, probes: usize, mut per_probe: usize) -> L::Buffer {
        while per_probe > 1 {
            let run = if per_probe <= FOLD_RUN { per_probe } else { FOLD_RUN.min(1 << per_probe.trailing_zeros()) };
            let run = if run == 1 { per_probe } else { run };
            per_probe /= run;
            let count = probes * per_probe;
            let parts = std::mem::replace(&mut records, self.records(count));
            let params = params::Fold { count: count as u32, run: run as u32, zero: 0 };
            // A subgroup pays where a few long runs would leave most of the device idle.
            let by_subgroup = self.launcher.has_subgroups() && run >= WORKGROUP && count < BUSY_THREADS;
            let threads = if by_subgroup { count * WORKGROUP } else { count };
            self.run(Kernel::Fold { accumulator: self.accumulator, by_subgroup }, params, &[&parts, &records], threads);
        }
        records
    }
}

impl<L: Launcher> Executor for DeviceExecutor<L> {
    type Buffer = L::Buffer;
    type Pending = (L::Buffer, usize);
    const NAME: &str = "device";

    fn meter(&self) -> &Meter {
        self.launcher.meter()
    }

    fn largest_buffer(&self) -> usize {
        self.launcher.largest_buffer()
    }

    fn upload(&self, bytes: &[u8]) -> L::Buffer {
        self.launcher.upload(bytes)
    }

    fn allocate(&self, size: usize) -> L::Buffer {
        self.launcher.allocate(size)
    }

    fn allocate_zeroed(&self, size: usize) -> L::Buffer {
        self.launcher.allocate_zeroed(size)
    }

    fn download(&self, buffers: &[(&L::Buffer, usize)]) -> Result<Vec<Vec<u8>>> {
        self.launcher.download(buffers)
    }

    fn flush(&self) -> Result<()> {
        self.launcher.flush()
    }

    fn tile(&self, source: &L::Buffer, stack: &Stack<L::Buffer>, replicas: Range<usize>) {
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
    fn gather(&self, sources: &[&L::Buffer], stack: &Stack<L::Buffer>, first: usize) {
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

    fn perturb(&self, batch: &Batch<L::Buffer>, input: &Sides<L::Buffer>, _undo: bool) {
        let team = team(batch.probes.len(), batch.longest());
        let params = params::Perturb {
            probe_count: batch.probes.len() as u32,
            threads_per_probe: team as u32,
            stride: input.plus.stride as u32,
            order: (&batch.lanes.input).into(),
        };
        let kernel = Kernel::Perturb { codec: input.plus.dtype.into(), flat: batch.lanes.input.digits.is_empty() };
        let buffers = [&batch.uploaded, input.base, &input.plus.buffer, &input.minus.buffer];
        self.run(kernel, params, &buffers, batch.probes.len() * team);
    }

    fn raise_noise(&self, [near, far]: [Replica<L::Buffer>; 2], noise: &L::Buffer, capped: bool) {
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

    fn reduce(&self, batch: &Batch<L::Buffer>, terms: &[Term<L::Buffer>]) -> Self::Pending {
        self.weigh(batch, |output, params, records, threads| {
            let (Term { sides: Sides { base, plus, minus }, noise, recipe, table }, order) =
                (&terms[output], &batch.lanes.outputs[output]);
            let is_aligned = order.lane_size.is_multiple_of(4) && plus.stride.is_multiple_of(4);
            let walk = match order.digits[..] {
                [] if is_aligned && plus.dtype.size() == 4 => Walk::Vectors,
                [] => Walk::Flat,
                _ => Walk::Digits,
            };
            let kernel = Kernel::Reduce { codec: plus.dtype.into(), walk, accumulator: self.accumulator };
            // Without a table any buffer of 16 bytes will do, since it is not read.
            let buffers =
                [base, &plus.buffer, &minus.buffer, noise, &batch.uploaded, table.unwrap_or(&batch.uploaded), records];
            self.run(kernel, params.of(plus.stride, 0, *recipe, table.is_some()), &buffers, threads);
        })
    }

    fn seed(&self, batch: &Batch<L::Buffer>, x: &Stack<L::Buffer>, shadows: &Shadow<L::Buffer>, undo: bool) {
        let team = team(batch.probes.len(), batch.longest());
        let params = params::Seed {
            probe_count: batch.probes.len() as u32,
            threads_per_probe: team as u32,
            stride: shadows.pool.stride as u32,
            start: shadows.start as u32,
            undo: undo.into(),
            order: (&batch.lanes.input).into(),
        };
        let kernel = Kernel::Seed { codec: x.dtype.into(), flat: batch.lanes.input.digits.is_empty() };
        self.run(kernel, params, &[&batch.uploaded, &x.buffer, &shadows.pool.buffer], batch.probes.len() * team);
    }

    fn project(&self, batch: &Batch<L::Buffer>, terms: &[Projection<L::Buffer>]) -> Self::Pending {
        self.weigh(batch, |output, params, records, threads| {
            let Projection { shadow: Shadow { pool, start }, recipe, table } = &terms[output];
            let kernel =
                Kernel::Project { flat: batch.lanes.outputs[output].digits.is_empty(), accumulator: self.accumulator };
            let buffers = [&pool.buffer, &batch.uploaded, table.unwrap_or(&batch.uploaded), records];
            self.run(kernel, params.of(pool.stride, *start, *recipe, table.is_some()), &buffers, threads);
        })
    }

    fn collect(&self, pending: Vec<Self::Pending>) -> Result<Vec<Vec<Sums>>> {
        let buffers: Vec<_> = pending.iter().map(|(buffer, count)| (buffer, count * size_of::<Record>())).collect();
        let sums = |record| bytemuck::pod_read_unaligned::<Record>(record).sums().ok_or_else(unwritten);
        self.download(&buffers)?.iter().map(|bytes| bytes.chunks(size_of::<Record>()).map(sums).collect()).collect()
    }

    fn census(&self, pairs: &[Pair<L::Buffer>]) -> Result<Vec<Census>> {
        let launch = |Pair { subject, reference }: &Pair<L::Buffer>| {
            let record = self.launcher.allocate_zeroed(size_of::<CensusRecord>());
            let threads = subject.len.div_ceil(ELEMENTS_PER_THREAD);
            let params = params::CensusParams { len: subject.len as u32, threads: threads as u32, poison: POISON };
            self.run(Kernel::Census(subject.dtype.into()), params, &[&subject.buffer, reference, &record], threads);
            record
        };
        let records: Vec<_> = pairs.iter().map(launch).collect();
        let buffers: Vec<_> = records.iter().map(|record| (record, size_of::<CensusRecord>())).collect();
        let census = |(bytes, pair): (&Vec<u8>, &Pair<_>)| {
            bytemuck::pod_read_unaligned::<CensusRecord>(bytes).census(pair.subject.len).ok_or_else(unwritten)
        };
        self.download(&buffers)?.iter().zip(pairs).map(census).collect()
    }
}
