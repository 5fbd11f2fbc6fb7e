//! The SARIF report, from which a CI system annotates lines.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde_sarif::sarif::{
    self, ArtifactLocation, Invocation, Message, PhysicalLocation, Region, ReportingDescriptor, ResultColumnKind,
    ResultLevel, Run, Sarif, Tool, ToolComponent, Version,
};

use super::{CaseReport, CheckReport, Finding, Location, Outcome, Unchecked};

/// In SARIF's text, braces make a placeholder and `[text](target)` makes a link.
fn message(text: &str) -> Message {
    Message::builder().text(text.replace('{', "{{").replace('}', "}}").replace("](", "] (")).build()
}

/// Relative to the working folder where it can be, since that is where CI has the repository.
fn uri(file: &str) -> String {
    let path = Path::new(file).canonicalize().unwrap_or_else(|_| file.into());
    let here = Path::new(".").canonicalize().unwrap_or_default();
    let path = path.strip_prefix(here).unwrap_or(&path);
    let text = path.to_string_lossy().trim_start_matches(r"\\?\").replace(std::path::MAIN_SEPARATOR, "/");
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let encoded: String = text.bytes().map(encode).collect();
    if path.is_absolute() { format!("file:///{}", encoded.trim_start_matches('/')) } else { encoded }
}

fn place(file: &str, line: usize, column: usize) -> sarif::Location {
    let region = Region::builder().start_line(line as i64).start_column(column as i64).build();
    let file = ArtifactLocation::builder().uri(uri(file)).build();
    let physical = PhysicalLocation::builder().artifact_location(file).region(region).build();
    sarif::Location::builder().physical_location(physical).build()
}

fn in_shader(location: &Location) -> sarif::Location {
    place(&location.file, location.line, location.column)
}

/// The file that the case's replay command checks. A case of the burn suite has none.
fn case_file(case: &CaseReport) -> Option<String> {
    shlex::split(case.replay.strip_prefix("gradprobe check ")?)?.into_iter().next()
}

fn result(rule: &str, level: ResultLevel, text: &str, place: Option<sarif::Location>) -> sarif::Result {
    sarif::Result::builder().rule_id(rule).level(level).message(message(text)).locations(Vec::from_iter(place)).build()
}

/// A finding without a line points at its case file, since a result without a place is not shown.
fn of_finding(case: &CaseReport, finding: &Finding) -> sarif::Result {
    let level = match finding.effect {
        Outcome::Ok => ResultLevel::Note,
        Outcome::Inconclusive => ResultLevel::Warning,
        Outcome::Fault => ResultLevel::Error,
    };
    let text = format!("{}: {}\nReplay: {}", case.title(), finding.message, case.replay);
    let at = finding.location.as_ref().map(in_shader).or_else(|| Some(place(&case_file(case)?, 1, 1)));
    let other = |other| vec![sarif::Location { message: Some(message("the other access")), ..in_shader(other) }];
    sarif::Result {
        related_locations: finding.other_location.as_ref().map(other),
        ..result(finding.kind, level, &text, at)
    }
}

/// What was not checked is a result too, since a run without results would look green.
fn of_error(error: &Unchecked) -> sarif::Result {
    let at = Path::new(&error.name).is_file().then(|| place(&error.name, 1, 1));
    result("unchecked", ResultLevel::Error, &format!("{}: {}", error.name, error.message), at)
}

pub(crate) fn to_sarif(report: &CheckReport) -> String {
    // The points of a sweep would annotate one line many times over.
    let mut distinct: IndexMap<_, sarif::Result> = IndexMap::new();
    for case in &report.cases {
        for finding in &case.findings {
            let places = [&finding.location, &finding.other_location].map(|at| at.as_ref().map(Location::to_string));
            let about = (&case.name, case_file(case), &finding.input, &finding.buffer, places);
            let first = distinct.entry((finding.kind, finding.effect as u8, about));
            *first.or_insert_with(|| of_finding(case, finding)).occurrence_count.get_or_insert(0) += 1;
        }
    }
    let results: Vec<_> = distinct.into_values().chain(report.errors.iter().map(of_error)).collect();
    let rules: IndexSet<&String> = results.iter().flat_map(|result| &result.rule_id).collect();
    let rules: Vec<_> = rules.into_iter().map(|id| ReportingDescriptor::builder().id(id).build()).collect();
    let driver = ToolComponent::builder().name("gradprobe").version(env!("CARGO_PKG_VERSION")).rules(rules).build();
    let run = Run::builder()
        .tool(Tool::from(driver))
        .invocations([Invocation::builder().execution_successful(report.errors.is_empty()).build()])
        .column_kind(ResultColumnKind::UnicodeCodePoints.to_string())
        .results(results)
        .build();
    let log = Sarif::builder().schema(sarif::SCHEMA_URL).version(Version::V2_1_0.to_string()).runs([run]).build();
    serde_json::to_string_pretty(&log).expect("SARIF has only string keys") + "\n"
}
