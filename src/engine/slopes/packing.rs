//! Cuts probes into batches that fit the device, and puts their sums back in order.

use crate::engine::executor::{Executor, Records};
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::host::batch::{Probe, Sums, pack};
use crate::host::lanes::Lanes;

/// Probes that are packed into as few replicas as their lanes allow.
pub(crate) struct Packing {
    packed: Vec<Probe>,
    order: Vec<usize>,
}

/// Probes that share their forwards, with their numbers among all.
pub(crate) type Numbered = (Vec<usize>, Vec<Probe>);

impl Packing {
    pub fn new(lanes: &Lanes, probes: &[Probe]) -> Self {
        let mut packed = probes.to_vec();
        Self { order: pack(lanes, &mut packed), packed }
    }

    pub fn replicas(&self) -> usize {
        self.order.last().map_or(0, |&last| self.packed[last].replica as usize + 1)
    }

    /// Each has at most `capacity` replicas.
    pub fn batches(&self, capacity: usize) -> Vec<Numbered> {
        let (packed, capacity) = (&self.packed, capacity as u32);
        let batch = |numbers: &[usize]| {
            (
                numbers.to_vec(),
                numbers.iter().map(|&at| Probe { replica: packed[at].replica % capacity, ..packed[at] }).collect(),
            )
        };
        self.order.chunk_by(|&a, &b| packed[a].replica / capacity == packed[b].replica / capacity).map(batch).collect()
    }
}

/// Each probe's sums under each quad, from the `records` of each batch under each quad.
pub(crate) fn in_order(
    executor: &dyn Executor,
    batches: Vec<Numbered>,
    records: &[Records],
    quads: usize,
) -> Ticket<Vec<Sums>> {
    ticket::all(records.iter().map(|records| executor.sums(records))).map(move |collected| {
        let mut sums = vec![Sums::default(); batches.iter().map(|(numbers, _)| numbers.len() * quads).sum()];
        for (at, collected) in collected.into_iter().enumerate() {
            for (&probe, value) in batches[at / quads].0.iter().zip(collected) {
                sums[probe * quads + at % quads] = value;
            }
        }
        sums
    })
}
