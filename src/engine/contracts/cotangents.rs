//! Backward under the cotangents that training gives and random signs do not: tiny, huge and sparse ones. A right
//! backward is linear, so the gradient under a weight says what each must give.

use super::backward::BackwardContracts;
use super::run_difference::{Disagreement, RunDifference};
use crate::engine::case::{Case, cotangent_range};
use crate::engine::claim::Form;
use crate::engine::op::{Fill, Op, Request};
use crate::engine::signature::Slot;
use crate::engine::tensor::Tensor;
use crate::error::Result;
use crate::host::blend::Blend;
use crate::host::digest::Likeness;
use crate::host::dtype::binade;
use crate::host::format::number;
use crate::host::hash::stream;
use crate::host::weights::Weights;
use crate::report::Kind;

pub(crate) struct Cotangents {
    /// The gradients under the graded weight times each factor.
    scaled: Vec<(f64, Vec<Tensor>)>,
    /// Those under two parts of it, with what the parts are.
    halves: Vec<(&'static str, [Vec<Tensor>; 2])>,
}

impl Cotangents {
    /// `None` where backward takes no cotangent of our choosing.
    pub fn queue(case: &Case) -> Result<Option<Self>> {
        let gradients =
            |cotangents: &[Tensor]| case.gradients_under(&case.job.point, Request::new(cotangents, Fill::Poison));
        if !case.settings.special_values || !case.weights.is_random(0) {
            return Ok(None);
        }
        let weight = case.weights.graded();
        let (signature, whole) = (case.signature.clone(), case.cotangents(&[(weight, 1.0)])?);
        let mut runs = Self { scaled: Vec::new(), halves: Vec::new() };
        let [low, high] = cotangent_range(case.settings, &signature);
        // The weight's own sizes vary a little, and must not leave a range that the case declares.
        let factors = if case.settings.cotangent_range.is_some() { [2.0 * low, high / 2.0] } else { [low, high] };
        for factor in factors.into_iter().filter(|_| factors[0] <= factors[1]) {
            let cotangents = case.cotangents(&[(weight, factor)])?;
            runs.scaled.push((factor, gradients(&cotangents)?));
        }
        let has_rows = signature.is_small() && signature.outputs.iter().any(|slot| slot.shape.len() > 1);
        for (parts, by_rows) in [("elements", false), ("rows", true)].into_iter().take(1 + usize::from(has_rows)) {
            let half = |is_complement| {
                let masked = |(cotangent, slot): (&Tensor, &Slot)| {
                    let run = slot.shape.last().filter(|_| by_rows).map_or(1, |&row| row as u32);
                    cotangent.blended(
                        &[],
                        Blend::Masked { seed: stream(case.settings.seed, &slot.name), run, is_complement },
                        cotangent.dtype(),
                    )
                };
                let cotangents: Vec<Tensor> = whole.iter().zip(&signature.outputs).map(masked).collect();
                gradients(&cotangents)
            };
            runs.halves.push((parts, [half(false)?, half(true)?]));
        }
        Ok(Some(runs))
    }

    fn differences(&self, case: &Case, backward: &BackwardContracts) -> Vec<RunDifference> {
        let mut differences = Vec::new();
        for (input, claim) in backward.claims.iter().enumerate().filter(|(_, claim)| claim.form == Form::Given) {
            let (gradient, precision, share) = (
                &claim.gradients[case.weights.graded()],
                case.signature.precision(input),
                case.thresholds(input).rounding_share,
            );
            // A device may flush what is below the type's normal range.
            let flushed = precision.smallest_gap() / precision.epsilon();
            let likeness = |factors: [f64; 2]| Likeness {
                factors,
                share,
                typical: (factors[0] * gradient.rms()).max(flushed / share),
                ceiling: precision.largest() / HEADROOM_OF_TERMS,
            };
            // Fixed point that the case declares has its range by design.
            for (factor, got) in self
                .scaled
                .iter()
                .filter(|_| case.signature.inputs[input].grad_step == 0.0 || case.settings.cotangent_range.is_some())
            {
                let disagreement = Disagreement::of(&got[input], [&gradient.tensor; 2], likeness([*factor, 0.0]));
                let difference = RunDifference::new(
                    input,
                    Kind::NotLinear,
                    disagreement,
                    format!("under cotangents of size {}", number(*factor)),
                );
                differences.push(RunDifference {
                    scale: *factor,
                    advice: Some("If no caller gives such, declare `cotangent_range` under [check]"),
                    ..difference
                });
            }
            for (parts, [first, second]) in &self.halves {
                let less_second = Likeness { factors: [1.0, -1.0], ..likeness([1.0; 2]) };
                let disagreement = Disagreement::of(&first[input], [gradient, &second[input]], less_second);
                let whole = Disagreement::of(gradient, [&first[input], &second[input]], likeness([1.0; 2]));
                // A half that is not finite shows only where it is the one that is judged.
                for disagreement in [whole, disagreement] {
                    differences.push(RunDifference::new(
                        input,
                        Kind::NotLinear,
                        disagreement,
                        format!("with zeros in half of the cotangent's {parts}, and then in the others"),
                    ));
                }
            }
        }
        differences
    }
}

/// Backward's terms may be this many times the gradient that they add up to, and rightly overflow.
const HEADROOM_OF_TERMS: f64 = 64.0;

/// What the queued `cotangents` show, and the gradients that backward must add to.
pub(crate) fn under_other_cotangents(
    case: &Case,
    cotangents: Option<Cotangents>,
    backward: &BackwardContracts,
) -> Result<Vec<RunDifference>> {
    // They ran on poison, which a gradient that is left unwritten would show.
    let linear =
        cotangents.filter(|_| backward.fill == Fill::Poison).map(|cotangents| cotangents.differences(case, backward));
    Ok([linear.unwrap_or_default(), accumulation(case, backward)?].concat())
}

/// Starts each such gradient from other values than zero.
fn accumulation(case: &Case, backward: &BackwardContracts) -> Result<Vec<RunDifference>> {
    let mut differences = Vec::new();
    // A framework makes its own gradients.
    for &input in case.job.accumulating.iter().filter(|_| !matches!(case.op, Op::Graph(_))) {
        let gradient = &backward.claims[input].gradients[0];
        let size = if gradient.rms() > 0.0 { binade(gradient.rms()) } else { 1.0 };
        let start = case.executor().cotangent(
            gradient.dtype(),
            gradient.len(),
            Weights::new(!case.settings.seed, 1, Vec::new()).ingredient(0, input, size).as_slice(),
        );

        // A shortcut for cotangents of zero may store where the rest adds.
        let factors = if case.weights.are_free() { &[1.0, 0.0][..] } else { &[1.0] };
        for &factor in factors {
            let request = Request {
                cotangents: &case.cotangents(&[(0, factor)])?,
                fill: backward.fill,
                onto: Some((input, &start)),
            };
            let got = case.gradients_under(&case.job.point, request)?;
            let likeness = Likeness {
                factors: [factor, 1.0],
                share: case.thresholds(input).rounding_share / 2.0,
                typical: size,
                ceiling: f64::MAX,
            };
            let circumstance = format!(
                "when the gradient does not start at zero{}",
                if factor == 0.0 { " and the cotangent is zero" } else { "" }
            );
            differences.push(RunDifference::new(
                input,
                Kind::Overwrites,
                Disagreement::of(&got[input], [gradient, &start], likeness),
                circumstance,
            ));
        }
    }
    Ok(differences)
}
