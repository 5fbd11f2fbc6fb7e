//! Tries a draft on the device. A fault stands only if no other plausible reading of the shader is right.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use super::fields::PADDING;
use super::names::{Side, mentions};
use super::plan::{Plan, Range};
use super::sizes::{Param, Rule};
use super::survey::has;
use crate::check::Check;
use crate::error::place::Source;
use crate::error::{Result, catch_panic};
use crate::host::diagnosis::Hint;
use crate::host::params::ParamValue;
use crate::report::{CheckReport, Kind, Outcome};
use crate::spec::declaration::Role;
use crate::spec::wgsl::Wgsl;

const MOST_FORWARDS: u64 = 20_000;
const MOST_TIME: Duration = Duration::from_secs(120);
const MOST_READINGS: usize = 8;
const MOST_OVERRIDES: usize = 4;
/// Each takes a check of its own.
const MOST_OTHER_VALUES: usize = 16;

pub(super) struct Trial<'a> {
    pub case: &'a Path,
}

/// The draft that the trials leave.
pub(super) struct Settled<'a> {
    pub plan: Plan<'a>,
    pub guesses: Vec<String>,
    /// What its trial gave, before the guesses were taken into account.
    pub outcome: Option<Outcome>,
}

pub(super) fn parse(text: &str, case: &Path) -> Result<Check<Wgsl>> {
    let source = Source::new(format!("the draft of {}", case.display()), text);
    crate::spec::file::parse(source, case).map(|(spec, kind)| Check { spec, kind })
}

fn shows(report: &CheckReport, kind: Kind) -> bool {
    report.cases.iter().flat_map(|case| &case.findings).any(|finding| finding.is(kind) && !finding.is_note())
}

fn assignments(params: &[(&str, impl Display)]) -> String {
    params.iter().map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>().join(", ")
}

impl Trial<'_> {
    fn run_with(&self, plan: Plan, params: &[(&str, impl Display)]) -> Result<CheckReport> {
        self.run_changed(plan, |check| {
            params.iter().fold(check, |check, (name, value)| check.param(name, value.to_string().as_str()))
        })
    }

    fn run_changed(&self, plan: Plan, change: impl FnOnce(Check<Wgsl>) -> Check<Wgsl>) -> Result<CheckReport> {
        let mut check = change(parse(&plan.render(self.case, &[])?, self.case)?);

        check.spec.settings.adapter = plan.options.adapter.clone();
        let check = check.max_forwards(MOST_FORWARDS).max_time(MOST_TIME).shrink(false).causes(false);
        let report = catch_panic("the trial", || check.run())??;
        tracing::debug!(range = ?plan.range, outcome = ?report.outcome(), "tried a draft");
        Ok(report)
    }

    fn run(&self, plan: Plan) -> Result<CheckReport> {
        self.run_changed(plan, |check| check)
    }

    /// Narrows the values where the forward is not defined for all numbers, or cannot be judged on them.
    fn in_range<'p>(&self, mut plan: Plan<'p>) -> Result<(Plan<'p>, CheckReport)> {
        let mut report = self.run(plan)?;
        let narrower = [plan.has_domain(Side::Forward).then_some(Range::UnitWhereNeeded), Some(Range::Unit)];
        for range in narrower.into_iter().flatten() {
            let is_undefined = shows(&report, Kind::ForwardNonFinite);
            if !is_undefined && report.outcome() != Outcome::Inconclusive {
                break;
            }
            let other = self.run(Plan { range, ..plan })?;
            if !shows(&other, Kind::ForwardNonFinite) && (is_undefined || other.outcome() != Outcome::Inconclusive) {
                (plan, report) = (Plan { range, ..plan }, other);
            }
        }
        Ok((plan, report))
    }

    /// Another reading of the buffers or the params that is about as likely, and is right.
    fn other_reading<'p>(&self, plan: Plan<'p>) -> Option<Plan<'p>> {
        let is_open = plan.loss().is_some_and(|at| plan.unread_cotangent(at).is_none());
        let rivals = plan.attempt.pairings[1..]
            .iter()
            .filter(|other| other.has_gradient() && (is_open || plan.pairing.is_close_to(other)));
        let repaired = rivals.take(MOST_READINGS).map(|pairing| Plan { pairing, ..plan });
        let has_target = (0..plan.slots.len()).any(|at| plan.is_target(at));
        // Each value is listed, so the sizes are the small ones.
        let attempt = &plan.found.small;
        let classes = attempt.survey.listed_sizes().into_iter().rev().filter(|_| has_target).take(3);
        let one_hot = classes.map(|(_, len)| Plan { range: Range::OneHot(len as usize), attempt, ..plan });
        let derived =
            plan.found.derived.iter().take(MOST_READINGS).map(|derived| Plan { derived: Some(derived), ..plan });
        repaired
            .chain(derived)
            .chain(one_hot)
            .find(|&other| self.run(other).is_ok_and(|report| report.outcome() == Outcome::Ok))
    }

    /// Backward may be meant to give the gradient of a mean over the batch.
    fn mean_over(&self, plan: Plan, report: &CheckReport) -> Option<String> {
        let is_scaled = report.cases.iter().any(|case| case.has(Kind::Hint(Hint::Scaled)));
        let is_right = |scale: &String| {
            let scaled = |mut check: Check<Wgsl>| {
                let inputs = check.spec.tensors.iter_mut().filter(|tensor| tensor.role == Role::Input);
                inputs.for_each(|input| input.grad_scale = Some(scale.as_str().into()));
                check
            };
            self.run_changed(plan, scaled).is_ok_and(|report| report.outcome() == Outcome::Ok)
        };
        let sizes = plan.survey().listed_sizes().into_iter().filter(|_| is_scaled).take(MOST_READINGS);
        let scale = sizes.map(|(size, _)| format!("1 / {size}")).find(is_right)?;
        Some(format!("that the gradient is not meant to be scaled: no fault shows with grad_scale = {scale:?}"))
    }

    /// What a fault depends on, if the kernel's author may have ruled that out.
    fn excuse(&self, plan: Plan, report: &CheckReport) -> Option<String> {
        if let Some(guess) =
            plan.doubtful_cotangent(!shows(report, Kind::NotLinear)).or_else(|| self.mean_over(plan, report))
        {
            return Some(guess);
        }
        let is_cleared = |report: Result<CheckReport>| report.is_ok_and(|report| report.outcome() != Outcome::Fault);
        let has_constant = (0..plan.slots.len()).any(|at| plan.is_constant(at) && !plan.holds_integers(at));
        // A NaN at ordinary values, unlike one at a planted zero, may come of leaving a domain that the trace missed.
        let is_ordinary = report.cases.iter().flat_map(|case| &case.inputs).any(|input| input.mismatched > 0);
        let has_domain = [Side::Forward, Side::Backward].iter().any(|&side| plan.has_domain(side))
            || (is_ordinary && shows(report, Kind::NonFinite));
        let ranges = [
            (has_domain && plan.range != Range::Unit, Range::Unit, "inputs"),
            (has_constant && plan.range == Range::Normal, Range::UnitConstants, "constants"),
        ];
        for (_, range, what) in ranges.into_iter().filter(|(applies, ..)| *applies) {
            if is_cleared(self.run(Plan { range, ..plan })) {
                return Some(format!("that {what} may be any number: no fault shows between 0.1 and 0.9"));
            }
        }
        let sizes = plan.survey().listed_sizes();
        let round: Vec<_> = sizes.iter().map(|&(name, size)| (name, 1 << size.max(4).ilog2())).collect();
        if round != sizes && is_cleared(self.run_with(plan, &round)) {
            return Some(format!("that any size is allowed: no fault shows with {}", assignments(&round)));
        }
        let is_right =
            |params: &Vec<_>| self.run_with(plan, params).is_ok_and(|report| report.outcome() == Outcome::Ok);
        let params = plan.other_values().into_iter().find(is_right)?;
        let names = Vec::from_iter(params.iter().map(|(name, _)| *name)).join("`, `");
        Some(format!("the value of `{names}`: no fault shows with {}", assignments(&params)))
    }

    /// A kernel may be right only by the luck of the first params: its sizes' proportions, or an override's default.
    fn confirm<'p>(&self, plan: Plan<'p>) -> Settled<'p> {
        let shows_with =
            |plan, is_wrong: fn(&CheckReport) -> bool| self.run(plan).is_ok_and(|report| is_wrong(&report));
        let doubted = |plan, guess| Settled { plan, guesses: vec![guess], outcome: Some(Outcome::Fault) };
        if let Some(attempt) = plan.found.skewed.as_ref().filter(|_| !matches!(plan.range, Range::OneHot(_)))
            && shows_with(Plan { attempt, ..plan }, |report| report.outcome() == Outcome::Fault)
        {
            let first = plan
                .survey()
                .sizes
                .params
                .iter()
                .filter(|(name, param)| param.is_integer() && plan.survey().sizes.is_listed(name));
            let first: Vec<_> = first.map(|(name, _)| (name.as_str(), plan.survey().values.of(name) as u32)).collect();
            return doubted(
                Plan { attempt, ..plan },
                format!("that any size is allowed: no fault shows with {}", assignments(&first)),
            );
        }
        for constant in plan.op.forward.iter().flat_map(|entry| &entry.defaults).take(MOST_OVERRIDES) {
            let swept = Plan { swept: Some(constant), ..plan };
            // A flag may bring in buffers that the trace did not see used, so only a wrong slope counts.
            if shows_with(swept, |report| shows(report, Kind::Mismatch)) {
                return doubted(
                    swept,
                    format!("that `{}` may be changed: no fault shows at its default", constant.name),
                );
            }
        }
        let rigid = "that the params stay as drafted: some shape or dispatch is a plain number";
        Settled {
            plan,
            guesses: Vec::from_iter(plan.has_plain_counts().then(|| rigid.into())),
            outcome: Some(Outcome::Ok),
        }
    }

    pub fn settle<'p>(&self, plan: Plan<'p>) -> Settled<'p> {
        if plan.survey().is_partial() {
            return Settled { plan, guesses: plan.guesses(), outcome: None };
        }
        let (plan, report) =
            self.in_range(plan).map_or_else(|error| (plan, Err(error)), |(plan, report)| (plan, Ok(report)));
        let outcome = report.as_ref().ok().map(CheckReport::outcome);
        if let Some(right) = if outcome == Some(Outcome::Ok) { Some(plan) } else { self.other_reading(plan) } {
            return self.confirm(right);
        }
        let mut guesses = plan.guesses();
        match &report {
            Ok(_) if !guesses.is_empty() => {}
            Ok(report) if outcome == Some(Outcome::Fault) => guesses.extend(self.excuse(plan, report)),
            // Another seed or adapter may turn it into a fault, which no trial has looked into.
            Ok(_) => guesses.push("the values and sizes, on which its trial was inconclusive".into()),
            Err(error) => {
                let reason = error.to_string();
                let reason = reason.lines().next().unwrap_or_default();
                guesses.push(format!("all of it, since it could not be tried: {reason}"));
            }
        }
        Settled { plan, guesses, outcome }
    }
}

impl Plan<'_> {
    /// What the caller might pass in place of the values that the draft made up: for all at once, and for each alone.
    fn other_values(&self) -> Vec<Vec<(&str, ParamValue)>> {
        use ParamValue::{Bool, Float, Int};

        let survey = self.survey();
        let is_made_up = |param: &Param| matches!(param.rule, Rule::Fixed(_)) && param.is_read.contains(&true);
        let mut choices = Vec::new();
        for (name, param) in survey.sizes.params.iter().filter(|(_, param)| is_made_up(param)) {
            let Some(value) = survey.values.params.get(name) else { continue };
            let others = match value {
                Bool(flag) => vec![Bool(!flag)],
                // A case file takes a field of such a name for a struct's padding, and so may its author.
                Int(_) if mentions(name, PADDING) => vec![Int(0)],
                Int(_) => vec![Int(1), Int(0)],
                // At 0 or 1 a wrong term vanishes, and nobody passes a value to both sides only to have it be that.
                Float(_) if param.is_read == [true; 2] => vec![Float(2.0)],
                Float(_) => vec![Float(1.0), Float(0.0)],
            };
            choices.push(Vec::from_iter(
                others.into_iter().filter(|&other| other != value).map(|other| (name.as_str(), other)),
            ));
        }
        let together = Vec::from_iter(choices.iter().filter_map(|others| others.first().copied()));
        let alone = choices.into_iter().flatten().take(MOST_OTHER_VALUES).map(|other| vec![other]);
        alone.chain((together.len() > 1).then_some(together)).collect()
    }

    /// Whether a side gives a value that it loads to a function that is defined for only some numbers.
    fn has_domain(&self, side: Side) -> bool {
        let is_given =
            |at: usize| self.slots[at].side == side && !self.slots[at].is_written && !self.holds_integers(at);
        (0..self.slots.len()).any(|at| is_given(at) && has(self.survey().uses.within_domain, at))
    }
}
