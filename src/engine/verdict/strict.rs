//! The classic interface's verdict, which is a pass only if every component is certified.

use crate::host::verdict::{InvalidReason, Stage, UncheckedReason, Verdict};
use crate::report::{Finding, InputReport, Kind, Outcome};

pub(super) fn verdict(inputs: &[InputReport], findings: &[Finding]) -> Verdict {
    if inputs.is_empty() {
        return Verdict::Unchecked(UncheckedReason::Partial { checked: 0, total: 0 });
    }
    findings.iter().map(of_finding).chain(inputs.iter().map(of_input)).fold(Verdict::Pass, Verdict::combine)
}

fn of_finding(finding: &Finding) -> Verdict {
    let invalid = |stage| Verdict::Invalid { stage, reason: InvalidReason::NonFinite };
    match (finding.of, finding.effect) {
        (Kind::LayoutUnreachable, _) => Verdict::Unchecked(UncheckedReason::LayoutUnreachable),
        (Kind::Unobservable, _) | (_, Outcome::Ok) => Verdict::Pass,
        (Kind::MissingGradient | Kind::WrongShape, _) => Verdict::StructuralMismatch,
        (Kind::ForwardNonFinite, _) => invalid(Stage::Forward),
        (Kind::NonFinite, _) => invalid(Stage::Analytic),
        (Kind::NonSmooth | Kind::SpecialPoint, _) => Verdict::Unchecked(UncheckedReason::NonSmooth),
        (Kind::CoarseLimit, _) => Verdict::Unchecked(UncheckedReason::BelowResolution),
        (_, Outcome::Fault) => Verdict::Mismatch,
        (_, Outcome::Inconclusive) => Verdict::Unchecked(UncheckedReason::NumericalInstability),
    }
}

fn of_input(report: &InputReport) -> Verdict {
    match (report.mismatched, report.certified) {
        (1.., _) => Verdict::Mismatch,
        (_, certified) if certified == report.components => Verdict::Pass,
        (_, 0) => Verdict::Unchecked(UncheckedReason::AmbiguousAtFloor),
        (_, certified) => {
            Verdict::Unchecked(UncheckedReason::Partial { checked: certified as u32, total: report.components as u32 })
        }
    }
}
