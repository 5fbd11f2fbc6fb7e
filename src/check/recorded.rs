//! Checks an op through a recording of its launches where that can be trusted, and from outside otherwise.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::agreement::Evaluation;
use super::{Check, sweep};
use crate::adapters::kind::{OpKind, Setting, check};
use crate::adapters::record::{Origin, RecordedCase, Refusal, Side, Step};
use crate::engine::case::Case;
use crate::engine::evidence::{Evidence, Stage};
use crate::engine::job::Job;
use crate::engine::op::Op;
use crate::engine::run_contracts;
use crate::error::{Error, Result, catch_panic};
use crate::host::params::Params;
use crate::report::{AdapterReport, Finding, Kind, Outcome, PassName};
use crate::shader::limits::on_deep_stack;
use crate::spec::{Replay, Spec};

type Gathered = (AdapterReport, Evidence);

pub(super) fn gather<K: OpKind>(kind: &K, spec: &Spec, params: &Params) -> Result<Gathered> {
    // One budget for the recording, the replay and any fall-back.
    let (mut spec, started) = (spec.clone(), Instant::now());
    spec.settings.started = Some(started);
    loop {
        let (adapter, evidence) = gather_since(started, kind, &spec, params)?;
        if evidence.cut_rewrites.is_empty() {
            return Ok((adapter, evidence));
        }
        // A rewrite can take more of an adapter's rounds than its pass. None is used twice, so this ends.
        spec.settings.cut_rewrites.extend(evidence.cut_rewrites);
    }
}

fn gather_since<K: OpKind>(started: Instant, kind: &K, spec: &Spec, params: &Params) -> Result<Gathered> {
    let recorded = spec.settings.record.then(|| kind.record(spec, params)).flatten();
    let refusal = match recorded.map(|case| through(&case?, kind, spec, params)) {
        Some(Ok((adapter, mut evidence))) => {
            let waited = evidence.cost.seconds - evidence.cost.host_seconds;
            evidence.cost.seconds = started.elapsed().as_secs_f64();
            evidence.cost.host_seconds = evidence.cost.seconds - waited;
            return Ok((adapter, evidence));
        }
        Some(Err(refusal)) => refusal,
        None => return kind.with_op(spec, params, check),
    };
    let (adapter, mut evidence) = kind.with_op(spec, params, check)?;
    // Such a kernel computes nonsense, of which no gradient is at fault.
    if matches!(refusal, Refusal::WrongType { .. }) && !evidence.findings().all(Finding::is_note) {
        return Err(Error::case(format!("{refusal}. Give the buffer the kernel's `dtype`")));
    }
    let message = format!("the op was checked from outside, without tangents or the sanitizer: {refusal}");
    evidence.enter(Stage::Setting, [Finding::new(Kind::NotRecorded, message)]);
    Ok((adapter, evidence))
}

fn through<K: OpKind>(
    recorded: &RecordedCase,
    kind: &K,
    spec: &Spec,
    params: &Params,
) -> std::result::Result<Gathered, Refusal> {
    // The op itself has contracts too, and layouts and graphs that only it can be given.
    let (own, findings, cost) = kind.with_op(spec, params, |op, job, _| {
        let case = &Case::new(op, job)?;
        Ok((observed(case)?, run_contracts(case)?, case.executor().meter().read()))
    })?;
    let (adapter, mut evidence) = replay(recorded, &own, check)?;
    evidence.cost.include(&cost);
    if recorded.origin != Origin::Wgpu {
        // These are about lines that the user never wrote, such as a launch's own guards.
        evidence.found.values_mut().for_each(|found| {
            found.retain(|finding| !matches!(finding.of, Kind::Unreached | Kind::OneSided | Kind::Shader))
        });
    }
    name_launches(recorded, spec, evidence.findings_mut());
    let further = weighed(findings, &evidence, || kind.with_op(spec, params, check))?;
    evidence.enter(Stage::Setting, further);
    Ok((adapter, evidence))
}

/// The op's own findings that the recording's `evidence` lacks. Two runs of backward may differ by rounding alone, or at
/// a kink. Only probes of the op itself can tell, so such a difference counts if the check from `outside` has it too.
fn weighed(
    mut own: Vec<Finding>,
    evidence: &Evidence,
    outside: impl FnOnce() -> Result<Gathered>,
) -> Result<Vec<Finding>> {
    let is_among = |finding: &Finding, all: &Evidence| {
        all.findings().any(|known| known.is(finding.of) && known.input == finding.input)
    };
    own.retain(|finding| !is_among(finding, evidence));
    let is_difference = |finding: &Finding| finding.of.compares_runs() && !finding.is_note();
    if own.iter().any(is_difference) {
        let (_, outside) = outside()?;
        own.retain(|finding| !is_difference(finding) || is_among(finding, &outside));
    }
    Ok(own)
}

/// What an op gives at the drawn point, under one weight.
fn observed(case: &Case) -> Result<Evaluation> {
    Evaluation::of(case, String::new(), case.weights.graded()..case.weights.graded() + 1)
}

/// Does `work` on a recording, if that gives what the op itself gave.
fn replay<T: Send>(
    recorded: &RecordedCase,
    own: &Evaluation,
    work: impl FnOnce(Op, &Job, Setting) -> Result<T> + Send,
) -> std::result::Result<T, Refusal> {
    let (spec, wgsl, params) = (recorded.spec(), recorded.wgsl(), Params::default());
    let faithful = |op: Op, job: &Job, setting| match own.unlike_replay(&observed(&Case::new(op, job)?)?) {
        Some(difference) => Ok(Err(Refusal::Differs(difference))),
        None => work(op, job, setting).map(Ok),
    };
    let run = || wgsl.validate(&spec, &params).and_then(|()| wgsl.with_op(&spec, &params, faithful));
    on_deep_stack(|| catch_panic("the replay", run)?)?
}

/// Says of each fault which launch it is in, and of the first how to look at that.
fn name_launches<'f>(case: &RecordedCase, spec: &Spec, findings: impl Iterator<Item = &'f mut Finding>) {
    let launches = || Side::ALL.into_iter().flat_map(|side| case.steps(side).enumerate());
    let name = |(index, step): (usize, &Step)| PassName { side: step.side.key(), index, name: step.entry.clone() };
    let faults = findings.filter(|finding| finding.effect == Outcome::Fault);
    for (number, fault) in faults.enumerate() {
        let mut in_file = launches().filter(|(_, step)| fault.location.as_ref().is_some_and(|at| at.file == step.file));
        let located = fault.pass.clone().or(in_file.next().filter(|_| in_file.next().is_none()).map(name));
        let input = case.declared.tensors.iter().find(|tensor| fault.is_about(&tensor.name));
        let gradient = input.and_then(|input| input.grad.as_deref());
        let (pass, relation) = match (located, gradient) {
            (None, Some(gradient)) => (case.last_writer(gradient).map(name), format!("{gradient} comes from")),
            (located, _) => (located, "It is in".into()),
        };
        if let Some(PassName { side, index, name }) = &pass {
            fault.message += &format!(". {relation} launch {index} of {side}, the kernel `{name}`");
        }
        fault.pass = pass;
        if number == 0 && matches!(spec.replay, Replay::Builder) {
            fault.message +=
                ". `.save(folder)` in place of `.run()` writes the launches down as a case, with their WGSL";
        }
    }
}

pub(super) fn save<K: OpKind>(check @ Check { spec, kind }: &Check<K>, folder: &Path) -> Result<PathBuf> {
    let [params] = &sweep::validated_points(check)?[..] else {
        return Err(Error::case("a recording is of one point; choose one of the sweep with `param`"));
    };
    let faithful = |case: RecordedCase| {
        let own = kind.with_op(spec, params, |op, job, _| observed(&Case::new(op, job)?))?;
        replay(&case, &own, |_, _, _| Ok(())).map(|()| case)
    };
    match kind.record(spec, params).map(|case| faithful(case?)) {
        Some(Ok(case)) => case.save(folder),
        Some(Err(Refusal::Failed(error))) => Err(error),
        Some(Err(refusal)) => Err(Error::case(format!("the op cannot be recorded: {refusal}"))),
        None => Err(Error::case("only an op that runs on wgpu can be recorded")),
    }
}

/// The builder's methods for a kind of op that can be recorded.
macro_rules! recording_methods {
    () => {
        /// Whether the op's launches are recorded, and checked by tangents under the sanitizer. By default they are.
        pub fn record(self, recorded: bool) -> Self {
            self.set(|settings| settings.record = recorded)
        }

        /// Writes the op's launches into `folder` as a case, and returns the path of its case file. Files of the same
        /// names are replaced.
        ///
        /// # Errors
        /// If the check sweeps, the op cannot be recorded, or the folder cannot be written.
        pub fn save(self, folder: impl AsRef<std::path::Path>) -> Result<std::path::PathBuf> {
            super::recorded::save(&self, folder.as_ref())
        }
    };
}
pub(super) use recording_methods;
