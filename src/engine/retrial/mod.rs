//! Tries a case again where the device, and not the kernel, may be why its slopes disagree.
//!
//! A case is first held to its own precision, so one that passes costs nothing here and keeps its sharp limit.

mod grain;

use self::grain::coarseness;
use super::executor::Executor;
use super::job::Job;
use super::measure::within_budget;
use super::rig::Rig;
use super::run_case;
use super::subject::Subject;
use crate::error::Result;
use crate::host::builtins::{Builtin, Deviation, named};
use crate::host::format::percent;
use crate::report::{CaseReport, Finding, InputReport, Kind, Outcome};
use crate::spec::settings::{Arithmetic, Method, Settings};

/// A builtin counts once it is off by this share of `rel_tol`, which is where it can reach the absolute tolerance.
const NOTICEABLE: f64 = 1.0 / 16.0;
/// No driver that is off by more is excused, lest a broken one pass wrong kernels.
const MOST_EXCUSED: f64 = 0.01;

/// [`run_case`], and again if that is called for. `deviation` measures a builtin on the subject's device.
pub(crate) fn run_fairly<E: Executor>(
    subject: &mut dyn Subject<Executor = E>,
    job: &Job,
    mut setting: Vec<Finding>,
    deviation: &dyn Fn(&Builtin) -> Result<Deviation>,
) -> Result<CaseReport> {
    let mut settings = job.settings.clone();
    let mut report = run_case(subject, job, setting.clone())?;
    if is_open(&report)
        && let Some((error, note)) = builtin_error(subject, &settings, &report, deviation)?
    {
        settings.builtin_error = error;
        report = run_case(subject, &job.under(&settings), setting.clone())?;
        report.findings.extend((report.outcome != Outcome::Fault).then_some(note));
    }
    if is_open(&report) && settings.precision.is_none() {
        let job = job.under(&settings);
        let seen = within_budget(coarseness(&mut Rig::new(subject, &job)?, &job.point, &report))?.flatten();
        subject.executor().status()?;
        if let Some(coarse) = seen {
            setting.push(undeclared(coarse));
            let coarser =
                run_case(subject, &job.under(&Settings { precision: Some(coarse), ..settings.clone() }), setting)?;
            report = after_coarser(report, coarser);
        }
    }
    Ok(CaseReport { cost: subject.executor().meter().read(), ..report })
}

/// Coarse arithmetic lifts a fault that is gone at that precision, and explains a doubt that is. It convicts nothing.
fn after_coarser(mut first: CaseReport, coarser: CaseReport) -> CaseReport {
    let causes: Vec<&Finding> = coarser.findings.iter().filter(|finding| !finding.is_note()).collect();
    match (first.outcome, &causes[..]) {
        (Outcome::Fault, _) if coarser.outcome != Outcome::Fault => return coarser,
        (Outcome::Inconclusive, &[only]) => first.findings.push(only.clone()),
        _ => {}
    }
    first.conclude();
    first
}

/// Whether the case is not ok, and only for reasons that inexact arithmetic can give.
fn is_open(report: &CaseReport) -> bool {
    use Kind::{
        CoarseLimit, LocallyConstant, Mismatch, NonSmooth, NotLinear, Ripple, SpecialPoint, Unconfirmed, Unstable,
    };
    let is_of_slopes = |finding: &&Finding| {
        [Mismatch, NotLinear, Unconfirmed, Unstable, Ripple, NonSmooth, CoarseLimit, SpecialPoint, LocallyConstant]
            .contains(&finding.of)
    };
    let (of_slopes, others): (Vec<_>, Vec<_>) =
        report.findings.iter().filter(|finding| !finding.is_note()).partition(is_of_slopes);
    !of_slopes.is_empty() && !report.has(Kind::Budget) && others.iter().all(|finding| finding.effect < Outcome::Fault)
}

/// What to allow for the forward's builtins, with a note that says so. Tangents follow the true function, so only
/// differences see the slope of the driver's polynomial.
fn builtin_error<E: Executor>(
    subject: &dyn Subject<Executor = E>,
    settings: &Settings,
    report: &CaseReport,
    deviation: &dyn Fn(&Builtin) -> Result<Deviation>,
) -> Result<Option<(f64, Finding)>> {
    let mut called = subject.builtins();
    called.extend(settings.builtins.iter().filter_map(|name| named(name)));
    called.sort_by_key(|builtin| builtin.name);
    called.dedup_by_key(|builtin| builtin.name);
    let open: Vec<&InputReport> = report.inputs.iter().filter(|input| input.outcome != Outcome::Ok).collect();
    let by_differences = open.iter().any(|input| input.method == Method::Differences.key());
    let rel_tol = open.iter().map(|input| input.rel_tol).fold(f64::INFINITY, f64::min);
    let (mut total, mut parts) = (0.0, Vec::new());
    for builtin in called {
        let Deviation { value, slope } = deviation(builtin)?;
        let error = if by_differences { value.max(slope) } else { value };
        if error > NOTICEABLE * rel_tol {
            total += error;
            parts.push(format!("`{}` by {}", builtin.name, percent(error)));
        }
    }
    let message = format!("the adapter approximates {}, which the tolerance and the limit allow for", parts.join(", "));
    Ok((total > 0.0).then(|| (total.min(MOST_EXCUSED), Finding::new(Kind::ApproximateBuiltin, message))))
}

fn undeclared(coarse: Arithmetic) -> Finding {
    let key = coarse.key();
    let message = format!("the op rounds about as coarsely as {key} does, although its tensors are wider");
    let advice = format!(
        "If that is meant, declare its precision, as with `precision = \"{key}\"`, or in Rust `.precision(Arithmetic::{coarse:?})`"
    );
    Finding::new(Kind::CoarseArithmetic, message).advising(&advice)
}
