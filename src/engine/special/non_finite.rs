//! Gradients that are NaN or infinite.

use indexmap::IndexSet;

use crate::engine::evidence::Remarks;
use crate::engine::measure::{Measured, Prober, is_smooth, ladders};
use crate::engine::tensor::Tensor;
use crate::host::format::number;
use crate::host::hash::spread_sample;
use crate::host::shape::element_name;
use crate::report::{Fault, Finding, Kind};

/// Where a gradient that is not finite counts as wrong. It never does where the forward is infinitely
/// steep, or too steep for the type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Blame {
    /// Also at a kink: any finite subgradient would do there, but NaN is none.
    UnlessSteep,
    UnlessKinked,
    /// Only where the forward is seen to be smooth.
    IfSmooth,
}

/// `None` if the forward excuses the gradient.
pub(super) fn non_finite(
    prober: &mut Prober,
    gradient: &Tensor,
    weight: usize,
    blame: Blame,
) -> Measured<Option<Remarks>> {
    let broken = gradient.non_finite();
    let mut sample: Vec<usize> = spread_sample(1, broken.len(), 2).into_iter().map(|at| broken[at]).collect();
    // A singular element spreads NaN to its neighbours, and is most often the one nearest zero.
    let values = broken.chunks(1 << 20).flat_map(|indices| indices.iter().zip(prober.x.pick(indices)));
    sample.extend(values.min_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).map(|(index, _)| index));
    let sample: Vec<usize> = sample.into_iter().collect::<IndexSet<_>>().into_iter().collect();
    let ladders = ladders(prober, &sample)?;
    for (&index, ladders) in sample.iter().zip(&ladders) {
        let (ladder, estimate) = (&ladders[weight], ladders[weight].read().best.estimate);
        let is_kinked = estimate.is_rough() && !estimate.is_resolved();
        let is_plain =
            ladder.is_lipschitz() && (blame == Blame::UnlessSteep || (blame == Blame::UnlessKinked && !is_kinked));
        let steepness = estimate.slope.abs().max(ladder.nearest_slope().abs());
        if steepness > prober.slot().grad_dtype.largest() / 16.0 || !(is_plain || is_smooth(prober, index)?) {
            return Ok(None);
        }
    }
    let slot = prober.slot();
    let (index, estimate) = (sample[0], ladders[0][weight].read().best.estimate);
    let more = if broken.len() > 1 { format!(", as are {} more,", broken.len() - 1) } else { String::new() };
    let message = format!(
        "{} is {}{more} where {} is {} and the forward has a finite slope",
        element_name(&slot.grad_name, &slot.shape, index),
        gradient.get(index),
        slot.name,
        number(prober.x.get(index)),
    );
    let fault = Fault {
        index,
        weight: prober.weights.name(weight),
        analytic: gradient.get(index),
        numeric: estimate.slope,
        uncertainty: estimate.uncertainty(),
    };
    let finding = Finding::new(Kind::NonFinite, message).about(&slot.name).in_buffer(&slot.grad_name);
    Ok(Some(Remarks { findings: vec![finding], faults: vec![fault] }))
}
