//! The built-in suite of burn ops.
//!
//! `ops` lists the ops, `kinds` turns each into its variants, and `known` lists what burn gets wrong.

mod case;
mod domain;
mod kinds;
mod known;
#[cfg(test)]
mod known_tests;
mod ops;
mod symptom;
mod table;

use burn::tensor::{Bool, Int, Tensor};

pub(crate) use self::case::SuiteCase;
use crate::error::place::suggestion;
use crate::error::{Error, Result};

type T1 = Tensor<1>;
type T2 = Tensor<2>;
type T3 = Tensor<3>;
type T4 = Tensor<4>;
type T5 = Tensor<5>;
type Ints<const D: usize> = Tensor<D, Int>;
type Mask<const D: usize> = Tensor<D, Bool>;

/// Every case, in a fixed order. Listing them touches no device.
pub(crate) fn cases() -> Vec<SuiteCase> {
    let mut table = table::Table::default();
    ops::list(&mut table);
    table.cases
}

/// The cases whose names contain the filter, or are it.
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "a test harness has its own filter"))]
pub(crate) fn matching(filter: &str, exact: bool) -> Result<Vec<SuiteCase>> {
    let fits = |case: &SuiteCase| if exact { case.name == filter } else { case.name.contains(filter) };
    let (chosen, others): (Vec<_>, Vec<_>) = cases().into_iter().partition(fits);
    if chosen.is_empty() {
        let op = filter.split('/').next().unwrap_or_default();
        let mut near: Vec<&str> = others.iter().filter(|case| case.op() == op).map(|case| &*case.name).collect();
        if near.is_empty() {
            near = others.iter().map(SuiteCase::op).collect();
            near.dedup();
        }
        let hint = suggestion(filter, near);
        return Err(Error::case(format!("no case of the burn suite matches `{filter}`. {hint}")));
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn names_are_unique_and_cover_120_ops() {
        let (cases, mut names) = (cases(), HashSet::new());
        for case in &cases {
            assert!(names.insert(&case.name) && case.name.matches('/').count() == 1, "{}", case.name);
        }
        assert!(cases.iter().map(SuiteCase::op).collect::<HashSet<_>>().len() >= 120);
    }

    #[test]
    fn a_filter_is_a_whole_name_or_a_part() {
        let names = |filter, exact| {
            matching(filter, exact).map(|cases| cases.into_iter().map(|case| case.name).collect::<Vec<_>>())
        };
        assert_eq!(names("elu/plain", true).unwrap(), ["elu/plain"]);
        assert!(names("elu/plain", false).unwrap().contains(&"gelu/plain".into()));
        assert!(names("sofmax", false).unwrap_err().to_string().contains("softmax"));
    }
}
