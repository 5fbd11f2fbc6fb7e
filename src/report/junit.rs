//! The JUnit XML report.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{CaseReport, CheckReport, Outcome};

fn non_success(kind: NonSuccessKind, label: &str, message: &str, description: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(label).set_message(message).set_description(description);
    status
}

/// An inconclusive case is an error, not a skip, which CI would show as green.
fn test_case(case: &CaseReport) -> TestCase {
    let cause =
        case.findings.iter().find(|finding| finding.effect == case.outcome).map_or("", |finding| &finding.message);
    let status = match case.outcome {
        Outcome::Ok => TestCaseStatus::success(),
        Outcome::Inconclusive => non_success(NonSuccessKind::Error, "inconclusive", cause, &case.to_string()),
        Outcome::Fault => non_success(NonSuccessKind::Failure, "fault", cause, &case.to_string()),
    };
    let mut test = TestCase::new(case.title(), status);
    test.set_classname(case.name.as_str()).set_time(Duration::from_secs_f64(case.cost.seconds));
    if case.outcome == Outcome::Ok {
        test.set_system_out(case.to_string());
    }
    test
}

pub(crate) fn to_junit(report: &CheckReport) -> String {
    let mut suite = TestSuite::new("gradprobe");
    suite.add_property(("adapter", report.adapter.name.as_str()));
    suite.add_test_cases(report.cases.iter().map(test_case));
    for error in &report.errors {
        let first_line = error.message.lines().next().unwrap_or_default();
        suite.add_test_case(TestCase::new(
            error.name.as_str(),
            non_success(NonSuccessKind::Error, "unchecked", first_line, &error.message),
        ));
    }
    let mut junit = Report::new("gradprobe");
    junit.add_test_suite(suite);
    junit.to_string().expect("XML is written to memory")
}
