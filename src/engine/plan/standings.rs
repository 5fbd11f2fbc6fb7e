//! The standing and the detection limit of every component, kept as runs of positions.

use std::ops::Range;

use rangemap::RangeMap;

use crate::host::lanes::Order;
use crate::report::Shade;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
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

impl Standing {
    pub fn is_covered(self) -> bool {
        matches!(self, Self::Certified | Self::Cleared)
    }

    pub fn is_accused(self) -> bool {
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
    pub standing: Standing,
    /// NaN for a component that was not reached.
    pub limit: f64,
}

impl PartialEq for Mark {
    fn eq(&self, other: &Self) -> bool {
        self.standing == other.standing && self.limit.total_cmp(&other.limit).is_eq()
    }
}

#[derive(Clone)]
pub(crate) struct Standings {
    pub order: Order,
    runs: RangeMap<usize, Mark>,
}

impl Standings {
    pub fn new(order: Order, len: usize) -> Self {
        Self { order, runs: RangeMap::from_iter([(0..len, Mark { standing: Standing::Unreached, limit: f64::NAN })]) }
    }

    /// Of the component at a flat index.
    pub fn of(&self, index: usize) -> Mark {
        *self.runs.get(&self.order.position(index)).expect("the runs cover every position")
    }

    pub fn set(&mut self, index: usize, standing: Standing, limit: f64) {
        let position = self.order.position(index);
        self.runs.insert(position..position + 1, Mark { standing, limit });
    }

    /// Keeps its limit.
    pub fn move_to(&mut self, index: usize, standing: Standing) {
        self.set(index, standing, self.of(index).limit);
    }

    pub fn set_all(&mut self, indices: &[usize], mark: Mark) {
        let mut positions: Vec<usize> = indices.iter().map(|&index| self.order.position(index)).collect();
        positions.sort_unstable();
        self.runs.extend(positions.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0]..run[0] + run.len(), mark)));
    }

    pub fn runs(&self) -> impl Iterator<Item = (Range<usize>, Mark)> {
        self.runs.iter().map(|(run, mark)| (run.clone(), *mark))
    }

    pub fn within(&self, positions: Range<usize>) -> impl Iterator<Item = (Range<usize>, Mark)> {
        let Range { start, end } = positions;
        self.runs.overlapping(positions).map(move |(run, mark)| (run.start.max(start)..run.end.min(end), *mark))
    }

    /// Replaces the marks at these positions for which `change` gives another.
    pub fn revise(&mut self, positions: Range<usize>, change: impl Fn(Mark) -> Option<Mark>) {
        let changed: Vec<_> = self.within(positions).filter_map(|(run, mark)| Some((run, change(mark)?))).collect();
        self.runs.extend(changed);
    }

    /// Gives components another standing, and keeps their limits.
    pub fn regrade(&mut self, change: impl Fn(Mark) -> Option<Standing>) {
        self.revise(0..usize::MAX, |mark| change(mark).map(|standing| Mark { standing, ..mark }));
    }

    pub fn count_where(&self, is_counted: impl Fn(Mark) -> bool) -> usize {
        self.runs().filter(|&(_, mark)| is_counted(mark)).map(|(run, _)| run.len()).sum()
    }

    pub fn count(&self, standing: Standing) -> usize {
        self.count_where(|mark| mark.standing == standing)
    }

    /// The flat indices of the components whose standing is wanted.
    pub fn indices(&self, is_wanted: impl Fn(Standing) -> bool) -> impl Iterator<Item = usize> {
        let wanted = self.runs().filter(move |(_, mark)| is_wanted(mark.standing));
        wanted.flat_map(|(run, _)| run).map(|position| self.order.index(position))
    }

    /// The limit that a share `q` of the counted components lie at or below. NaN counts as the largest.
    pub fn limit_at(&self, q: f64, is_counted: impl Fn(Standing) -> bool) -> Option<f64> {
        let counted = self.runs().filter(|(_, mark)| is_counted(mark.standing));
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
