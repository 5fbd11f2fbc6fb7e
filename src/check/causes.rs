//! Starts the search for the cause of a fault, at a small size, and checks the fixes that it proposes.

use std::time::{Duration, Instant};

use super::Check;
use super::sweep::{Progress, run_one};
use crate::adapters::kind::OpKind;
use crate::adapters::wgsl::causes::{Checked, Faulty, causes};
use crate::engine::verdict::{Expected, judge};
use crate::error::Result;
use crate::host::params::{ParamValue, Params};
use crate::report::{CaseReport, Finding, Fix, Kind, Outcome};
use crate::shader::limits::on_deep_stack;
use crate::spec::Spec;
use crate::spec::wgsl::Wgsl;

/// The search may take this many times as long as the check, and at least what its first compilations need.
const TIME_FACTOR: u32 = 10;
const LEAST_TIME: Duration = Duration::from_secs(5);
/// With fewer components, many wrong edits give the right gradient. With more than the second, each try is slow.
const FEWEST_COMPONENTS: usize = 32;
const MOST_COMPONENTS: usize = 1 << 14;
/// A large param is cut to one of these, and keeps its remainder by the first.
const SMALL_SIZES: [i64; 3] = [32, 128, 512];

impl<K> Check<K> {
    /// How long the search for a fault's cause may take. The default is ten times the check, and at least 5 s.
    pub fn cause_time(self, time: Duration) -> Self {
        self.set(|settings| settings.cause_time = Some(time))
    }
}

/// Least for the smallest case that is still large enough to tell right from wrong.
pub(super) fn unfitness(case: &CaseReport) -> (usize, usize) {
    (FEWEST_COMPONENTS.saturating_sub(components(case)), components(case))
}

fn components(case: &CaseReport) -> usize {
    case.inputs.iter().map(|input| input.components).sum()
}

/// Adds the causes of a sweep's faults to one of its failing `cases`. Their check began at `started`.
pub(super) fn explain<K: OpKind>(check: &Check<K>, cases: &mut [CaseReport], started: Instant, progress: Progress) {
    let (settings, points) = (&check.spec.settings, cases.iter().map(|case| case.params.clone()).collect::<Vec<_>>());
    let failing = cases.iter_mut().filter(|case| settings.causes && case.outcome == Outcome::Fault);
    let Some(case) = failing.min_by_key(|case| unfitness(case)) else {
        return;
    };
    let _span = tracing::debug_span!("causes").entered();
    let time = settings.cause_time.unwrap_or((TIME_FACTOR * started.elapsed()).max(LEAST_TIME));
    let deadline = Instant::now() + time.min(settings.timeout / 2);
    let found = match check.kind.shaders() {
        Some(wgsl) => {
            search(&Check { spec: check.spec.clone(), kind: wgsl.clone() }, case, &points, deadline, progress)
        }
        None => search_recording(check, case, deadline),
    };
    match found {
        Ok(found) => case.findings.extend(found),
        Err(error) => tracing::debug!(%error, "no cause was looked for"),
    }
}

/// `points` are those of the whole sweep.
fn search(
    check: &Check<Wgsl>,
    case: &CaseReport,
    points: &[Params],
    deadline: Instant,
    progress: Progress,
) -> Result<Vec<Finding>> {
    let (Check { spec, kind: wgsl }, smaller) = (check, smaller(check, case, deadline));
    let report = smaller.as_ref().unwrap_or(case);
    // An edit that changes nothing would pass another seed, if only this one shows the fault.
    let mut failed = vec![report.params.clone(), case.params.clone()];
    failed.dedup();
    let mut check_fix = |fix: &Fix| {
        let mut fixed = Check { spec: spec.clone(), kind: Wgsl { fix: Some(fix.clone()), ..wgsl.clone() } };
        if !is_ok(&fixed, &failed, false, progress) {
            return Checked::Fault;
        }
        fixed.spec.settings.seed = spec.settings.seed.wrapping_add(1);
        if is_ok(&fixed, points, true, progress) { Checked::Ok } else { Checked::MendedHere }
    };
    causes(Faulty { wgsl, spec, report, failure: None, deadline }, &mut check_fix)
}

/// A recording is of one size, and its shaders are none of the user's files, so its edits are no fixes.
fn search_recording<K: OpKind>(
    Check { spec, kind }: &Check<K>,
    case: &CaseReport,
    deadline: Instant,
) -> Result<Vec<Finding>> {
    let is_recorded = spec.settings.record && !case.has(Kind::NotRecorded);
    let Some(Ok(recording)) = is_recorded.then(|| kind.record(spec, &case.params)).flatten() else {
        return Ok(Vec::new());
    };
    let (replay, point) = (Check { spec: recording.spec(), kind: recording.wgsl() }, [Params::default()]);
    let found = on_deep_stack(|| match run_one(&replay, &point[0])? {
        replayed if replayed.outcome == Outcome::Fault => search(&replay, &replayed, &point, deadline, &mut |_| {}),
        _ => Ok(Vec::new()),
    })?;
    let without_fix = |mut cause: Finding| match cause.fix.take() {
        Some(_) => cause.advising("With that change to its WGSL, the recording of this point is ok"),
        None => cause,
    };
    Ok(found.into_iter().map(without_fix).collect())
}

/// Whether no point is a fault, and with `is_whole` whether the sweep as a whole is ok.
fn is_ok(check: &Check<Wgsl>, points: &[Params], is_whole: bool, progress: Progress) -> bool {
    let (Check { spec, kind }, expected) = (check, Expected::of(&check.spec));
    let run = |point| {
        progress(None);
        let (_, evidence) =
            kind.validate(spec, point).and_then(|()| super::recorded::gather(kind, spec, point)).ok()?;
        Some((judge(&evidence, &expected), evidence)).filter(|(case, _)| case.outcome != Outcome::Fault)
    };
    let Some((cases, gathered)) = points.iter().map(run).collect::<Option<(Vec<_>, Vec<_>)>>() else { return false };
    let expected = expected.across(&cases, is_whole);
    !is_whole || gathered.iter().all(|evidence| judge(evidence, &expected).outcome == Outcome::Ok)
}

/// The point with each size that is written as a number cut to about `small`.
fn cut(spec: &Spec, point: &Params, small: i64) -> Option<Params> {
    let mut given = spec.params.select(point, |param| param.values.iter().all(|value| value.names().is_empty()));
    let is_size =
        |name: &str| spec.tensors.iter().flat_map(|tensor| &tensor.shape).any(|len| len.names().contains(&name));
    for (_, value) in given.0.iter_mut().filter(|(name, _)| is_size(name)) {
        if let ParamValue::Int(size) = value {
            *size = (small + *size % SMALL_SIZES[0]).min(*size);
        }
    }
    spec.params.pinned(&given).points().ok()?.pop()
}

/// A small case with the same faults as a large one.
fn smaller(check: &Check<Wgsl>, large: &CaseReport, deadline: Instant) -> Option<CaseReport> {
    let kinds = |case: &CaseReport| -> Vec<_> {
        case.findings
            .iter()
            .filter(|finding| finding.effect == Outcome::Fault)
            .map(|fault| (fault.of, fault.input.clone()))
            .collect()
    };
    let sizes =
        SMALL_SIZES.into_iter().take_while(|_| components(large) > MOST_COMPONENTS && Instant::now() < deadline);
    let points =
        sizes.filter_map(|small| cut(&check.spec, &large.params, small)).filter(|point| *point != large.params);
    let mut cases =
        points.filter_map(|point| check.kind.validate(&check.spec, &point).and_then(|()| run_one(check, &point)).ok());
    cases.find(|case| kinds(case) == kinds(large))
}
