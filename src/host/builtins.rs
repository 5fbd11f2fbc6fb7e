//! The builtins that drivers approximate, and how far a device's results are from the true ones.

use std::ops::Range;

use super::dtype::Dtype;
use super::stats::{quantile, rms};

/// The arguments at which each builtin is tried.
pub(crate) const SAMPLES: usize = 257;

#[derive(Debug)]
pub(crate) struct Builtin {
    /// As WGSL spells it.
    pub name: &'static str,
    /// What follows the first argument in a call.
    pub further_arguments: &'static str,
    exact: fn(f64) -> f64,
    /// Where kernels call it most.
    domain: Range<f64>,
}

const fn unary(name: &'static str, exact: fn(f64) -> f64, domain: Range<f64>) -> Builtin {
    Builtin { name, further_arguments: "", exact, domain }
}

const ANY: Range<f64> = -4.0..4.0;
const UNIT: Range<f64> = -0.96875..0.96875;

/// `exp`, `log`, `pow` and `sqrt` are good to some ulps everywhere, and need no measuring.
pub(crate) static BUILTINS: [Builtin; 13] = [
    unary("sin", f64::sin, ANY),
    unary("cos", f64::cos, ANY),
    unary("tan", f64::tan, -1.25..1.25),
    unary("asin", f64::asin, UNIT),
    unary("acos", f64::acos, UNIT),
    unary("atan", f64::atan, ANY),
    Builtin { further_arguments: ", 0.75", ..unary("atan2", |y| y.atan2(0.75), ANY) },
    unary("sinh", f64::sinh, ANY),
    unary("cosh", f64::cosh, ANY),
    unary("tanh", f64::tanh, ANY),
    unary("asinh", f64::asinh, ANY),
    unary("acosh", f64::acosh, 1.125..5.125),
    unary("atanh", f64::atanh, UNIT),
];

/// In any case of letters, so that naga's names match too.
pub(crate) fn named(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name.eq_ignore_ascii_case(name))
}

/// What is beyond rounding, as a share of the true number, or of its RMS over the domain where that is larger.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Deviation {
    pub value: f64,
    pub slope: f64,
}

impl Builtin {
    /// Evenly spaced, and exact in f32.
    pub fn arguments(&self) -> impl Iterator<Item = f64> {
        let Range { start, end } = self.domain;
        (0..SAMPLES).map(move |at| start + (end - start) * at as f64 / (SAMPLES - 1) as f64)
    }

    /// `results` are a device's, one for each of the [`arguments`](Self::arguments).
    pub fn deviation(&self, results: &[f32]) -> Deviation {
        let pair = |(x, &result): (f64, &f32)| ((self.exact)(x), f64::from(result));
        let values: Vec<(f64, f64)> = self.arguments().zip(results).map(pair).collect();
        let rounding = |exact: f64| 2.0 * Dtype::F32.ulp(exact);
        let rises = values.windows(2).map(|two| (two[1].0 - two[0].0, two[1].1 - two[0].1, 2.0 * rounding(two[0].0)));
        Deviation {
            value: share_off(values.iter().map(|&(exact, result)| (exact, result, rounding(exact)))),
            slope: share_off(rises),
        }
    }
}

/// From true numbers, the device's, and their rounding. The worst few are the jumps at which a driver changes
/// polynomials, and probes take those for the kinks that they are.
fn share_off(samples: impl Iterator<Item = (f64, f64, f64)> + Clone) -> f64 {
    let typical = rms(samples.clone().map(|(exact, ..)| exact));
    let shares = samples.map(|(exact, found, rounding)| ((found - exact).abs() - rounding) / exact.abs().max(typical));
    quantile(shares, 0.98).unwrap_or(0.0).max(0.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::BUILTINS;
    use crate::host::tests::seeded;

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn a_factor_is_measured_and_rounding_is_not(at in 0..BUILTINS.len(), error in 1e-3..1e-2) {
            let builtin = &BUILTINS[at];
            let measured = |factor: f64| {
                builtin.deviation(&builtin.arguments().map(|x| (factor * (builtin.exact)(x)) as f32).collect::<Vec<_>>())
            };
            let (rounded, off) = (measured(1.0), measured(1.0 + error));
            prop_assert_eq!((rounded.value, rounded.slope), (0.0, 0.0));
            prop_assert!([off.value, off.slope].iter().all(|found| (0.9 * error..=error).contains(found)), "{off:?}");
        }
    }
}
