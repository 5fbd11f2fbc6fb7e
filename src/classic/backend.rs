//! Classic checks of `sum(f(x))` on any tensor library.

use super::config::{Config, Precision, realized_step_with};
use super::report::{Report, SweepReport, compare};
use crate::host::shape::element_count;
use crate::host::verdict::Verdict;

/// What a classic check needs from a tensor library.
pub trait Backend {
    /// Its tensor.
    type Tensor: Clone;

    /// Its name in reports.
    fn name() -> &'static str;
    /// A tensor of row-major `data`.
    fn from_slice(data: &[f64], shape: &[usize]) -> Self::Tensor;
    /// A tensor's elements, row-major.
    fn to_vec(tensor: &Self::Tensor) -> Vec<f64>;
    /// `sum(f(x))`, computed without autodiff.
    fn forward_sum(f: &dyn Fn(Self::Tensor) -> Self::Tensor, x: &Self::Tensor) -> f64;
    /// The gradient of `sum(f(x))` by the library's own backward.
    fn analytic_grad(f: &dyn Fn(Self::Tensor) -> Self::Tensor, x: &Self::Tensor) -> Vec<f64>;
}

/// Central differences of `sum(f(x))`. A component is NaN where the step vanishes in `precision`.
pub fn numerical_gradient<B: Backend, F: Fn(B::Tensor) -> B::Tensor>(
    f: &F,
    data: &[f64],
    shape: &[usize],
    step: f64,
    precision: Precision,
) -> Vec<f64> {
    let sum_with = |index: usize, value: f64| {
        let mut moved = data.to_vec();
        moved[index] = value;
        B::forward_sum(f, &B::from_slice(&moved, shape))
    };
    let slope = |(index, &x): (usize, &f64)| match realized_step_with(x, step, precision) {
        realized if realized == 0.0 || !realized.is_finite() => f64::NAN,
        realized => (sum_with(index, x + step) - sum_with(index, x - step)) / (2.0 * realized),
    };
    data.iter().enumerate().map(slope).collect()
}

/// Compares the gradient of `sum(f(x))` with central differences at the configured step.
///
/// # Panics
/// If `data` does not fill `shape`, the gradient has another length, or the step is not positive.
pub fn gradcheck<B: Backend, F: Fn(B::Tensor) -> B::Tensor>(
    name: &str,
    data: &[f64],
    shape: &[usize],
    f: F,
    config: &Config,
) -> Report {
    gradcheck_corrupted::<B, F>(name, data, shape, f, config, 1.0)
}

/// [`gradcheck`] with the analytic gradient multiplied by `factor`, to show that a check can fail.
///
/// # Panics
/// As [`gradcheck`] does.
pub fn gradcheck_corrupted<B: Backend, F: Fn(B::Tensor) -> B::Tensor>(
    name: &str,
    data: &[f64],
    shape: &[usize],
    f: F,
    config: &Config,
    factor: f64,
) -> Report {
    assert!(data.len() == element_count(shape), "{name}: {} values do not fill shape {shape:?}", data.len());
    assert!(config.step > 0.0, "{name}: the step must be positive, but is {}", config.step);
    let analytic: Vec<f64> =
        B::analytic_grad(&f, &B::from_slice(data, shape)).into_iter().map(|value| factor * value).collect();
    assert!(
        analytic.len() == data.len(),
        "{name}: the gradient has {} values for an input of {}",
        analytic.len(),
        data.len()
    );
    compare(
        name,
        B::name(),
        shape,
        analytic,
        numerical_gradient::<B, F>(&f, data, shape, config.step, config.precision),
        config,
    )
}

/// The negative control: on the identity, the right gradient must pass and 1.5 times it must not.
///
/// # Panics
/// If either does otherwise.
pub fn assert_detects_wrong_gradient<B: Backend>() {
    let check = |factor| {
        gradcheck_corrupted::<B, _>(
            "control",
            &[0.3, -1.1, 0.7, 1.9, -0.4, 1.2],
            &[2, 3],
            |x| x,
            &Config::default(),
            factor,
        )
    };
    let (right, wrong) = (check(1.0), check(1.5));
    assert!(
        wrong.verdict == Verdict::Mismatch,
        "the negative control failed: a wrong gradient was not rejected\n{wrong}"
    );
    assert!(right.passed(), "the negative control failed: a right gradient did not pass\n{right}");
}

/// Runs [`gradcheck`] at each shape, on the data that `data_for` gives for that many elements.
///
/// # Panics
/// As [`gradcheck`] does.
pub fn shape_sweep<B, F, D>(name: &str, shapes: &[Vec<usize>], data_for: D, f: F, config: &Config) -> SweepReport
where
    B: Backend,
    F: Fn(B::Tensor) -> B::Tensor,
    D: Fn(usize) -> Vec<f64>,
{
    SweepReport {
        reports: shapes
            .iter()
            .map(|shape| {
                gradcheck::<B, _>(&format!("{name}{shape:?}"), &data_for(element_count(shape)), shape, &f, config)
            })
            .collect(),
    }
}
