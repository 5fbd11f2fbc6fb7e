//! Writes the counts that traces found as formulas over params.

use std::cell::Cell;

use serde::Serialize;

use super::sizes::Rule;
use super::survey::Survey;
use super::trace::{Axis, Grid};

const MOST_FACTORS: usize = 5;
const MOST_PRODUCTS: usize = 20_000;

/// A product of params, with its value in each survey.
struct Product<'a> {
    factors: Vec<usize>,
    names: Vec<&'a str>,
    values: Vec<usize>,
}

/// A count as TOML: a number, or a formula in quotes.
#[derive(Debug, Clone, Serialize)]
pub(super) struct Count(String);

impl Count {
    pub fn of(text: &str) -> Self {
        Self(if text.parse::<u64>().is_ok() { text.into() } else { toml::Value::from(text).to_string() })
    }
}

pub(super) struct Formulas<'a> {
    /// The one that is drafted from comes first.
    surveys: &'a [&'a Survey],
    /// Those with fewer factors come first.
    products: Vec<Product<'a>>,
    /// Whether some count was found no formula.
    pub is_rigid: Cell<bool>,
}

impl<'a> Formulas<'a> {
    pub fn new(surveys: &'a [&'a Survey]) -> Self {
        let params = surveys[0].sizes.params.iter();
        let mut params: Vec<_> = params
            .filter(|(name, param)| {
                param.is_integer()
                    && name.is_ascii()
                    && surveys[0].sizes.is_listed(name)
                    && surveys[0].values.of(name) > 1.0
            })
            .collect();
        // Fields tend to be declared from the outermost axis inwards.
        params.sort_by_key(|(_, param)| (param.is_field, matches!(param.rule, Rule::Fixed(_)), param.rank > 0));
        let mut products = vec![Product { factors: Vec::new(), names: Vec::new(), values: vec![1; surveys.len()] }];
        let mut next = 0;
        while next < products.len() && products.len() < MOST_PRODUCTS && products[next].factors.len() < MOST_FACTORS {
            for (at, (name, _)) in params.iter().enumerate().skip(products[next].factors.last().copied().unwrap_or(0)) {
                let shorter = &products[next];
                let values = shorter
                    .values
                    .iter()
                    .zip(surveys)
                    .map(|(value, survey)| value.saturating_mul(survey.values.of(name) as usize));
                let (factors, names) =
                    ([&shorter.factors[..], &[at]].concat(), [&shorter.names[..], &[name.as_str()]].concat());
                products.push(Product { factors, names, values: values.collect() });
            }
            next += 1;
        }
        Self { surveys, products, is_rigid: Cell::new(false) }
    }

    fn plain(&self, count: usize) -> String {
        self.is_rigid.set(true);
        count.to_string()
    }

    /// The first product that `gives` turns into the count in every survey.
    fn find(&self, counts: &[usize], gives: impl Fn(usize) -> usize) -> Option<&Product<'a>> {
        let is_small = |product: &&Product| product.values.iter().all(|&value| value < 1 << 30);
        self.products[1..]
            .iter()
            .filter(is_small)
            .find(|product| product.values.iter().zip(counts).all(|(&value, &count)| gives(value) == count))
    }

    /// A product and a whole number that it is multiplied by.
    fn multiple(&self, counts: &[usize]) -> Option<Vec<String>> {
        let times = |product: &Product| counts[0].checked_div(product.values[0]).unwrap_or(0);
        let fitting = self.products.iter().filter(|product| {
            product.values.iter().zip(counts).all(|(value, &count)| value.checked_mul(times(product)) == Some(count))
        });
        let product = fitting.min_by_key(|product| times(product))?;
        let number = (times(product) != 1 || product.names.is_empty()).then(|| times(product).to_string());
        Some(product.names.iter().map(|&name| name.into()).chain(number).collect())
    }

    /// A product, and one or two more or fewer.
    fn shifted(&self, counts: &[usize]) -> Option<String> {
        [1, -1, 2, -2].into_iter().find_map(|by: isize| {
            let product = self.find(counts, |value| value.saturating_add_signed(by))?;
            Some(format!("{} {} {}", product.names.join(" * "), if by < 0 { '-' } else { '+' }, by.abs()))
        })
    }

    /// A product that is divided and rounded up, or down.
    fn quotient(&self, counts: &[usize], divisors: &[usize]) -> Option<String> {
        let text = |product: &Product| product.names.join(" * ");
        let up = |&by: &usize| {
            Some(format!("({} + {}) // {by}", text(self.find(counts, |value| value.div_ceil(by))?), by - 1))
        };
        let down = |&by: &usize| Some(format!("{} // {by}", text(self.find(counts, |value| value / by)?)));
        divisors.iter().find_map(up).or_else(|| divisors.iter().find_map(down))
    }

    /// The shape of a buffer, given its length in each survey. Its last element may be partly padding.
    pub fn shape(&self, len: &dyn Fn(&Survey) -> usize, lanes: usize) -> Vec<Count> {
        let counts: Vec<usize> = self.surveys.iter().map(|survey| len(survey).max(1)).collect();
        let names = |product: &Product| product.names.iter().map(|&name| name.into()).collect();
        let padded = || self.find(&counts, |value| value.next_multiple_of(lanes)).map(names);

        let axes: Option<Vec<String>> =
            self.find(&counts, |value| value).map(names).or_else(|| self.multiple(&counts)).or_else(padded);
        let axes = axes
            .or_else(|| Some(vec![self.shifted(&counts)?]))
            .or_else(|| Some(vec![self.quotient(&counts, &[2, 4])?]));
        axes.unwrap_or_else(|| vec![self.plain(counts[0])]).iter().map(|axis| Count::of(axis)).collect()
    }

    /// Whether the counts are of threads, and the counts.
    pub fn dispatch(&self, pass: usize) -> (bool, Vec<Count>) {
        let grids: Vec<&Grid> = self.surveys.iter().map(|survey| &survey.passes[pass].0).collect();
        let (first, by_thread) = (grids[0], grids[0].by_thread.contains(&true));
        let count = |axis: usize| {
            let size = first.workgroup_size[axis].max(1) as usize;
            let groups: Vec<usize> = grids.iter().map(|grid| grid.workgroups[axis] as usize).collect();
            let of_threads = |way: usize| {
                let counts: Vec<usize> = grids.iter().map(|grid| grid.reach[way][axis] as usize).collect();
                let exact = self.multiple(&counts).map(|factors| factors.join(" * "));
                let formula = exact.or_else(|| {
                    self.shifted(&counts)
                        .or_else(|| self.quotient(&counts, &[2, 4, 8]))
                        .filter(|_| first.by_thread[axis])
                });
                let formula = formula
                    .filter(|_| counts[0].div_ceil(size) == groups[0] && (first.by_thread[axis] || counts[0] > 1))?;
                Some(if by_thread || size == 1 { formula } else { format!("({formula} + {}) // {size}", size - 1) })
            };
            let in_unit = |formula: String| match (by_thread && size > 1, formula.parse::<usize>()) {
                (true, Ok(groups)) => (groups * size).to_string(),
                (true, _) => format!("{size} * ({formula})"),
                (false, _) => formula,
            };
            let of_groups = || self.multiple(&groups).map(|factors| in_unit(factors.join(" * ")));
            let formula = match (first.axes[axis], first.by_thread[axis]) {
                (Axis::Unused, _) => Some("1".into()),
                (Axis::ReadsGuarded, true) => of_threads(0).or_else(of_groups),
                (_, true) => of_threads(1).or_else(|| of_threads(0)).or_else(of_groups),
                (_, false) if groups.iter().all(|&count| count == 1) => of_threads(1).or_else(of_groups),
                (_, false) => of_groups().or_else(|| of_threads(1)),
            };
            let tiled = || {
                self.quotient(&groups, &[size, 2, 4, 8, 16, 32, 64, 128, 256]).unwrap_or_else(|| self.plain(groups[0]))
            };
            formula.unwrap_or_else(|| in_unit(tiled()))
        };
        let mut counts: Vec<String> = (0..3).map(count).collect();
        while counts.len() > 1 && counts.last().is_some_and(|last| last == "1") {
            counts.pop();
        }
        (by_thread, counts.iter().map(|count| Count::of(count)).collect())
    }
}
