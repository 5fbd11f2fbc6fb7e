//! Watches one run of every pass for what no result need show: stray indices, races and unwritten memory.

mod aliasing;
mod reads;

use super::contracts::{Charge, Disagreement};
use super::drill::{Drill, Drilled};
use super::executor::Executor;
use super::rig::Rig;
use super::subject::{Point, Signature};
use crate::error::Result;
use crate::report::{Finding, Kind};

/// One mistake often shows at several lines.
const MOST_OF_A_KIND: usize = 3;

#[derive(Default)]
pub(super) struct Sanitized {
    pub findings: Vec<Finding>,
    pub charges: Vec<Charge>,
}

pub(super) fn sanitize<E: Executor>(rig: &mut Rig<E>, point: &Point) -> Result<Sanitized> {
    let _span = tracing::debug_span!("sanitize").entered();
    if !rig.settings.sanitize {
        return Ok(Sanitized::default());
    }
    rig.move_to(point)?;
    let Some(watched) = rig.drill(Drill::Watch)? else {
        let why = "races and stray accesses were not looked for, since gradprobe cannot see this op's shaders";
        return Ok(Sanitized { findings: vec![Finding::new(Kind::Unwatched, why)], charges: Vec::new() });
    };
    let mut found = Sanitized { findings: judge(rig, &watched)?, charges: Vec::new() };
    let race = found.findings.iter().position(is_harmful_race);
    if race.is_some() || watched.may_depend_on_order {
        found.reverse(rig, &watched, race)?;
    }
    found.findings.extend(watched.gaps.into_iter().map(|gap| Finding::new(Kind::Unwatched, gap)));
    Ok(found)
}

/// What the rig's point, which has `special` values, shows that the drawn one did not. It is watched only if it
/// may lead to other indices or to other code. Where the forward itself strays, it lies outside the op's domain.
pub(super) fn at_special_point<E: Executor>(rig: &mut Rig<E>, special: &str, is_far: bool) -> Result<Vec<Finding>> {
    let Some(drills) = rig.subject.drills() else { return Ok(Vec::new()) };
    let is_worth_watching = (is_far && drills.indexes_by_value())
        || (!drills.unreached().is_empty() && rig.drill(Drill::Reach)?.is_some_and(|run| !run.sightings.is_empty()));
    let Some(watched) = is_worth_watching.then(|| rig.drill(Drill::Watch)).transpose()?.flatten() else {
        return Ok(Vec::new());
    };
    let is_outside = watched.sightings.iter().any(|sighting| sighting.is_forward && !sighting.finding.is_note());
    let placed = |finding: Finding| {
        let finding = Finding { message: format!("with {special}, {}", finding.message), ..finding };
        if is_outside { finding.noted() } else { finding }
    };
    Ok(judge(rig, &watched)?.into_iter().filter(|finding| !finding.is_note()).map(placed).collect())
}

fn judge<E: Executor>(rig: &mut Rig<E>, watched: &Drilled) -> Result<Vec<Finding>> {
    let certain = watched.sightings.iter().filter(|sighting| sighting.source.is_none());
    let mut findings: Vec<Finding> = certain.map(|sighting| sighting.finding.clone()).collect();
    // Beside a race, no two runs need agree.
    if !findings.iter().any(is_harmful_race) {
        findings.extend(reads::judge(rig, &watched.sightings)?);
    }
    Ok(condensed(findings, &rig.signature))
}

/// A note for each line of backward that no point has reached.
pub(super) fn unreached<E: Executor>(rig: &mut Rig<E>) -> Vec<Finding> {
    let lines = rig.subject.drills().map(|drills| drills.unreached()).unwrap_or_default();
    let note = |line| Finding::new(Kind::Unreached, format!("no run reached {line}")).at(Some(line));
    lines.into_iter().map(note).collect()
}

fn is_harmful_race(finding: &Finding) -> bool {
    finding.is(Kind::Race) && !finding.is_note()
}

impl Sanitized {
    /// Shows what the race at this place in the findings can do, or looks for an order that matters without one.
    fn reverse<E: Executor>(&mut self, rig: &mut Rig<E>, watched: &Drilled, race: Option<usize>) -> Result<()> {
        const CIRCUMSTANCE: &str = "with the workgroups in reverse order";
        let Some(reversed) = rig.drill(Drill::Reversed)? else { return Ok(()) };
        let charge = |(input, (usual, got))| {
            let disagreement = Disagreement::between(usual, got, rig.signature.precision(input));
            Charge::new(input, Kind::Nondeterministic, disagreement, CIRCUMSTANCE)
        };
        let mut charges = watched.gradients.iter().zip(&reversed.gradients).enumerate().map(charge);
        let Some(race) = race else {
            self.charges.extend(charges);
            return Ok(());
        };
        let damage =
            charges.find_map(|charge| charge.disagreement.described(&rig.signature.inputs[charge.input], |_, _| true));
        self.findings[race].message.extend(damage.map(|damage| format!(". As it is, {CIRCUMSTANCE} {damage}")));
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
        if alike().count() < MOST_OF_A_KIND && alike().all(|known| lines(known) != lines(&finding)) {
            kept.push(finding);
        }
    }
    if let [only] = &signature.inputs[..] {
        kept = kept.into_iter().map(|finding| finding.about(&only.name)).collect();
    }
    kept
}
