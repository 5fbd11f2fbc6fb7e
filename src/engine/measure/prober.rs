//! Turns probes of one input into estimates.

use std::ops::Range;
use std::rc::Rc;

use super::batches::Focus;
use super::{Measured, Oracle, Survey};
use crate::engine::executor::Executor;
use crate::engine::rig::Rig;
use crate::engine::subject::{Point, Route, Signature, Slot};
use crate::host::batch::{Probe, Sums, pack};
use crate::host::hash::{hash, stream};
use crate::host::ladder::stands_out;
use crate::host::lanes::Lanes;
use crate::host::stencil::{Estimate, NoiseLaw, RICHARDSON, Rung};
use crate::host::values::Values;
use crate::host::weights::Weights;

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

/// What the survey and the search for lanes settled about an input. It holds at nearby points too.
#[derive(Clone)]
pub(crate) struct Approach {
    pub lanes: Lanes,
    pub route: Route,
    pub rounds_at_one: bool,
}

pub(crate) struct Prober<'a> {
    pub oracle: &'a mut dyn Oracle,
    pub signature: Rc<Signature>,
    pub weights: &'a Weights,
    pub input: usize,
    pub x: Rc<Values>,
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
    /// Moves the rig to `point`, and turns it to `input`.
    pub fn new<E: Executor>(rig: &'a mut Rig<E>, point: &Point, input: usize) -> Measured<Self> {
        rig.move_to(point)?;
        let (x, signature, weights) = (point[input].clone(), rig.signature.clone(), rig.weights);
        rig.workspace.focus = Some(Focus { input, x: rig.executor().upload(x.bytes()), stacks: None });
        let output_type = signature.output_precision();
        let law = |weight| NoiseLaw {
            in_squares: weights.is_random(weight),
            amplitude: weights.amplitude(weight),
            output_epsilon: output_type.epsilon(),
        };
        Ok(Self {
            weights,
            input,
            output_size: rig.output_size,
            survey: Survey::of(&x, signature.precision(input)),
            lanes: Lanes::single(x.len(), &signature.output_lens()),
            route: Route::Queued,
            lead: 0,
            laws: (0..weights.len()).map(law).collect(),
            idle_noise: output_type.widest_ulp(rig.output_size) / 4.0,
            seed: stream(rig.settings.seed, &format!("probes {input}")),
            draws: 0,
            x,
            signature,
            oracle: rig,
        })
    }

    pub fn adopt(&mut self, approach: &Approach) {
        (self.lanes, self.route) = (approach.lanes.clone(), approach.route);
    }

    pub fn approach(&self) -> Approach {
        Approach { lanes: self.lanes.clone(), route: self.route, rounds_at_one: self.survey.rounds_at_one }
    }

    /// Measures the outputs' noise along the first `lines` of the survey's lines.
    pub fn survey_noise(&mut self, lines: usize) -> Measured<()> {
        let draw = self.draw();
        self.oracle.survey_noise(&self.survey.lines(self.x.len(), draw)[..lines])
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
        !self.survey.precision.is_half() && 16 * self.output_count() < self.x.len()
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

    /// What the stored element at `index` really moves by in the stencil, per nominal step. Zero if it
    /// does not move.
    #[inline]
    pub fn realized_gain(&self, probe: &Probe, index: usize) -> f64 {
        let (x, step) = (self.x.get(index), probe.step());
        let shift = step * probe.gain(index, x);
        let [near, far] = [shift, 2.0 * shift].map(|shift| self.survey.dtype.realized_span(x, shift));
        if near == 0.0 { 0.0 } else { (RICHARDSON[0] * near + RICHARDSON[1] * far / 2.0) / (2.0 * step) }
    }

    /// The forwards that one rung of these probes takes.
    pub fn cost(&self, probes: &[Probe]) -> u64 {
        let mut packed = probes.to_vec();
        let replicas = pack(&self.lanes, &mut packed).last().map_or(0, |&last| packed[last].replica as usize + 1);
        2 * replicas.max(probes.len().div_ceil(PROBES_AT_ONCE)) as u64
    }

    /// Each probe's sums under every quad.
    pub fn sums(&mut self, probes: &[Probe]) -> Measured<Vec<Sums>> {
        self.oracle.measure(&self.lanes, probes, self.route)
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
            let rung_step = |probe: &Probe, rung: usize| probe.step() * f64::from(1 << rung);
            let rungs = |&at: &usize| (0..width).map(move |rung| probes[at].with_step(rung_step(&probes[at], rung)));
            let sums = self.sums(&chunk.iter().flat_map(rungs).collect::<Vec<_>>())?;
            for (number, &at) in chunk.iter().enumerate() {
                let probe = probes[at];
                let gain = if is_lone(&probe) { self.realized_gain(&probe, self.index(&probe)) } else { 1.0 };
                let rungs = |weight| -> [Rung; 3] {
                    std::array::from_fn(|rung| {
                        self.rung(&sums, number * width + rung.min(width - 1), rung_step(&probe, rung), weight)
                    })
                };
                let lead = rungs(self.lead);
                let estimate = |weight: usize| {
                    let idle =
                        if lead[0].moved { 0.0 } else { self.idle_noise * self.laws[weight].amplitude / probe.step() };
                    Estimate::from_rungs(&rungs(weight)[..width]).with_noise_at_least(idle).per(gain)
                };
                let estimates = (0..self.laws.len()).map(estimate).collect();
                measurements[at] =
                    Some(Measurement { probe, estimates, moved: lead[1].moved, stands_out: stands_out(&lead) });
            }
        }
        Ok(measurements.into_iter().flatten().collect())
    }
}

pub(crate) fn is_lone(probe: &Probe) -> bool {
    probe.len == 1 && probe.draw == 0
}
