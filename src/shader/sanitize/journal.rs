//! Lays out the journal for one run, and reads what happened from it. Mirrors `shaders/sanitizer.wgsl`.

use super::memory::{Home, Memory};
use super::watcher::MOST_MEMORIES;
use super::{Chart, Watch};
use crate::host::values::POISON;

const ORDER_WORDS: usize = 12;
const REGION_WORDS: usize = 12;
const RECORD_WORDS: usize = 6;
/// The histories of one pass take at most 64 MiB, which every adapter can bind.
const HISTORY_WORDS: usize = 1 << 24;
/// Each window is a run of all passes. Beyond so many, those that are run lie evenly over the memory.
const MOST_WINDOWS: usize = 8;
/// Enough for the steps of several reductions between two barriers of the workgroup.
const SUBGROUP_EPOCH_BITS: u32 = 6;
/// A slot's history is pairs of words: two for writers, and three for readers.
const WRITER_WORDS: usize = 4;
const READER_WORDS: usize = 6;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Orders {
    /// The part of the memory in which races are looked for, if any. It is below [`Journal::windows`].
    pub window: Option<usize>,
    /// Whether variables without a first value start as poison, and undefined results are the device's own.
    pub poisons: bool,
    pub is_reversed: bool,
    /// The first and the last site whose reads out of bounds give `stand_in`, while the others' give zero.
    pub stand_in_sites: [usize; 2],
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
    slots_per_unit: usize,
    words_per_slot: usize,
    epoch_shift: u32,
}

impl Region {
    fn new(chart: &Chart, memory: &Memory, workgroups: usize, size_of: impl Fn(usize) -> usize) -> Self {
        let words = WRITER_WORDS + if memory.is_read { READER_WORDS } else { 0 };
        let (units, slots_per_unit, words_per_slot) = match memory.home {
            Home::Buffer(buffer) => (size_of(buffer).div_ceil(memory.granule as usize), 1, words),
            Home::Workgroup { bytes, .. } => (workgroups, bytes.div_ceil(memory.granule) as usize, words),
            Home::Barriers(count) => (workgroups, count as usize, 1),
        };
        let epoch_shift = 1 + chart.local_bits() + bits_for(if memory.is_buffer() { workgroups } else { 1 });
        Self { units: if epoch_shift < u32::BITS { units } else { 0 }, slots_per_unit, words_per_slot, epoch_shift }
    }

    fn words(&self, units: usize) -> usize {
        units * self.slots_per_unit * self.words_per_slot
    }
}

pub(crate) struct Journal<'a> {
    chart: &'a Chart,
    regions: Vec<Region>,
    /// Into so many windows the memory must be cut, for each history to fit.
    parts: usize,
    pub setup: Vec<u32>,
    /// The journal starts as so many zeros.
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

impl<'a> Journal<'a> {
    /// `size_of` gives the bytes of a buffer.
    pub fn new(chart: &'a Chart, orders: Orders, workgroups: usize, size_of: impl Fn(usize) -> usize) -> Self {
        let [float, integer] = orders.stand_in;
        // The shader counts sites from one.
        let [first_site, last_site] = orders.stand_in_sites.map(|site| site.min(chart.sites.len()) as u32 + 1);
        let (first_record, poison) = (chart.first_record() as u32, if orders.poisons { POISON } else { 0 });
        let mut setup = vec![
            orders.is_reversed.into(),
            first_site,
            float,
            integer,
            0,
            first_record,
            chart.local_bits(),
            orders.clamps.into(),
            poison,
            last_site,
        ];
        let regions: Vec<_> =
            chart.memories.iter().map(|memory| Region::new(chart, memory, workgroups, &size_of)).collect();
        let parts =
            regions.iter().map(|region| region.words(region.units)).sum::<usize>().div_ceil(HISTORY_WORDS).max(1);
        let windows = parts.min(MOST_WINDOWS);
        let part =
            orders.window.filter(|&window| window < windows).map(|window| window * (parts - 1) / (windows - 1).max(1));
        let mut end = chart.first_history();
        for (number, (memory, region)) in chart.memories.iter().zip(&regions).enumerate() {
            let units = part.map_or(0, |_| region.units.div_ceil(parts));
            let (first, is_local) = (part.unwrap_or(0) * units, !memory.is_buffer());
            let spare_bits = u32::BITS.saturating_sub(region.epoch_shift);
            setup.resize(ORDER_WORDS + number * REGION_WORDS, 0);
            setup.extend(
                [end, units, first, region.slots_per_unit, region.words_per_slot, is_local.into()]
                    .map(|word| word as u32),
            );
            setup.extend([
                region.epoch_shift,
                if chart.has_subgroup_barriers { SUBGROUP_EPOCH_BITS.min(spare_bits / 2) } else { 0 },
            ]);
            end += region.words(units);
        }
        setup.resize(ORDER_WORDS + MOST_MEMORIES * REGION_WORDS, 0);
        Self { chart, regions, parts, setup, bytes: 4 * end.next_multiple_of(2) }
    }

    /// The runs that it takes to look for races everywhere, or in as much as is looked at.
    pub fn windows(&self) -> usize {
        self.parts.min(MOST_WINDOWS)
    }

    /// The leading bytes, which hold all that the run reports.
    pub fn reported_bytes(&self) -> usize {
        4 * self.chart.first_history()
    }

    /// Where races are looked for, if not everywhere.
    pub fn sampled(&self) -> Option<String> {
        if self.regions.iter().any(|region| region.epoch_shift >= u32::BITS) {
            return Some("workgroup memory alone, since it has too many invocations to tell apart".into());
        }
        (self.parts > MOST_WINDOWS).then(|| format!("{MOST_WINDOWS} of {} equal parts of its memory", self.parts))
    }

    /// Each site at which something happened. `None` if the pass never ran.
    pub fn events(&self, reported: &[u8]) -> Option<Vec<(usize, Event)>> {
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(reported);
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
        let is_stamped = self.chart.memories[memory].is_buffer();
        let workgroup = if is_stamped { (who >> bits).saturating_sub(1) } else { own_workgroup };
        Invocation { workgroup, index: who & ((1 << bits) - 1) }
    }
}
