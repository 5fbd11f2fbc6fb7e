//! Whether differences of all outputs together were sharp enough for one of them.

use super::prober::Prober;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::slopes::probed::Baseline;
use crate::engine::tensor::Tensor;
use crate::host::batch::Probe;
use crate::host::thresholds::ABSOLUTE_SHARE;

/// Not if the check of all outputs was sharp enough for this one's share, nor if it ignores the input
/// and backward says so. A wrong claim cannot hide here: a large one was held against that check.
pub(crate) fn needs_own_probes(case: &Case, input: usize, gradient: &Tensor, baseline: &Baseline) -> Measured<bool> {
    let thresholds = case.thresholds(input);
    let claimed = gradient.summary().wait()?;
    if baseline.limit + thresholds.rel_tol * baseline.rms <= thresholds.asked * claimed.rms() {
        return Ok(false);
    }
    let largest = claimed.largest();
    if largest > ABSOLUTE_SHARE * thresholds.rel_tol * baseline.typical || claimed.non_finite > 0 {
        return Ok(true);
    }
    let mut prober = Prober::new(case, &case.job.point, input)?;
    let step = prober.survey.scale / 2.0;
    let probes = [(); 2].map(|()| Probe { draw: prober.draw(), ..Probe::new(0..prober.x.len(), step) });
    prober.survey_noise(0)?;
    if prober.sums(&probes)?.iter().all(|sums| sums.moved == 0) {
        return Ok(largest > 0.0);
    }
    // An output that is constant but for its rounding may have a gradient that is too.
    prober.survey_noise(3)?;
    Ok(prober.sums(&probes)?.iter().any(|sums| sums.is_stirred()))
}
