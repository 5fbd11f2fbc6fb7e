//! Turns params that are ranges into points: every picked size once, and the most telling in every pair.

use std::collections::HashSet;

use super::Check;
use crate::adapters::kind::OpKind;
use crate::error::{Error, Result};
use crate::host::limits;
use crate::host::params::{ParamValue, Params};
use crate::host::shape::element_count;
use crate::spec::Spec;
use crate::spec::expr::Expr;

/// How many of each range's picks meet each of another's.
const PAIRED: usize = 6;
/// A pair of sizes is not worth a case with a larger tensor.
const MOST_PAIRED_ELEMENTS: usize = 1 << 20;

/// One range, by its number, at one size.
type Choice = (usize, i64);

struct Cover<'a, K> {
    check: &'a Check<K>,
    names: Vec<&'a String>,
    picks: Vec<Vec<i64>>,
    rows: Vec<Vec<i64>>,
    met: HashSet<(Choice, Choice)>,
}

/// The points of the sweep, with those of its lists at each.
pub(super) fn points<K: OpKind>(check: &Check<K>) -> Result<Vec<Params>> {
    let Check { spec, kind } = check;
    let ranges: Vec<_> =
        spec.params.0.iter().filter_map(|(name, param)| Some((name, param.range.as_ref()?, param))).collect();
    if ranges.is_empty() {
        return spec.params.points();
    } else if let Some((name, _, param)) = ranges.iter().find(|(_, range, _)| range.is_empty()) {
        return Err(param.place.error(format!("the range of `{name}` is empty: give its lower end first")));
    } else if let Some((.., param)) = ranges.get(limits::RANGES) {
        return Err(param
            .place
            .locate(Error::limit(format!("more params are ranges than the limit of {}", limits::RANGES))));
    }
    let corners = spec.params.points()?;
    let mut sizes = corners.iter().find_map(|corner| kind.sizes(spec, corner).ok()).unwrap_or_default();
    let fixed = spec.params.0.values().filter(|param| param.range.is_none()).flat_map(|param| &param.values);
    sizes.constants.extend(fixed.chain(spec.tensors.iter().flat_map(|tensor| &tensor.shape)).flat_map(Expr::integers));

    let (names, picks) = ranges.iter().map(|(name, range, _)| (*name, sizes.pick(range))).unzip();
    let mut cover = Cover { check, names, picks, rows: Vec::new(), met: HashSet::new() };
    cover.meet_in_pairs();
    cover.take_each_once();
    cover.rows.sort();
    let mut points = Vec::new();
    for row in &cover.rows {
        points.extend(cover.points_of(row)?);
        if points.len() > limits::SWEEP_POINTS {
            let message = format!("the sweep has more than the limit of {} points", limits::SWEEP_POINTS);
            return Err(ranges[0].2.place.locate(Error::limit(message)));
        }
    }
    Ok(points)
}

fn largest_tensor(spec: &Spec, point: &Params) -> Result<usize> {
    spec.tensors.iter().try_fold(0, |most, tensor| Ok(element_count(&tensor.shape(point)?).max(most)))
}

impl<K: OpKind> Cover<'_, K> {
    fn points_of(&self, row: &[i64]) -> Result<Vec<Params>> {
        let sizes = self.names.iter().zip(row).map(|(&name, &size)| (name.clone(), ParamValue::Int(size)));
        self.check.spec.params.pinned(&Params(sizes.collect())).points()
    }

    /// The elements of its largest tensor, or `None` if these sizes give some tensor no shape.
    fn weight(&self, row: &[i64]) -> Option<usize> {
        let points = self.points_of(row).ok()?;
        points.iter().try_fold(0, |most, point| Some(largest_tensor(&self.check.spec, point).ok()?.max(most)))
    }

    fn is_light(&self, row: &[i64]) -> bool {
        self.weight(row).is_some_and(|elements| elements <= MOST_PAIRED_ELEMENTS)
    }

    fn can_run(&self, row: &[i64]) -> bool {
        let Check { spec, kind } = self.check;
        self.points_of(row).is_ok_and(|points| points.iter().all(|point| kind.validate(spec, point).is_ok()))
    }

    fn meet_in_pairs(&mut self) {
        let choices: Vec<Choice> = (0..)
            .zip(&self.picks)
            .flat_map(|(range, picks)| picks.iter().take(PAIRED).map(move |&size| (range, size)))
            .collect();
        for (&first, &second) in choices.iter().flat_map(|first| choices.iter().map(move |second| (first, second))) {
            if first.0 < second.0 && !self.met.contains(&(first, second)) {
                let row = self.row_with(&[first, second]);
                if self.is_light(&row) && self.can_run(&row) {
                    self.add(row);
                }
            }
        }
    }

    /// A size that can run with no partner stays in, so that it is refused with its reason.
    fn take_each_once(&mut self) {
        for (range, picks) in self.picks.clone().into_iter().enumerate() {
            for size in picks {
                if self.rows.iter().all(|row| row[range] != size) {
                    let row = self.row_with(&[(range, size)]);
                    self.add(if self.can_run(&row) { row } else { self.lightest_with(&[(range, size)]) });
                }
            }
        }
    }

    /// The other ranges at whichever ends give the smallest tensors.
    fn lightest_with(&self, given: &[Choice]) -> Vec<i64> {
        let mut row: Vec<i64> = self.picks.iter().map(|picks| picks[0]).collect();
        given.iter().for_each(|&(range, size)| row[range] = size);
        for range in self.open(given) {
            let weight = |&size: &i64| self.weight(&with(&row, (range, size))).unwrap_or(usize::MAX);
            row[range] = self.picks[range].iter().copied().take(2).min_by_key(weight).unwrap_or(row[range]);
        }
        row
    }

    /// Gives each other range the size that makes the most new pairs. Of those it prefers one that no other range
    /// has, since equal sizes hide a mix-up, and then the one that was used least.
    fn row_with(&self, given: &[Choice]) -> Vec<i64> {
        let (mut row, mut settled) = (self.lightest_with(given), given.to_vec());
        for range in self.open(given) {
            let merit = |&(rank, size): &(usize, i64)| {
                let is_new =
                    |&&other: &&Choice| !self.met.contains(&((range, size).min(other), (range, size).max(other)));
                let new_pairs =
                    if rank < PAIRED && given.len() > 1 { settled.iter().filter(is_new).count() } else { 0 };
                let uses = self.rows.iter().filter(|row| row[range] == size).count();
                (std::cmp::Reverse(new_pairs), settled.iter().any(|other| other.1 == size), uses, size)
            };
            let mut ranked: Vec<(usize, i64)> = self.picks[range].iter().copied().enumerate().collect();
            ranked.sort_by_cached_key(merit);
            let fitting =
                ranked.into_iter().map(|(_, size)| size).find(|&size| self.is_light(&with(&row, (range, size))));
            row[range] = fitting.unwrap_or(row[range]);
            settled.push((range, row[range]));
        }
        row
    }

    fn open(&self, given: &[Choice]) -> Vec<usize> {
        (0..self.picks.len()).filter(|range| given.iter().all(|choice| choice.0 != *range)).collect()
    }

    fn add(&mut self, row: Vec<i64>) {
        let choices = || row.iter().copied().enumerate();
        self.met.extend(choices().flat_map(|first| choices().map(move |second| (first, second))));
        self.rows.push(row);
    }
}

fn with(row: &[i64], (range, size): Choice) -> Vec<i64> {
    let mut row = row.to_vec();
    row[range] = size;
    row
}
