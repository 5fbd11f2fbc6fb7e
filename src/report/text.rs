//! The terminal report: a summary, the diagnosis, the worst elements, and then how to replay.

use std::fmt::{self, Display, Formatter, Write};

use anstyle::{AnsiColor, Style};

use super::{CaseReport, CheckReport, Finding, InputReport, Outcome, SweepFailure};
use crate::host::format::{percent, told_apart};
use crate::host::shape::element_name;

/// What keeps a failure on one screen. The JSON report has the rest.
const FAULTS_SHOWN: usize = 3;
const FAILURES_DETAILED: usize = 2;

/// Renders with colours, or without.
#[derive(Clone, Copy)]
pub(crate) struct Text {
    pub coloured: bool,
}

impl Text {
    pub const PLAIN: Self = Self { coloured: false };

    fn paint(self, outcome: Outcome, text: impl Display) -> String {
        let colour = [AnsiColor::Green, AnsiColor::Yellow, AnsiColor::Red][outcome as usize];
        let style = if self.coloured { colour.on_default().bold() } else { Style::new() };
        format!("{style}{text}{style:#}")
    }

    /// The cases of one run, and what its sweep shows.
    pub fn cases(self, f: &mut impl Write, report: &CheckReport) -> fmt::Result {
        let mut failures: Vec<usize> =
            (0..report.cases.len()).filter(|&at| report.cases[at].outcome != Outcome::Ok).collect();
        failures.sort_by_key(|&at| std::cmp::Reverse(report.cases[at].outcome));
        failures.truncate(FAILURES_DETAILED);
        for (at, case) in report.cases.iter().enumerate() {
            self.headline(f, case)?;
            if case.outcome == Outcome::Ok || failures.contains(&at) {
                self.details(f, case)?;
            }
        }
        report.sweeps.iter().try_for_each(|sweep| self.sweep(f, sweep))
    }

    pub fn headline(self, f: &mut impl Write, case: &CaseReport) -> fmt::Result {
        let outcome = self.paint(case.outcome, case.outcome);
        writeln!(
            f,
            "{outcome}  {}  ({} forwards, {:.2} s)",
            printable(&case.title()),
            case.cost.forwards,
            case.cost.seconds
        )
    }

    pub fn details(self, f: &mut impl Write, case: &CaseReport) -> fmt::Result {
        let is_ok = case.outcome == Outcome::Ok;
        // A module may have dozens of inputs that are fine.
        for input in case.inputs.iter().filter(|input| is_ok || case.inputs.len() <= 4 || input.outcome != Outcome::Ok)
        {
            writeln!(f, "  {}", printable(&coverage(input)))?;
        }
        let mut findings: Vec<&Finding> = case.findings.iter().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.effect));
        for finding in findings {
            let kind = if finding.effect == Outcome::Ok {
                finding.kind.into()
            } else {
                self.paint(finding.effect, finding.kind)
            };
            writeln!(f, "  {kind}: {}", printable(&finding.message))?;
            for [place, line, mark] in finding.quotes() {
                writeln!(f, "    {place}\n      {line}\n      {mark}")?;
            }
        }
        if is_ok {
            return Ok(());
        }
        for input in &case.inputs {
            for fault in input.faults.iter().take(FAULTS_SHOWN) {
                let place = printable(&element_name(&input.name, &input.shape, fault.index));
                let [analytic, numeric] = told_apart(fault.analytic, fault.numeric);
                writeln!(
                    f,
                    "    {place} (flat {}): backward {analytic}, forward {numeric} ± {:.1e}, weight {}",
                    fault.index,
                    fault.uncertainty,
                    printable(&fault.weight)
                )?;
            }
        }
        writeln!(f, "  replay: {}", printable(&case.replay))
    }

    fn sweep(self, f: &mut impl Write, sweep: &SweepFailure) -> fmt::Result {
        let shared = sweep.shared.as_ref().map_or(String::new(), |shared| format!(", all with {shared}"));
        let line = format!(
            "{} fails at {} of its points{shared}. The smallest failing point is {}",
            sweep.name,
            sweep.failing.len(),
            sweep.smallest
        );
        writeln!(
            f,
            "{}  {}\n  replay: {}",
            self.paint(Outcome::Fault, "sweep"),
            printable(&line),
            printable(&sweep.replay)
        )
    }

    pub fn totals(self, f: &mut impl Write, report: &CheckReport) -> fmt::Result {
        let count = |outcome| report.cases.iter().filter(|case| case.outcome == outcome).count();
        let present =
            [Outcome::Ok, Outcome::Inconclusive, Outcome::Fault].into_iter().filter(|&outcome| count(outcome) > 0);
        let mut parts: Vec<String> =
            present.map(|outcome| self.paint(outcome, format!("{} {outcome}", count(outcome)))).collect();
        parts.extend(
            (!report.errors.is_empty())
                .then(|| self.paint(Outcome::Fault, format!("{} not checked", report.errors.len()))),
        );
        write!(f, "{}", parts.join(", "))?;
        if !report.cases.is_empty() {
            write!(f, " on {} ({}, {} sums)", report.adapter.name, report.adapter.backend, report.adapter.accumulator)?;
        }
        Ok(())
    }
}

/// Users' names must not be able to steer the terminal.
pub(crate) fn printable(text: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.replace('\t', " ").chars().map(shown).collect()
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
        Text::PLAIN.cases(f, self)?;
        Text::PLAIN.totals(f, self)
    }
}

impl Display for CaseReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Text::PLAIN.headline(f, self)?;
        Text::PLAIN.details(f, self)
    }
}

impl CheckReport {
    /// # Panics
    /// Unless every case is ok. The message is the report of the cases that are not.
    #[track_caller]
    pub fn assert_ok(&self) {
        if self.outcome() != Outcome::Ok {
            let mut failures = self.clone();
            failures.cases.retain(|case| case.outcome != Outcome::Ok);
            let mut text = String::new();
            let _ = Text::PLAIN.cases(&mut text, &failures).and_then(|()| Text::PLAIN.totals(&mut text, self));
            panic!("the gradient check is not ok\n{text}");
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
