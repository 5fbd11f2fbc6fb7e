//! Runs a check at every point of its sweep, and shrinks a failure.

use num_integer::gcd;

use super::recorded::gather;
use super::{Check, ranges, unreached};
use crate::adapters::kind::OpKind;
use crate::engine::evidence::{Evidence, Stage};
use crate::engine::verdict::{Expected, judge};
use crate::error::{Error, Result};
use crate::host::params::{ParamValue, Params};
use crate::host::pattern::{most_telling, shared_by};
use crate::report::{AdapterReport, CaseReport, CheckReport, Kind, Outcome, SweepFailure};
use crate::spec::Spec;

/// The most extra cases that shrinking one param may take.
const SHRINK_STEPS: usize = 20;

/// The most that trying a rule may take.
const FRESH_SIZES: usize = 6;

/// Told of each case as it finishes, shrinking steps as `None`.
pub(crate) type Progress<'a> = &'a mut dyn FnMut(Option<(&AdapterReport, &CaseReport)>);

/// The points of the sweep, once all of them have been validated.
pub(crate) fn validated_points<K: OpKind>(check @ Check { spec, kind }: &Check<K>) -> Result<Vec<Params>> {
    spec.settings.validate(spec.given_weights.len())?;
    let points = ranges::points(check)?;
    spec.validate_sweep(&points, |point| kind.validate(spec, point), |point, error| at_point(spec, point, error))?;
    Ok(points)
}

fn swept(spec: &Spec, point: &Params) -> Params {
    spec.params.select(point, |param| param.values.len() > 1)
}

fn at_point(spec: &Spec, point: &Params, error: Error) -> Error {
    let swept = swept(spec, point);
    if swept.0.is_empty() { error } else { error.within(format!("with {swept}")) }
}

pub(crate) fn run<K: OpKind>(check: &Check<K>) -> Result<CheckReport> {
    let (report, result) = run_points(check, &validated_points(check)?, &mut |_| {});
    result.map(|()| report)
}

/// The cases that finished, and the error that stopped the rest.
pub(crate) fn run_points<K: OpKind>(
    check: &Check<K>,
    points: &[Params],
    progress: Progress,
) -> (CheckReport, Result<()>) {
    let spec = &check.spec;
    let (mut report, mut gathered, started) = (CheckReport::default(), Vec::new(), std::time::Instant::now());
    let expected = Expected::of(spec);
    let result = points.iter().try_for_each(|point| {
        let (adapter, evidence) = gather(&check.kind, spec, point).map_err(|error| at_point(spec, point, error))?;
        let case = judged(spec, point, &evidence, &expected);
        progress(Some((&adapter, &case)));
        report.adapter = adapter;
        report.cases.push(case);
        gathered.push(evidence);
        Ok(())
    });
    let with_outcome = |cases: &[CaseReport], outcome| {
        cases.iter().filter(|case| case.outcome == outcome).cloned().collect::<Vec<_>>()
    };
    let failing = with_outcome(&report.cases, Outcome::Fault);
    let expected = expected.across(&report.cases, result.is_ok());
    report.cases =
        points.iter().zip(&gathered).map(|(point, evidence)| judged(spec, point, evidence, &expected)).collect();
    if let Some((at, finding)) =
        result.is_ok().then(|| super::neutral::try_others(check, &report.cases, progress)).flatten()
    {
        gathered[at].enter(Stage::Setting, [finding]);
        report.cases[at] = judged(spec, &points[at], &gathered[at], &expected);
    }
    drop(gathered);
    unreached::gather(&mut report.cases);
    if result.is_ok() && points.len() > 1 && !failing.is_empty() {
        // A point at which the op is constant could not have failed.
        let telling = |case: &&CaseReport| case.outcome == Outcome::Ok && !case.has(Kind::Constant);
        let passing: Vec<Params> = report.cases.iter().filter(telling).map(|case| case.swept.clone()).collect();
        report.sweeps.push(describe_failure(check, &failing, &passing, points, progress));
    }
    if result.is_ok() {
        super::causes::explain(check, &mut report.cases, started, progress);
    }
    (report, result)
}

pub(crate) fn judged(spec: &Spec, point: &Params, evidence: &Evidence, expected: &Expected) -> CaseReport {
    let (name, params) = (spec.name.clone(), point.clone());
    CaseReport { name, params, swept: swept(spec, point), replay: spec.replay(point), ..judge(evidence, expected) }
}

/// One point by itself.
pub(super) fn run_one<K: OpKind>(Check { spec, kind }: &Check<K>, point: &Params) -> Result<CaseReport> {
    Ok(judged(spec, point, &gather(kind, spec, point)?.1, &Expected::of(spec)))
}

/// Swept sizes that are all multiples of four may be so because the kernel needs it.
fn unit_of(name: &str, points: &[Params]) -> i64 {
    points.iter().filter_map(|point| point.get(name)).fold(0, |unit, value| gcd(unit, value.as_f64().abs() as i64))
}

/// `None` where the case refuses these values of its swept params.
fn run_at<K: OpKind>(check: &Check<K>, swept: &Params, progress: Progress) -> Option<CaseReport> {
    progress(None);
    let point = check.spec.params.pinned(swept).points().ok()?.pop()?;
    check.kind.validate(&check.spec, &point).and_then(|()| run_one(check, &point)).ok()
}

/// What the failing points share, after sizes that the sweep did not have were tried against it.
fn tried_rule<K: OpKind>(
    check: &Check<K>,
    mut failing: Vec<Params>,
    mut passing: Vec<Params>,
    points: &[Params],
    progress: Progress,
) -> Option<String> {
    let mut fresh = Vec::new();
    for (name, _) in failing[0].iter().filter(|(_, value)| matches!(value, ParamValue::Int(_))) {
        let sizes = || points.iter().filter_map(|point| point.get(name)).map(|value| value.as_f64() as i64);
        let (within, unit) = (sizes().min()?..=sizes().max()?, unit_of(name, points).max(1));
        let round = (0..i64::BITS - 3).flat_map(|bits| [1 << bits, (1 << bits) + unit, 3 << bits]);
        for size in
            round.filter(|size| within.contains(size) && size % unit == 0 && sizes().all(|known| known != *size))
        {
            let mut point = failing[0].clone();
            point.0.insert(name.into(), ParamValue::Int(size));
            fresh.extend((!fresh.contains(&point)).then_some(point));
        }
    }
    for _ in 0..FRESH_SIZES {
        let Some(at) = most_telling(&failing, &passing, &fresh) else { break };
        let point = fresh.remove(at);
        match run_at(check, &point, progress).filter(|case| !case.has(Kind::Constant)).map(|case| case.outcome) {
            Some(Outcome::Fault) => failing.push(point),
            Some(Outcome::Ok) => passing.push(point),
            _ => {}
        }
    }
    shared_by(&failing, &passing)
}

fn describe_failure<K: OpKind>(
    check: &Check<K>,
    failing: &[CaseReport],
    passing: &[Params],
    points: &[Params],
    progress: Progress,
) -> SweepFailure {
    let spec = &check.spec;
    let size = |case: &&CaseReport| case.inputs.iter().map(|input| input.components).sum::<usize>();
    let start = failing.iter().min_by_key(size).expect("some point failed");
    let mut smallest = start.clone();
    for (name, value) in start.swept.iter().filter(|_| spec.settings.shrink) {
        let ParamValue::Int(failing_size @ 2..) = value else { continue };

        let unit = unit_of(name, points);
        let mut fails = |size: i64| {
            let mut swept = smallest.swept.clone();
            swept.0.insert(name.into(), ParamValue::Int(size * unit));
            run_at(check, &swept, progress)
                .filter(|case| case.outcome == Outcome::Fault)
                .map(|case| smallest = case)
                .is_some()
        };
        let least = spec.params.0[name].range.as_ref().map_or(1, |range| (range.start() / unit).max(1));
        shrink(least, failing_size / unit, &mut fails);
    }
    let failing: Vec<Params> = failing.iter().map(|case| case.swept.clone()).collect();
    SweepFailure {
        name: spec.name.clone(),
        shared: tried_rule(check, failing.clone(), passing.to_vec(), points, progress),
        failing,
        smallest: smallest.swept,
        replay: smallest.replay,
    }
}

/// Tries ever smaller failing sizes: the very smallest first, which finds a failing remainder, and
/// then by bisection, which finds a threshold.
fn shrink(least: i64, mut failing: i64, fails: &mut dyn FnMut(i64) -> bool) {
    let mut passing = (least + 2).min(failing - 1);
    if (least..=passing).any(&mut *fails) {
        return;
    }
    for _ in 0..SHRINK_STEPS {
        let middle = passing + (failing - passing) / 2;
        if middle == passing {
            break;
        }
        *(if fails(middle) { &mut failing } else { &mut passing }) = middle;
    }
}
