//! Runs of all of an op's passes under unusual conditions, which only an op whose code we hold can make.

use super::op::Point;
use super::tensor::Tensor;
use crate::error::Result;
use crate::report::{Finding, Location};

/// Where values come from that nothing defines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    /// A read out of bounds, a variable without a first value, or a call with an undefined result.
    Site { pass: usize, site: usize },
    /// The unwritten elements of this buffer.
    Blank(usize),
}

/// The sources from `first` to `last`, both included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sources {
    pub first: Source,
    pub last: Source,
}

impl Sources {
    pub const ALL: Self = Self { first: Source::Site { pass: 0, site: 0 }, last: Source::Blank(usize::MAX) };

    pub fn contains(self, source: Source) -> bool {
        (self.first..=self.last).contains(&source)
    }

    /// The first and the last of a pass's sites that it holds.
    pub fn sites_of(self, pass: usize) -> Option<[usize; 2]> {
        let [first, last] = [0, usize::MAX].map(|site| Source::Site { pass, site });
        match (first.max(self.first), last.min(self.last)) {
            (first @ Source::Site { site: from, .. }, last @ Source::Site { site: to, .. }) if first <= last => {
                Some([from, to])
            }
            _ => None,
        }
    }
}

/// What stands in for undefined values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StandIn {
    /// The bits of a float, and the value of an integer.
    Fixed([u32; 2]),
    /// What a device might really give: the last element for a stray read, and ordinary numbers that all differ.
    Likely,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Looks for everything. From then on, the sites that it has reported are left out.
    Watch,
    /// Each workgroup does the work of the one opposite in the grid.
    Reversed,
    /// These sources give `value`, and the others zero.
    StandIn { sources: Sources, value: StandIn },
    /// The pair of this number is one buffer.
    Aliased(usize),
    /// The passes as all other runs have them.
    Native,
    /// Without instruments, and with emulated subgroups of this many lanes.
    SubgroupSize(u32),
}

/// Something that an instrumented pass did.
pub(crate) struct MemoryEvent {
    /// As if it were a fault, unless it is sure to be harmless.
    pub finding: Finding,
    /// What it read, if it is a fault only where that reaches a result.
    pub source: Option<Source>,
}

/// The number of an instrumented pass, and the words that it reports.
pub(crate) type Log = (usize, Tensor);

/// A run that the device may not have made yet.
pub(crate) struct Queued {
    pub mode: Mode,
    pub outputs: Vec<Tensor>,
    pub gradients: Vec<Tensor>,
    pub logs: Vec<Log>,
    /// Whether the order of workgroups could matter although no race is seen.
    pub may_depend_on_order: bool,
    /// Whether no run in this mode was queued before it.
    pub is_first: bool,
}

pub(crate) struct Observed {
    pub outputs: Vec<Tensor>,
    pub gradients: Vec<Tensor>,
    pub events: Vec<MemoryEvent>,
    /// Why some passes or some elements were not watched.
    pub gaps: Vec<Finding>,
}

pub(crate) trait Instruments {
    /// Queues a run.
    fn start(&self, point: &Point, mode: Mode, cotangents: &[Tensor]) -> Result<Queued>;
    /// What it showed. It waits for the run.
    fn read(&self, run: Queued) -> Result<Observed>;
    /// Whether other inputs may lead a pass to other indices, and not only to other branches.
    fn indexes_by_value(&self) -> bool;
    /// The further sizes that the op must be right at. None if it does not use subgroups.
    fn subgroup_sizes(&self) -> Vec<u32>;
    /// Whether the instruments are in naga's reading of a shader that otherwise runs untranslated.
    fn is_translated(&self) -> bool;
    /// The names of the buffers that the caller may join.
    fn aliases(&self) -> Vec<[String; 2]>;
    /// The lines of backward with a statement that no run has reached, ascending.
    fn unreached(&self) -> Vec<Location>;
}
