//! Runs edits of backward, and keeps those that give the true slopes.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Faulty;
use super::bench::{Bench, Poke, Rerun, Run};
use super::clues::{Clue, Tally};
use super::sources::{Unit, rewritten};
use super::truth::{Truth, results};
use crate::adapters::wgsl::program::Program;
use crate::error::{ErrorKind, Result};
use crate::shader::edits::{CONTROL, Control, Edit, Editor, Switchboard, Wiring};

/// The first of these that backward's loops keep within is what they need.
const ROUNDS: [u32; 6] = [32, 128, 512, 2048, 8192, 32768];
/// An edit may rightly make the loops this much longer.
const SPARE_ROUNDS: u32 = 4;
/// A switchboard that does not compile is halved, at most this often in a search.
const MOST_REFUSALS: usize = 64;
/// Differences are wrong at a kink, so a right gradient may miss one sample for this many that it mends.
const MENDED_PER_MISS: usize = 8;

/// An edit with which no sign of the fault is left at this point.
pub(super) struct Lead {
    pub unit: usize,
    pub edit: Edit,
    pub misses: usize,
    /// The mean square of the samples' errors, as shares of what is allowed.
    pub error: f64,
    /// Equal for edits that did the same here.
    pub effect: u64,
    /// From 0 to 1: how much it does besides mending the samples.
    pub side_effects: f64,
}

pub(super) struct Trials<'a> {
    pub case: Faulty<'a>,
    pub program: &'a Program<'a>,
    pub truth: &'a Truth,
    pub leads: Vec<Lead>,
    /// By unit and statement: how well what its edits change matches what is wrong, from 0 to 2.
    pub suspicion: HashMap<(usize, usize), f64>,
    pub clue: Option<Clue>,
    pub refusals: usize,
}

/// A unit, as it is edited.
pub(super) struct Target<'a> {
    pub number: usize,
    pub unit: &'a Unit,
    pub editor: Editor<'a>,
    /// The statements at which the sanitizer found a fault.
    pub watched: Vec<usize>,
    /// Whether one of those is an access out of bounds.
    pub has_strays: bool,
}

pub(super) fn poke(program: &Program, control: Control) -> Option<Poke> {
    Some(Poke { buffer: program.layout.find(CONTROL)?, offset: 0, bytes: bytemuck::bytes_of(&control).into() })
}

pub(super) fn control_after(program: &Program, run: &Run) -> Control {
    let bytes = program.layout.find(CONTROL).and_then(|buffer| run.bytes(buffer).get(..size_of::<Control>()));
    bytes.map(bytemuck::pod_read_unaligned).unwrap_or_default()
}

impl Trials<'_> {
    /// `edits` are all in one function.
    pub fn run(&mut self, target: &Target, edits: &mut [Edit]) -> Result<()> {
        if edits.is_empty() || self.case.is_late() {
            return Ok(());
        }
        match self.run_together(target, edits) {
            Err(error) if [ErrorKind::Shader, ErrorKind::Case, ErrorKind::Limit].contains(&error.kind()) => {
                tracing::debug!(%error, edits = edits.len(), "a switchboard was refused");
                self.refusals += 1;
                if edits.len() > 1 && self.refusals <= MOST_REFUSALS {
                    Switchboard::halves(edits).into_iter().try_for_each(|half| self.run(target, half))?;
                }
                Ok(())
            }
            other => other,
        }
    }

    fn run_together(&mut self, target: &Target, edits: &[Edit]) -> Result<()> {
        let (unit, board) = (target.unit, Switchboard::new(edits));
        let steps = unit.callers(unit.outline.function_of(edits[0].statement));
        let passes: Vec<_> = steps.iter().map(|&step| self.program.backward[step].pass).collect();
        let entries = passes.iter().map(|pass| pass.entry.as_str()).collect();
        let text =
            board.source(&unit.outline, &Wiring { entries, binding: unit.free_binding(), watched: &target.watched });
        let (wgsl, spec) = rewritten(&self.case, self.program, &passes, &text, &[(CONTROL, size_of::<Control>() / 4)]);
        let program = Program::new(&wgsl, &spec, self.case.params())?;
        let bench = Bench::new(self.case, &spec, &program)?;
        let read: Vec<usize> = results(&program).into_iter().chain(program.layout.find(CONTROL)).collect();
        let rerun = bench.backward(steps[0], &read)?;
        let Some((rounds, unedited)) = unedited(&program, &rerun)? else { return Ok(()) };

        let mut scalings = Vec::new();
        for is_fitted in [false, true] {
            let fitted = std::mem::take(&mut scalings);
            let edits = if is_fitted { &fitted } else { edits };
            let pokes = |edit| poke(&program, board.control(edit).within(SPARE_ROUNDS * rounds)).into_iter().collect();
            rerun.each(&edits.iter().map(pokes).collect::<Vec<_>>(), |at, run| {
                let (edit, readings) = (&edits[at], self.truth.readings(&program, &run));
                let factor = (edit.is_doubling() && !is_fitted).then(|| self.truth.factor(&readings)).flatten();
                scalings.extend(factor.into_iter().flat_map(|factor| target.editor.scalings(edit, factor)));
                let tally = Tally::new(self.truth, &readings);
                if let Some(clue) = tally.clue(target.number, edit, &unit.source.text) {
                    self.clue = self.clue.take().filter(|known| known.rank >= clue.rank).or(Some(clue));
                }
                let known = self.suspicion.entry((target.number, edit.statement)).or_default();
                *known = known.max(tally.suspicion());
                self.leads.extend(self.lead(target, edit, &readings, (&program, &run), &unedited));
            })?;
        }
        tracing::debug!(edits = edits.len(), weight = board.weight(), leads = self.leads.len(), "ran a switchboard");
        Ok(())
    }

    fn lead(
        &self,
        target: &Target,
        edit: &Edit,
        readings: &[f64],
        (program, run): (&Program, &Run),
        unedited: &Control,
    ) -> Option<Lead> {
        let (truth, control) = (self.truth, control_after(program, run));
        let pairs = || truth.samples.iter().zip(readings);
        let misses = pairs().filter(|(sample, reading)| !sample.admits(**reading)).count();
        // Where only the sanitizer saw something, an edit must change the accesses that it saw.
        let is_idle =
            truth.wrong() == 0 && truth.is_sound && !target.watched.is_empty() && control.hash == unedited.hash;
        let strays = target.has_strays && control.strays > 0;
        if misses > truth.wrong() / MENDED_PER_MISS
            || control.was_cut > 0
            || strays
            || is_idle
            || !truth.finds_sound(program, run)
        {
            return None;
        }
        let errors = pairs().map(|(sample, reading)| ((reading - sample.slope) / sample.allowed).powi(2).min(1.0));
        let mut hasher = DefaultHasher::new();
        (control.hash, results(program).into_iter().map(|buffer| run.bytes(buffer)).collect::<Vec<_>>())
            .hash(&mut hasher);
        Some(Lead {
            unit: target.number,
            edit: edit.clone(),
            misses,
            error: errors.sum::<f64>() / readings.len().max(1) as f64,
            effect: hasher.finish(),
            side_effects: truth.disturbance(program, run).max(if control.accesses > unedited.accesses {
                0.25
            } else {
                0.0
            }),
        })
    }
}

/// The rounds that the loops need without an edit, and what such a run reports.
fn unedited(program: &Program, rerun: &Rerun) -> Result<Option<(u32, Control)>> {
    let (runs, mut found) =
        (ROUNDS.map(|rounds| poke(program, Control::default().within(rounds)).into_iter().collect()), None);
    rerun.each(&runs, |at, run| {
        let control = control_after(program, &run);
        found = found.or((control.was_cut == 0).then_some((ROUNDS[at], control)));
    })?;
    Ok(found)
}
