//! Gradients that are NaN or infinite.

use indexmap::IndexSet;

use super::ladders::{is_smooth, ladders};
use super::prober::Prober;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::evidence::Remarks;
use crate::engine::op::Point;
use crate::engine::tensor::Tensor;
use crate::host::format::number;
use crate::host::hash::spread_sample;
use crate::host::shape::element_name;
use crate::report::{Fault, Finding, Kind};

/// Why no finite gradient can be asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Excuse {
    Jump,
    /// The forward is infinitely steep, or too steep for the gradient's type.
    Steep,
}

/// The fault, unless the forward excuses it. A kink does not: any slope between its sides would do, but NaN is none.
pub(crate) fn broken_components(
    prober: &mut Prober,
    gradient: &Tensor,
    weight: usize,
) -> Measured<std::result::Result<Remarks, Excuse>> {
    let broken = gradient.non_finite().wait()?;
    let mut sample: Vec<usize> = spread_sample(1, broken.len(), 2).into_iter().map(|at| broken[at]).collect();
    // A singular element spreads NaN to its neighbours, and is most often the one nearest zero.
    let values = prober.x.pick(broken.clone()).wait()?;
    sample.extend(broken.iter().zip(values).min_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).map(|(index, _)| index));
    let sample: Vec<usize> = sample.into_iter().collect::<IndexSet<_>>().into_iter().collect();
    let ladders = ladders(prober, &sample)?;
    for (&index, ladders) in sample.iter().zip(&ladders) {
        let (ladder, estimate) = (&ladders[weight], ladders[weight].read().best.estimate);

        let steepness = estimate.slope.abs().max(ladder.nearest_slope().abs());
        if steepness > prober.slot().grad_dtype.largest() / 16.0
            || !(ladder.is_lipschitz() || is_smooth(prober, index)?)
        {
            return Ok(Err(if ladder.jumps() { Excuse::Jump } else { Excuse::Steep }));
        }
    }
    let slot = prober.slot();
    let (index, estimate) = (sample[0], ladders[0][weight].read().best.estimate);
    let analytic = gradient.at(index).wait()?;
    let more = if broken.len() > 1 { format!(", as are {} more,", broken.len() - 1) } else { String::new() };
    let message = format!(
        "{} is {}{more} where {} is {} and the forward has a finite slope",
        element_name(&slot.grad_name, &slot.shape, index),
        analytic,
        slot.name,
        number(prober.x.get(index)),
    );
    let fault = Fault {
        index,
        weight: prober.weights.name(weight),
        analytic,
        numeric: estimate.slope,
        uncertainty: estimate.uncertainty(),
    };
    let finding = Finding::new(Kind::NonFinite, message).about(&slot.name).in_buffer(&slot.grad_name);
    Ok(Ok(Remarks { faults: vec![fault], ..finding.into() }))
}

/// The same at a special point, under the graded weight.
pub(crate) fn non_finite(
    case: &Case,
    point: &Point,
    input: usize,
    gradient: &Tensor,
) -> Measured<std::result::Result<Remarks, Excuse>> {
    let mut prober = Prober::new(case, point, input)?;
    prober.survey_noise(2)?;
    broken_components(&mut prober, gradient, case.weights.graded())
}
