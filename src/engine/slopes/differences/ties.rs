//! Moves all elements alike, which keeps ties tied. Each of eight tied maxima may claim the whole
//! gradient and pass its lone probe; together they cannot.

use std::ops::Range;

use super::group_bounds::GroupProbe;
use super::prober::Prober;
use super::ripple::SHORT_STEPS;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::nudge::Nudge;
use crate::engine::op::{Fill, Point};
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::host::batch::Probe;
use crate::host::dtype::Dtype;
use crate::host::format::number;
use crate::host::hash::stream;
use crate::host::lanes::Lanes;
use crate::host::rule::Pairing;
use crate::host::values::Values;
use crate::report::{Finding, Kind};

/// Some hundred ulps of an f32, over the usual step.
const SHORT: f64 = SHORT_STEPS[1] / 65_536.0;

/// The lane that moves, unless all of the input does.
type Within<'a> = Option<(&'a Lanes, Range<usize>)>;

/// What the gradient predicts for a shift, and what the forward does.
struct Shift(Pairing);

impl Shift {
    /// `factor` scales the usual step. The noise is surveyed along that many `lines` first.
    fn of(prober: &mut Prober, within: &Within, gradient: &Tensor, factor: f64, lines: usize) -> Measured<Self> {
        prober.survey_noise(lines)?;
        let survey = prober.survey;
        let run = within.as_ref().map_or(0..gradient.len(), |(lanes, run)| {
            prober.lanes = Lanes::clone(lanes);
            run.clone()
        });
        let probe = Probe::new(run, factor * survey.relative_step(2) * survey.scale);
        let measured = prober.measure(&[probe], 2)?;
        let GroupProbe { found, reach, predictions } =
            GroupProbe::predict(prober, std::slice::from_ref(gradient), measured)?.swap_remove(0);
        let estimate = found.estimates[prober.weights.graded()];
        let (predicted, size) = predictions[0];
        // Harmless errors add up over all components, but need not exceed a share of the largest few.
        let largest = gradient.summary().wait()?.largest();
        let share = survey.precision.thresholds().tie_share;
        let harmless = share * (largest + (size + predicted.abs()) / 4.0);
        let is_telling = reach.least >= 0.5 && largest.max(estimate.slope.abs()) > 16.0 * prober.idle_noise;
        Ok(Self(Pairing::new(
            [
                (predicted, harmless),
                (estimate.slope, if is_telling { 8.0 * estimate.uncertainty() } else { f64::INFINITY }),
            ],
            0.0,
        )))
    }

    fn gap(&self) -> f64 {
        self.0.gap().abs()
    }
}

/// `gradient` is under the graded weight.
pub(crate) fn tie_sum(
    case: &Case,
    point: &Point,
    fill: Fill,
    input: usize,
    gradient: &Tensor,
    within: Within,
) -> Measured<Option<Finding>> {
    let mut prober = Prober::new(case, point, input)?;

    let mut tied = None;
    for (factor, lines) in [(1.0, 0), (2.0, 3), (0.25, 3), (1.0, 3)] {
        let shift = Shift::of(&mut prober, &within, gradient, factor, lines)?;
        if gradient.len() < 2 || shift.gap() <= shift.0.allowed() {
            return Ok(None);
        }
        tied = Some(shift);
    }
    // Those steps may alias with a ripple, which a short and odd one follows.
    if !prober.survey.precision.is_half() {
        let short = Shift::of(&mut prober, &within, gradient, SHORT, 0)?;
        tied = tied.filter(|tied| short.gap() > tied.gap() / 4.0);
    }
    // The control: with the ties broken, the same shift must agree.
    let untied = Nudge::by(Dtype::F32.thresholds().nudge).of(case, point, stream(case.settings.seed, "ties"));
    let apart = case.gradients(&untied, &[(case.weights.graded(), 1.0)], fill)?.swap_remove(input);
    let control = Shift::of(&mut Prober::new(case, &untied, input)?, &within, &apart, 1.0, 3)?;

    let slot = &case.signature.inputs[input];
    let Some(tied) = tied.filter(|tied| control.gap() < control.0.allowed().min(tied.gap() / 2.0)) else {
        return Ok(None);
    };
    let values = ticket::all([&point[input], gradient, &apart].map(Tensor::values)).wait()?;
    let message = format!(
        "with tied values, {} adds up to {}, but moving {}{} together gives a slope of {}",
        slot.grad_name,
        number(tied.0.claim.value),
        if within.is_some() { "their part of " } else { "all of " },
        slot.name,
        number(tied.0.slope.value)
    );
    let advice = format!("Tied elements must share one gradient{}", mistake(&values[0], &values[1], &values[2]));
    Ok(Some(Finding::new(Kind::Ties, message).advising(&advice).about(&slot.name)))
}

/// What the tied elements get instead, if it is plain to see beside the gradient with the ties broken.
fn mistake(x: &Values, tied: &Values, apart: &Values) -> &'static str {
    let mut order: Vec<usize> = (0..x.len()).collect();
    order.sort_by(|&a, &b| x.get(a).total_cmp(&x.get(b)));
    let repeated = order.chunk_by(|&a, &b| x.get(a) == x.get(b)).filter(|run| run.len() > 1).flatten();
    let sizes = repeated.map(|&index| (tied.get(index).abs(), apart.get(index).abs()));
    let changed: Vec<(f64, f64)> =
        sizes.filter(|(tied, apart)| (tied - apart).abs() > tied.max(*apart) / 4.0).collect();
    match changed.len() {
        1.. if changed.iter().all(|&(tied, _)| tied == 0.0) => ", but here they get nothing",
        // Whoever wins once the tie is broken has lost nothing to the others.
        1.. if changed.iter().all(|&(tied, apart)| tied > apart) => ", not each get the whole",
        _ => "",
    }
}
