//! Measures the forward. It has no backward, so no step or structure can come from the gradient under test.

use std::time::{Duration, Instant};

use super::executor::{Batch, Executor, Replica, Sides, Stack, Term};
use super::subject::{Buffer, Fill, Route, Signature, Slot, Subject};
use crate::error::{Error, Result};
use crate::host::batch::{Probe, Sums, pack};
use crate::host::lanes::Lanes;
use crate::host::values::Values;
use crate::host::weights::Weights;
use crate::settings::Settings;

/// How long one submission should run. Desktop watchdogs strike at two seconds.
const SUBMISSION_TIME: Duration = Duration::from_millis(500);
/// Larger stacks only push each other out of the cache.
pub(crate) const BATCH_BYTES: usize = 64 << 20;

/// Why measuring stopped early.
#[derive(Debug)]
pub(crate) enum Halt {
    /// The budget that ran out, in words.
    Budget(String),
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) type Measured<T> = std::result::Result<T, Halt>;

/// A line through the whole input, along which the outputs' noise is read.
pub(crate) struct Line {
    pub probe: Probe,
    /// Whether it is long enough to cross kinks, and so may raise the noise only a little.
    pub capped: bool,
}

impl Line {
    fn steps(&self) -> [Probe; 2] {
        [self.probe, self.probe.with_step(2.0 * self.probe.step())]
    }
}

pub(crate) trait Oracle {
    /// Why this input's forward cannot be stacked, as the error.
    fn stackable(&mut self, input: usize) -> std::result::Result<(), String>;
    /// Turns to one input of the loaded point, whose values are `x`.
    fn focus(&mut self, input: usize, x: &Values) -> Result<()>;
    /// Measures each output's noise afresh. Without lines, it is that of rounding the output.
    fn survey_noise(&mut self, lines: &[Line]) -> Measured<()>;
    /// For each probe in turn, its sums under each quad of weights.
    fn measure(&mut self, lanes: &Lanes, probes: &[Probe], route: Route) -> Measured<Vec<Sums>>;
    fn forwards(&self) -> u64;
    /// How many forwards to ask for in one go, so that a budget which ends loses few of them.
    fn forwards_at_once(&self) -> usize;
}

/// Every output of the forwards moved up, and of those moved down.
type Responses<S> = [Vec<Stack<Buffer<S>>>; 2];

struct Stacks<B> {
    route: Route,
    sides: [Stack<B>; 2],
    replicas: usize,
}

struct Focus<B> {
    input: usize,
    x: B,
    stacks: Option<Stacks<B>>,
}

/// A subject with the device memory that measuring it needs.
pub(crate) struct Rig<'a, S: Subject> {
    pub subject: S,
    pub signature: Signature,
    pub settings: &'a Settings,
    pub weights: &'a Weights,
    pub started: Instant,
    /// The least time that a forward has been seen to take.
    pub forward_time: Duration,
    /// The outputs at the loaded point.
    pub base: Vec<Buffer<S>>,
    focus: Option<Focus<Buffer<S>>>,
    noise: Vec<Buffer<S>>,
    /// By quad, then by output.
    tables: Vec<Vec<Option<Buffer<S>>>>,
    unsubmitted: Duration,
}

impl<'a, S: Subject> Rig<'a, S> {
    pub fn new(subject: S, settings: &'a Settings, weights: &'a Weights) -> Self {
        let signature = subject.signature().clone();
        let table = |quad, (output, slot): (usize, &Slot)| {
            let table = weights.table(quad, output, slot.len())?;
            Some(subject.executor().upload(bytemuck::cast_slice(&table)))
        };
        let quad_tables = |quad| signature.outputs.iter().enumerate().map(|output| table(quad, output)).collect();
        Self {
            tables: (0..weights.quads()).map(quad_tables).collect(),
            subject,
            signature,
            settings,
            weights,
            started: Instant::now(),
            forward_time: Duration::ZERO,
            base: Vec::new(),
            focus: None,
            noise: Vec::new(),
            unsubmitted: Duration::ZERO,
        }
    }

    /// Moves to another point. The noise survey stays, since a nudge does not change it.
    pub fn move_to(&mut self, point: &[Values]) -> Result<()> {
        self.focus = None;
        self.base.clear();
        self.subject.load(point)?;
        self.base = self.subject.forward(Fill::Poison)?.outputs;
        self.subject.executor().meter().add(|cost| cost.forwards += 1);
        Ok(())
    }

    fn afford(&self, forwards: usize) -> Measured<()> {
        match (self.settings.max_forwards, self.settings.max_time) {
            (Some(most), _) if self.forwards() + forwards as u64 > most => {
                Err(Halt::Budget(format!("{most} forwards (`max_forwards`)")))
            }
            (_, Some(most)) if self.started.elapsed() > most => {
                Err(Halt::Budget(format!("{} s (`max_seconds`)", most.as_secs_f64())))
            }
            _ => Ok(()),
        }
    }

    /// Makes stacks for as many of `wanted` replicas as fit, and says how many that is.
    fn prepare(&mut self, route: Route, wanted: usize) -> Result<usize> {
        let focus = self.focus.as_mut().expect("an input is in focus");
        let slot = &self.signature.inputs[focus.input];
        let stacking = self.subject.stacking(focus.input, route).map_err(Error::device)?;
        let by_memory = self.settings.memory_budget.min(BATCH_BYTES) / stacking.bytes_per_replica;
        let by_time = SUBMISSION_TIME.div_duration_f64(2 * self.forward_time) as usize;
        let replicas = wanted.next_power_of_two().min(by_memory).min(by_time).min(stacking.max_replicas).max(1);
        if focus.stacks.as_ref().is_none_or(|stacks| stacks.route != route || stacks.replicas < replicas) {
            focus.stacks = None;
            let executor = self.subject.executor();
            let sides = [(); 2].map(|()| executor.allocate_stack(slot.dtype, slot.len(), stacking.stride, replicas));
            sides.iter().for_each(|stack| executor.tile(&focus.x, stack, 0..replicas));
            focus.stacks = Some(Stacks { route, sides, replicas });
        }
        Ok(replicas)
    }

    /// Perturbs, runs both sides, lets `read` queue its work on the outputs, and restores the stacks.
    fn respond<T>(
        &mut self,
        lanes: &Lanes,
        probes: &[Probe],
        read: impl FnOnce(&Self, &Batch<Buffer<S>>, Responses<S>) -> T,
    ) -> Measured<T> {
        let replicas = probes.last().map_or(0, |probe| probe.replica as usize + 1);
        self.afford(2 * replicas)?;
        let focus = self.focus.as_ref().expect("an input is in focus");
        let Stacks { route, sides: [plus, minus], .. } = focus.stacks.as_ref().expect("stacks are prepared");
        let input = Sides { base: &focus.x, plus, minus };
        let batch = self.subject.executor().batch(lanes, probes);
        self.subject.executor().perturb(&batch, &input, false);
        let outputs = [
            self.subject.forward_replicas(focus.input, plus, replicas, *route, 0)?,
            self.subject.forward_replicas(focus.input, minus, replicas, *route, 1)?,
        ];
        let result = read(self, &batch, outputs);
        let executor = self.subject.executor();
        executor.perturb(&batch, &input, true);
        executor.meter().add(|cost| cost.forwards += 2 * replicas as u64);
        self.unsubmitted += self.forward_time * 2 * replicas as u32;
        if self.unsubmitted > SUBMISSION_TIME {
            self.unsubmitted = Duration::ZERO;
            executor.flush()?;
        }
        Ok(result)
    }

    /// Reads the noise along several lines from one batch.
    fn follow_together(&mut self, lines: &[Line]) -> Measured<()> {
        let steps = lines.iter().flat_map(|line| line.steps());
        let probes: Vec<Probe> = (0..).zip(steps).map(|(replica, probe)| Probe { replica, ..probe }).collect();
        self.respond(&self.whole(), &probes, |rig, _, outputs| {
            for (at, line) in lines.iter().enumerate() {
                rig.raise_noise([(&outputs, 2 * at), (&outputs, 2 * at + 1)], line.capped);
            }
        })
    }

    /// Where only one replica fits, the nearer step's outputs are set aside.
    fn follow_stepwise(&mut self, line: &Line) -> Measured<()> {
        let (lanes, [near, far]) = (self.whole(), line.steps());
        let near = self.respond(&lanes, &[near], |rig, _, outputs| {
            let executor = rig.subject.executor();
            let copy = |output: &Stack<Buffer<S>>| {
                let copy = executor.allocate_stack(output.dtype, output.len, output.len, 1);
                executor.tile(&output.buffer, &copy, 0..1);
                copy
            };
            outputs.map(|side| side.iter().map(copy).collect())
        })?;
        self.respond(&lanes, &[far], |rig, _, far| rig.raise_noise([(&near, 0), (&far, 0)], line.capped))
    }

    fn raise_noise(&self, steps: [(&Responses<S>, usize); 2], capped: bool) {
        for (output, (base, noise)) in self.base.iter().zip(&self.noise).enumerate() {
            let steps = steps.map(|([plus, minus], number)| Replica {
                sides: Sides { base, plus: &plus[output], minus: &minus[output] },
                number,
            });
            self.subject.executor().raise_noise(steps, noise, capped);
        }
    }

    fn whole(&self) -> Lanes {
        let input = self.focus.as_ref().expect("an input is in focus").input;
        Lanes::single(
            self.signature.inputs[input].len(),
            &self.signature.outputs.iter().map(Slot::len).collect::<Vec<_>>(),
        )
    }
}

impl<S: Subject> Oracle for Rig<'_, S> {
    fn stackable(&mut self, input: usize) -> std::result::Result<(), String> {
        self.subject.stacking(input, Route::Stacked).map(drop)
    }

    fn focus(&mut self, input: usize, x: &Values) -> Result<()> {
        self.focus = Some(Focus { input, x: self.subject.executor().upload(x.bytes()), stacks: None });
        Ok(())
    }

    fn survey_noise(&mut self, lines: &[Line]) -> Measured<()> {
        self.noise.clear();
        let zeros = |slot: &Slot| self.subject.executor().upload(&vec![0; size_of::<f32>() * slot.len()]);
        self.noise = self.signature.outputs.iter().map(zeros).collect();
        if lines.is_empty() {
            for ((slot, base), noise) in self.signature.outputs.iter().zip(&self.base).zip(&self.noise) {
                let still = Stack::single(base.clone(), slot.dtype, slot.len());
                let step = || Replica { sides: Sides { base, plus: &still, minus: &still }, number: 0 };
                self.subject.executor().raise_noise([step(), step()], noise, true);
            }
            return Ok(());
        }
        match self.prepare(Route::Queued, 2 * lines.len())? / 2 {
            0 => lines.iter().try_for_each(|line| self.follow_stepwise(line)),
            at_once => lines.chunks(at_once).try_for_each(|lines| self.follow_together(lines)),
        }
    }

    fn measure(&mut self, lanes: &Lanes, probes: &[Probe], route: Route) -> Measured<Vec<Sums>> {
        let mut packed = probes.to_vec();
        let order = pack(lanes, &mut packed);
        let Some(&last) = order.last() else { return Ok(Vec::new()) };
        let replicas = packed[last].replica as usize + 1;
        self.afford(2 * replicas)?;
        let capacity = self.prepare(route, replicas)? as u32;
        let batches: Vec<&[usize]> =
            order.chunk_by(|&a, &b| packed[a].replica / capacity == packed[b].replica / capacity).collect();

        let (started, mut pending) = (Instant::now(), Vec::new());
        for numbers in &batches {
            let probes: Vec<Probe> =
                numbers.iter().map(|&at| Probe { replica: packed[at].replica % capacity, ..packed[at] }).collect();
            self.respond(lanes, &probes, |rig, batch, [plus, minus]| {
                for (quad, tables) in rig.tables.iter().enumerate() {
                    let term = |output: usize| Term {
                        sides: Sides { base: &rig.base[output], plus: &plus[output], minus: &minus[output] },
                        noise: &rig.noise[output],
                        recipe: rig.weights.recipe(quad, output),
                        table: tables[output].as_ref(),
                    };
                    pending
                        .push(rig.subject.executor().reduce(batch, &(0..tables.len()).map(term).collect::<Vec<_>>()));
                }
            })?;
        }
        self.unsubmitted = Duration::ZERO;

        let quads = self.weights.quads();
        let mut sums = vec![Sums::default(); probes.len() * quads];
        for (at, collected) in self.subject.executor().collect(pending)?.into_iter().enumerate() {
            for (&probe, value) in batches[at / quads].iter().zip(collected) {
                sums[probe * quads + at % quads] = value;
            }
        }
        // The first timing was mostly the wait for one forward, which a batch spreads.
        self.forward_time = self.forward_time.min(started.elapsed() / (2 * replicas) as u32);
        Ok(sums)
    }

    fn forwards(&self) -> u64 {
        self.subject.executor().meter().read().forwards
    }

    fn forwards_at_once(&self) -> usize {
        let by_count = self.settings.max_forwards.map(|most| most.saturating_sub(self.forwards()) as usize);
        let by_time = self.settings.max_time.map(|most| (most / 8).div_duration_f64(self.forward_time) as usize);
        by_count.into_iter().chain(by_time).min().unwrap_or(usize::MAX)
    }
}
