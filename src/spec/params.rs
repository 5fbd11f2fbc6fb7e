//! Declared params, and the points of the sweep that they span.

use std::ops::RangeInclusive;

use indexmap::IndexMap;

use super::expr::Expr;
use crate::error::place::{Place, suggestion};
use crate::error::{Error, Result};
use crate::host::limits;
use crate::host::params::Params;

/// Sizes at which GPU kernels tend to break: one, primes, and either side of the widths of vectors,
/// subgroups, workgroups and a 16-bit index. For [`Check::sweep`](crate::Check::sweep).
pub const AWKWARD_SIZES: [usize; 24] =
    [1, 2, 3, 4, 5, 7, 13, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 1021, 1025, 65_535, 65_536, 65_537];

#[derive(Debug, Clone)]
pub(crate) struct Param {
    /// For a range, its ends.
    pub values: Vec<Expr>,
    pub range: Option<RangeInclusive<i64>>,
    /// Whether a replay has to repeat it: it is swept, or replaces what the case declares.
    pub varied: bool,
    pub place: Place,
}

impl Param {
    pub fn range(range: RangeInclusive<i64>, place: Place) -> Self {
        Self { values: vec![(*range.start()).into(), (*range.end()).into()], range: Some(range), varied: true, place }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ParamTable(pub IndexMap<String, Param>);

impl ParamTable {
    pub fn set(&mut self, name: &str, values: Vec<Expr>) {
        let varied = values.len() != 1 || self.0.contains_key(name);
        self.0.insert(name.into(), Param { values, range: None, varied, place: Place::default() });
    }

    /// The same table with one point of its sweep chosen.
    pub fn pinned(&self, point: &Params) -> Self {
        let mut table = self.clone();
        point.iter().for_each(|(name, value)| table.set(name, vec![value.into()]));
        table
    }

    /// The part of `point` whose declarations are `wanted`.
    pub fn select(&self, point: &Params, wanted: impl Fn(&Param) -> bool) -> Params {
        Params(
            point
                .0
                .iter()
                .filter(|(name, _)| self.0.get(*name).is_some_and(&wanted))
                .map(|(name, value)| (name.clone(), *value))
                .collect(),
        )
    }

    /// Every combination of the swept values. The last list varies fastest.
    pub fn points(&self) -> Result<Vec<Params>> {
        if self.0.len() > limits::PARAMS {
            return Err(Error::limit(format!("there are {} params; the limit is {}", self.0.len(), limits::PARAMS)));
        }
        let mut count = 1_usize;
        for (name, param) in &self.0 {
            count = count.saturating_mul(param.values.len());
            if count == 0 {
                return Err(param.place.error(format!("the sweep over `{name}` is empty")));
            } else if count > limits::SWEEP_POINTS {
                return Err(param.place.locate(Error::limit(format!(
                    "the sweep has more than the limit of {} points",
                    limits::SWEEP_POINTS
                ))));
            }
        }
        let order = self.evaluation_order()?;
        (0..count).map(|number| self.point(number, &order)).collect()
    }

    fn point(&self, mut number: usize, order: &[usize]) -> Result<Params> {
        let mut choices = vec![0; self.0.len()];
        for (choice, param) in choices.iter_mut().zip(self.0.values()).rev() {
            (*choice, number) = (number % param.values.len(), number / param.values.len());
        }
        let mut point = Params::default();
        for &at in order {
            let (name, param) = self.0.get_index(at).expect("the order lists this table's params");
            let value = param.values[choices[at]].evaluate(&point)?;
            point.0.insert(name.clone(), value);
        }
        point.0.sort_by_cached_key(|name, _| self.0.get_index_of(name));
        Ok(point)
    }

    /// Each param after those it mentions.
    fn evaluation_order(&self) -> Result<Vec<usize>> {
        let mut needs = Vec::new();
        for param in self.0.values() {
            let mentions =
                param.values.iter().flat_map(|value| value.names().into_iter().map(move |name| (value, name)));
            let locate = |(value, name): (&Expr, &str)| {
                let unknown = || {
                    value.place.error(format!(
                        "there is no param `{name}`. {}",
                        suggestion(name, self.0.keys().map(String::as_str))
                    ))
                };
                self.0.get_index_of(name).ok_or_else(unknown)
            };
            needs.push(
                mentions.filter(|(_, name)| name.parse::<bool>().is_err()).map(locate).collect::<Result<Vec<_>>>()?,
            );
        }
        let (mut order, mut done) = (Vec::new(), vec![false; needs.len()]);
        while let Some(next) = (0..needs.len()).find(|&at| !done[at] && needs[at].iter().all(|&need| done[need])) {
            done[next] = true;
            order.push(next);
        }
        let stuck: Vec<_> = self.0.iter().zip(done).filter(|(_, done)| !done).map(|(param, _)| param).collect();
        let Some((_, first)) = stuck.first() else { return Ok(order) };
        let names: Vec<&str> = stuck.iter().map(|(name, _)| name.as_str()).collect();
        Err(first.place.error(format!("these params depend on a cycle: `{}`", names.join("`, `"))))
    }
}
