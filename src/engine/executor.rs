//! Where probes are made and reduced: on a device, or on the host.

use std::any::Any;
use std::ops::Range;
use std::rc::Rc;

use super::meter::Meter;
use super::tensor::Tensor;
use super::ticket::Ticket;
use crate::error::Result;
use crate::host::batch::{Comparison, Probe, Sums};
use crate::host::dtype::Dtype;
use crate::host::lanes::Lanes;
use crate::host::screening::{GroupResult, Screening};
use crate::host::values::Values;
use crate::host::weights::{Ingredient, Recipe};

/// The most sources of one [`Executor::gather`].
#[cfg(feature = "burn")]
pub(crate) const GATHERED_AT_ONCE: usize = 6;

/// Memory of whichever executor made it. Clones share it.
#[derive(Clone)]
pub(crate) struct Buffer {
    own: Rc<dyn Any>,
    size: usize,
}

impl Buffer {
    pub fn new(own: impl Any, size: usize) -> Self {
        Self { own: Rc::new(own), size }
    }

    /// What its executor has put into it.
    pub fn own<T: Any>(&self) -> &T {
        self.own.downcast_ref().expect("a buffer goes only to the executor that made it")
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.own, &other.own)
    }
}

/// A record for each of so many probes, still where it was computed.
pub(crate) struct Records {
    pub buffer: Buffer,
    pub count: usize,
}

/// Replicas of a tensor of `len` elements, `stride` elements apart.
#[derive(Clone)]
pub(crate) struct Stack {
    pub buffer: Buffer,
    pub dtype: Dtype,
    pub len: usize,
    pub stride: usize,
}

impl Stack {
    pub fn single(buffer: Buffer, dtype: Dtype, len: usize) -> Self {
        Self { buffer, dtype, len, stride: len }
    }

    /// The bytes of one replica, in whole words.
    pub fn size(&self) -> usize {
        self.dtype.padded_size(self.len)
    }
}

/// A tensor as it is, moved up, and moved down.
pub(crate) struct Sides<'a> {
    pub base: &'a Buffer,
    pub plus: &'a Stack,
    pub minus: &'a Stack,
}

/// One replica of each side.
pub(crate) struct Replica<'a> {
    pub sides: Sides<'a>,
    pub number: usize,
}

impl Replica<'_> {
    pub fn start(&self) -> usize {
        self.number * self.sides.plus.stride
    }
}

/// Probes that share one perturbation, one forward a side and one reduction.
pub(crate) struct ProbeSet<'a> {
    pub lanes: &'a Lanes,
    pub probes: &'a [Probe],
    pub uploaded: Buffer,
}

impl ProbeSet<'_> {
    pub fn longest(&self) -> usize {
        self.probes.iter().map(|probe| probe.len as usize).max().unwrap_or(1)
    }
}

/// One tensor's tangents: f32 slots from `start` on, in each replica of a pool.
pub(crate) struct Shadow<'a> {
    pub pool: &'a Stack,
    pub start: usize,
}

/// One output's tangents under one quad of weights.
pub(crate) struct Projection<'a> {
    pub shadow: Shadow<'a>,
    pub recipe: Recipe,
    pub table: Option<&'a Buffer>,
}

/// One output's part in a reduction under one quad of weights.
pub(crate) struct Term<'a> {
    pub sides: Sides<'a>,
    pub noise: &'a Buffer,
    pub recipe: Recipe,
    pub table: Option<&'a Buffer>,
}

/// Groups whose sums are still where they were computed, with the gradients that should predict those.
pub(crate) struct Groups<'a> {
    pub set: &'a ProbeSet<'a>,
    pub x: &'a Stack,
    pub gradients: [&'a Stack; 4],
    pub rungs: Vec<&'a Records>,
}

/// Two buffers of the same tensor, to be compared where they are.
#[derive(Clone)]
pub(crate) struct Pair {
    pub subject: Stack,
    pub reference: Buffer,
}

/// All work joins the open batch, and results come as tickets.
pub(crate) trait Executor {
    fn is_host(&self) -> bool;

    fn meter(&self) -> &Meter;

    /// The most bytes that one buffer may hold.
    fn largest_buffer(&self) -> usize;

    fn upload(&self, bytes: &[u8]) -> Buffer;

    /// The contents are undefined.
    fn allocate(&self, size: usize) -> Buffer;

    fn allocate_zeroed(&self, size: usize) -> Buffer;

    /// A new buffer of `size` bytes: those of `source`, and then zeros.
    fn copy_of(&self, source: &Buffer, size: usize) -> Result<Buffer>;

    /// A buffer's leading bytes. Nothing that is queued later may write them.
    fn download(&self, buffer: &Buffer, size: usize) -> Ticket<Vec<u8>>;

    /// Starts the queued work, so that no single submission runs long.
    fn flush(&self) -> Result<()>;

    /// A tensor of what the buffer will hold. Nothing that is queued later may write it.
    fn hold(&self, stack: Stack) -> Tensor;

    /// A tensor from its parts in turn, so that the host need not hold all of them at once.
    fn assemble(&self, dtype: Dtype, len: usize, parts: &mut dyn Iterator<Item = Result<Values>>) -> Result<Tensor>;

    /// It must not be written.
    fn buffer(&self, tensor: &Tensor) -> Result<Buffer>;

    /// The sum of at most two ingredients.
    fn cotangent(&self, dtype: Dtype, len: usize, mix: &[Ingredient]) -> Tensor;

    /// A new buffer whose elements all have the bits of `word`, or of a half of it.
    fn filled(&self, dtype: Dtype, len: usize, word: u32) -> Buffer;

    fn fill(&self, stack: &Stack, word: u32);

    fn tile(&self, source: &Buffer, stack: &Stack, replicas: Range<usize>);

    /// Copies each source into a replica of its own, from `first` on. Replicas must start on whole words.
    #[cfg(feature = "burn")]
    fn gather(&self, sources: &[&Buffer], stack: &Stack, first: usize);

    fn perturb(&self, set: &ProbeSet, input: &Sides, undo: bool);

    /// `steps` are the outputs one step along a line, and two.
    fn raise_noise(&self, steps: [Replica; 2], noise: &Buffer, capped: bool);

    fn reduce(&self, set: &ProbeSet, outputs: &[Term]) -> Records;

    /// Writes the probes' directions at `x` into its shadows.
    fn seed(&self, set: &ProbeSet, x: &Stack, shadows: &Shadow);

    fn project(&self, set: &ProbeSet, outputs: &[Projection]) -> Records;

    /// What `reduce` or `project` has left.
    fn sums(&self, records: &Records) -> Ticket<Vec<Sums>>;

    /// Gives groups their results, or makes the `earlier` ones graver.
    fn screen(&self, groups: Groups, screening: &Screening, earlier: Option<Records>) -> Records;

    /// What `screen` has left.
    fn group_results(&self, records: &Records) -> Ticket<Vec<GroupResult>>;

    fn compare(&self, pair: &Pair) -> Ticket<Comparison>;

    fn probe_set<'a>(&self, lanes: &'a Lanes, probes: &'a [Probe]) -> ProbeSet<'a> {
        ProbeSet { lanes, probes, uploaded: self.upload(bytemuck::cast_slice(probes)) }
    }

    fn zeros(&self, dtype: Dtype, len: usize) -> Tensor {
        self.cotangent(dtype, len, &[])
    }

    fn stack_of(&self, tensor: &Tensor) -> Result<Stack> {
        Ok(Stack::single(self.buffer(tensor)?, tensor.dtype(), tensor.len()))
    }

    fn allocate_stack(&self, dtype: Dtype, len: usize, stride: usize, replicas: usize) -> Stack {
        Stack { buffer: self.allocate(dtype.padded_size(stride * replicas)), dtype, len, stride }
    }
}

impl Shadow<'_> {
    /// Writes the directions of probes, each in its own replica. One that moves in proportion does so to `scale`.
    pub fn seed(&self, executor: &dyn Executor, scale: &Tensor, lanes: &Lanes, probes: &[Probe]) -> Result<()> {
        if !probes.is_empty() {
            executor.seed(&executor.probe_set(lanes, probes), &executor.stack_of(scale)?, self);
        }
        Ok(())
    }
}
