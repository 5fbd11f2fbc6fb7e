//! Runs a program's passes under unusual conditions: instrumented, with other values in undefined memory, with two
//! buffers as one, or with subgroups of another size.
//!
//! A run is queued by `start` and read by `read`, so that it need not cost a wait of its own. [`passes`] compiles each
//! form of a pass once, and [`events`] puts what the instruments report into words.

mod events;
mod passes;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

use self::passes::{Form, InstrumentedPass, JOURNAL};
use super::program::Program;
use super::runner::ProgramRunner;
use super::subgroups::{has_subgroups, other_sizes};
use crate::engine::executor::{Buffer, Executor, Stack};
use crate::engine::instrumented::{Instruments, Log, Mode, Observed, Queued, Source, StandIn};
use crate::engine::op::{Fill, Point, Request};
use crate::engine::tensor::Tensor;
use crate::error::{Error, Result};
use crate::gpu::adapter::Gpu;
use crate::host::dtype::Dtype;
use crate::host::hash::{scramble, unit};
use crate::host::values::Values;
use crate::report::{Finding, Kind, Location};
use crate::shader::sanitize::{Event, Orders, Watch};
use crate::spec::settings::Settings;

/// What one instrumented run leaves for the next.
pub(super) struct InstrumentState<'a> {
    /// Those that are compared with the size of the other runs.
    subgroup_sizes: Vec<u32>,
    /// The modes of the runs so far.
    started: Vec<Mode>,
    /// The forward's and then the backward's.
    passes: BTreeMap<Form, Vec<InstrumentedPass<'a>>>,
    /// The passes and sites that watched runs have reported. A harmless race does not stand for a harmful one.
    reported: BTreeSet<(usize, usize, bool)>,
    /// The sources that the last watched run read from.
    suspects: Vec<Source>,
    /// Whether each statement of backward has run.
    reached: BTreeMap<Location, bool>,
}

impl InstrumentState<'_> {
    pub fn new(gpu: &Gpu, settings: &Settings) -> Self {
        Self {
            subgroup_sizes: other_sizes(gpu, settings),
            passes: BTreeMap::new(),
            started: Vec::new(),
            reported: BTreeSet::new(),
            suspects: Vec::new(),
            reached: BTreeMap::new(),
        }
    }
}

/// A larger journal is let go as soon as its pass has run, and only its log is kept until that is read.
const MOST_KEPT_BYTES: usize = 1 << 20;
/// A float and an integer that a variable might really hold.
const LIKELY: [u32; 2] = [0.75_f32.to_bits(), 3];

fn form(program: &Program, mode: Mode) -> Form {
    match mode {
        Mode::Aliased(pair) => Form::Watched(Some(program.aliases[pair])),
        Mode::Watch | Mode::Reversed | Mode::StandIn { .. } => Form::Watched(None),
        Mode::Native => Form::Native,
        Mode::SubgroupSize(size) => Form::SubgroupSize(size),
    }
}

fn orders(mode: Mode, pass: usize, window: usize) -> Orders {
    let plain = Orders::default();
    match mode {
        Mode::Watch | Mode::Aliased(_) => Orders { window: Some(window), poisons: true, ..plain },
        Mode::Reversed => Orders { is_reversed: true, poisons: true, ..plain },
        Mode::StandIn { sources, value } => match (sources.sites_of(pass), value) {
            (Some(stand_in_sites), StandIn::Fixed(stand_in)) => Orders { stand_in_sites, stand_in, ..plain },
            (Some(stand_in_sites), StandIn::Likely) => {
                Orders { stand_in_sites, stand_in: LIKELY, clamps: true, ..plain }
            }
            (None, _) => plain,
        },
        Mode::Native | Mode::SubgroupSize(_) => plain,
    }
}

impl Instruments for ProgramRunner<'_> {
    fn start(&self, point: &Point, mode: Mode, cotangents: &[Tensor]) -> Result<Queued> {
        let (program, session, form) = (self.program, &self.executor.launcher, form(self.program, mode));
        let mut instruments = self.instruments.borrow_mut();
        if let Entry::Vacant(entry) = instruments.passes.entry(form) {
            let numbers = 0..program.forward.len() + program.backward.len();
            entry.insert(
                numbers.map(|number| InstrumentedPass::new(session, program, number, form)).collect::<Result<_>>()?,
            );
        }
        let is_first = !instruments.started.contains(&mode);
        instruments.started.extend(is_first.then_some(mode));
        drop(instruments);
        let passes = &self.instruments.borrow().passes[&form];
        let journals = || passes.iter().filter_map(|pass| Some((pass, pass.journal(Orders::default())?)));
        // Other values seldom move a race, so later points are watched in the first window alone.
        let is_thorough = is_first && orders(mode, 0, 0).window.is_some();
        let windows = journals().map(|(_, journal)| journal.windows()).max().filter(|_| is_thorough).unwrap_or(1);
        let (state, mut logs) = self.queue_passes(point, passes, mode, 0, cotangents)?;
        for window in 1..windows {
            logs.extend(self.queue_passes(point, passes, mode, window, cotangents)?.1);
        }

        let may_depend_on_order = journals().any(|(pass, journal)| {
            pass.workgroups() > 1
                && (journal.sampled().is_some() || pass.chart.as_ref().is_some_and(|chart| chart.has_atomics))
        });
        let are_outputs_compared = match mode {
            Mode::Watch => is_first && !self.subgroup_sizes().is_empty(),
            Mode::Reversed | Mode::Aliased(_) => false,
            Mode::StandIn { .. } | Mode::Native | Mode::SubgroupSize(_) => true,
        };
        let outputs = program.layout.outputs.iter().filter(|_| are_outputs_compared).map(|port| {
            let buffer = &program.layout.buffers[port.value];
            self.executor.hold(Stack::single(state[port.value].clone(), buffer.dtype, buffer.len()))
        });
        Ok(Queued {
            mode,
            outputs: outputs.collect(),
            gradients: self.memory.gradients(&state),
            logs,
            may_depend_on_order,
            is_first,
        })
    }

    fn read(&self, Queued { mode, outputs, gradients, logs, .. }: Queued) -> Result<Observed> {
        let (program, InstrumentState { passes, reported, reached, suspects, .. }) =
            (self.program, &mut *self.instruments.borrow_mut());
        let passes = &passes[&form(program, mode)];
        let sampled = |pass: &InstrumentedPass| {
            let part = pass.journal(Orders::default())?.sampled()?;
            Some(Finding::new(Kind::Unwatched, format!("in {}, races were looked for in {part}", pass.title())))
        };
        let gaps = passes.iter().filter_map(|pass| pass.gap.clone().or_else(|| sampled(pass))).collect();
        let mut observed = Observed { outputs, gradients, events: Vec::new(), gaps };
        for &(number, ref log) in &logs {
            let (pass, log) = (&passes[number], log.values().wait()?);
            let unfinished = || Error::device(format!("the device dropped the instrumented run of {}", pass.title()));
            let mut events = pass
                .journal(Orders::default())
                .and_then(|journal| journal.events(log.bytes()))
                .ok_or_else(unfinished)?;
            // Invocations that part at a barrier count other epochs, so their races mean nothing.
            if events.iter().any(|&(site, _)| pass.sites()[site].watch == Watch::Barrier) {
                events.retain(|(_, event)| !matches!(event, Event::Race { .. }));
            }
            for &(site, event) in &events {
                let is_harmless = matches!(event, Event::Race { is_harmful: false, .. });
                let is_new = mode != Mode::Watch || reported.insert((number, site, is_harmless));
                observed.events.extend(is_new.then(|| events::of(program, pass, number, site, event)).flatten());
            }
            if number >= program.forward.len() && mode == Mode::Watch {
                let statements = pass.sites().iter().enumerate().filter(|(_, site)| site.watch == Watch::Statement);
                for (site, location) in statements.filter_map(|(site, _)| Some((site, pass.location(site)?))) {
                    *reached.entry(location).or_default() |=
                        events.binary_search_by_key(&site, |(site, _)| *site).is_ok();
                }
            }
        }
        if mode == Mode::Watch {
            *suspects = observed.events.iter().filter_map(|event| event.source).collect();
        }
        Ok(observed)
    }

    fn indexes_by_value(&self) -> bool {
        self.instruments
            .borrow()
            .passes
            .values()
            .flatten()
            .filter_map(|pass| pass.chart.as_ref())
            .any(|chart| chart.casts_floats)
    }

    fn subgroup_sizes(&self) -> Vec<u32> {
        let is_needed = self.program.forward.iter().chain(&self.program.backward).any(|step| has_subgroups(step));
        self.instruments.borrow().subgroup_sizes.iter().copied().filter(|_| is_needed).collect()
    }

    fn is_translated(&self) -> bool {
        self.program.steps().any(|step| step.source.native.is_some())
    }

    fn aliases(&self) -> Vec<[String; 2]> {
        let name = |buffer: usize| self.program.layout.buffers[buffer].name.into();
        self.program.aliases.iter().map(|pair| pair.map(name)).collect()
    }

    fn unreached(&self) -> Vec<Location> {
        let instruments = self.instruments.borrow();
        let open = instruments.reached.iter().filter(|(_, is_reached)| !**is_reached);
        let mut lines: Vec<Location> = open.map(|(location, _)| location.clone()).collect();
        lines.dedup_by(|later, first| (&later.file, later.line) == (&first.file, first.line));
        lines
    }
}

impl ProgramRunner<'_> {
    /// Queues the passes. Returns the buffers as they will be left, and the logs.
    fn queue_passes(
        &self,
        point: &Point,
        passes: &[InstrumentedPass],
        mode: Mode,
        window: usize,
        cotangents: &[Tensor],
    ) -> Result<(Vec<Buffer>, Vec<Log>)> {
        let joined = if let Mode::Aliased(pair) = mode { Some(self.program.aliases[pair]) } else { None };
        let (program, layout, session) = (self.program, &self.program.layout, &self.executor.launcher);
        let is_cotangent = |buffer: usize| layout.outputs.iter().any(|port| port.gradient == buffer);
        let mut logs = Vec::new();
        let mut run = |numbers: std::ops::Range<usize>, state: &[Buffer]| {
            logs.extend(numbers.filter_map(|number| {
                Some((number, self.dispatch(&passes[number], orders(mode, number, window), state)?))
            }));
        };
        let shared = joined.map(|pair| {
            let [a, b] = pair.map(|buffer| layout.buffers[buffer].size);
            (pair, self.executor.allocate_zeroed(a.max(b)))
        });
        // The pair's buffer takes the contents of whichever is `filled` by now.
        let join = |state: &mut [Buffer], filled: &dyn Fn(usize) -> bool| {
            let Some((pair, shared)) = &shared else { return };
            for &buffer in pair {
                if filled(buffer) {
                    session.copy(&state[buffer], shared, layout.buffers[buffer].size);
                }
                state[buffer] = shared.clone();
            }
        };

        self.executor.meter().add(|cost| cost.forwards += 1);
        let (forward, backward) = (self.forward.writes(), self.backward.writes());
        let mut state = self
            .memory
            .state(point, Fill::Poison, &|at| (forward(at) || backward(at)) && !layout.buffers[at].is_gradient)?;
        self.stand_in(mode, &mut state, |buffer| !layout.buffers[buffer].is_gradient)?;
        join(&mut state, &|buffer| layout.buffers[buffer].is_given());
        run(0..program.forward.len(), &state);
        self.executor.meter().add(|cost| cost.backwards += 1);
        self.memory.hand_over(&mut state, Request::new(cotangents, Fill::Poison), &backward)?;
        self.stand_in(mode, &mut state, |buffer| layout.buffers[buffer].is_gradient && !is_cotangent(buffer))?;
        join(&mut state, &is_cotangent);
        run(program.forward.len()..passes.len(), &state);
        Ok((state, logs))
    }

    /// Gives the wanted blank buffers what the mode gives in place of poison.
    fn stand_in(&self, mode: Mode, state: &mut [Buffer], is_wanted: impl Fn(usize) -> bool) -> Result<()> {
        let Mode::StandIn { sources, value } = mode else { return Ok(()) };
        let suspects = &self.instruments.borrow().suspects;
        for (at, buffer) in
            self.program.layout.buffers.iter().enumerate().filter(|(at, buffer)| buffer.is_blank() && is_wanted(*at))
        {
            let (dtype, len) = (buffer.dtype, buffer.len());
            let mut reads = [at].into_iter().chain(buffer.container).map(Source::Blank);
            let is_chosen = reads.any(|read| suspects.contains(&read) && sources.contains(read));
            let filled = match value {
                _ if !is_chosen => self.executor.filled(dtype, len, 0),
                StandIn::Fixed([float, integer]) => {
                    self.executor.filled(dtype, len, if dtype.is_float() { float } else { integer })
                }
                StandIn::Likely => {
                    let drawn = |index| {
                        let share = unit(scramble(at as u32), index);
                        if dtype.is_float() { 4.0 * share - 2.0 } else { 64.0 * share }
                    };
                    self.executor.upload(Values::from_fn(dtype, len, drawn).bytes())
                }
            };
            state[at] = self.memory.fitted(at, filled)?;
        }
        Ok(())
    }

    /// Returns the log of a pass that is instrumented.
    fn dispatch(&self, pass: &InstrumentedPass, orders: Orders, state: &[Buffer]) -> Option<Tensor> {
        let (session, buffers, journal) = (&self.executor.launcher, &self.program.layout.buffers, pass.journal(orders));
        let further = journal.as_ref().map(|journal| {
            [self.executor.allocate_zeroed(journal.bytes), self.executor.upload(bytemuck::cast_slice(&journal.setup))]
        });
        let groups = pass.pipeline.bind(session, |at| match further.as_ref().zip(at.checked_sub(buffers.len())) {
            Some((further, at)) => further[at].binding(),
            None => wgpu::BufferBinding {
                buffer: state[at].wgpu(),
                offset: 0,
                size: NonZeroU64::new(buffers[at].size as u64),
            },
        });
        session.dispatch(&pass.pipeline.compiled, groups, pass.pipeline.step.workgroups);
        let (journal, further) = journal.zip(further)?;
        let (mut log, bytes) = (further[JOURNAL].clone(), journal.reported_bytes());
        if journal.bytes > MOST_KEPT_BYTES {
            log = self.executor.allocate(bytes);
            session.copy(&further[JOURNAL], &log, bytes);
        }
        Some(self.executor.hold(Stack::single(log, Dtype::U32, bytes / size_of::<u32>())))
    }
}
