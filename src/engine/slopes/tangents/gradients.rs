//! What backward gives at one point, with the measured rounding of each component.

use super::runs::{Tangents, shadowing};
use super::weights::Origin;
use crate::engine::case::Case;
use crate::engine::op::{Fill, Point, Request};
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::error::Result;
use crate::host::batch::Jitter;
use crate::host::blend::Blend;
use crate::host::dtype::Dtype;

/// Shadows of rounding are magnified by this, so that those of small values do not vanish.
const MAGNIFIED: f64 = 16_777_216.0;

/// Backward under one weight.
pub(crate) struct Under {
    /// Its number among the tangents' weights.
    pub weight: usize,
    /// One for each input.
    pub gradients: Vec<Tensor>,
    /// For each run with a rounding shadow, a sample of each input's error.
    samples: Vec<Vec<Tensor>>,
}

pub(crate) struct Gradients {
    pub point: Point,
    pub fill: Fill,
    pub(crate) under: Vec<Under>,
}

impl Gradients {
    pub fn at(point: &Point, fill: Fill) -> Self {
        Self { point: point.clone(), fill, under: Vec::new() }
    }

    /// Runs backward under one more weight, unless its `gradients` are known, and samples its rounding.
    pub fn add(
        &mut self,
        case: &Case,
        tangents: &mut Tangents,
        weight: usize,
        gradients: Option<Vec<Tensor>>,
    ) -> Result<()> {
        let gradients = match gradients {
            Some(known) => known,
            None => case.gradients_under(&self.point, Request::new(&tangents.weights[weight].tensors, self.fill))?,
        };
        self.under.push(Under { weight, gradients, samples: Vec::new() });
        // One sample may be small by chance. The random weights lend each other theirs, and a group has many.
        let runs = match tangents.weights[weight].origin {
            _ if !case.signature.is_small() => 1,
            Origin::Random => 1,
            Origin::Fixed | Origin::Outputs | Origin::Balanced => 2,
        };
        self.sample(case, tangents, self.under.len() - 1, runs)
    }

    /// Adds so many samples of the rounding under the weight that was added as number `at`.
    pub fn sample(&mut self, case: &Case, tangents: &mut Tangents, at: usize, runs: usize) -> Result<()> {
        for _ in 0..runs {
            let jitter = Jitter {
                seed: tangents.draw(),
                rounding: MAGNIFIED as f32,
                least_epsilon: case.signature.arithmetic.map_or(0.0, Dtype::epsilon) as f32,
                builtin_error: case.settings.builtin_error as f32,
                ..Jitter::default()
            };
            let Some(sample) = shadowing(case)?.sample_rounding(
                &self.point,
                &tangents.weights[self.under[at].weight].tensors,
                jitter,
            )?
            else {
                break;
            };
            case.budget.announce(case.executor(), 1)?;
            case.budget.count(0, 1);
            self.under[at].samples.push(sample);
        }
        Ok(())
    }

    /// The RMS of each input's rounding errors under the first weight. It is empty if backward has no shadows.
    pub(crate) fn typical_errors(&self) -> Ticket<Vec<f64>> {
        ticket::all(
            self.under[0]
                .samples
                .iter()
                .take(1)
                .flatten()
                .map(|sample| sample.summary().map(|summary| summary.rms() / MAGNIFIED)),
        )
    }

    /// For each weight, the largest error that was seen in each component of an input. Where the shadow is lost, or
    /// backward has none, it is `unknown`, or `share` of the component if that is more.
    pub(crate) fn errors(&self, tangents: &Tangents, input: usize, unknown: f64, share: f64) -> Vec<Tensor> {
        let largest = |mut sources: Vec<(Tensor, f64)>, least: f64| loop {
            let (tensors, factors): (Vec<Tensor>, Vec<f64>) = sources.drain(sources.len().saturating_sub(4)..).unzip();
            let factors = std::array::from_fn(|at| factors.get(at).copied().unwrap_or(0.0));
            let all = tensors[0].blended(&tensors[1..], Blend::Largest { factors, least, unknown }, Dtype::F32);
            if sources.is_empty() {
                break all;
            }
            sources.push((all, 1.0));
        };
        let own = |under: &Under| {
            under.samples.iter().map(|sample| (sample[input].clone(), 1.0 / MAGNIFIED)).collect::<Vec<_>>()
        };
        let random: Vec<_> = self
            .under
            .iter()
            .filter(|under| tangents.weights[under.weight].origin == Origin::Random)
            .flat_map(own)
            .collect();
        let shared = (!random.is_empty()).then(|| largest(random, 0.0));
        let errors = |under: &Under| {
            let weight = &tangents.weights[under.weight];
            match (weight.origin, &shared) {
                _ if under.samples.is_empty() => {
                    largest(vec![(under.gradients[input].clone(), share)], unknown * weight.amplitude)
                }
                (Origin::Random, Some(shared)) => shared.clone(),
                _ => largest(
                    own(under).into_iter().chain(shared.clone().map(|shared| (shared, weight.amplitude))).collect(),
                    0.0,
                ),
            }
        };
        self.under.iter().map(errors).collect()
    }
}
