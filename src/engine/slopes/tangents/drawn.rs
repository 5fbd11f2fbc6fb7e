//! Covers every input at the drawn point, in two round trips.

use super::gradients::Gradients;
use super::planning::Planning;
use super::runs::{Moves, Tangents};
use super::search::{Found, Search};
use super::validate::{Validation, Validity};
use crate::engine::budget::{Measured, within_budget};
use crate::engine::case::Case;
use crate::engine::claim::Claim;
use crate::engine::op::Fill;
use crate::engine::signature::Slot;
use crate::engine::slopes::coverage::{Mismatch, Probing};
use crate::engine::slopes::differences::{Prober, are_overruled};
use crate::engine::slopes::plan::{MANY_LAUNCHES, launched_one_by_one};
use crate::engine::slopes::probed::{Approach, Probed};
use crate::engine::slopes::tangents::lanes;
use crate::engine::slopes::tangents::shaken::Shaken;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::error::Result;
use crate::host::batch::{Comparison, Probe};
use crate::host::blend::Blend;
use crate::host::digest::Summary;
use crate::host::dtype::Dtype;
use crate::host::format::number;
use crate::host::lanes::Lanes;
use crate::host::shape::element_name;
use crate::report::{Finding, Kind};
use crate::spec::settings::{Method, Plan};

/// The limit of a component that backward takes from a saturated output, in ulps of that.
const SATURATED_ULPS: f64 = 64.0;

/// Why an input is not checked by tangents.
#[derive(Debug, Clone)]
pub(crate) enum Refusal {
    /// The op is of a kind that never has them.
    NoShader,
    Unconfirmed,
    /// Differences side with backward only at short steps. This stands unless they find a mismatch.
    Split(Box<Finding>),
    Because(String),
}

const OVERRULED: &str = "where they disagree with backward, differences side with backward";

impl Refusal {
    pub fn reason(&self) -> &str {
        match self {
            Self::NoShader => "gradprobe does not hold this op's shaders",
            Self::Unconfirmed => "differences do not confirm them at any step",
            Self::Split(_) => OVERRULED,
            Self::Because(why) => why,
        }
    }
}

/// All that needs no answer, queued.
pub(crate) struct Surveyed {
    tangents: Tangents,
    gradients: Gradients,
    /// The rewritten forward's outputs against the user's own.
    outputs_kept: Ticket<Vec<Comparison>>,
    outputs: Vec<Tensor>,
    /// The size of each output's tangent.
    slopes: Vec<Tensor>,
    /// Whether each f16 output loses the tangents of its smallest values.
    losses: Ticket<Vec<bool>>,
    errors: Ticket<Vec<f64>>,
    lanes: Ticket<Vec<Lanes>>,
}

type ByInput = Vec<std::result::Result<Probed, Refusal>>;

impl Surveyed {
    /// `under` are the gradients under each of the case's weights.
    pub fn queue(case: &Case, under: Vec<Vec<Tensor>>) -> Measured<std::result::Result<Self, Refusal>> {
        let shadows = match case.shadowing() {
            None => return Ok(Err(Refusal::NoShader)),
            Some(Err(why)) => return Ok(Err(Refusal::Because(why))),
            Some(Ok(shadowing)) => shadowing.shadows(),
        };
        let point = &case.job.point;
        let (mut tangents, mut gradients) = (Tangents::new(case, shadows)?, Gradients::at(point, Fill::Poison));
        case.budget.afford(under.len() + 2)?;
        let (outputs, first) = tangents.move_all(case, point)?;
        let outputs_kept = case.compare(&outputs, &case.base(point)?.outputs);
        // Two directions seldom both cancel in one output.
        let (larger, second) =
            (Blend::Largest { factors: [1.0; 4], least: 0.0, unknown: 0.0 }, tangents.move_all(case, point)?.1);
        let slopes: Vec<Tensor> =
            first.iter().zip(second).map(|(first, second)| first.blended(&[second], larger, Dtype::F32)).collect();
        let outputs = case.outputs(point)?;
        // A summary is ordered once, so these come with the first batch.
        slopes.iter().chain(&outputs).for_each(|tensor| drop(tensor.summary()));
        let losses = ticket::all(
            outputs.iter().zip(&slopes).filter(|(output, _)| output.dtype() == Dtype::F16).map(loses_subnormals),
        );
        for (weight, known) in under.into_iter().enumerate() {
            gradients.add(case, &mut tangents, weight, Some(known))?;
        }
        let lanes = ticket::all(
            (0..point.len())
                .map(|input| lanes::order(case, &mut tangents, point, input))
                .collect::<Measured<Vec<_>>>()?,
        );
        Ok(Ok(Self {
            errors: gradients.typical_errors(),
            tangents,
            gradients,
            outputs_kept,
            outputs,
            slopes,
            losses,
            lanes,
        }))
    }

    /// Probes the inputs that have a gradient. The tangents are returned for the special points.
    pub fn probe(self, case: &Case, claims: &[Claim], fill: Fill) -> Result<(Tangents, ByInput)> {
        let Self { mut tangents, mut gradients, outputs_kept, outputs, slopes, losses, errors, lanes } = self;
        let (lanes, is_lossy) = (lanes.wait()?, losses.wait()?.contains(&true));
        // The compiler may fuse other operations once their results have further uses.
        let share =
            (0..claims.len()).map(|input| case.signature.precision(input).thresholds().rel_tol).fold(0.0, f64::max);
        if outputs_kept
            .wait()?
            .iter()
            .any(|kept| kept.non_finite.any() || kept.largest_change > share * kept.largest_magnitude)
        {
            return Ok((
                tangents,
                claims
                    .iter()
                    .map(|_| Err(Refusal::Because("the rewritten forward gives other outputs".into())))
                    .collect(),
            ));
        }
        gradients.fill = fill;
        for (at, under) in gradients.under.iter_mut().enumerate() {
            under.gradients = claims.iter().map(|claim| claim.gradients[at].tensor.clone()).collect();
        }
        // Where each element has one output to itself, a weight only scales its gradient.
        let reaches_several = |lanes: &Lanes| lanes.outputs.iter().map(|order| order.lane_size).sum::<usize>() > 1;
        if !is_lossy
            && case.settings.weights > 0
            && (0..outputs.len()).any(|output| !case.weights.is_terminal(output))
            && lanes.iter().any(reaches_several)
        {
            tangents.derive(case, &outputs, &slopes)?;
        }
        for weight in case.weights.len()..tangents.weights.len() {
            gradients.add(case, &mut tangents, weight, None)?;
        }
        let plan = Planning {
            case,
            claims,
            lanes: &lanes,
            errors: errors.wait()?,
            is_lossy,
            is_stacked: tangents.shadows.obstacle.is_none(),
        };
        let largest =
            ticket::all(outputs.iter().map(Tensor::summary)).wait()?.iter().map(Summary::largest).fold(0.0, f64::max);
        let mut all = Vec::new();
        for (input, begun) in plan.begin(&mut tangents, &gradients)?.into_iter().enumerate() {
            let mut probed = Probed::new(input, case.job.point[input].len());
            let finish =
                |(validation, search)| finish(case, &mut tangents, &mut gradients, validation, search, &mut probed);
            let refusal = begun.map(finish).map(within_budget).transpose()?.flatten().flatten();
            // Where outputs have saturated, the largest of them leave backward a few of their ulps, and the gradient may be less.
            if !case.signature.precision(input).is_half() && probed.coverage.plan != Probing::Grouped {
                probed.coverage.harmless_limit =
                    SATURATED_ULPS * Dtype::F32.epsilon() * largest.min(1.0) * case.weights.amplitude(probed.lead);
            }
            // The exhaustive plan does without lanes only at the drawn point.
            if let Some(approach) = probed.approach.as_mut().filter(|_| case.settings.plan == Plan::Exhaustive) {
                approach.lanes = lanes[input].clone();
            }
            all.push(refusal.map_or(Ok(probed), Err));
        }
        Ok((tangents, all))
    }
}

/// Whether an f16 output that is rounded by hand has no tangents below the normal range.
fn loses_subnormals((output, slopes): (&Tensor, &Tensor)) -> Ticket<bool> {
    let is_subnormal = |y: f64| y != 0.0 && y.abs() < Dtype::F16.smallest_gap() / Dtype::F16.epsilon();
    ticket::all([output.known(), slopes.known()]).map(move |known| {
        known[0].sample().iter().zip(known[1].sample()).any(|(y, slope)| is_subnormal(y.1) && slope.1 == 0.0)
    })
}

/// The refusal, if the tangents turn out not to serve.
fn finish(
    case: &Case,
    tangents: &mut Tangents,
    gradients: &mut Gradients,
    validation: Validation,
    mut search: Search,
    probed: &mut Probed,
) -> Measured<Option<Refusal>> {
    match validation.finish(case, tangents)? {
        Validity::Confirmed => {}
        Validity::Idle => search.is_idle = true,
        Validity::Unconfirmed | Validity::Refuted => return Ok(Some(Refusal::Unconfirmed)),
    }
    let (Found { mut coverage, lanes, lead, wrong_here, is_lost, failure }, result) =
        search.finish(case, tangents, gradients);
    let (point, input, signature) = (&gradients.point, probed.input, case.signature.clone());
    let (suspects, x) = (coverage.mismatches.iter().chain(&wrong_here), &case.job.drawn[input]);
    x.fetch(suspects.map(|found| found.index)).wait()?;
    if is_lost && coverage.mismatches.is_empty() && result.is_ok() {
        return Ok(Some(Refusal::Because("some are infinite, or were lost in integer arithmetic".into())));
    }
    if !coverage.mismatches.is_empty()
        && are_overruled(&mut Prober::new(case, point, input)?, &mut coverage.mismatches, true)?
    {
        let stair = coverage.mismatches.iter().find(|found| follows_a_stair(found, x.get(found.index)));
        return Ok(Some(stair.map_or(Refusal::Because(OVERRULED.into()), |found| {
            Refusal::Split(two_slopes(&signature.inputs[input], found).into())
        })));
    }
    if let Some(mismatch) = wrong_here.first().filter(|_| coverage.mismatches.is_empty()) {
        probed.remarks = mismatch.wrong_here(&signature.inputs[input], x.get(mismatch.index));
    }
    if let Some(why) =
        tangents.shadows.obstacle.as_ref().filter(|_| signature.is_small() && case.budget.forwards() > MANY_LAUNCHES)
    {
        probed.remarks.findings.push(launched_one_by_one(&signature.inputs[input], why));
    }
    let approach = Approach { method: Method::Tangents, lanes, route: tangents.shadows.route, rounds_at_one: false };
    (probed.coverage, probed.lead, probed.approach, probed.remarks.failure) = (coverage, lead, Some(approach), failure);
    probed.is_finished = result.is_ok() && case.budget.spent().is_none();
    result.map(|()| None)
}

/// Whether tangents side with backward against all of these mismatches by differences, which may see only the trend
/// of a fine table, or one step of the forward's rounding. A tangent may also have lost a path, but then no run of steps leans toward it.
pub(crate) fn are_contested(
    case: &Case,
    tangents: &mut Tangents,
    input: usize,
    mismatches: &[Mismatch],
) -> Measured<bool> {
    let probes: Vec<Probe> = mismatches.iter().map(|found| Probe::new(found.index..found.index + 1, 1.0)).collect();
    let (whole, quads) = (case.whole_lanes(input), case.weights.quads());
    let moves = Moves::exact(&case.job.point, input, &whole, &probes);
    let (sums, shaken) = (tangents.order(case, moves, quads)?, Shaken::run(case, tangents, moves)?);
    Ok(mismatches.iter().zip(sums.wait()?.chunks(quads)).enumerate().all(|(at, (mismatch, sums))| {
        let leans =
            |&(_, slope, _): &(f64, f64, f64)| (slope - mismatch.analytic).abs() < (slope - mismatch.numeric).abs();
        let tangent = sums[mismatch.weight / 4].odd[mismatch.weight % 4];
        let noise = shaken.noise(at, mismatch.weight, tangent, 0.0);
        let is_mostly_rounding = noise > case.thresholds(input).rel_tol * mismatch.analytic.abs();
        (is_mostly_rounding || mismatch.ladder.windows(4).any(|rungs| rungs.iter().all(leans)))
            && (tangent - mismatch.analytic).abs() < noise + mismatch.difference() / 64.0
    }))
}

/// Whether backward holds only at steps within the ulp of a half at `x`, and the tangent at longer ones. It has then
/// dropped a path that is rounded, which differences at short steps would pass.
fn follows_a_stair(mismatch: &Mismatch, x: f64) -> bool {
    let holds_up_to = |slope: f64| {
        let is_near = |&(_, found, _): &(f64, f64, f64)| (found - slope).abs() < mismatch.difference() / 4.0;
        mismatch.ladder.windows(2).rfind(|pair| pair.iter().all(is_near)).map_or(0.0, |pair| pair[0].0)
    };
    let (claimed, tangent) = (holds_up_to(mismatch.analytic), holds_up_to(mismatch.numeric));
    mismatch.numeric != 0.0 && claimed < Dtype::Bf16.ulp(x).min(tangent)
}

fn two_slopes(slot: &Slot, mismatch: &Mismatch) -> Finding {
    let message = format!(
        "{} is {}, which is the forward's slope only at the shortest steps. Its tangent and longer steps give {}",
        element_name(&slot.grad_name, &slot.shape, mismatch.index),
        number(mismatch.analytic),
        number(mismatch.numeric)
    );
    let advice = "If the forward rounds to a narrower float, backward should count that as the identity";
    Finding::new(Kind::Unconfirmed, message).advising(advice).about(&slot.name)
}
