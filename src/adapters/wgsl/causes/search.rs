//! The order in which causes are looked for.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::Instant;

use super::bench::Bench;
use super::clues::Clue;
use super::paths::{self, MissingPath};
use super::sources::Unit;
use super::trials::{Lead, Target, Trials};
use super::truth::Truth;
use super::{Checked, Faulty};
use crate::adapters::wgsl::program::Program;
use crate::error::Result;
use crate::report::{Finding, Fix, Kind, Location};
use crate::shader::edits::{Change, Edit, Switchboard, code_lines};

/// The dearest edit of each round: slips of one token, likely omissions, and the rest.
const ROUNDS: [f64; 3] = [3.2, 4.6, 6.5];
/// A heavier switchboard saves compilations, and slows each of its runs.
const MOST_WEIGHT: usize = 200;
/// Whole checks of leads: after one step of the search, and in all.
const CHECKS_AT_A_TIME: usize = 4;
const MOST_CHECKS: usize = 16;
/// The share of the time in which edits are tried. The rest is for checking the last leads.
const TRYING: f64 = 0.8;
/// A lead whose error is this many times the least counts as one token less likely.
const WORSE: f64 = 4.0;
/// A lead that changes everything else counts as this many tokens less likely.
const SIDE_EFFECTS: f64 = 4.0;
/// Below this, errors are all rounding.
const LEAST_ERROR: f64 = 1e-3;

/// A place in backward, and what is known of it.
pub(super) struct Blame {
    pub message: String,
    pub step: usize,
    pub location: Option<Location>,
    pub fix: Option<Fix>,
}

pub(super) struct Search<'a, 'p> {
    pub case: Faulty<'a>,
    pub program: &'a Program<'a>,
    check: &'p mut dyn FnMut(&Fix) -> Checked,
    tried: Vec<Fix>,
    /// The effects of leads that a check has refused, and how often.
    refused: HashMap<u64, usize>,
    pub fixed: Option<Blame>,
    /// The best edit that mends the samples and that no check has passed, or else the best clue.
    pub nearest: Option<Blame>,
    pub paths: Vec<MissingPath>,
    /// Why there is no fix, if there is none.
    pub ending: &'static str,
}

impl<'a, 'p> Search<'a, 'p> {
    pub fn new(case: Faulty<'a>, program: &'a Program<'a>, check: &'p mut dyn FnMut(&Fix) -> Checked) -> Self {
        let (tried, refused, fixed, nearest, paths) = Default::default();
        Self {
            case,
            program,
            check,
            tried,
            refused,
            fixed,
            nearest,
            paths,
            ending: "the search for an edit ended early",
        }
    }

    pub fn run(&mut self) -> Result<()> {
        let (program, units) = (self.program, Unit::all(&self.case, &self.program.backward));
        let forward = program.forward.iter().chain(program.probed());
        let forward: BTreeSet<_> = forward.flat_map(|step| code_lines(&step.code.module, &step.source)).collect();
        // A line that the forward runs is never edited.
        let is_free = |unit: &Unit, range: Range<usize>| {
            unit.location(range).is_some_and(|own| !forward.contains(&(own.file, own.line)))
        };
        self.try_barriers(&units, false, &is_free);
        if units.is_empty() {
            self.ending = "only WGSL and GLSL are searched for an edit";
        }
        if self.fixed.is_some() || units.is_empty() {
            return Ok(());
        }
        let now = Instant::now();
        let case =
            Faulty { deadline: now + self.case.deadline.saturating_duration_since(now).mul_f64(TRYING), ..self.case };
        let (case, truth) = telling_point(case, program)?;
        tracing::debug!(samples = truth.samples.len(), wrong = truth.wrong(), "measured the true slopes");
        let mut trials = Trials {
            case,
            program,
            truth: &truth,
            leads: Vec::new(),
            suspicion: HashMap::new(),
            clue: None,
            refusals: 0,
        };
        let targets: Vec<Target> = units.iter().enumerate().map(|(number, unit)| self.target(number, unit)).collect();
        let mut statements = self.statements(&targets, &is_free);
        // Without a sign of the fault here, every harmless edit is a lead, and only the likeliest can be checked.
        let is_blind = truth.wrong() == 0 && truth.is_sound && targets.iter().all(|target| target.watched.is_empty());
        let (mut edits, mut cheapest) = (HashMap::new(), f64::MIN);
        for (round, dearest) in ROUNDS.into_iter().enumerate().take(if is_blind { 1 } else { ROUNDS.len() }) {
            let mut batch: Vec<Edit> = Vec::new();
            for (at, &(number, statement)) in statements.iter().enumerate().take_while(|_| !case.is_late()) {
                let target = &targets[number];
                let own: &Vec<Edit> =
                    edits.entry((number, statement)).or_insert_with(|| target.editor.edits(statement));
                batch.extend(own.iter().filter(|edit| edit.cost > cheapest && edit.cost <= dearest).cloned());
                let function = |statement| target.unit.outline.function_of(statement);
                let goes_on = statements
                    .get(at + 1)
                    .is_some_and(|next| next.0 == number && function(next.1) == function(statement));
                if !goes_on || Switchboard::new(&batch).weight() > MOST_WEIGHT {
                    trials.run(target, &mut std::mem::take(&mut batch))?;
                    // In the first round a cheaper edit may be yet to come.
                    if round > 0 && self.check_leads(&units, &mut trials, dearest) {
                        return Ok(());
                    }
                }
            }
            if self.check_leads(&units, &mut trials, dearest) {
                return Ok(());
            }
            if round == 0 {
                self.try_barriers(&units, true, &is_free);
                if self.fixed.is_some() {
                    return Ok(());
                }
                self.paths = paths::missing(case, program, &truth).unwrap_or_else(|error| {
                    tracing::debug!(%error, "the forward could not be held");
                    Vec::new()
                });
                let suspicion = |key: &(usize, usize)| trials.suspicion.get(key).copied().unwrap_or(0.0);
                statements.retain(|key| truth.wrong() == 0 || suspicion(key) > 0.0);
                statements.sort_by(|a, b| suspicion(b).total_cmp(&suspicion(a)));
            }
            cheapest = dearest;
        }
        if !case.is_late() {
            self.ending = "no single edit was found that mends it";
        }
        self.check_leads(&units, &mut trials, f64::MAX);
        if let Some(Clue { unit, edit, message, .. }) =
            trials.clue.filter(|_| self.nearest.is_none() && self.paths.is_empty())
        {
            self.nearest = Some(self.blame(&units[unit], edit.statement, &edit.change, message, None));
        }
        Ok(())
    }

    /// `None` if it was not checked.
    fn check(&mut self, unit: &Unit, change: &Change) -> Option<(Fix, Checked)> {
        let can_check = self.tried.len() < MOST_CHECKS && !self.case.is_late();
        let fix = change.as_fix(&unit.source.text).filter(|fix| can_check && !self.tried.contains(fix))?;
        self.tried.push(fix.clone());
        let checked = (self.check)(&fix);
        tracing::debug!(?fix, ?checked, "checked a fix");
        Some((fix, checked))
    }

    fn blame(&self, unit: &Unit, statement: usize, change: &Change, message: String, fix: Option<Fix>) -> Blame {
        let (callers, suspects) = (unit.callers(unit.outline.function_of(statement)), self.suspects());
        let step = callers.iter().copied().find(|step| suspects.contains(step)).unwrap_or(callers[0]);
        Blame { message, step, location: unit.location(change.narrowed(&unit.source.text).range), fix }
    }

    fn try_barriers(&mut self, units: &[Unit], is_storage: bool, is_free: &dyn Fn(&Unit, Range<usize>) -> bool) {
        let layout = &self.program.layout;
        let is_buffer = |race: &Finding| race.buffer.as_ref().is_some_and(|name| layout.find(name).is_some());
        let races: Vec<_> =
            self.faults().filter(|fault| fault.is(Kind::Race) && is_buffer(fault) == is_storage).collect();
        for unit in units {
            let statements: Vec<usize> = races.iter().flat_map(|race| Self::statements_at(unit, race)).collect();
            let changes = unit.outline.barriers(&statements, is_storage).into_iter();
            for (statement, change) in
                changes.filter(|(_, change)| is_free(unit, change.range.clone())).take(CHECKS_AT_A_TIME)
            {
                if let Some((fix, Checked::Ok)) = self.check(unit, &change) {
                    self.fixed = Some(self.blame(unit, statement, &change, "a barrier is missing".into(), Some(fix)));
                    return;
                }
            }
        }
    }

    /// Checks the best leads that cost at most `dearest`, and says whether one has passed.
    fn check_leads(&mut self, units: &[Unit], trials: &mut Trials, dearest: f64) -> bool {
        // Some faults say what kind of edit they want.
        let [must_add, must_not_write] =
            [Kind::Overwrites, Kind::InputMutated].map(|kind| self.faults().any(|fault| fault.is(kind)));
        let least = trials.leads.iter().map(|lead| lead.error).fold(f64::MAX, f64::min).max(LEAST_ERROR);
        let doubt = |lead: &Lead| {
            lead.edit.cost
                + 2.0 * lead.misses as f64
                + (lead.error / least).max(1.0).log(WORSE).floor()
                + SIDE_EFFECTS * lead.side_effects
                - f64::from(must_add && lead.edit.accumulates() || must_not_write && lead.edit.change.text.is_empty())
        };
        let mut checks = 0;
        while checks < CHECKS_AT_A_TIME {
            // Edits that did the same as a refused one are likely to fail alike.
            let rank =
                |lead: &Lead| doubt(lead) + self.refused.get(&lead.effect).map_or(0.0, |&count| count as f64 / 2.0);
            let open = trials.leads.iter().enumerate().filter(|(_, lead)| lead.edit.cost <= dearest);
            let Some((at, _)) = open.min_by(|a, b| rank(a.1).total_cmp(&rank(b.1))) else { break };
            let Lead { unit, edit, effect, .. } = trials.leads.remove(at);
            let (unit, text) = (&units[unit], &*units[unit].source.text);
            let checked = self.check(unit, &edit.change);
            checks += usize::from(checked.is_some());
            if let Some((fix, Checked::Ok)) = checked {
                self.fixed = Some(self.blame(unit, edit.statement, &edit.change, edit.claim(text), Some(fix)));
                return true;
            }
            *self.refused.entry(effect).or_default() += 1;
            let rest = match checked {
                Some((_, Checked::Fault)) => continue,
                Some(_) => "but another seed or size is not ok with that",
                None => "which no whole check has confirmed",
            };
            if self.nearest.is_none() && trials.truth.wrong() > 0 {
                let message = format!("the sampled slopes are right with {}, {rest}", edit.description(text));
                self.nearest = Some(self.blame(unit, edit.statement, &edit.change, message, None));
            }
        }
        // Leads that are like several refused ones would use up the checks of later rounds.
        trials.leads.retain(|lead| self.refused.get(&lead.effect).is_none_or(|&count| count < CHECKS_AT_A_TIME));
        false
    }
}

/// The drawn point if the fault shows there, where the whole gradient is known best. Or else where the check saw it.
fn telling_point<'a>(case: Faulty<'a>, program: &'a Program<'a>) -> Result<(Faulty<'a>, Truth)> {
    let drawn = Truth::new(&Bench::new(case, case.spec, program)?)?;
    let failure = case.report.inputs.iter().enumerate().find_map(|(at, input)| Some((at, input.failure.as_deref()?)));
    if drawn.is_telling() || failure.is_none() {
        return Ok((case, drawn));
    }
    let special = Faulty { failure, ..case };
    let truth = Truth::new(&Bench::new(special, case.spec, program)?)?;
    Ok(if truth.wrong() > 0 { (special, truth) } else { (case, drawn) })
}
