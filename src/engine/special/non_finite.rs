//! Gradients that are NaN or infinite.

use crate::engine::evidence::Remarks;
use crate::engine::measure::{Measured, Prober, ladders};
use crate::host::format::number;
use crate::host::hash::spread_sample;
use crate::host::shape::element_name;
use crate::host::values::Values;
use crate::report::{Fault, Finding, Kind};

/// Rules on a gradient that is not finite. That is right only where the forward is infinitely steep,
/// or too steep for the type; at a kink any finite subgradient would do, but NaN is none.
pub(crate) fn non_finite(
    prober: &mut Prober,
    gradient: &Values,
    weight: usize,
    kinks_count: bool,
) -> Measured<Option<Remarks>> {
    let broken: Vec<usize> = (0..gradient.len()).filter(|&index| !gradient.get(index).is_finite()).collect();
    let mut sample: Vec<usize> = spread_sample(1, broken.len(), 2).into_iter().map(|at| broken[at]).collect();
    // A singular element spreads NaN to its neighbours, and is most often the one nearest zero.
    sample.extend(broken.iter().min_by(|&&a, &&b| prober.x.get(a).abs().total_cmp(&prober.x.get(b).abs())));
    let ladders = ladders(prober, &sample)?;
    let slot = prober.slot();
    let blameless = ladders.iter().any(|ladders| {
        let estimate = ladders[weight].read().best.estimate;
        let kinked = estimate.is_rough() && !estimate.is_resolved();
        !ladders[weight].is_lipschitz()
            || estimate.slope.abs() > slot.grad_dtype.largest() / 16.0
            || (kinked && !kinks_count)
    });
    if blameless {
        return Ok(None);
    }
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
