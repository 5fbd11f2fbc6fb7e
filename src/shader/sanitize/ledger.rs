//! Lays out the ledger for one run, and reads what happened from it. Mirrors `shaders/sanitizer.wgsl`.

use super::memory::{Home, Memory};
use super::watcher::MOST_MEMORIES;
use super::{Chart, Watch};

const ORDER_WORDS: usize = 8;
const REGION_WORDS: usize = 7;
const HEADER_WORDS: usize = ORDER_WORDS + MOST_MEMORIES * REGION_WORDS;
const RECORD_WORDS: usize = 6;
/// The histories of one pass take at most 64 MiB, which every adapter can bind.
const HISTORY_WORDS: usize = 1 << 24;
/// Workgroups mostly do the same with their own memory, so a few at each end stand for all.
const MOST_WORKGROUPS: usize = 256;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Orders {
    pub looks_for_races: bool,
    pub is_reversed: bool,
    /// The one site whose reads out of bounds give `stand_in`, while the others' give zero.
    pub stand_in_site: Option<usize>,
    /// The bits for floats, and the value for integers.
    pub stand_in: [u32; 2],
    /// Whether they give the last element in place of `stand_in`.
    pub clamps: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Invocation {
    pub workgroup: u32,
    pub index: u32,
}

/// What happened at a site.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Event {
    /// With an index and a length, if it is about one and some invocation kept it.
    Flagged(Option<[u32; 2]>),
    Race {
        is_harmful: bool,
        offset: usize,
        own: Invocation,
        other: Invocation,
        other_site: Option<usize>,
    },
}

#[derive(Clone, Copy)]
struct Region {
    units: usize,
    kept: usize,
    epoch_shift: u32,
}

pub(crate) struct Ledger<'a> {
    chart: &'a Chart,
    regions: Vec<Region>,
    /// What it starts with, before zeros.
    pub header: Vec<u32>,
    pub bytes: usize,
}

fn bits_for(value: usize) -> u32 {
    usize::BITS - value.leading_zeros()
}

impl Chart {
    fn first_record(&self) -> usize {
        self.sites.len() / 32 + 1
    }

    fn first_history(&self) -> usize {
        self.first_record() + 2 * (self.sites.len() + 1) * RECORD_WORDS
    }

    fn local_bits(&self) -> u32 {
        bits_for(self.workgroup_size as usize - 1)
    }
}

impl<'a> Ledger<'a> {
    /// `size_of` gives the bytes of a buffer.
    pub fn new(chart: &'a Chart, orders: Orders, workgroups: usize, size_of: impl Fn(usize) -> usize) -> Self {
        let ([float, integer], site) = (orders.stand_in, orders.stand_in_site.map_or(0, |site| site as u32 + 1));
        let mut header = vec![
            orders.is_reversed.into(),
            site,
            float,
            integer,
            0,
            chart.first_record() as u32,
            chart.local_bits(),
            orders.clamps.into(),
        ];
        let (mut regions, mut end) = (Vec::new(), chart.first_history());
        for &Memory { home, granule, is_read, .. } in &chart.memories {
            let (units, slots_per_unit, most, stamped_workgroups) = match home {
                Home::Buffer(buffer) => (size_of(buffer).div_ceil(granule as usize), 1, usize::MAX, workgroups),
                Home::Workgroup { bytes, .. } => (workgroups, bytes.div_ceil(granule) as usize, MOST_WORKGROUPS, 1),
            };
            let epoch_shift = 1 + chart.local_bits() + bits_for(stamped_workgroups);
            let words_per_slot = if is_read { 10 } else { 4 };
            let fitting = most.min(HISTORY_WORDS / chart.memories.len() / (slots_per_unit * words_per_slot));
            let room = if orders.looks_for_races && epoch_shift < u32::BITS { fitting.min(units) } else { 0 };
            let (kept, is_local) = (if room == units { units } else { room / 2 }, !matches!(home, Home::Buffer(_)));
            header.extend([end, units, kept, slots_per_unit, words_per_slot, is_local.into()].map(|word| word as u32));
            header.push(epoch_shift);
            regions.push(Region { units, kept, epoch_shift });
            end += room * slots_per_unit * words_per_slot;
        }
        Self { chart, regions, header, bytes: 4 * (HEADER_WORDS + end).next_multiple_of(2) }
    }

    /// The leading bytes, which hold all that the run reports.
    pub fn reported_bytes(&self) -> usize {
        4 * (HEADER_WORDS + self.chart.first_history())
    }

    /// Each memory that has a history only at its ends: a site that touches it, and which parts have one.
    pub fn sampled(&self) -> impl Iterator<Item = (usize, String)> {
        let partial = self.regions.iter().enumerate().filter(|(_, region)| region.kept < region.units);
        partial.filter_map(|(number, region)| {
            let touches = |watch| matches!(watch, Watch::Access { memory, .. } if memory == number);
            let site = self.chart.sites.iter().position(|site| touches(site.watch))?;
            let Memory { home, granule, .. } = self.chart.memories[number];
            let (unit, size) =
                if matches!(home, Home::Buffer(_)) { ("bytes", granule as usize) } else { ("workgroups", 1) };
            Some((site, format!("the first and the last {} of its {} {unit}", region.kept * size, region.units * size)))
        })
    }

    /// Each site at which something happened. `None` if the pass never ran.
    pub fn events(&self, reported: &[u8]) -> Option<Vec<(usize, Event)>> {
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(&reported[4 * HEADER_WORDS..]);
        let is_raised = |flag: usize| words[flag / 32] >> (flag % 32) & 1 == 1;
        let (records, _) = words[self.chart.first_record()..].as_chunks::<RECORD_WORDS>();
        let event = |site: usize| {
            let kept = [1, 0].into_iter().map(|grave| (grave == 1, records[2 * (site + 1) + grave]));
            let record = kept.into_iter().find(|(_, record)| record[0] != 0);
            let Watch::Access { memory, .. } = self.chart.sites[site].watch else {
                return is_raised(site + 1).then(|| Event::Flagged(record.map(|(_, record)| [record[2], record[3]])));
            };
            let (is_harmful, [_, workgroup, slot, own, other, other_site]) = record?;
            let [own, other] = [own, other].map(|stamp| self.invocation(memory, stamp, workgroup));
            let offset = slot as usize * self.chart.memories[memory].granule as usize;
            Some(Event::Race { is_harmful, offset, own, other, other_site: (other_site as usize).checked_sub(1) })
        };
        is_raised(0).then(|| (0..self.chart.sites.len()).filter_map(|site| Some((site, event(site)?))).collect())
    }

    /// A stamp in workgroup memory leaves out the workgroup, which is that of whoever met it.
    fn invocation(&self, memory: usize, stamp: u32, own_workgroup: u32) -> Invocation {
        let (who, bits) = ((stamp & ((1 << self.regions[memory].epoch_shift) - 1)) >> 1, self.chart.local_bits());
        let is_stamped = matches!(self.chart.memories[memory].home, Home::Buffer(_));
        let workgroup = if is_stamped { (who >> bits).saturating_sub(1) } else { own_workgroup };
        Invocation { workgroup, index: who & ((1 << bits) - 1) }
    }
}
