//! Puts the forward's slope along each probe beside what the gradient predicts for it.

use std::ops::Range;

use super::bounds::Bounds;
use super::gradients::Gradients;
use super::runs::{Moves, Tangents};
use super::weights::{Cotangent, Origin};
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::nudge::Nudge;
use crate::engine::op::Point;
use crate::engine::slopes::confirm::LONE_MARGIN;
use crate::engine::slopes::tangents::shaken::Shaken;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::host::batch::{Jitter, Probe, Sums};
use crate::host::blend::Blend;
use crate::host::digest::{Motion, Reach};
use crate::host::dtype::Dtype;
use crate::host::lanes::{Lanes, Order};
use crate::host::stencil::Estimate;

/// A tangent is taken again along this multiple of its direction. The sign shows a kink, and the size makes it round
/// another way.
const OPPOSITE: f64 = -0.75;
/// How far tangents that cancel are shaken, in ulps: for a first look, and for one that may end in a fault.
const JITTER: [f64; 2] = [8.0, 32.0];

/// Backward may take either side of each kink in a group, and the two sides' gap is only one sample of that.
const KINKS_IN_A_GROUP: f64 = 16.0;
/// A small component moves at most this many times as far as an ordinary one, and a large one as little.
const MOST_SCALING: f64 = 16_777_216.0;

/// Where the slopes of a probe are taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sidedness {
    /// At the point, along the direction and against it.
    AtThePoint,
    /// A few ulps to either side of it, so that a tie or a threshold shows as a kink whichever way a branch takes it.
    Around,
}

impl Sidedness {
    /// At the drawn point a group moves along two directions: a plain one, which states its limit, and one that is
    /// scaled to its members, which sees the small ones. Two errors then hardly cancel along both.
    pub fn directions(self, run: Range<usize>, [plain, scaled]: [u32; 2]) -> Vec<Probe> {
        let probe = Probe::new(run, 1.0);
        let plain = (self == Self::AtThePoint).then_some(Probe { draw: plain, ..probe });
        plain
            .into_iter()
            .chain([Probe { draw: scaled, least_magnitude: (1.0 / MOST_SCALING) as f32, ..probe }])
            .collect()
    }
}

/// One probe under one weight.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Weighed {
    /// `Σ aᵢvᵢ`, and the root of `Σ (aᵢvᵢ)²`.
    pub claimed: f64,
    pub size: f64,
    /// The root of `Σ (σᵢvᵢ)²`.
    pub rounding: f64,
    pub slope: f64,
    /// How far the slope's two sides are from it, and its own rounding.
    pub spread: f64,
    pub noise: f64,
    pub amplitude: f64,
    /// The cotangent's largest entry.
    pub peak: f64,
    /// Whether `rounding` rests on several samples.
    pub is_well_sampled: bool,
}

impl Weighed {
    pub fn error(&self) -> f64 {
        self.spread + self.noise
    }

    pub fn estimate(&self) -> Estimate {
        Estimate { slope: self.slope, noise: self.noise / 3.0 + self.rounding, roughness: self.spread }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Answer {
    pub probe: Probe,
    /// The elements that moved. They are more than the probe's in a group that spans inputs.
    pub members: u32,
    pub reach: Reach,
    /// Whether its slope was shared with other inputs.
    pub is_joint: bool,
    pub has_moved: bool,
    /// Whether some tangent was not finite.
    pub is_lost: bool,
    /// One for each weight of the [`Gradients`].
    pub under: Vec<Weighed>,
}

impl Answer {
    pub fn is_lone(&self) -> bool {
        self.members == 1
    }
}

/// One input's gradients at one point, ready to be compared.
pub(crate) struct Claims {
    pub input: usize,
    pub point: Point,
    pub weights: Vec<usize>,
    pub gradients: Vec<Tensor>,
    errors: Vec<Tensor>,
    /// For each component, the inverse of its size. A direction in proportion to it gives all the same say.
    pub scale: Tensor,
}

impl Claims {
    pub fn new(all: &Gradients, tangents: &Tangents, input: usize, bounds: &Bounds) -> Self {
        let gradients: Vec<Tensor> = all.under.iter().map(|under| under.gradients[input].clone()).collect();
        let errors = all.errors(tangents, input, bounds.unmeasured[0], bounds.unmeasured[1]);
        // Two weights seldom both cancel in one component.
        let second =
            all.under.iter().rposition(|under| tangents.weights[under.weight].origin == Origin::Random).unwrap_or(0);
        let factors = [1.0, 1.0, LONE_MARGIN / bounds.thresholds.rel_tol, 0.0];
        let sizes = gradients[0].blended(
            &[gradients[second].clone(), errors[0].clone()],
            Blend::Largest { factors, least: bounds.least.max(bounds.flushed) * factors[2], unknown: f64::MAX },
            Dtype::F32,
        );
        let inverse = Blend::Inverse {
            numerator: if bounds.typical > 0.0 { bounds.typical } else { 1.0 },
            bounds: [1.0 / MOST_SCALING, MOST_SCALING],
            seed: 0,
        };
        let weights = all.under.iter().map(|under| under.weight).collect();
        Self {
            input,
            point: all.point.clone(),
            weights,
            gradients,
            errors,
            scale: sizes.blended(&[], inverse, Dtype::F32),
        }
    }

    /// What the gradients predict for each probe.
    pub fn predict(&self, order: &Order, probes: &[Probe]) -> Ticket<Vec<Predicted>> {
        let predict = |tensors: &[Tensor]| {
            ticket::all(tensors.chunks(4).map(|quad| self.scale.predict(quad, order, probes, Motion::Nominal)))
        };
        // The random weights share one tensor of errors.
        let mut distinct = self.errors.clone();
        distinct.dedup_by(|a, b| a.is(b));
        let error_of: Vec<usize> =
            self.errors.iter().map(|errors| distinct.iter().position(|known| known.is(errors)).unwrap_or(0)).collect();
        let errors = predict(&distinct);
        predict(&self.gradients).and_then(move |claimed| {
            let errors = errors.wait()?;
            let predicted = |at: usize| {
                let under = |(number, error): (usize, &usize)| {
                    let (claimed, size) = claimed[number / 4][at].under(number % 4);
                    Claimed { claimed, size, rounding: errors[error / 4][at].under(error % 4).1 }
                };
                Predicted { reach: claimed[0][at].reach, under: error_of.iter().enumerate().map(under).collect() }
            };
            Ok((0..claimed[0].len()).map(predicted).collect())
        })
    }

    /// The runs that take the slopes of some probes, which `order` queues: given the point, the factor of the probes'
    /// steps, how tangents are disturbed, and the number of quads.
    pub fn order_runs(
        &self,
        case: &Case,
        tangents: &mut Tangents,
        sides: Sidedness,
        order: impl Fn(&mut Tangents, &Point, f64, Jitter, usize) -> Measured<Ticket<Vec<Sums>>>,
    ) -> Measured<Ticket<Runs>> {
        let (seed, mut cancellation) = (tangents.draw(), JITTER[sides as usize] * Dtype::F32.epsilon());
        let beside = |is_mirrored| Nudge { is_mirrored, ..Nudge::NEAR }.of(case, &self.point, seed);
        let runs = match sides {
            Sidedness::AtThePoint => vec![(self.point.clone(), 1.0, 0.0), (self.point.clone(), OPPOSITE, cancellation)],
            Sidedness::Around => {
                cancellation = cancellation.max(case.signature.precision(self.input).epsilon());
                let up = beside(false);
                vec![(beside(true), OPPOSITE, 0.0), (up.clone(), 1.0, 0.0), (up, 1.0, cancellation)]
            }
        };
        let weights: Vec<Cotangent> = self.weights.iter().map(|&at| tangents.weights[at].clone()).collect();
        let quads = weights.iter().map(|weight| weight.place / 4 + 1).max().unwrap_or(1);
        let run = |(point, factor, cancellation): (Point, f64, f64)| {
            order(tangents, &point, factor, Jitter { cancellation: cancellation as f32, ..Jitter::default() }, quads)
        };
        let sums = ticket::all(runs.into_iter().map(run).collect::<Measured<Vec<_>>>()?);
        Ok(sums.map(move |sums| Runs { sums, sides, weights, quads }))
    }

    /// Adds to each slope's noise what it owes to the rounding of the forward's values, as that of `log(1 - p)` does
    /// where `p` is nearly one.
    pub fn widen_by_shaking(
        &self,
        case: &Case,
        tangents: &mut Tangents,
        lanes: &Lanes,
        answers: &mut [Answer],
    ) -> Measured<()> {
        let probes: Vec<Probe> = answers.iter().map(|answer| answer.probe).collect();
        let shaken = Shaken::run(case, tangents, Moves::exact(&self.point, self.input, lanes, &probes))?;
        for (at, answer) in answers.iter_mut().enumerate() {
            for (under, &weight) in answer.under.iter_mut().zip(&self.weights) {
                under.noise += shaken.noise(at, tangents.weights[weight].place, under.slope, under.spread);
            }
        }
        Ok(())
    }

    pub fn order(
        &self,
        case: &Case,
        tangents: &mut Tangents,
        lanes: &Lanes,
        probes: &[Probe],
        sides: Sidedness,
    ) -> Measured<Ticket<Vec<Answer>>> {
        let runs = self.order_runs(case, tangents, sides, |tangents, point, factor, disturbance, quads| {
            let probes = &times(probes, factor);
            tangents.order(
                case,
                Moves { scale: &self.scale, disturbance, ..Moves::exact(point, self.input, lanes, probes) },
                quads,
            )
        })?;
        let (predicted, probes) = (self.predict(&lanes.input, probes), probes.to_vec());
        Ok(runs.and_then(|runs| {
            let answer =
                |(at, (probe, predicted)): (usize, (Probe, Predicted))| runs.answer(at, probe, probe.len, &predicted);
            Ok(probes.into_iter().zip(predicted.wait()?).enumerate().map(answer).collect())
        }))
    }
}

pub(crate) fn times(probes: &[Probe], factor: f64) -> Vec<Probe> {
    probes.iter().map(|probe| probe.with_step(factor * probe.step())).collect()
}

/// The fields of [`Weighed`] that come from backward.
#[derive(Clone, Copy, Default)]
pub(crate) struct Claimed {
    pub claimed: f64,
    pub size: f64,
    pub rounding: f64,
}

pub(crate) struct Predicted {
    pub reach: Reach,
    pub under: Vec<Claimed>,
}

/// The sums of some probes, in each of the runs that make their slopes.
pub(crate) struct Runs {
    sums: Vec<Vec<Sums>>,
    sides: Sidedness,
    weights: Vec<Cotangent>,
    quads: usize,
}

impl Runs {
    /// For the probe numbered `at`, which moved so many `members`.
    pub fn answer(&self, at: usize, probe: Probe, members: u32, predicted: &Predicted) -> Answer {
        let Self { sums, sides, quads, .. } = self;
        let weigh = |(number, (weight, &Claimed { claimed, size, rounding })): (usize, (&Cotangent, &Claimed))| {
            let Cotangent { place, amplitude, peak, origin, .. } = *weight;
            let of_run = |run: usize| &sums[run][at * quads + place / 4];
            let (slope, spread, noise) = slope_of(*sides, |run| of_run(run).odd[place % 4], members > 1);
            let own = if origin == Origin::Fixed { of_run(1).noise_sum } else { of_run(1).noise_rss };
            let is_lost = (0..sums.len()).any(|run| of_run(run).broken > 0);
            Weighed {
                claimed,
                size,
                rounding,
                slope,
                amplitude,
                peak,
                spread: if is_lost { f64::INFINITY } else { spread },
                noise: noise + 2.0 * amplitude * own,
                is_well_sampled: *sides == Sidedness::AtThePoint && (number == 0 || origin == Origin::Random),
            }
        };
        let of_runs = || sums.iter().map(|run| &run[at * quads]);
        Answer {
            probe,
            members,
            reach: predicted.reach,
            is_joint: false,
            has_moved: of_runs().take(sums.len() - 1).any(|sums| sums.moved > 0),
            is_lost: of_runs().any(|sums| sums.broken > 0),
            under: self.weights.iter().zip(&predicted.under).enumerate().map(weigh).collect(),
        }
    }
}

/// The slope, its spread and its noise, from the sum of each run.
fn slope_of(sides: Sidedness, sum: impl Fn(usize) -> f64, is_group: bool) -> (f64, f64, f64) {
    if sides == Sidedness::AtThePoint {
        return (sum(0), (sum(1) / OPPOSITE - sum(0)).abs(), 0.0);
    }
    let (down, up) = (sum(0) / OPPOSITE, sum(1));
    (up.midpoint(down), (up - down).abs() / 2.0 * if is_group { KINKS_IN_A_GROUP } else { 1.0 }, (sum(2) - up).abs())
}
