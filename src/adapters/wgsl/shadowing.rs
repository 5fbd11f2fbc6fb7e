//! Runs a program's passes with shadows.

use std::cell::OnceCell;

use super::replicas::Slab;
use super::runner::ProgramRunner;
use super::tangents::{ALIGNMENT, Shadowed};
use crate::engine::executor::{Buffer, Executor, Stack};
use crate::engine::op::Point;
use crate::engine::shadows::{Decision, Shadowing, Shadows};
use crate::engine::tensor::Tensor;
use crate::error::{Error, Result};
use crate::host::batch::Jitter;
use crate::host::decision::Record;
use crate::host::dtype::Dtype;

#[derive(Clone, Copy)]
enum Purpose {
    Tangents,
    ShakenTangents,
    Rounding,
    Decisions,
}

/// The rewrite for each [`Purpose`] once it is asked for, or why there is none.
#[derive(Default)]
pub(super) struct Rewrites<'a> {
    made: [OnceCell<std::result::Result<Shadowed<'a>, String>>; 4],
    rounding_pool: OnceCell<Stack>,
}

impl<'a> ProgramRunner<'a> {
    /// A rewrite that the driver refuses costs only itself.
    fn rewrite(&self, purpose: Purpose) -> std::result::Result<&Shadowed<'a>, String> {
        let (program, session) = (self.program, &self.executor.launcher);
        let make = || {
            let (first, second) = match purpose {
                Purpose::Tangents | Purpose::ShakenTangents => (program.probed(), &[][..]),
                _ => (&program.forward[..], &program.backward[..]),
            };
            let constants = matches!(purpose, Purpose::Decisions).then_some(&self.memory.constants[..]);
            let shadowed = Shadowed::new(
                program,
                first.iter().chain(second),
                constants,
                matches!(purpose, Purpose::ShakenTangents),
                &session.gpu,
                self.is_batched,
            )?;
            if constants.is_some() && shadowed.decisions.is_empty() {
                return Err("nothing is decided by data".into());
            }
            if matches!(purpose, Purpose::Rounding) && shadowed.is_lean {
                return Err("a pass is too large".into());
            }
            session.attempt(|| shadowed.passes.compile(session).map(drop)).map_err(|error| error.to_string())?;
            Ok(shadowed)
        };
        self.rewrites.made[purpose as usize].get_or_init(make).as_ref().map_err(|why| why.clone())
    }

    /// The error says why the forward has no tangents.
    pub(super) fn prepare_tangents(&self) -> std::result::Result<(), String> {
        self.rewrite(Purpose::Tangents).map(drop)
    }

    /// `further` are the pool, and then the records of decisions. Returns what stood for each buffer.
    fn run_shadowed(
        &self,
        purpose: Purpose,
        (point, cotangents): (&Point, &[Tensor]),
        further: &[&Stack],
        count: usize,
        jitter: Jitter,
    ) -> Result<Vec<Slab>> {
        let mut slabs: Vec<Slab> = self.memory.shared(point, cotangents)?.iter().map(Slab::shared).collect();
        let Shadowed { passes, shadows, .. } = self.rewrite(purpose).map_err(Error::device)?;
        for (at, layout) in self.program.layout.buffers.iter().enumerate().filter(|(at, _)| passes.writes(*at)) {
            slabs[at] = self.copies.borrow_mut().restored(&self.executor, (at, 0), layout, &slabs[at], count);
        }
        slabs.extend(further.iter().map(|stack| Slab::of(stack, stack.size() - size_of::<f32>())));
        passes.run(&self.executor.launcher, &slabs, count, shadows.route, jitter).map(|()| slabs)
    }

    fn held_shadows(&self, pool: &Buffer, start: usize, len: usize) -> Tensor {
        let copy = self.executor.allocate_stack(Dtype::F32, len, len, 1);
        self.executor.launcher.copy_part(
            pool,
            start * size_of::<f32>()..(start + len) * size_of::<f32>(),
            &copy.buffer,
        );
        self.executor.hold(copy)
    }
}

impl Shadowing for ProgramRunner<'_> {
    fn shadows(&self) -> Shadows {
        self.rewrite(Purpose::Tangents).expect("only an op with tangents is handed out").shadows.clone()
    }

    fn run_tangents(&self, point: &Point, pool: &Stack, replicas: usize, jitter: Jitter) -> Result<Vec<Buffer>> {
        let may_shake = jitter.rounding > 0.0 && self.rewrite(Purpose::ShakenTangents).is_ok();
        let (purpose, jitter) = if may_shake {
            (Purpose::ShakenTangents, jitter)
        } else {
            (Purpose::Tangents, Jitter { rounding: 0.0, ..jitter })
        };
        let slabs = self.run_shadowed(purpose, (point, &[]), &[pool], replicas, jitter)?;
        Ok(self.program.layout.outputs.iter().map(|port| slabs[port.value].buffer.clone()).collect())
    }

    fn output_tangents(&self, pool: &Stack) -> Vec<Tensor> {
        let starts = self.shadows().outputs.into_iter().zip(&self.memory.signature.outputs);
        starts.map(|(start, slot)| self.held_shadows(&pool.buffer, start, slot.len())).collect()
    }

    fn sample_rounding(&self, point: &Point, cotangents: &[Tensor], jitter: Jitter) -> Result<Option<Vec<Tensor>>> {
        let inputs = self.memory.signature.inputs.len();
        let Some(rewrite) = self.rewrite(Purpose::Rounding).ok().filter(|rewrite| rewrite.gradients.len() == inputs)
        else {
            return Ok(None);
        };
        let (starts, slots) = (rewrite.gradients.clone(), rewrite.shadows.stacking.stride);
        let pool = self
            .rewrites
            .rounding_pool
            .get_or_init(|| self.executor.allocate_stack(Dtype::F32, slots, slots, 1))
            .clone();
        self.executor.fill(&pool, 0);
        self.run_shadowed(Purpose::Rounding, (point, cotangents), &[&pool], 1, jitter)?;
        Ok(Some(
            starts
                .into_iter()
                .zip(&self.memory.signature.inputs)
                .map(|(start, slot)| self.held_shadows(&pool.buffer, start, slot.len()))
                .collect(),
        ))
    }

    fn decisions(&self) -> Option<(Vec<Decision>, Shadows)> {
        self.rewrite(Purpose::Decisions).ok().map(|rewrite| (rewrite.decisions.clone(), rewrite.shadows.clone()))
    }

    fn run_decisions(
        &self,
        point: &Point,
        cotangents: &[Tensor],
        pool: &Stack,
        replicas: usize,
        earlier: Option<&Stack>,
    ) -> Result<Stack> {
        let decisions = self.rewrite(Purpose::Decisions).map_err(Error::device)?.decisions.len();
        let size = (decisions * size_of::<Record>() + size_of::<u32>()).next_multiple_of(ALIGNMENT);
        let records =
            Stack::single(self.executor.allocate_zeroed(size * replicas), Dtype::U32, size / size_of::<u32>());
        earlier.inspect(|earlier| self.executor.tile(&earlier.buffer, &records, 0..replicas));
        self.run_shadowed(Purpose::Decisions, (point, cotangents), &[pool, &records], replicas, Jitter::default())
            .map(|_| records)
    }
}
