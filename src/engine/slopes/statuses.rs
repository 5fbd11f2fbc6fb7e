//! The status and the detection limit of every component, kept as runs of positions.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::host::lanes::Order;
use crate::report::Shade;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Unreached,
    Certified,
    Cleared,
    /// Cleared, but only as far as a kink, a jump or an edge of the domain allows.
    Rough,
    /// Its estimates at different steps contradict each other.
    Unstable,
    /// It disagrees, or lies in a group that does, and nothing has confirmed that.
    Suspected,
    Mismatched,
}

impl Status {
    pub fn is_covered(self) -> bool {
        matches!(self, Self::Certified | Self::Cleared)
    }

    pub fn disagrees(self) -> bool {
        matches!(self, Self::Mismatched | Self::Suspected)
    }

    pub fn is_unchecked(self) -> bool {
        !self.is_covered() && self != Self::Mismatched
    }

    pub fn shade(self) -> Shade {
        match self {
            Self::Certified => Shade::Certified,
            Self::Cleared => Shade::Cleared,
            Self::Suspected => Shade::Suspected,
            Self::Mismatched => Shade::Mismatched,
            Self::Unreached | Self::Rough | Self::Unstable => Shade::Unchecked,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Mark {
    pub status: Status,
    /// NaN for a component that was not reached.
    pub limit: f64,
}

const UNREACHED: Mark = Mark { status: Status::Unreached, limit: f64::NAN };

#[derive(Clone)]
pub(crate) struct Statuses {
    pub order: Order,
    len: usize,
    /// By its first position. Each run ends where the next begins.
    runs: BTreeMap<usize, Mark>,
}

impl Statuses {
    pub fn new(order: Order, len: usize) -> Self {
        Self { order, len, runs: [(0, UNREACHED)].into() }
    }

    /// Replaces all marks by these, which come with their flat indices. It is far quicker than setting each.
    pub fn restart(&mut self, marks: impl IntoIterator<Item = (usize, Mark)>) {
        let mut all = vec![UNREACHED; self.len];
        marks.into_iter().for_each(|(index, mark)| all[self.order.position(index)] = mark);
        self.runs = all.into_iter().enumerate().collect();
    }

    fn run_at(&self, position: usize) -> (usize, Mark) {
        self.runs.range(..=position).next_back().map(|(&start, &mark)| (start, mark)).expect("a run starts at zero")
    }

    /// Of the component at a flat index.
    pub fn of(&self, index: usize) -> Mark {
        self.run_at(self.order.position(index)).1
    }

    pub fn set(&mut self, index: usize, status: Status, limit: f64) {
        let position = self.order.position(index);
        self.revise(position..position + 1, |_| Some(Mark { status, limit }));
    }

    /// Keeps its limit.
    pub fn move_to(&mut self, index: usize, status: Status) {
        self.set(index, status, self.of(index).limit);
    }

    pub fn set_all(&mut self, indices: &[usize], mark: Mark) {
        let mut positions: Vec<usize> = indices.iter().map(|&index| self.order.position(index)).collect();
        positions.sort_unstable();
        positions.chunk_by(|a, b| a + 1 == *b).for_each(|run| self.revise(run[0]..run[0] + run.len(), |_| Some(mark)));
    }

    pub fn runs(&self) -> impl Iterator<Item = (Range<usize>, Mark)> {
        self.within(0..self.len)
    }

    pub fn within(&self, Range { start, end }: Range<usize>) -> impl Iterator<Item = (Range<usize>, Mark)> {
        let mut runs = self.runs.range(self.run_at(start).0..end).peekable();
        std::iter::from_fn(move || {
            let (&first, &mark) = runs.next()?;
            Some((first.max(start)..runs.peek().map_or(end, |&(&next, _)| next), mark))
        })
    }

    /// Replaces the marks at these positions for which `change` gives another.
    pub fn revise(&mut self, positions: Range<usize>, change: impl Fn(Mark) -> Option<Mark>) {
        for edge in [positions.start, positions.end].into_iter().filter(|&edge| edge < self.len) {
            self.runs.insert(edge, self.run_at(edge).1);
        }
        self.runs.range_mut(positions).for_each(|(_, mark)| *mark = change(*mark).unwrap_or(*mark));
    }

    /// Gives components another status, and keeps their limits.
    pub fn regrade(&mut self, change: impl Fn(Mark) -> Option<Status>) {
        self.revise(0..self.len, |mark| change(mark).map(|status| Mark { status, ..mark }));
    }

    pub fn count_where(&self, is_counted: impl Fn(Mark) -> bool) -> usize {
        self.runs().filter(|&(_, mark)| is_counted(mark)).map(|(run, _)| run.len()).sum()
    }

    pub fn count(&self, status: Status) -> usize {
        self.count_where(|mark| mark.status == status)
    }

    /// The flat indices of the components whose status is wanted.
    pub fn indices(&self, is_wanted: impl Fn(Status) -> bool) -> impl Iterator<Item = usize> {
        let wanted = self.runs().filter(move |(_, mark)| is_wanted(mark.status));
        wanted.flat_map(|(run, _)| run).map(|position| self.order.index(position))
    }

    /// The limit that a share `q` of the counted components lie at or below. NaN counts as the largest.
    pub fn limit_at(&self, q: f64, is_counted: impl Fn(Status) -> bool) -> Option<f64> {
        let counted = self.runs().filter(|(_, mark)| is_counted(mark.status));
        let mut runs: Vec<(f64, usize)> = counted.map(|(run, mark)| (mark.limit.min(f64::MAX), run.len())).collect();
        runs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let rank = (runs.iter().map(|(_, len)| len).sum::<usize>().checked_sub(1)? as f64 * q).round() as usize;
        let mut passed = 0;
        runs.into_iter().find_map(|(limit, len)| {
            passed += len;
            (passed > rank).then_some(limit)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Mark, Status, Statuses};
    use crate::host::lanes::Order;
    use crate::host::tests::seeded;

    proptest! {
        #![proptest_config(seeded(256))]
        #[test]
        fn runs_say_what_a_list_would(changes in prop::collection::vec((0..40_usize, 1..9_usize), 0..12), from in 0..40_usize) {
            let (mut statuses, mut limits) = (Statuses::new(Order::flat(40), 40), [0.0; 40]);
            statuses.revise(0..40, |_| Some(Mark { status: Status::Cleared, limit: 0.0 }));
            for (start, len) in changes {
                let positions = start..40.min(start + len);
                statuses.revise(positions.clone(), |mark| Some(Mark { limit: mark.limit + 1.0, ..mark }));
                limits[positions].iter_mut().for_each(|limit| *limit += 1.0);
            }
            let listed: Vec<f64> = statuses.within(from..40).flat_map(|(run, mark)| run.map(move |_| mark.limit)).collect();
            prop_assert_eq!(listed, &limits[from..]);
            prop_assert_eq!(statuses.of(from).limit, limits[from]);
        }
    }
}
