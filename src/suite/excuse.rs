//! Holds a case's findings against what is known of burn.

use super::known::{Known, known_in};
use crate::report::{CaseReport, Finding, Kind, Outcome};

/// What is known keeps its evidence, as notes.
pub(super) fn excuse(case: &mut CaseReport) {
    // A user may have chosen the value at a point, but burn's ops promise the derivative wherever there is one.
    case.findings
        .iter_mut()
        .filter(|finding| finding.is(Kind::WrongAtPoint))
        .for_each(|finding| finding.effect = Outcome::Fault);
    case.conclude();
    let mut remarks = Vec::new();
    for input in &case.inputs {
        for (Known { reason, symptoms, .. }, must_show) in known_in(&case.name, &input.name) {
            let is_shown = |finding: &&mut Finding| {
                finding.is_about(&input.name) && symptoms.iter().any(|symptom| symptom.fits(finding, input))
            };
            let shown = case.findings.iter_mut().filter(is_shown);
            let gravest = shown.map(|finding| std::mem::replace(&mut finding.effect, Outcome::Ok)).max();
            let name = &input.name;
            let remark = match gravest {
                Some(Outcome::Fault) => {
                    Finding::new(Kind::ExpectedFault, format!("the fault in {name} is expected: {reason}"))
                }
                Some(Outcome::Inconclusive) => {
                    Finding::new(Kind::ExpectedDoubt, format!("the doubt about {name} is expected: {reason}"))
                }
                None if must_show => Finding::new(
                    Kind::ExpectedFaultGone,
                    format!("{name} is expected to be wrong ({reason}), but that does not show"),
                ),
                _ => continue,
            };
            remarks.push(remark.about(name));
        }
    }
    case.findings.extend(remarks);
    case.conclude();
}
