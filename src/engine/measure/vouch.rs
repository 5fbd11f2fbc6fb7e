//! Lets plain differences vouch for the tangents.
//!
//! No one step suits every forward: long ones alias and cross kinks, and short ones drown in rounding. But a
//! wrong tangent meets a difference at no step, so it is enough that each probe agrees at one.

use super::prober::is_lone;
use super::{Measured, Measurement, Prober};
use crate::engine::subject::Route;
use crate::host::batch::Probe;
use crate::host::hash::spread_sample;
use crate::host::stats::rms;

/// Lanes that are tried, all in the same forwards.
const MOST_LANES: usize = 256;
/// Components that are tried one by one, where jumps lie too thick for a whole lane to move.
const LONE_PROBES: usize = 8;
/// The steps, as powers of the type's step ratio times the usual step.
const POWERS: [i32; 8] = [0, -1, 1, -2, -3, -4, 2, 3];

/// The prober must have tangents, and its lanes.
pub(crate) fn vouch(prober: &mut Prober) -> Measured<bool> {
    prober.survey_noise(0)?;
    let (count, size) = (prober.lanes.count, prober.lanes.input.lane_size);
    let step = prober.survey.relative_step(2);
    let lone = |prober: &mut Prober, count| -> Vec<Probe> {
        let positions = spread_sample(prober.draw(), prober.x.len(), count);
        prober.lones(&positions, step)
    };
    if size > 1 {
        let lanes = if count > 1 { spread_sample(prober.draw(), count, MOST_LANES) } else { vec![0; 2] };
        let wide_from = prober.survey.wide_from;
        // A loss over many elements is noisy, and shows little at a short step.
        let step =
            step * wide_from.map_or(prober.survey.scale, |_| 1.0) * if prober.takes_long_steps() { 4.0 } else { 1.0 };
        // Signs alone, since sizes would need bits that half precision lacks.
        let probe = |lane: usize| Probe {
            draw: prober.draw() & !1 | 2,
            least_magnitude: wide_from.unwrap_or(0.0) as f32,
            ..Probe::new(lane * size..(lane + 1) * size, step)
        };
        let probes: Vec<Probe> = lanes.into_iter().map(probe).collect();
        if agree(prober, &probes)? {
            return Ok(true);
        }
    }
    let probes = lone(prober, count.clamp(LONE_PROBES, MOST_LANES));
    agree(prober, &probes)
}

fn slopes(found: &Measurement) -> impl Iterator<Item = f64> {
    found.estimates.iter().map(|estimate| estimate.slope)
}

fn agree(prober: &mut Prober, probes: &[Probe]) -> Measured<bool> {
    let mut open = prober.measure(probes, 2)?;
    let thresholds = prober.survey.precision.thresholds();
    if !open.iter().any(|found| found.moved) {
        // Nothing depends on these elements, unless the forward is a staircase or the tangents were lost.
        let step = |probe: &Probe| if probe.least_magnitude == 0.0 { prober.survey.natural_step(0.0) } else { 0.25 };
        let long: Vec<Probe> = probes.iter().map(|probe| probe.with_step(step(probe))).collect();
        let is_everything = probes.iter().map(|probe| probe.len as usize).sum::<usize>() >= prober.x.len();
        return Ok(is_everything
            && prober.oracle.measure(&prober.lanes, &long, Route::Queued)?.iter().all(|sums| sums.moved == 0));
    }
    // One output gives a slope that may be small by chance.
    let typical = if prober.lanes.count == 1 { rms(open.iter().flat_map(slopes)) } else { 0.0 };
    let mut confirmed = 0;
    for power in POWERS {
        let factor = thresholds.step_ratio.powi(power);
        let moved = |found: &Measurement| {
            found.probe.with_step((factor * found.probe.step()).max(prober.step_range(&found.probe).start / 4.0))
        };
        let moves: Vec<Probe> = open.iter().map(moved).collect();
        let sums = prober.oracle.measure(&prober.lanes, &moves, Route::Queued)?;
        let mut next = 0..;
        open.retain(|found| {
            let at = next.next().unwrap_or(0);
            let (step, x) = (moves[at].step(), || prober.x.get(prober.index(&found.probe)));
            let span = if is_lone(&found.probe) { prober.survey.dtype.realized_span(x(), step) } else { 2.0 * step };
            let rungs = || (0..prober.laws.len()).map(|weight| prober.rung(&sums, at, step, weight));
            let gap = rms(rungs().zip(slopes(found)).map(|(rung, slope)| rung.odd / span - slope));
            let is_known = span > 0.0 && rungs().all(|rung| rung.finite) && found.estimates[0].roughness.is_finite();
            let agrees = is_known && gap <= thresholds.vouching * rms(slopes(found)).max(typical);
            let is_telling = slopes(found).any(|slope| slope != 0.0) && rungs().any(|rung| rung.has_moved());
            confirmed += usize::from(agrees && is_telling);
            !agrees
        });
        tracing::debug!(power, confirmed, open = open.len(), "vouching");
        // A few probes lie beside a jump, or where the slope is too small for any step to show.
        if confirmed > 0 && confirmed >= 3 * open.len() {
            return Ok(true);
        } else if open.is_empty() {
            break;
        }
    }
    Ok(false)
}
