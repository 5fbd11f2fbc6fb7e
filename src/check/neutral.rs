//! Tries float params of 0 and 1 at other values. A term that backward forgets is hidden while its factor is neutral.

use std::cell::LazyCell;
use std::rc::Rc;

use super::Check;
use super::causes::unfitness;
use super::sweep::Progress;
use crate::adapters::kind::{OpKind, Setting};
use crate::engine::case::Case;
use crate::engine::job::Job;
use crate::engine::op::Op;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::engine::verdict::is_wrong_gradient;
use crate::error::Result;
use crate::host::params::{ParamValue, Params};
use crate::host::values::Values;
use crate::report::{CaseReport, Finding, Kind, Outcome};

/// A float that serves as a flag stays on its side of a half.
fn moved(value: ParamValue) -> Option<ParamValue> {
    match value {
        ParamValue::Float(0.0) => Some(ParamValue::Float(0.25)),
        ParamValue::Float(1.0) => Some(ParamValue::Float(0.75)),
        _ => None,
    }
}

fn outputs(op: Op, job: &Job, _: Setting) -> Result<Vec<Rc<Values>>> {
    ticket::all(Case::new(op, job)?.outputs(&job.point)?.iter().map(Tensor::values)).wait()
}

/// Runs one of a sweep's `cases` again with such params moved, if all are ok so far. Returns its number, with what was
/// found there.
pub(super) fn try_others<K: OpKind>(
    Check { spec, kind }: &Check<K>,
    cases: &[CaseReport],
    progress: Progress,
) -> Option<(usize, Finding)> {
    let settings = &spec.settings;

    if !settings.beyond
        || !settings.special_values
        || settings.has_budget()
        || cases.iter().any(|case| case.outcome != Outcome::Ok)
    {
        return None;
    }
    let (number, case) = cases.iter().enumerate().min_by_key(|(_, case)| unfitness(case))?;
    let literal = spec
        .params
        .select(&case.params, |param| matches!(&param.values[..], [only] if only.names().into_iter().next().is_none()));
    let at = |others: &Params| spec.params.pinned(others).pinned(&case.swept).points().ok()?.pop();
    let outputs_at = |others: &Params| {
        let point = at(others)?;
        kind.validate(spec, &point).and_then(|()| kind.with_op(spec, &point, outputs)).ok()
    };
    let mut others =
        Params(literal.iter().filter_map(|(name, value)| Some((name.to_owned(), moved(value)?))).collect());
    let drawn = LazyCell::new(|| outputs_at(&Params::default()));
    // A param that only backward reads, such as a loss scale, hides no term of the forward.
    others.0.retain(|name, value| {
        outputs_at(&Params([(name.clone(), *value)].into())).is_some_and(|there| drawn.as_ref() != Some(&there))
    });
    let point = at(&others);
    if others.0.is_empty() {
        return None;
    }
    let mut spec = spec.clone();

    (spec.settings.special_values, spec.settings.causes) = (false, false);

    let run =
        |point: Params| kind.validate(&spec, &point).and_then(|()| super::recorded::gather(kind, &spec, &point)).ok();
    progress(None);
    // An op may refuse such values, or not be defined there.
    let (_, there) = point.and_then(run)?;
    let is_expected = |finding: &Finding| {
        case.findings.iter().any(|known| known.is(Kind::ExpectedFault) && known.input == finding.input)
    };
    let faults: Vec<&Finding> =
        there.findings().filter(|finding| finding.effect == Outcome::Fault && !is_expected(finding)).collect();
    let first = faults.first().filter(|_| faults.iter().all(|finding| is_wrong_gradient(finding.of)))?;
    let message = format!("just outside the case, with {others}, the forward is sound, but {}", first.message);
    Some((number, Finding { input: first.input.clone(), ..Finding::new(Kind::BeyondCase, message) }))
}
