//! Settles how an input is probed, before any slope is judged.

use super::group_design::WIDTH;
use super::prober::Prober;
use crate::engine::budget::{Halt, Measured};
use crate::engine::op::Route;
use crate::engine::slopes::survey::Survey;
use crate::error::ErrorKind;
use crate::host::batch::Probe;
use crate::host::hash::spread_sample;
use crate::report::{Finding, Kind};

/// Measures the outputs' noise, and what a probe that moves none of them may hide.
pub(crate) fn survey(prober: &mut Prober) -> Measured<()> {
    prober.survey_noise(3)?;
    let Survey { scale, precision, .. } = prober.survey;
    let steps =
        if scale < 1.0 / 16.0 { &[scale / 4.0, 64.0 * precision.epsilon() * scale][..] } else { &[scale / 4.0] };
    let probes: Vec<Probe> =
        steps.iter().map(|&step| Probe { draw: prober.draw(), ..Probe::new(0..prober.x.len(), step) }).collect();
    let mut sums = prober.sums(&probes)?;
    // Tiny inputs that meet a number near one, as in `log(1 + x)`, are rounded at that number's scale.
    if sums.get(prober.weights.quads()).is_some_and(|slight| 2 * slight.moved <= sums[0].moved) {
        prober.survey.rounds_at_one = true;
        prober.survey_noise(3)?;
        sums = prober.sums(&[probes[0].with_step(scale.max(32.0 * precision.epsilon()) / 4.0)])?;
    }
    if sums[0].moved > 0 {
        prober.idle_noise = sums[0].noise_sum / f64::from(sums[0].moved);
    }
    Ok(())
}

/// Switches to the stacked forward if it matches the user's own on perturbed inputs.
pub(crate) fn adopt_stacking(prober: &mut Prober) -> Measured<Option<Finding>> {
    let (whole, len) = (prober.whole(), prober.x.len());
    let step = prober.survey.relative_step(WIDTH) * prober.survey.scale;
    // Neighbouring replicas differ widely, and one stands still, so that any leak between them shows.
    let mut probes: Vec<Probe> =
        [step, 0.0, 4.0 * step].map(|step| Probe { draw: prober.draw(), ..Probe::new(0..len, step) }).into();
    probes
        .extend(spread_sample(prober.draw(), len, 2).into_iter().map(|index| Probe::new(index..index + 1, 4.0 * step)));
    let queued = prober.sums_in(&whole, &probes, Route::Queued)?;
    let name = prober.slot().name.clone();
    let refusal = |why: String| {
        Finding::new(Kind::Unbatched, format!("{why}, so each forward was queued by itself")).about(&name)
    };
    let stacked = match prober.sums_in(&whole, &probes, Route::Stacked) {
        Err(Halt::Failed(error)) if error.kind() == ErrorKind::Panic => return Ok(Some(refusal(error.to_string()))),
        other => other?,
    };
    let matches = queued.iter().zip(&stacked).all(|(a, b)| {
        let slack =
            16.0 * a.noise_sum.max(b.noise_sum) * prober.laws.iter().map(|law| law.amplitude).fold(0.0, f64::max);
        let close = |(a, b): (&f64, &f64)| (a - b).abs() <= slack + 1e-5 * a.abs();
        a.broken == b.broken && a.odd.iter().zip(&b.odd).all(close) && a.even.iter().zip(&b.even).all(close)
    });
    if matches {
        prober.route = Route::Stacked;
    }
    Ok((!matches).then(|| refusal("the batched forward does not match the op's own on perturbed inputs".into())))
}
