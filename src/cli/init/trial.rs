//! Tries a draft on the device. A fault stands only if no other plausible reading of the shader is right.

use std::path::Path;
use std::time::Duration;

use super::draft::{Plan, Range};
use super::search::Attempt;
use super::survey::has;
use crate::check::Check;
use crate::error::place::Source;
use crate::error::{Result, catch_panic};
use crate::report::{Kind, Outcome};
use crate::spec::wgsl::Wgsl;

const TIME_FOR_EACH: Duration = Duration::from_secs(15);
const MOST_PAIRINGS: usize = 8;

pub(super) struct Trial<'a> {
    pub case: &'a Path,
    pub adapter: Option<&'a str>,
}

struct Verdict {
    outcome: Outcome,
    is_undefined: bool,
}

pub(super) fn parse(text: &str, case: &Path) -> Result<Check<Wgsl>> {
    let source = Source::new(format!("the draft of {}", case.display()), text);
    crate::spec::file::parse(source, case).map(|(spec, kind)| Check { spec, kind })
}

impl Trial<'_> {
    fn run(&self, plan: Plan) -> Result<Verdict> {
        let mut check = parse(&plan.render(self.case, &[])?, self.case)?.max_time(TIME_FOR_EACH).timeout(TIME_FOR_EACH);
        check.spec.settings.adapter = self.adapter.map(String::from);
        let report = catch_panic("the trial", || check.run())??;
        let mut findings = report.cases.iter().flat_map(|case| &case.findings);
        let is_undefined = findings.any(|finding| finding.is(Kind::ForwardNonFinite) && !finding.is_note());
        Ok(Verdict { outcome: report.outcome(), is_undefined })
    }

    fn passes(&self, plan: Plan) -> bool {
        self.run(plan).is_ok_and(|verdict| verdict.outcome == Outcome::Ok)
    }

    /// Another reading of the buffers that is about as likely, and is right.
    fn other_reading<'p>(&self, plan: Plan<'p>) -> Option<Plan<'p>> {
        let is_open = !plan.pairing.has_cotangent() && plan.ignored_cotangent().is_none();
        let rivals = plan.attempt.pairings[1..]
            .iter()
            .filter(|other| other.has_gradient() && (is_open || plan.pairing.is_close_to(other)));
        let repaired = rivals.take(MOST_PAIRINGS).map(|pairing| Plan { pairing, ..plan });
        let has_target = (0..plan.slots.len()).any(|at| plan.is_target(at));
        let classes = plan.survey().sizes.free().map(|name| plan.survey().values.of(name) as usize);
        let one_hot =
            classes.filter(|_| has_target).take(3).map(|classes| Plan { range: Range::OneHot(classes), ..plan });
        repaired.chain(one_hot).find(|&other| self.passes(other))
    }

    /// What else, if anything, a fault depends on.
    fn excuse(&self, plan: Plan, round: &mut dyn Iterator<Item = Attempt>) -> Option<String> {
        let floats =
            || (0..plan.slots.len()).filter(|&at| plan.survey().usages[at].is_float && !plan.holds_integers(at));
        let has_domain = floats().any(|at| !plan.slots[at].is_written && has(plan.survey().uses.within_domain, at));
        let is_cleared = |plan| self.run(plan).is_ok_and(|verdict| verdict.outcome != Outcome::Fault);
        if plan.range == Range::Normal {
            if has_domain && is_cleared(Plan { range: Range::Unit, ..plan }) {
                return Some("that inputs may be any number: no fault shows between 0.1 and 0.9".into());
            } else if floats().any(|at| plan.is_constant(at))
                && is_cleared(Plan { range: Range::UnitConstants, ..plan })
            {
                return Some("that constants may be any number: no fault shows between 0.1 and 0.9".into());
            }
        }
        for attempt in round {
            if self.passes(Plan { attempt: &attempt, witness: None, ..plan }) {
                let Attempt { survey, .. } = &attempt;
                let sizes: Vec<_> =
                    survey.sizes.free().map(|name| format!("{name} = {}", survey.values.of(name))).collect();
                return Some(format!("that any size is allowed: no fault shows with {}", sizes.join(", ")));
            }
        }
        None
    }

    /// The text of the best draft, with the guesses that remain. `round` is the op at round sizes.
    pub fn settle(&self, mut plan: Plan, round: &mut dyn Iterator<Item = Attempt>) -> Result<(String, Vec<String>)> {
        let finish = |plan: Plan, guesses: Vec<String>| Ok((plan.render(self.case, &guesses)?, guesses));
        if plan.survey().is_partial() {
            return finish(plan, plan.guesses());
        }
        let mut verdict = self.run(plan);
        if let Ok(Verdict { outcome, is_undefined }) = verdict
            && (is_undefined || outcome == Outcome::Inconclusive)
        {
            let narrow = Plan { range: Range::Unit, ..plan };
            match self.run(narrow) {
                Ok(other) if !other.is_undefined && (is_undefined || other.outcome == Outcome::Ok) => {
                    (plan, verdict) = (narrow, Ok(other))
                }
                _ => {}
            }
        }
        if verdict.as_ref().is_ok_and(|verdict| verdict.outcome == Outcome::Ok) {
            return finish(plan, Vec::new());
        } else if let Some(other) = self.other_reading(plan) {
            return finish(other, Vec::new());
        }
        let mut guesses = plan.guesses();
        match verdict {
            Ok(Verdict { outcome: Outcome::Fault, .. }) if guesses.is_empty() => {
                guesses.extend(self.excuse(plan, round))
            }
            Ok(_) => {}
            Err(error) => {
                let reason = error.to_string();
                guesses
                    .push(format!("all of it, since it could not be tried: {}", reason.lines().next().unwrap_or("")));
            }
        }
        finish(plan, guesses)
    }
}
