//! Holds a kernel to its language's rules, whatever this device makes of a breach.
//!
//! [`queue`] queues one instrumented run of every pass, and [`read`] reads what it saw. Most of that is a fault as it
//! stands. A value that nothing defines is one only if a result depends on it, which [`reads`] finds out by further
//! runs. The other modules compare whole runs: with another size of subgroup, with two buffers as one, and with the
//! driver's own reading of the shader.

mod aliasing;
mod reads;
mod subgroups;
mod translation;

use super::case::Case;
use super::instrumented::{Mode, Observed, Queued};
use super::op::{Point, Rewritable};
use super::signature::Signature;
use crate::engine::contracts::{Disagreement, RunDifference};
use crate::error::Result;
use crate::report::{Finding, Kind, PassName};

/// One mistake often shows at several lines.
const MOST_OF_A_KIND: usize = 3;

#[derive(Default)]
pub(super) struct Sanitized {
    pub findings: Vec<Finding>,
    pub differences: Vec<RunDifference>,
    /// Whether the forward itself has a fault at this point.
    pub forward_strays: bool,
}

/// The runs that were queued at one point.
#[derive(Default)]
pub(super) struct Started {
    watched: Option<Queued>,
    reversed: Option<Queued>,
    subgroup_sizes: Vec<(u32, Queued)>,
}

/// Queues all that a right kernel needs.
pub(super) fn queue(case: &Case, point: &Point) -> Result<Started> {
    let _span = tracing::debug_span!("sanitize").entered();
    let Some(program) = case.op.program().filter(|_| case.settings.sanitize) else { return Ok(Started::default()) };
    let start = |mode| program.start(point, mode, &case.cotangents(&[(0, 1.0)])?);
    let watched = start(Mode::Watch)?;
    let reversed = (watched.is_first && watched.may_depend_on_order).then(|| start(Mode::Reversed)).transpose()?;
    let sizes = program.subgroup_sizes().into_iter().filter(|_| watched.is_first);
    let subgroup_sizes: Vec<_> =
        sizes.map(|size| Ok((size, start(Mode::SubgroupSize(size))?))).collect::<Result<_>>()?;
    if reversed.is_some() || !subgroup_sizes.is_empty() {
        watched.outputs.iter().chain(&watched.gradients).for_each(|tensor| drop(tensor.summary()));
    }
    Ok(Started { watched: Some(watched), reversed, subgroup_sizes })
}

/// Further runs of a program at one point, each of which is waited for.
struct Reruns<'a> {
    case: &'a Case<'a>,
    program: &'a dyn Rewritable,
    point: &'a Point,
}

impl Reruns<'_> {
    fn run(&self, mode: Mode) -> Result<Observed> {
        self.program.read(self.program.start(self.point, mode, &self.case.cotangents(&[(0, 1.0)])?)?)
    }
}

/// Reads the runs that were queued at `point`. Only if they show something are there more. What an earlier point has
/// shown is left out.
pub(super) fn read(case: &Case, started: Started, point: &Point) -> Result<Sanitized> {
    let _span = tracing::debug_span!("sanitize").entered();
    let Some((program, watched)) = case.op.program().zip(started.watched) else {
        let why = "races and stray accesses were not looked for, since gradprobe cannot see this op's shaders";
        let findings = case.settings.sanitize.then(|| Finding::new(Kind::Unwatched, why)).into_iter().collect();
        return Ok(Sanitized { findings, ..Sanitized::default() });
    };
    let (is_first, watched, reruns) = (watched.is_first, program.read(watched)?, &Reruns { case, program, point });
    let findings = findings_of(reruns, &watched)?;
    let forward_strays = findings.iter().any(|finding| is_of_forward(finding) && !finding.is_note());
    let mut found = Sanitized { findings, differences: Vec::new(), forward_strays };
    for (size, run) in started.subgroup_sizes {
        // Beside another fault, no two runs need agree.
        if found.findings.iter().all(Finding::is_note) {
            found.compare_subgroups(&case.signature, &watched, program.read(run)?, size)?;
        }
    }
    let race = found.findings.iter().position(is_harmful_race);
    let reversed = started.reversed.map(|run| program.read(run)).or_else(|| race.map(|_| reruns.run(Mode::Reversed)));
    if let Some(reversed) = reversed.transpose()? {
        found.compare_orders(&case.signature, &watched, &reversed, race)?;
    }
    found.findings.extend(watched.gaps.into_iter().filter(|_| is_first));
    Ok(found)
}

/// Whether another point could show more than those that are finished: other code, or other indices.
pub(super) fn is_worth_watching(case: &Case) -> bool {
    case.settings.sanitize
        && case.op.program().is_some_and(|program| program.indexes_by_value() || !program.unreached().is_empty())
}

fn findings_of(reruns: &Reruns, watched: &Observed) -> Result<Vec<Finding>> {
    let certain = watched.events.iter().filter(|event| event.source.is_none());
    let mut findings: Vec<Finding> = certain.map(|event| event.finding.clone()).collect();
    // Beside a race, no two runs need agree.
    if !findings.iter().any(is_harmful_race) && watched.events.iter().any(|event| event.source.is_some()) {
        findings.extend(reads::findings(reruns, &watched.events)?);
    }
    Ok(condensed(translation::validated(reruns, findings)?, &reruns.case.signature))
}

/// A note for each line of backward that no point has reached.
pub(super) fn unreached(case: &Case) -> Vec<Finding> {
    let lines = case.op.program().map(|program| program.unreached()).unwrap_or_default();
    let note = |line| Finding::new(Kind::Unreached, format!("no run reached {line}")).at(Some(line));
    lines.into_iter().map(note).collect()
}

fn is_of_forward(finding: &Finding) -> bool {
    finding.pass.as_ref().is_some_and(PassName::is_forward)
}

fn is_harmful_race(finding: &Finding) -> bool {
    (finding.is(Kind::Race) || finding.is(Kind::LostUpdate)) && !finding.is_note()
}

impl Sanitized {
    /// The outputs then depend on the schedule, so backward cannot be held against their slopes.
    pub fn forward_races(&self) -> bool {
        self.findings.iter().any(|finding| is_of_forward(finding) && is_harmful_race(finding))
    }

    /// Shows what the race at this place in the findings can do, or looks for an order that matters without one.
    fn compare_orders(
        &mut self,
        signature: &Signature,
        watched: &Observed,
        reversed: &Observed,
        race: Option<usize>,
    ) -> Result<()> {
        const CIRCUMSTANCE: &str = "with the workgroups in reverse order";
        for (input, (usual, got)) in watched.gradients.iter().zip(&reversed.gradients).enumerate() {
            let disagreement =
                Disagreement::between(usual, usual.summary().wait()?.rms(), got, signature.precision(input));
            let Some(race) = race else {
                self.differences.push(RunDifference::new(input, Kind::Nondeterministic, disagreement, CIRCUMSTANCE));
                continue;
            };
            if let Some(damage) = disagreement.wait()?.described(&signature.inputs[input], |_, _| true) {
                self.findings[race].message += &format!(". As it is, {CIRCUMSTANCE} {damage}");
                break;
            }
        }
        Ok(())
    }
}

/// The gravest few of each kind, one for a line and a buffer. With a single input, all are about it.
fn condensed(mut findings: Vec<Finding>, signature: &Signature) -> Vec<Finding> {
    let lines = |finding: &Finding| {
        let mut lines =
            [&finding.location, &finding.other_location].map(|at| at.as_ref().map(|at| (at.file.clone(), at.line)));
        lines.sort();
        (lines, finding.buffer.clone())
    };
    findings.sort_by_key(Finding::is_note);
    let mut kept: Vec<Finding> = Vec::new();
    for finding in findings {
        let alike = || kept.iter().filter(|known| known.is(finding.of) && known.input == finding.input);
        // A shader that serves both sides has made one mistake.
        let is_repeat = |known: &Finding| {
            known.is(finding.of)
                && known.input.is_none()
                && known.pass != finding.pass
                && known.location.is_some()
                && lines(known).0 == lines(&finding).0
        };
        if !kept.iter().any(is_repeat)
            && alike().count() < MOST_OF_A_KIND
            && alike().all(|known| lines(known) != lines(&finding))
        {
            kept.push(finding);
        }
    }
    if let [only] = &signature.inputs[..] {
        kept = kept.into_iter().map(|finding| finding.about(&only.name)).collect();
    }
    kept
}
