//! Picks the sizes of a range at which a kernel is likeliest to go wrong.

use std::ops::RangeInclusive;

use indexmap::IndexSet;

/// The most workgroups along an axis that every device allows.
const GRID: i64 = 65_535;
const USUAL_WORKGROUP: i64 = 64;
const MOST_PICKS: usize = 48;
/// A range this short is tried whole.
const SHORT: i64 = 16;

/// The numbers that a kernel counts by.
#[derive(Debug, Default)]
pub(crate) struct Sizes {
    pub workgroups: Vec<i64>,
    pub constants: Vec<i64>,
}

impl Sizes {
    /// The most telling first.
    pub fn pick(&self, range: &RangeInclusive<i64>) -> Vec<i64> {
        let (low, high) = (*range.start(), *range.end());
        let units = |sizes: &[i64]| -> IndexSet<i64> { sizes.iter().copied().filter(|&size| size > 1).collect() };
        let (mut workgroups, mut constants) = (units(&self.workgroups), units(&self.constants));
        workgroups.extend(workgroups.is_empty().then_some(USUAL_WORKGROUP));
        // The neighbours of small constants are among the first few sizes anyway.
        constants.sort_by(|a, b| b.cmp(a));
        let all: Vec<i64> = workgroups.iter().chain(&constants).copied().collect();
        // A multiple in the range, or one whose successor is: the first or the second, or else the last.
        let multiples = |number: i64| {
            all.iter().map(move |&unit| match number {
                0 => high.saturating_sub(high.rem_euclid(unit)),
                _ => (low.max(2).saturating_sub(2) / unit + number).saturating_mul(unit),
            })
        };
        let tiles = || workgroups.iter().flat_map(|&size| all.iter().map(move |&unit| size.saturating_mul(unit)));
        let grids = || [1].iter().chain(&all).map(|unit| unit.saturating_mul(GRID));
        let past = |size: i64| size.saturating_add(1);
        let around = |size: i64| [past(size), size, size.saturating_sub(1)];

        let mut picks = vec![low, high];
        picks.extend(multiples(1).take(1).flat_map(around));
        picks.extend((1..=2).map(|step| low.saturating_add(step)));
        picks.extend(multiples(2).take(1).chain(grids().take(1)).chain(multiples(1)).chain(grids()).map(past));
        picks
            .extend((3..if high.saturating_sub(low) < SHORT { SHORT } else { 5 }).map(|step| low.saturating_add(step)));
        picks.extend(multiples(1).chain(grids().take(1)).flat_map(around));
        picks.extend(tiles().chain(multiples(2)).map(past));
        picks.extend(multiples(0).take(1).chain(multiples(2)).chain(tiles()).flat_map(around));
        let distinct: IndexSet<i64> = picks.into_iter().filter(|size| range.contains(size)).collect();
        distinct.into_iter().take(MOST_PICKS).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{MOST_PICKS, Sizes};
    use crate::host::tests::seeded;

    proptest! {
        #![proptest_config(seeded(256))]
        #[test]
        fn picks_hold_the_ends_and_the_sizes_past_each_unit(
            low in 1..200_i64,
            width in 0..100_000_i64,
            workgroup in 2..300_i64,
            constants in prop::collection::vec(2..5000_i64, 0..8),
        ) {
            let range = low..=low + width;
            let picks = Sizes { workgroups: vec![workgroup], constants: constants.clone() }.pick(&range);
            prop_assert!(picks.len() <= MOST_PICKS && picks.iter().all(|size| range.contains(size)));
            let past = constants.iter().chain([&workgroup, &65_535]).map(|unit| unit + 1);
            for size in past.chain([low, low + width]).filter(|size| range.contains(size)) {
                prop_assert!(picks.contains(&size), "{size} is not in {picks:?}");
            }
        }

        #[test]
        fn no_numbers_overflow(ends: [i64; 2], constants: Vec<i64>) {
            let range = ends[0].min(ends[1])..=ends[0].max(ends[1]);
            let picks = Sizes { workgroups: constants.clone(), constants }.pick(&range);
            prop_assert!(picks.contains(range.end()));
        }
    }
}
