//! Turns probes of one input into estimates.

use std::ops::Range;
use std::rc::Rc;

use super::responses::{Responses, noise_laws};
use super::screen::GroupSet;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::known::Known;
use crate::engine::op::{Point, Route};
use crate::engine::signature::{Signature, Slot};
use crate::engine::slopes::packing::Packing;
use crate::engine::slopes::probed::Approach;
use crate::engine::slopes::survey::Survey;
use crate::host::batch::{Probe, Sums};
use crate::host::hash::{hash, stream};
use crate::host::ladder::stands_out;
use crate::host::lanes::Lanes;
use crate::host::screening::{Gauge, GroupResult, Harmless, Screening};
use crate::host::stencil::{Estimate, NoiseLaw, Rung};
use crate::host::weights::Weights;
use crate::spec::settings::Method;

/// Bounds the host memory that one round trip takes.
pub(crate) const PROBES_AT_ONCE: usize = 1 << 15;

#[derive(Debug, Clone)]
pub(crate) struct Measurement {
    pub probe: Probe,
    /// One for each weight: per unit of the input for a lone probe, per step for a group.
    pub estimates: Vec<Estimate>,
    pub moved: bool,
    /// Whether the lead weight's response is far above rounding and growing.
    pub stands_out: bool,
}

pub(crate) struct Prober<'a> {
    pub responses: Responses<'a>,
    pub signature: Rc<Signature>,
    pub weights: &'a Weights,
    pub input: usize,
    pub x: Known,
    /// The largest magnitude among the outputs.
    pub output_size: f64,
    pub survey: Survey,

    pub lanes: Lanes,
    pub route: Route,
    /// The weight that steers steps, and for which the detection limit is stated.
    pub lead: usize,
    pub laws: Vec<NoiseLaw>,
    /// A typical output's noise: what a probe that moves nothing may hide.
    pub idle_noise: f64,
    seed: u32,
    draws: u32,
}

impl<'a> Prober<'a> {
    pub fn new(case: &'a Case<'a>, point: &Point, input: usize) -> Measured<Self> {
        let (responses, signature, weights) =
            (Responses::new(case, point, input)?, case.signature.clone(), case.weights);
        let x = responses.x.known().wait()?;
        let output_size =
            responses.base.comparisons.wait()?.iter().map(|output| output.largest_magnitude).fold(0.0, f64::max);
        Ok(Self {
            weights,
            input,
            output_size,
            survey: Survey::of(&x, signature.forward_precision(input)),
            lanes: Lanes::single(x.len(), &signature.output_lens()),
            route: Route::Queued,
            lead: 0,

            laws: noise_laws(case),
            idle_noise: signature.output_precision().widest_ulp(output_size) / 4.0,
            seed: stream(case.settings.seed, &format!("probes {input}")),
            draws: 0,
            x,
            signature,
            responses,
        })
    }

    /// At a point nearby, with the same noise.
    pub fn beside(&self, point: &Point) -> Measured<Self> {
        let mut prober = Self::new(self.responses.case, point, self.input)?;
        prober.responses.noise.clone_from(&self.responses.noise);
        prober.survey.rounds_at_one = self.survey.rounds_at_one;
        Ok(prober)
    }

    pub fn adopt(&mut self, approach: &Approach) {
        // Only tangents have tried their stacked forward.
        (self.lanes, self.route) =
            (approach.lanes.clone(), if approach.method == Method::Tangents { Route::Queued } else { approach.route });
    }

    /// Whether slopes are free of the rounding of backward's types.
    pub fn is_fine(&self) -> bool {
        self.signature.is_widened
    }

    pub fn gauge(&self, width: usize) -> Gauge {
        Gauge { width, idle_noise: self.idle_noise }
    }

    pub fn approach(&self) -> Approach {
        Approach {
            method: Method::Differences,
            lanes: self.lanes.clone(),
            route: self.route,
            rounds_at_one: self.survey.rounds_at_one,
        }
    }

    /// Measures the outputs' noise along the first `lines` of the survey's lines.
    pub fn survey_noise(&mut self, lines: usize) -> Measured<()> {
        let draw = self.draw();
        self.responses.survey_noise(&self.survey.lines(self.x.len(), draw)[..lines])
    }

    /// Signs and sizes that no earlier probe had.
    pub fn draw(&mut self) -> u32 {
        self.draws += 1;
        hash(self.seed, self.draws) | 1
    }

    pub fn slot(&self) -> &Slot {
        &self.signature.inputs[self.input]
    }

    pub fn output_count(&self) -> usize {
        self.signature.outputs.iter().map(Slot::len).sum()
    }

    /// Whether steps past the natural one count. A loss over many elements shows one of them only at
    /// such a step; anywhere else it could only mistake a trend for the slope.
    pub fn takes_long_steps(&self) -> bool {
        !self.survey.precision.is_half() && self.is_reduction()
    }

    /// A backward that reads saturated outputs loses some ulps of a slope of this size, however small the true one
    /// is. Gates and probabilities saturate at one.
    pub fn saturation(&self) -> f64 {
        if self.is_reduction() { 0.0 } else { self.output_size.min(1.0) / self.survey.scale.min(1.0) }
    }

    fn is_reduction(&self) -> bool {
        16 * self.output_count() < self.x.len()
    }

    pub fn whole(&self) -> Lanes {
        Lanes::single(self.x.len(), &self.signature.output_lens())
    }

    /// The flat index of a probe's first element.
    pub fn index(&self, probe: &Probe) -> usize {
        self.lanes.input.index(probe.start as usize)
    }

    /// A probe of one component, with a step that is `relative_step` of its unit.
    pub fn lone(&self, position: usize, relative_step: f64) -> Probe {
        let x = self.x.get(self.lanes.input.index(position));
        Probe::new(position..position + 1, (relative_step * self.survey.unit(x)).max(self.survey.least_step(x)))
    }

    /// Probes of these components, for one round trip.
    pub fn lones(&self, positions: &[usize], relative_step: f64) -> Measured<Vec<Probe>> {
        self.x.fetch(positions.iter().map(|&position| self.lanes.input.index(position))).wait()?;
        Ok(positions.iter().map(|&position| self.lone(position, relative_step)).collect())
    }

    /// The least and the natural step of a probe.
    pub fn step_range(&self, probe: &Probe) -> Range<f64> {
        if is_lone(probe) {
            let x = self.x.get(self.index(probe));
            self.survey.least_step(x)..self.survey.natural_step(x)
        } else if probe.least_magnitude == 0.0 {
            4.0 * self.survey.least_step(0.0)..self.survey.natural_step(0.0)
        } else {
            4.0 * self.survey.dtype.epsilon()..0.125
        }
    }

    /// The forwards that measuring these probes takes.
    pub fn cost(&self, probes: &[Probe], width: usize) -> u64 {
        let replicas = Packing::new(&self.lanes, probes).replicas();
        (2 * width * replicas.max(probes.len().div_ceil(PROBES_AT_ONCE))) as u64
    }

    /// Each probe's sums under every quad.
    pub fn sums(&mut self, probes: &[Probe]) -> Measured<Vec<Sums>> {
        self.sums_in(&self.lanes.clone(), probes, self.route)
    }

    pub fn sums_in(&mut self, lanes: &Lanes, probes: &[Probe], route: Route) -> Measured<Vec<Sums>> {
        self.responses.measure(lanes, probes, route)
    }

    pub fn rung(&self, sums: &[Sums], at: usize, step: f64, weight: usize) -> Rung {
        self.laws[weight].rung(step, &sums[at * self.weights.quads() + weight / 4], weight % 4)
    }

    /// Measures each probe with a stencil of `width` rungs.
    pub fn measure(&mut self, probes: &[Probe], width: usize) -> Measured<Vec<Measurement>> {
        // The same member of many lanes fits one replica, so those travel together.
        let mut order: Vec<usize> = (0..probes.len()).collect();
        order.sort_by_key(|&at| (probes[at].start as usize % self.lanes.input.lane_size, probes[at].draw));
        let mut measurements = vec![None; probes.len()];
        for chunk in order.chunks(PROBES_AT_ONCE) {
            let chunk_probes: Vec<Probe> = chunk.iter().map(|&at| probes[at]).collect();
            let measured = self.gauged(&chunk_probes, self.gauge(width))?;
            chunk.iter().zip(measured).for_each(|(&at, found)| measurements[at] = Some(found));
        }
        Ok(measurements.into_iter().flatten().collect())
    }

    /// Judges groups of three-rung stencils, without bringing their sums to the host.
    pub fn screen(
        &mut self,
        groups: &[Probe],
        draws: &[u32],
        gradients: &[Known],
        harmless: Harmless,
    ) -> Measured<Vec<GroupResult>> {
        let gauge = self.gauge(3);
        let screening =
            |(quad, laws)| Screening { gauge, laws, lead: (self.lead / 4 == quad).then_some(self.lead % 4), harmless };
        let screenings: Vec<Screening> = self.laws.chunks(4).enumerate().map(screening).collect();
        self.responses
            .screen(GroupSet { lanes: &self.lanes, groups, draws, gradients, screenings: &screenings }, self.route)
    }

    fn gauged(&mut self, probes: &[Probe], gauge: Gauge) -> Measured<Vec<Measurement>> {
        self.x.fetch(probes.iter().filter(|probe| is_lone(probe)).map(|probe| self.index(probe))).wait()?;
        let (steps, quads) = (gauge.steps(), self.weights.quads());
        let all = probes.iter().flat_map(|probe| steps.iter().map(|factor| probe.with_step(factor * probe.step())));
        let sums = self.sums(&all.collect::<Vec<_>>())?;
        let measurement = |(probe, sums): (&Probe, &[Sums])| {
            let lone = is_lone(probe).then(|| self.index(probe)).map(|index| (index, self.x.get(index)));
            let gain = lone.map_or(1.0, |(index, x)| probe.realized_gain(index, x, self.survey.dtype));
            let (rounding, mut is_standing_out) = (lone.map_or(0.0, |(_, x)| self.survey.input_rounding(x)), false);
            let estimate = |(weight, law): (usize, &NoiseLaw)| {
                let rungs = gauge.rungs(law, probe.step(), |rung| &sums[rung * quads + weight / 4], weight % 4);
                is_standing_out |= weight == self.lead && stands_out(&rungs);
                gauge.estimate(law, &rungs, rounding).per(gain)
            };
            let estimates = self.laws.iter().enumerate().map(estimate).collect();
            Measurement { probe: *probe, estimates, moved: sums[quads].moved > 0, stands_out: is_standing_out }
        };
        Ok(probes.iter().zip(sums.chunks(steps.len() * quads)).map(measurement).collect())
    }
}

pub(crate) fn is_lone(probe: &Probe) -> bool {
    probe.len == 1 && probe.draw == 0
}
