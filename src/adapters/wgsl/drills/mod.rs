//! Runs a program's passes instrumented, with other values in undefined memory, or with two buffers as one.

mod passes;
mod sightings;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

use self::passes::Drilling;
use super::program::writes;
use super::start::fitted;
use super::subject::WgslSubject;
use crate::engine::drill::{Drill, Drilled, Drills, Source, StandIn};
use crate::engine::executor::{Executor, Stack};
use crate::engine::subject::Fill;
use crate::engine::tensor::Tensor;
use crate::error::{Error, Result};
use crate::host::hash::{scramble, unit};
use crate::host::values::Values;
use crate::report::Location;
use crate::shader::sanitize::{Ledger, Orders, Watch};

/// What one drill leaves for the next.
pub(super) struct Rehearsal<'a> {
    is_watched: bool,
    /// The forward's and then the backward's, by the pair that they take as one.
    passes: BTreeMap<Option<[usize; 2]>, Vec<Drilling<'a>>>,
    /// The passes and sites that watched runs have sighted, and the sources that the last one read from.
    sighted: BTreeSet<(usize, usize)>,
    suspects: Vec<Source>,
    /// Whether each statement of backward has run.
    reached: BTreeMap<Location, bool>,
}

impl Rehearsal<'_> {
    pub fn new(is_watched: bool) -> Self {
        Self {
            is_watched,
            passes: BTreeMap::new(),
            sighted: BTreeSet::new(),
            suspects: Vec::new(),
            reached: BTreeMap::new(),
        }
    }
}

/// A pass's number, and its ledger with the buffer that holds it.
type Kept<'d> = (usize, Ledger<'d>, wgpu::Buffer);

fn orders(drill: Drill, pass: usize) -> Orders {
    let plain = Orders::default();
    let (stand_in_site, value) = match drill {
        Drill::Watch | Drill::Aliased(_) => return Orders { looks_for_races: true, ..plain },
        Drill::Reversed => return Orders { is_reversed: true, ..plain },
        Drill::StandIn { only: None, value } => (None, value),
        Drill::StandIn { only: Some(Source::Read { pass: own, site }), value } if own == pass => (Some(site), value),
        Drill::StandIn { .. } | Drill::Reach => return plain,
    };
    match value {
        StandIn::Fixed(stand_in) => Orders { stand_in_site, stand_in, ..plain },
        StandIn::Likely => Orders { stand_in_site, clamps: true, ..plain },
    }
}

impl Drills for WgslSubject<'_> {
    fn drill(&mut self, drill: Drill, cotangents: &[Tensor]) -> Result<Drilled> {
        let (program, session) = (self.program, &self.executor.launcher);
        let joined = if let Drill::Aliased(pair) = drill { Some(program.aliases[pair]) } else { None };
        if !self.rehearsal.passes.contains_key(&joined) {
            let steps = program.forward.iter().chain(&program.backward);
            let passes = steps.map(|step| Drilling::new(session, program, step, joined, self.rehearsal.is_watched));
            self.rehearsal.passes.insert(joined, passes.collect::<Result<_>>()?);
        }
        let passes = &self.rehearsal.passes[&joined];
        let (state, ledgers) = self.run_drill(passes, drill, joined, cotangents);
        let wanted: Vec<_> = ledgers.iter().map(|(_, ledger, buffer)| (buffer, ledger.reported_bytes())).collect();
        let mut drilled = self.results(drill, &state);
        let reports = self.executor.download(&wanted)?;
        drilled.gaps.extend(passes.iter().filter_map(|pass| pass.gap.clone()));
        for ((number, ledger, _), report) in ledgers.iter().zip(reports) {
            let pass = &passes[*number];
            let unfinished = || Error::device(format!("the device dropped the instrumented run of `{}`", pass.entry()));
            let events = ledger.events(&report).ok_or_else(unfinished)?;
            for &(site, event) in &events {
                let is_new = joined.is_some() || !self.rehearsal.sighted.contains(&(*number, site));
                drilled.sightings.extend(is_new.then(|| sightings::of(program, pass, *number, site, event)).flatten());
                self.rehearsal.sighted.extend((drill == Drill::Watch).then_some((*number, site)));
            }
            for (site, part) in ledger.sampled() {
                drilled.gaps.push(format!(
                    "in `{}`, races on {} were looked for in {part}",
                    pass.entry(),
                    pass.name(site)
                ));
            }
            let is_open =
                ledger.sampled().next().is_some() || pass.chart.as_ref().is_some_and(|chart| chart.has_atomics);
            drilled.may_depend_on_order |= is_open && pass.workgroups() > 1;
            if *number >= program.forward.len() && matches!(drill, Drill::Watch | Drill::Reach) {
                let statements = pass.sites().iter().enumerate().filter(|(_, site)| site.watch == Watch::Statement);
                for (site, location) in statements.filter_map(|(site, _)| Some((site, pass.location(site)?))) {
                    *self.rehearsal.reached.entry(location).or_default() |=
                        events.binary_search_by_key(&site, |(site, _)| *site).is_ok();
                }
            }
        }
        if drill == Drill::Watch {
            self.rehearsal.suspects = drilled.sightings.iter().filter_map(|sighting| sighting.source).collect();
        }
        Ok(drilled)
    }

    fn indexes_by_value(&self) -> bool {
        let passes = self.rehearsal.passes.values().flatten();
        passes.filter_map(|pass| pass.chart.as_ref()).any(|chart| chart.casts_floats)
    }

    fn aliases(&self) -> Vec<[String; 2]> {
        let name = |buffer: usize| self.program.layout.buffers[buffer].name.into();
        self.program.aliases.iter().map(|pair| pair.map(name)).collect()
    }

    fn unreached(&self) -> Vec<Location> {
        let open = self.rehearsal.reached.iter().filter(|(_, is_reached)| !**is_reached);
        let mut lines: Vec<Location> = open.map(|(location, _)| location.clone()).collect();
        lines.dedup_by(|later, first| (&later.file, later.line) == (&first.file, first.line));
        lines
    }
}

impl WgslSubject<'_> {
    /// Queues the passes. Returns the buffers as they will be left, and the ledgers.
    fn run_drill<'d>(
        &self,
        passes: &'d [Drilling],
        drill: Drill,
        joined: Option<[usize; 2]>,
        cotangents: &[Tensor],
    ) -> (Vec<wgpu::Buffer>, Vec<Kept<'d>>) {
        let (program, layout, session) = (self.program, &self.program.layout, &self.executor.launcher);
        let is_cotangent = |buffer: usize| layout.outputs.iter().any(|port| port.gradient == buffer);
        let mut ledgers = Vec::new();
        let mut run = |numbers: std::ops::Range<usize>, state: &[wgpu::Buffer]| {
            ledgers.extend(numbers.filter_map(|number| self.dispatch(&passes[number], number, drill, state)));
        };
        let shared = joined.map(|pair| {
            let [a, b] = pair.map(|buffer| layout.buffers[buffer].size);
            (pair, self.executor.allocate_zeroed(a.max(b)))
        });
        // The pair's buffer takes the contents of whichever is `filled` by now.
        let join = |state: &mut [wgpu::Buffer], filled: &dyn Fn(usize) -> bool| {
            let Some((pair, shared)) = &shared else { return };
            for &buffer in pair {
                if filled(buffer) {
                    session.copy(&state[buffer], shared, layout.buffers[buffer].size);
                }
                state[buffer] = shared.clone();
            }
        };

        let mut state = match drill {
            Drill::Reach => self.before_backward(Fill::Poison),
            _ => {
                self.executor.meter().add(|cost| cost.forwards += 1);
                let is_written = |buffer| writes(&program.forward, buffer) || writes(&program.backward, buffer);
                let mut state =
                    self.state(Fill::Poison, |buffer| is_written(buffer) && !layout.buffers[buffer].is_gradient);
                self.stand_in(drill, &mut state, |buffer| !layout.buffers[buffer].is_gradient);
                join(&mut state, &|buffer| layout.buffers[buffer].is_given());
                run(0..program.forward.len(), &state);
                state
            }
        };
        self.executor.meter().add(|cost| cost.backwards += 1);
        self.hand_over(&mut state, cotangents, Fill::Poison);
        self.stand_in(drill, &mut state, |buffer| layout.buffers[buffer].is_gradient && !is_cotangent(buffer));
        join(&mut state, &is_cotangent);
        run(program.forward.len()..passes.len(), &state);
        (state, ledgers)
    }

    /// Gives the wanted blank buffers what the drill has in place of poison.
    fn stand_in(&self, drill: Drill, state: &mut [wgpu::Buffer], is_wanted: impl Fn(usize) -> bool) {
        let Drill::StandIn { only, value } = drill else { return };
        for (at, buffer) in
            self.program.layout.buffers.iter().enumerate().filter(|(at, buffer)| buffer.is_blank() && is_wanted(*at))
        {
            let (dtype, len) = (buffer.dtype, buffer.len());
            let is_chosen =
                only.as_ref().map_or(&self.rehearsal.suspects[..], std::slice::from_ref).contains(&Source::Blank(at));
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
            state[at] = fitted(&self.executor, filled, buffer.size);
        }
    }

    fn dispatch<'d>(
        &self,
        pass: &'d Drilling,
        number: usize,
        drill: Drill,
        state: &[wgpu::Buffer],
    ) -> Option<Kept<'d>> {
        let (session, buffers) = (&self.executor.launcher, &self.program.layout.buffers);
        let kept = pass.chart.as_ref().map(|chart| {
            let ledger =
                Ledger::new(chart, orders(drill, number), pass.workgroups(), |buffer| pass.size_of(buffers, buffer));
            let buffer = session.upload_padded(bytemuck::cast_slice(&ledger.header), ledger.bytes);
            (number, ledger, buffer)
        });
        let groups = pass.pipeline.bind(session, |at| match (&kept, buffers.get(at)) {
            (Some((.., ledger)), None) => ledger.as_entire_buffer_binding(),
            _ => wgpu::BufferBinding { buffer: &state[at], offset: 0, size: NonZeroU64::new(buffers[at].size as u64) },
        });
        session.dispatch(&pass.pipeline.compiled, groups, pass.pipeline.step.workgroups);
        kept
    }

    /// Only those that the drill is run for.
    fn results(&self, drill: Drill, state: &[wgpu::Buffer]) -> Drilled {
        let layout = &self.program.layout;
        let outputs = layout.outputs.iter().filter(|_| matches!(drill, Drill::StandIn { .. })).map(|port| {
            Stack::single(state[port.value].clone(), layout.buffers[port.value].dtype, layout.buffers[port.value].len())
        });
        Drilled {
            outputs: outputs.map(|output| self.executor.hold(output)).collect(),
            gradients: if drill == Drill::Reach { Vec::new() } else { self.gradients(state) },
            sightings: Vec::new(),
            gaps: Vec::new(),
            may_depend_on_order: false,
        }
    }
}
