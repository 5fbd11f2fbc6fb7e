//! Holds tangents against plain differences.
//!
//! A path that runs through comparisons, as bisection does, has another slope for tangents than the forward has. But
//! no one step suits every forward: long ones alias and cross kinks, and short ones drown in rounding. So a probe is
//! confirmed by any one step, and refuted only by two that agree with each other while none supports it.

use super::runs::{Moves, Tangents};
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::op::{Point, Route};
use crate::engine::slopes::differences::{Responses, noise_laws};
use crate::engine::slopes::survey::Survey;
use crate::engine::ticket::{Shared, Ticket};
use crate::host::batch::{Comparison, Probe, Sums};
use crate::host::hash::spread_sample;
use crate::host::lanes::Lanes;
use crate::host::stats::rms;
use crate::host::stencil::{Estimate, Rung};
use crate::host::thresholds::CLEAR_MARGIN;

/// Lanes that are tried, all in the same forwards.
const MOST_LANES: usize = 1024;
/// Components that are tried one by one, where jumps lie too thick for a whole lane to move.
const LONE_PROBES: usize = 8;
/// One probe in this many is more than chance gives.
const MANY: usize = 16;
/// Outputs that an input has no effect on, as a bias before a norm has none, still move by this many times their rounding.
const IDLE: f64 = 32.0;
/// The steps, as powers of the type's step ratio times the usual step.
const POWERS: [i32; 8] = [0, -1, 1, -2, -3, -4, 2, 3];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Validity {
    Confirmed,
    /// Tangents and differences agree that the outputs move by no more than they round.
    Idle,
    Unconfirmed,
    Refuted,
}

/// What one step shows of a tangent.
struct Step {
    length: f64,
    /// How far the better of its estimates is from the tangent. Infinite if it cannot support one.
    miss: f64,
    /// How far its plain chord is, beyond rounding.
    stray: f64,
    /// How far it is from smooth, beyond rounding.
    roughness: f64,
    /// Its estimates and their gap to the tangent, if they clearly reject that.
    rejection: Option<(Vec<Estimate>, f64)>,
}

/// What is known of one probe.
struct Validating {
    probe: Probe,
    /// Its tangent under each weight.
    slopes: Vec<f64>,
    is_near: bool,
    is_confirmed: bool,
    is_lost: bool,
    steps: Vec<Step>,
}

type Stencils = Ticket<Vec<Sums>>;

pub(crate) struct Validation {
    point: Point,
    input: usize,
    lanes: Lanes,
    survey: Survey,
    probes: Vec<Probe>,
    slopes: Ticket<Vec<Sums>>,
    usual_step: Stencils,
    outputs: Shared<Vec<Comparison>>,
}

fn stencils(case: &Case, point: &Point, input: usize, lanes: &Lanes, probes: &[Probe]) -> Measured<Stencils> {
    let both: Vec<Probe> = probes.iter().flat_map(|probe| [*probe, probe.with_step(2.0 * probe.step())]).collect();
    Responses::new(case, point, input)?.order(lanes, &both, Route::Queued)
}

impl Validation {
    /// Of whole lanes from all over the input.
    pub(crate) fn order(
        case: &Case,
        tangents: &mut Tangents,
        point: &Point,
        input: usize,
        lanes: &Lanes,
    ) -> Measured<Self> {
        let (survey, size) =
            (Survey::of(&point[input].known().wait()?, case.signature.forward_precision(input)), lanes.input.lane_size);
        // A loss over many elements is noisy, and shows little at a short step.
        let is_reduction =
            16 * case.signature.output_lens().iter().sum::<usize>() < point[input].len() && !survey.precision.is_half();
        let step = survey.relative_step(2)
            * survey.wide_from.map_or(survey.scale, |_| 1.0)
            * if is_reduction { 4.0 } else { 1.0 };
        let chosen = spread_sample(tangents.draw(), lanes.count, MOST_LANES);
        // Signs alone, since sizes would need bits that half precision lacks.
        let probe = |lane: usize| Probe {
            draw: tangents.draw() & !1 | 2,
            least_magnitude: survey.wide_from.unwrap_or(0.0) as f32,
            ..Probe::new(lane * size..(lane + 1) * size, step)
        };
        let probes = chosen.into_iter().map(probe).collect();
        Self::of(case, tangents, point, input, lanes, survey, probes)
    }

    /// Of single components.
    pub fn order_lone(
        case: &Case,
        tangents: &mut Tangents,
        point: &Point,
        input: usize,
        lanes: &Lanes,
        indices: &[usize],
    ) -> Measured<Self> {
        let survey = Survey::of(&point[input].known().wait()?, case.signature.forward_precision(input));
        let probe = |(&index, x): (&usize, f64)| {
            let position = lanes.input.position(index);
            Probe::new(
                position..position + 1,
                (survey.relative_step(2) * survey.unit(x)).max(4.0 * survey.least_step(x)),
            )
        };
        let probes = indices.iter().zip(point[input].pick(indices.into()).wait()?).map(probe).collect();
        Self::of(case, tangents, point, input, lanes, survey, probes)
    }

    fn of(
        case: &Case,
        tangents: &mut Tangents,
        point: &Point,
        input: usize,
        lanes: &Lanes,
        survey: Survey,
        probes: Vec<Probe>,
    ) -> Measured<Self> {
        let unit: Vec<Probe> = probes.iter().map(|probe| probe.with_step(1.0)).collect();
        let slopes = tangents.order(case, Moves::exact(point, input, lanes, &unit), case.weights.quads())?;
        let usual_step = stencils(case, point, input, lanes, &probes)?;
        Ok(Self {
            point: point.clone(),
            input,
            lanes: lanes.clone(),
            survey,
            probes,
            slopes,
            usual_step,
            outputs: case.base(point)?.comparisons.clone(),
        })
    }

    /// Whether differences refute the tangents. Those that they merely cannot confirm cost nothing more.
    pub fn refutes(self, case: &Case) -> Measured<bool> {
        Ok(self.read(case, false)? == Validity::Refuted)
    }

    pub(crate) fn finish(self, case: &Case, tangents: &mut Tangents) -> Measured<Validity> {
        let (point, input, lanes) = (self.point.clone(), self.input, self.lanes.clone());
        let mut validity = self.read(case, true)?;
        if validity == Validity::Unconfirmed && lanes.input.lane_size > 1 {
            let indices =
                spread_sample(tangents.draw(), point[input].len(), lanes.count.clamp(LONE_PROBES, MOST_LANES / 4));
            validity = Self::order_lone(case, tangents, &point, input, &lanes, &indices)?.read(case, true)?;
        }
        // The few elements that matter, as that of a maximum, may lie in none of the lanes that were tried.
        if validity == Validity::Unconfirmed && lanes.count > MOST_LANES {
            let whole = case.whole_lanes(input);
            validity = Self::order(case, tangents, &point, input, &whole)?.read(case, true)?;
        }
        Ok(validity)
    }

    fn read(self, case: &Case, must_confirm: bool) -> Measured<Validity> {
        let Self { point, input, lanes, survey, probes, slopes, usual_step, outputs } = self;
        let (sums, quads, weights) = (slopes.wait()?, case.weights.quads(), case.weights.len());
        let one = |(probe, sums): (Probe, &[Sums])| Validating {
            probe,
            slopes: (0..weights).map(|weight| sums[weight / 4].odd[weight % 4]).collect(),
            is_near: false,
            is_confirmed: false,
            is_lost: sums[0].broken > 0,
            steps: Vec::new(),
        };
        let mut tried: Vec<Validating> = probes.into_iter().zip(sums.chunks(quads)).map(one).collect();
        let (thresholds, all) = (survey.precision.thresholds(), Vec::from_iter(0..tried.len()));
        let (tolerance, laws) = (CLEAR_MARGIN * case.thresholds(input).rel_tol, noise_laws(case));
        // An output that moves by less than its ulp stands still, while smaller ones follow the step.
        let largest = outputs.wait()?.iter().map(|comparison| comparison.largest_magnitude).fold(0.0, f64::max);
        let frozen = survey.precision.widest_ulp(largest) * laws[0].amplitude;
        let enter = |tried: &mut [Validating], open: &[usize], factor: f64, sums: &[Sums]| {
            for (&at, sums) in open.iter().zip(sums.chunks(2 * quads)) {
                let step = factor * tried[at].probe.step();
                let rungs = |weight: usize| {
                    [0, 1].map(|rung| {
                        laws[weight].rung(step * (1 << rung) as f64, &sums[rung * quads + weight / 4], weight % 4)
                    })
                };
                tried[at].enter(
                    &(0..weights).map(rungs).collect::<Vec<_>>(),
                    thresholds.validating,
                    tolerance,
                    frozen / step,
                );
            }
        };
        let usual = usual_step.wait()?;
        let step = |probe: &Probe| if probe.least_magnitude == 0.0 { survey.natural_step(0.0) / 2.0 } else { 0.125 };
        let long: Vec<Probe> = tried.iter().map(|one| one.probe.with_step(step(&one.probe))).collect();
        let is_everything = long.iter().map(|probe| probe.len as usize).sum::<usize>() >= point[input].len();
        // A half's rounding could hide a real effect.
        let rounding =
            |sums: &Sums| if survey.precision.is_half() { 0.0 } else { sums.noise_rss * laws[0].amplitude + frozen };
        let is_still = |sums: &Sums| {
            sums.moved == 0 || sums.odd[..weights.min(4)].iter().all(|odd| odd.abs() < IDLE * rounding(sums))
        };
        let is_slight = |((one, probe), sums): ((&Validating, &Probe), &[Sums])| {
            rms(one.slopes.iter().copied()) * probe.step() <= IDLE / 4.0 * rounding(&sums[0])
        };
        if must_confirm
            && tried.iter().zip(&long).zip(usual.chunks(2 * quads)).all(is_slight)
            && usual.iter().all(is_still)
        {
            // Nothing depends on these elements, unless the forward is a staircase.
            let is_idle = is_everything && stencils(case, &point, input, &lanes, &long)?.wait()?.iter().all(is_still);
            if is_idle || sums.iter().chain(&usual).all(|sums| sums.moved == 0) {
                return Ok(if is_idle { Validity::Idle } else { Validity::Unconfirmed });
            }
        }
        enter(&mut tried, &all, 1.0, &usual);
        // Where the outputs have saturated, a slope that rounding hides is all that differences allow.
        for (one, sums) in tried.iter_mut().zip(usual.chunks(2 * quads)) {
            one.is_near |= one.slopes[0].abs() * one.probe.step() < CLEAR_MARGIN * frozen
                && sums[0].odd[0].abs() < 2.0 * CLEAR_MARGIN * frozen;
        }
        // A few probes lie beside a jump, or where the slope is too small for any step to show.
        let is_confirmed = |tried: &[Validating]| {
            let (confirmed, open) =
                (tried.iter().filter(|one| one.is_confirmed).count(), tried.iter().filter(|one| !one.is_near).count());
            !must_confirm || (confirmed > 0 && confirmed >= 3 * open)
        };
        for powers in POWERS[1..].chunks(if case.signature.is_small() { POWERS.len() } else { 1 }) {
            let is_enough = is_confirmed(&tried);
            let open: Vec<usize> = all
                .iter()
                .copied()
                .filter(|&at| !tried[at].rejections().is_empty() || !(is_enough || tried[at].is_confirmed))
                .collect();
            if open.is_empty() {
                break;
            }
            let mut at_power = |&power: &i32| {
                let factor = thresholds.step_ratio.powi(power);
                let probes: Vec<Probe> =
                    open.iter().map(|&at| tried[at].probe.with_step(factor * tried[at].probe.step())).collect();
                Ok((factor, stencils(case, &point, input, &lanes, &probes)?))
            };
            for (factor, sums) in powers.iter().map(&mut at_power).collect::<Measured<Vec<_>>>()? {
                enter(&mut tried, &open, factor, &sums.wait()?);
            }
        }
        // A slight gap may be that of a ripple whose short steps are too noisy to answer it, but not in many probes.
        let refuted: Vec<f64> = tried.iter().filter_map(Validating::refuted_by).collect();
        Ok(match refuted.iter().any(|&share| share > thresholds.validating) || refuted.len() * MANY > tried.len() {
            true => Validity::Refuted,
            false if is_confirmed(&tried) => Validity::Confirmed,
            false => Validity::Unconfirmed,
        })
    }
}

impl Validating {
    /// `stencils` are the two rungs under each weight. Within `near` a difference confirms the tangent, and it must be
    /// further off than `tolerance` and the slope that rounding may have `hidden` to reject it.
    fn enter(&mut self, stencils: &[[Rung; 2]], near: f64, tolerance: f64, hidden: f64) {
        if stencils.iter().any(|rungs| !rungs[0].finite) {
            return;
        }
        let (size, has_moved) = (rms(self.slopes.iter().copied()), stencils[0][0].has_moved());
        let gap_to = |slopes: &mut dyn Iterator<Item = f64>| {
            rms(slopes.zip(&self.slopes).map(|(found, tangent)| found - tangent))
        };
        let estimates: Vec<Estimate> = stencils.iter().map(|rungs| Estimate::from_rungs(rungs)).collect();
        let chord = gap_to(&mut stencils.iter().map(|rungs| rungs[0].odd / (2.0 * rungs[0].step)));
        let (gap, uncertainty) = (
            gap_to(&mut estimates.iter().map(|found| found.slope)),
            estimates.iter().map(Estimate::uncertainty).fold(0.0, f64::max),
        );
        self.is_near |= chord <= near * size;
        self.is_confirmed |= chord <= near * size && size > 0.0 && has_moved;
        let rejects = has_moved && gap > CLEAR_MARGIN * uncertainty + tolerance * size + hidden;
        self.steps.push(Step {
            length: stencils[0][0].step,
            miss: if has_moved && size > 0.0 { gap.min(chord) } else { f64::INFINITY },
            stray: chord - hidden,
            roughness: rms(estimates.iter().map(|found| found.roughness)) - hidden,
            rejection: rejects.then_some((estimates, gap)),
        });
    }

    /// The rejections that nothing answers. One is answered by a step that comes far nearer to the tangent, as short
    /// ones do on a ripple, and by a shorter one that is further off still, as beside a jump. None counts on a
    /// kink, which even the shortest step straddles.
    fn rejections(&self) -> Vec<&(Vec<Estimate>, f64)> {
        let answers = |other: &Step, length: f64, gap: f64| {
            CLEAR_MARGIN * other.miss < gap || (other.length < length && other.stray > CLEAR_MARGIN / 2.0 * gap)
        };
        let shortest = self.steps.iter().min_by(|a, b| a.length.total_cmp(&b.length));
        let is_on_a_kink = |gap: f64| shortest.is_some_and(|step| CLEAR_MARGIN * step.roughness > gap);
        let status = |step| {
            let &Step { length, ref rejection, .. } = step;
            rejection.as_ref().filter(|(_, gap)| {
                !self.is_lost && !is_on_a_kink(*gap) && !self.steps.iter().any(|other| answers(other, length, *gap))
            })
        };
        self.steps.iter().filter_map(status).collect()
    }

    /// The gap over the tangent, if two steps that agree reject it.
    fn refuted_by(&self) -> Option<f64> {
        let agree = |(a, gap): &(Vec<Estimate>, f64), (b, _): &(Vec<Estimate>, f64)| {
            CLEAR_MARGIN * rms(a.iter().zip(b).map(|(a, b)| a.slope - b.slope)) < *gap
        };
        let rejections = self.rejections();
        let (_, (_, gap)) =
            rejections.iter().enumerate().find(|(at, a)| rejections[..*at].iter().any(|b| agree(a, b)))?;
        Some(gap / rms(self.slopes.iter().copied()))
    }
}
