//! The terminal report: a summary, the diagnosis, the worst elements, and then how to replay.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};
use serde::{Deserialize, Serialize};

use super::{AdapterReport, CaseReport, CheckReport, Decisions, Finding, InputReport, Kind, Outcome, SweepFailure};
use crate::host::format::{percent, printable, told_apart};
use crate::host::shape::element_name;

/// What keeps a failure on one screen. The JSON report has the rest.
const FAULTS_SHOWN: usize = 3;
const INPUTS_SHOWN: usize = 4;
const NAMES_SHOWN: usize = 12;
pub(crate) const FAILURES_DETAILED: usize = 2;

/// The totals count these apart from the cases that are simply ok.
const EXCUSES: [(&str, &[Kind]); 3] = [
    ("with a known fault", &[Kind::ExpectedFault]),
    ("with a known doubt", &[Kind::ExpectedDoubt]),
    ("that cannot run", &[Kind::Panic, Kind::NoBackward]),
];

/// What follows a fix.
pub(super) const FIX_PASSED: &str = "with this change the case is ok";

/// Renders with colours, or without.
#[derive(Clone, Copy)]
pub(crate) struct Text {
    pub coloured: bool,
}

/// One case as text. Each part is made of whole lines.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Block {
    pub outcome: Outcome,
    pub headline: String,
    inputs: String,
    pub findings: Vec<String>,
    /// The worst elements, and the replay.
    end: String,
    has_cause: bool,
    /// For a case that is ok only as was expected, its place in [`EXCUSES`].
    excuse: Option<usize>,
    /// The passes that the sanitizer could not watch at all, each with the case's name.
    unwatched: Vec<String>,
}

impl Display for Block {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}{}", self.headline, self.inputs, self.findings.concat(), self.end)
    }
}

/// The cases of one sweep. Of those that are not ok, only the `detailed` worst and those with a cause have more than
/// a headline.
pub(crate) fn joined(blocks: &[&Block], detailed: usize) -> String {
    let mut failures: Vec<usize> = (0..blocks.len()).filter(|&at| blocks[at].outcome != Outcome::Ok).collect();
    failures.sort_by_key(|&at| Reverse((blocks[at].outcome, blocks[at].has_cause)));
    let with_cause = failures.iter().any(|&at| blocks[at].has_cause);
    failures.truncate(detailed.max(with_cause.into()));
    let text = |(at, block): (usize, &&Block)| match block.outcome == Outcome::Ok || failures.contains(&at) {
        true => block.to_string(),
        false => block.headline.clone(),
    };
    blocks.iter().enumerate().map(text).collect()
}

fn listed(names: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let names: indexmap::IndexSet<String> = names.into_iter().map(|name| name.to_string()).collect();
    let shown = Vec::from_iter(names.iter().take(NAMES_SHOWN).map(String::as_str)).join(", ");
    let more = if names.len() > NAMES_SHOWN { format!(" and {} more", names.len() - NAMES_SHOWN) } else { "".into() };
    (!names.is_empty()).then(|| printable(&(shown + &more)))
}

/// The end of a summary line.
fn not_watched(passes: impl IntoIterator<Item = impl Display>) -> String {
    listed(passes).map_or(String::new(), |passes| format!("; not watched: {passes}"))
}

/// Beside a fault, the inputs whose gradients were compared and agree.
pub(super) fn right_inputs(case: &CaseReport) -> Option<String> {
    let is_right = |input: &&InputReport| {
        input.outcome == Outcome::Ok && input.mismatched == 0 && input.certified + input.cleared > 0
    };
    let right = case.inputs.iter().filter(|input| case.outcome == Outcome::Fault && is_right(input));
    listed(right.map(|input| &input.name))
}

/// The gravest first. A cause follows the faults that it explains.
pub(super) fn in_order(findings: &[Finding]) -> Vec<&Finding> {
    let mut findings = Vec::from_iter(findings);
    findings
        .sort_by_key(|finding| Reverse((finding.effect == Outcome::Fault, finding.is(Kind::Cause), finding.effect)));
    findings
}

impl Text {
    pub const PLAIN: Self = Self { coloured: false };

    fn paint(self, outcome: Outcome, text: impl Display) -> String {
        let colour = [AnsiColor::Green, AnsiColor::Yellow, AnsiColor::Red][outcome as usize];
        let style = if self.coloured { colour.on_default().bold() } else { Style::new() };
        format!("{style}{text}{style:#}")
    }

    pub fn block(self, case: &CaseReport) -> Block {
        let is_ok = case.outcome == Outcome::Ok;
        let unwatched = case.findings.iter().filter(|finding| finding.is(Kind::Unwatched));
        let unwatched: Vec<_> = unwatched.filter_map(|finding| finding.pass.as_ref()).collect();
        let headline = format!(
            "{}  {}  ({} forwards, {:.2} s{})\n",
            self.paint(case.outcome, case.outcome),
            printable(&case.title()),
            case.cost.forwards,
            case.cost.seconds,
            not_watched(&unwatched),
        );
        // A module may have dozens of inputs that are fine.
        let is_shown =
            |input: &&InputReport| is_ok || case.inputs.len() <= INPUTS_SHOWN || input.outcome != Outcome::Ok;
        let inputs = case.inputs.iter().filter(is_shown).map(|input| printable(&coverage(input)));
        let inputs =
            inputs.chain(right_inputs(case).map(|names| format!("{}: {names}", self.paint(Outcome::Ok, "right"))));
        let Decisions { total, both_ways } = case.decisions;
        let inputs = inputs.chain((total > 0).then(|| format!("{both_ways} of {total} decisions taken both ways")));
        let end = || case.inputs.iter().map(worst_elements).chain([format!("  replay: {}\n", printable(&case.replay))]);
        Block {
            outcome: case.outcome,
            headline,
            inputs: inputs.map(|line| format!("  {line}\n")).collect(),
            findings: in_order(&case.findings).into_iter().map(|finding| self.finding(finding)).collect(),
            end: if is_ok { String::new() } else { end().collect() },
            has_cause: case.has(Kind::Cause),
            excuse: EXCUSES.iter().position(|(_, kinds)| is_ok && kinds.iter().any(|&kind| case.has(kind))),
            unwatched: unwatched.iter().map(|pass| format!("{pass} of {}", case.name)).collect(),
        }
    }

    fn finding(self, finding: &Finding) -> String {
        let kind = if finding.is_note() { finding.kind.into() } else { self.paint(finding.effect, finding.kind) };
        let quote = |line: String| match line.split_at_checked(2) {
            Some(("- ", _)) => format!("    {}\n", self.paint(Outcome::Fault, line)),
            Some(("+ ", _)) => format!("    {}\n", self.paint(Outcome::Ok, line)),
            _ => format!("    {line}\n"),
        };
        let mut text = format!("  {kind}: {}\n", printable(&finding.statement()));
        text.extend(finding.quotes().into_iter().map(quote));
        text.extend(finding.fix.as_ref().map(|_| format!("  {FIX_PASSED}\n")));
        text
    }

    pub fn sweep(self, sweep: &SweepFailure) -> String {
        let shared = sweep.shared.as_ref().map_or(String::new(), |shared| format!(", all with {shared}"));
        let line = format!(
            "{} fails at {} of its points{shared}. The smallest failing point is {}",
            sweep.name,
            sweep.failing.len(),
            sweep.smallest
        );
        format!(
            "{}  {}\n  replay: {}\n",
            self.paint(Outcome::Fault, "sweep"),
            printable(&line),
            printable(&sweep.replay)
        )
    }

    /// The last line of a run. `unchecked` is the number of errors.
    pub fn totals(self, blocks: &[&Block], unchecked: usize, adapter: &AdapterReport) -> String {
        let count = |outcome| blocks.iter().filter(|block| block.outcome == outcome && block.excuse.is_none()).count();
        let present =
            [Outcome::Ok, Outcome::Inconclusive, Outcome::Fault].into_iter().filter(|&outcome| count(outcome) > 0);
        let mut parts: Vec<String> =
            present.map(|outcome| self.paint(outcome, format!("{} {outcome}", count(outcome)))).collect();
        for (at, (words, _)) in EXCUSES.iter().enumerate() {
            let count = blocks.iter().filter(|block| block.excuse == Some(at)).count();
            parts.extend((count > 0).then(|| self.paint(Outcome::Ok, format!("{count} {words}"))));
        }
        parts.extend((unchecked > 0).then(|| self.paint(Outcome::Fault, format!("{unchecked} not checked"))));
        let mut line = parts.join(", ");
        if !blocks.is_empty() {
            line += &format!(" on {} ({}, {} sums)", adapter.name, adapter.backend, adapter.accumulator);
        }
        line + &not_watched(blocks.iter().flat_map(|block| &block.unwatched))
    }
}

fn worst_elements(input: &InputReport) -> String {
    let line = |fault: &super::Fault| {
        let place = printable(&element_name(&input.name, &input.shape, fault.index));
        let [analytic, numeric] = told_apart(fault.analytic, fault.numeric);
        format!(
            "    {place} (flat {}): backward {analytic}, forward {numeric} ± {:.1e}, weight {}\n",
            fault.index,
            fault.uncertainty,
            printable(&fault.weight)
        )
    };
    input.faults.iter().take(FAULTS_SHOWN).map(line).collect()
}

/// One line on what was established about an input.
pub(crate) fn coverage(input: &InputReport) -> String {
    let counts = [
        (input.certified, "certified"),
        (input.cleared, "cleared"),
        (input.mismatched, "mismatched"),
        (input.unchecked, "unchecked"),
    ];
    let counts: Vec<String> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, name)| format!("{count} {name}")).collect();
    let limit = input.detection_limit.filter(|_| input.gradient_rms > 0.0 && input.mismatched == 0);
    let limit = limit
        .map_or(String::new(), |limit| format!("; limit {limit:.1e} ({} of RMS)", percent(limit / input.gradient_rms)));
    format!("{} {:?}: {}{limit}", input.name, input.shape, counts.join(", "))
}

impl Display for CheckReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(|_| true))
    }
}

impl Display for CaseReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Text::PLAIN.block(self).fmt(f)
    }
}

impl CheckReport {
    fn text(&self, is_shown: fn(&&Block) -> bool) -> String {
        let blocks: Vec<Block> = self.cases.iter().map(|case| Text::PLAIN.block(case)).collect();
        let mut text = joined(&Vec::from_iter(blocks.iter().filter(is_shown)), FAILURES_DETAILED);
        text.extend(self.sweeps.iter().map(|sweep| Text::PLAIN.sweep(sweep)));
        text + &Text::PLAIN.totals(&Vec::from_iter(&blocks), self.errors.len(), &self.adapter)
    }

    /// # Panics
    /// Unless every case is ok. The message is the report of the cases that are not.
    #[track_caller]
    pub fn assert_ok(&self) {
        if self.outcome() != Outcome::Ok {
            panic!("the gradient check is not ok\n{}", self.text(|block| block.outcome != Outcome::Ok));
        }
    }

    /// For a test that a known-wrong kernel is caught.
    ///
    /// # Panics
    /// Unless some case is a fault.
    #[track_caller]
    pub fn assert_fault(&self) {
        assert!(self.outcome() == Outcome::Fault, "the gradient check found no fault\n{self}");
    }

    /// The JSON report, as the command writes it.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only string keys")
    }
}
