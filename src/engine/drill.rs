//! Runs of all of an op's passes under unusual conditions, which only an op whose code we hold can make.

use super::tensor::Tensor;
use crate::error::Result;
use crate::report::{Finding, Location};

/// Where values come from that nothing defines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// A read out of bounds.
    Read { pass: usize, site: usize },
    /// The unwritten elements of this buffer.
    Blank(usize),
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
pub(crate) enum Drill {
    /// Looks for everything. From then on, the sites that it has sighted are left out.
    Watch,
    /// Runs backward alone, for the statements that it reaches.
    Reach,
    /// Each workgroup does the work of the one opposite in the grid.
    Reversed,
    /// One source gives `value` and the others zero, or all give it.
    StandIn { only: Option<Source>, value: StandIn },
    /// The pair of this number is one buffer.
    Aliased(usize),
}

/// Something that an instrumented pass did.
pub(crate) struct Sighting {
    /// As if it were a fault, unless it is sure to be harmless.
    pub finding: Finding,
    /// What it read, if it is a fault only where that reaches a result.
    pub source: Option<Source>,
    pub is_forward: bool,
}

pub(crate) struct Drilled {
    pub outputs: Vec<Tensor>,
    pub gradients: Vec<Tensor>,
    pub sightings: Vec<Sighting>,
    /// Why some passes or some elements were not watched.
    pub gaps: Vec<String>,
    /// Whether the order of workgroups could matter although no race was seen.
    pub may_depend_on_order: bool,
}

pub(crate) trait Drills {
    /// At the loaded point.
    fn drill(&mut self, drill: Drill, cotangents: &[Tensor]) -> Result<Drilled>;
    /// Whether other inputs may lead a pass to other indices, and not only to other branches.
    fn indexes_by_value(&self) -> bool;
    /// The names of the buffers that the caller may join.
    fn aliases(&self) -> Vec<[String; 2]>;
    /// The lines of backward with a statement that no drill has reached, ascending.
    fn unreached(&self) -> Vec<Location>;
}
