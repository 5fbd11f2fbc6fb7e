//! Finite differences: runs the forward on inputs moved up and down, and reduces how its outputs moved.

use std::rc::Rc;
use std::time::Instant;

use crate::engine::budget::Measured;
use crate::engine::case::{Base, Case};
use crate::engine::executor::{Buffer, ProbeSet, Records, Replica, Sides, Stack, Term};
use crate::engine::op::{Moved, Point, Route};
use crate::engine::signature::Slot;
use crate::engine::slopes::packing::{Numbered, Packing, in_order};
use crate::engine::slopes::survey::Line;
use crate::engine::tensor::Tensor;
use crate::engine::ticket::Ticket;
use crate::error::{Error, Result};
use crate::host::batch::{Probe, Sums};
use crate::host::blend::Blend;
use crate::host::dtype::Dtype;
use crate::host::lanes::Lanes;
use crate::host::stencil::NoiseLaw;

/// Every output of the forwards moved up, and of those moved down.
type Outputs = [Vec<Stack>; 2];

/// The forward at one point, as a function of one input. It has no way to run backward.
pub(crate) struct Responses<'a> {
    pub case: &'a Case<'a>,
    pub point: Point,
    pub input: usize,
    /// As the forward takes it.
    pub x: Tensor,
    pub base: Rc<Base>,
    stacks: Option<Stacks>,
    /// Each output's noise, from the last survey. A nudge of the point does not change it.
    pub noise: Vec<Buffer>,
}

struct Stacks {
    route: Route,
    x: Buffer,
    sides: [Stack; 2],
    replicas: usize,
}

pub(crate) fn noise_laws(case: &Case) -> Vec<NoiseLaw> {
    let (weights, output_epsilon) = (case.weights, case.signature.output_precision().epsilon());
    let law = |weight| NoiseLaw {
        in_squares: weights.is_random(weight),
        amplitude: weights.amplitude(weight),
        output_epsilon,
    };
    (0..weights.len()).map(law).collect()
}

impl<'a> Responses<'a> {
    pub fn new(case: &'a Case<'a>, point: &Point, input: usize) -> Result<Self> {
        let mut x = point[input].clone();
        if case.signature.is_widened && x.dtype().is_half() {
            x = x.blended(&[], Blend::Scaled { factor: 1.0 }, Dtype::F32);
        }
        Ok(Self { case, point: point.clone(), input, x, base: case.base(point)?, stacks: None, noise: Vec::new() })
    }

    /// Why the forward cannot be stacked, as the error.
    pub fn stackable(&self) -> std::result::Result<(), String> {
        self.case.op.runs().stacking(self.input, Route::Stacked).map(drop)
    }

    pub fn forwards(&self) -> u64 {
        self.case.budget.forwards()
    }

    /// Makes stacks for as many of `wanted` replicas as fit, and says how many that is.
    fn prepare_stacks(&mut self, route: Route, wanted: usize) -> Result<usize> {
        let stacking = self.case.op.runs().stacking(self.input, route).map_err(Error::device)?;
        let (executor, replicas) = (self.case.executor(), self.case.budget.capacity(stacking, wanted));
        if self.stacks.as_ref().is_none_or(|stacks| stacks.route != route || stacks.replicas < replicas) {
            self.stacks = None;
            let x = executor.buffer(&self.x)?;
            let sides =
                [(); 2].map(|()| executor.allocate_stack(self.x.dtype(), self.x.len(), stacking.stride, replicas));
            sides.iter().for_each(|stack| executor.tile(&x, stack, 0..replicas));
            self.stacks = Some(Stacks { route, x, sides, replicas });
        }
        if self.noise.is_empty() {
            self.clear_noise();
        }
        Ok(replicas)
    }

    fn clear_noise(&mut self) {
        self.noise.clear();
        let zeros = |slot: &Slot| self.case.executor().allocate_zeroed(size_of::<f32>() * slot.len());
        self.noise.extend(self.case.signature.outputs.iter().map(zeros));
    }

    /// Makes room for as many replicas as fit, and cuts the probes into batches of that size.
    pub fn batches(&mut self, lanes: &Lanes, probes: &[Probe], route: Route) -> Measured<Vec<Numbered>> {
        if probes.is_empty() {
            return Ok(Vec::new());
        }
        let packing = Packing::new(lanes, probes);
        self.case.budget.afford(2 * packing.replicas())?;
        Ok(packing.batches(self.prepare_stacks(route, packing.replicas())?))
    }

    /// For each probe in turn, its sums under each quad of weights.
    pub fn order(&mut self, lanes: &Lanes, probes: &[Probe], route: Route) -> Measured<Ticket<Vec<Sums>>> {
        let (batches, mut records) = (self.batches(lanes, probes, route)?, Vec::new());
        for (_, probes) in &batches {
            records.extend(self.queue_differences(lanes, probes)?);
        }
        Ok(in_order(self.case.executor(), batches, &records, self.case.weights.quads()))
    }

    /// The same, waited for.
    pub fn measure(&mut self, lanes: &Lanes, probes: &[Probe], route: Route) -> Measured<Vec<Sums>> {
        let (started, before) = (Instant::now(), self.forwards());
        let sums = self.order(lanes, probes, route)?.wait()?;
        self.case.budget.learn(started.elapsed(), self.forwards() - before);
        Ok(sums)
    }

    /// Perturbs, runs both sides, lets `read` queue its work on the outputs, and restores the stacks.
    fn respond<T>(
        &self,
        lanes: &Lanes,
        probes: &[Probe],
        read: impl FnOnce(&Self, &ProbeSet, Outputs) -> T,
    ) -> Measured<T> {
        let (executor, count) = (self.case.executor(), probes.last().map_or(0, |probe| probe.replica as usize + 1));
        self.case.budget.afford(2 * count)?;
        let Stacks { route, x, sides: [plus, minus], .. } = self.stacks.as_ref().expect("stacks are prepared");
        let (input, set) = (Sides { base: x, plus, minus }, executor.probe_set(lanes, probes));
        executor.perturb(&set, &input, false);
        let run = |stack, side| {
            self.case.forward_replicas(&self.point, Moved { input: self.input, stack, count, route: *route, side })
        };
        let result = read(self, &set, [run(plus, 0)?, run(minus, 1)?]);
        executor.perturb(&set, &input, true);
        Ok(result)
    }

    /// Reads the noise along several lines from one batch.
    fn follow_together(&mut self, lines: &[Line]) -> Measured<()> {
        let steps = lines.iter().flat_map(|line| line.steps());
        let probes: Vec<Probe> = (0..).zip(steps).map(|(replica, probe)| Probe { replica, ..probe }).collect();
        self.respond(&self.whole(), &probes, |own, _, outputs| {
            for (at, line) in lines.iter().enumerate() {
                own.raise_noise([(&outputs, 2 * at), (&outputs, 2 * at + 1)], line.capped);
            }
        })
    }

    /// Where only one replica fits, the nearer step's outputs are set aside.
    fn follow_stepwise(&mut self, line: &Line) -> Measured<()> {
        let (lanes, [near, far]) = (self.whole(), line.steps());
        let near = self.respond(&lanes, &[near], |own, _, outputs| {
            let executor = own.case.executor();
            let copy = |output: &Stack| {
                let copy = executor.allocate_stack(output.dtype, output.len, output.len, 1);
                executor.tile(&output.buffer, &copy, 0..1);
                copy
            };
            outputs.map(|side| side.iter().map(copy).collect())
        })?;
        self.respond(&lanes, &[far], |own, _, far| own.raise_noise([(&near, 0), (&far, 0)], line.capped))
    }

    fn raise_noise(&self, steps: [(&Outputs, usize); 2], capped: bool) {
        for (output, (base, noise)) in self.base.outputs.iter().zip(&self.noise).enumerate() {
            let steps = steps.map(|([plus, minus], number)| Replica {
                sides: Sides { base, plus: &plus[output], minus: &minus[output] },
                number,
            });
            self.case.executor().raise_noise(steps, noise, capped);
        }
    }

    fn whole(&self) -> Lanes {
        self.case.whole_lanes(self.input)
    }

    /// Measures each output's noise afresh. The reduction itself allows for the rounding of an output.
    pub fn survey_noise(&mut self, lines: &[Line]) -> Measured<()> {
        self.clear_noise();
        if lines.is_empty() {
            return Ok(());
        }
        match self.prepare_stacks(Route::Queued, 2 * lines.len())? / 2 {
            0 => lines.iter().try_for_each(|line| self.follow_stepwise(line)),
            at_once => lines.chunks(at_once).try_for_each(|lines| self.follow_together(lines)),
        }
    }

    /// The records under each quad.
    pub fn queue_differences(&self, lanes: &Lanes, probes: &[Probe]) -> Measured<Vec<Records>> {
        self.respond(lanes, probes, |Self { case, base, noise, .. }, set, [plus, minus]| {
            let under = |(quad, tables): (usize, &Vec<Option<Buffer>>)| {
                let term = |output: usize| Term {
                    sides: Sides { base: &base.outputs[output], plus: &plus[output], minus: &minus[output] },
                    noise: &noise[output],
                    recipe: case.weights.recipe(quad, case.only().unwrap_or(output)),
                    table: tables[case.only().unwrap_or(output)].as_ref(),
                };
                case.executor().reduce(set, &(0..plus.len()).map(term).collect::<Vec<_>>())
            };
            case.tables.iter().enumerate().map(under).collect()
        })
    }
}
