//! Guards against a forward that ripples on a finer scale than the steps, as `fract` and tables do.

use super::group_bounds::GroupProbe;
use super::prober::Prober;
use crate::engine::budget::Measured;
use crate::engine::claim::Claim;
use crate::engine::slopes::coverage::{Coverage, Mismatch};
use crate::host::batch::Probe;
use crate::host::format::number;
use crate::host::hash::spread_sample;
use crate::host::stats::rms;
use crate::report::{Finding, Kind};

/// In ulps of the input's scale. Neither is a multiple of the other, so they do not round alike.
pub(crate) const SHORT_STEPS: [f64; 2] = [41.0, 219.0];
/// Lanes that are tried, all in the same forwards.
const MOST_LANES: usize = 64;

/// Looks below the steps that cleared an input, which would clear a backward that gives the trend. `least_gap`
/// is the error in one component that matters.
pub(crate) fn look_closer(prober: &mut Prober, claim: &Claim, least_gap: f64) -> Measured<Option<Finding>> {
    let (survey, count, size) = (prober.survey, prober.lanes.count, prober.lanes.input.lane_size);
    if survey.precision.is_half() || survey.rounds_at_one {
        return Ok(None);
    }
    let unit = survey.dtype.epsilon() * survey.wide_from.map_or(survey.scale, |_| 1.0);
    let (draw, least_magnitude) = (prober.draw(), survey.wide_from.unwrap_or(0.0) as f32);
    let at_both_steps = |lane: usize| {
        SHORT_STEPS.map(|ulps| Probe {
            draw,
            least_magnitude,
            ..Probe::new(lane * size..(lane + 1) * size, ulps * unit)
        })
    };
    let probes: Vec<Probe> = spread_sample(draw, count, MOST_LANES).into_iter().flat_map(at_both_steps).collect();
    let measured = prober.measure(&probes, 2)?;
    let probed = GroupProbe::predict(prober, &claim.tensors(), measured)?;
    let contradicting = probed.chunks(2).filter(|pair| contradict(&pair[0], &pair[1], least_gap)).count();
    Ok((4 * contradicting >= probes.len() / 2).then(|| {
        let (slot, step) = (prober.slot(), number(SHORT_STEPS[1] * survey.dtype.epsilon() * survey.scale));
        let message = format!(
            "{} follows the forward's trend, but at steps of about {step} the forward has another slope",
            slot.grad_name
        );
        Finding::new(Kind::Ripple, message).about(&slot.name)
    }))
}

/// Whether both steps miss the prediction by much, and alike. Rounding would miss it differently at each.
fn contradict(near: &GroupProbe, far: &GroupProbe, least_gap: f64) -> bool {
    let misses = |one: &GroupProbe| -> Vec<f64> {
        one.found.estimates.iter().zip(&one.predictions).map(|(found, (sum, _))| found.slope - sum).collect()
    };
    let (gap, slope) = (rms(misses(far)), rms(far.found.estimates.iter().map(|found| found.slope)));
    let spread = rms(misses(near).into_iter().zip(misses(far)).map(|(near, far)| near - far));
    let is_known = |one: &GroupProbe| one.found.moved && one.found.estimates[0].roughness.is_finite();
    is_known(near) && is_known(far) && gap > (8.0 * spread).max(slope / 8.0).max(least_gap * far.reach.squares.sqrt())
}

/// Whether backward says that the outputs swing from one stored value to the next, and the forward is indeed too
/// rough to measure at most components. The few at which it looks smooth are then aliased at every step there is.
pub(crate) fn is_finer_than_the_type(prober: &Prober, coverage: &Coverage) -> bool {
    let swings = |mismatch: &Mismatch| {
        let ulp = prober.survey.dtype.ulp(prober.x.get(mismatch.index));
        mismatch.analytic.abs() * ulp > prober.laws[mismatch.weight].amplitude * prober.output_size / 4.0
    };
    let whole_range = prober.laws[prober.lead].amplitude * prober.output_size / prober.survey.scale;
    let lone = || coverage.agreeing.iter().chain(&coverage.disagreeing).map(|lone| lone.estimates[prober.lead]);
    !coverage.mismatches.is_empty()
        && coverage.mismatches.iter().all(swings)
        && 2 * lone().filter(|estimate| estimate.uncertainty() > whole_range / 2.0).count() > lone().count()
}
