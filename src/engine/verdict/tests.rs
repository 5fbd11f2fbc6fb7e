//! Ok must be earned.

use proptest::prelude::*;

use super::expected::Expected;
use super::judge;
use crate::engine::evidence::{Evidence, InputEvidence, InputStage, Stage};
use crate::engine::signature::Slot;
use crate::engine::summary::unprobed;
use crate::host::dtype::Dtype;
use crate::host::tests::seeded;
use crate::report::{Finding, InputReport, Kind, Outcome};

const NAMES: [&str; 2] = ["a", "b"];
/// Four stages of the whole case, and four of each input.
const STAGES: usize = 4 + 4 * NAMES.len();

fn slot(name: &str) -> Slot {
    Slot::plain(name, &[100], Dtype::F32)
}

/// `found` holds what each stage found, or `None` where it left no evidence.
fn outcome(found: &[Option<Vec<Kind>>], report: impl Fn(InputReport) -> InputReport) -> Outcome {
    let input = |name| {
        let whole = InputReport {
            cleared: 100,
            unchecked: 0,
            observed: true,
            detection_limit: Some(1e-3),
            ..unprobed(&slot(name), 1e-3)
        };
        InputEvidence { report: report(whole), max_unchecked: 0.01, is_exact: Some(true) }
    };
    let mut evidence = Evidence { inputs: NAMES.map(input).into(), ..Evidence::default() };
    let of_input = |at| {
        [InputStage::Probes, InputStage::Runs, InputStage::Outputs, InputStage::Points]
            .map(|stage| Stage::Input(at, stage))
    };
    let stages = [[Stage::Forward, Stage::Backward, Stage::Variants, Stage::Sanitizer], of_input(0), of_input(1)];
    for (at, (stage, kinds)) in stages.concat().into_iter().zip(found).enumerate() {
        if let Some(kinds) = kinds {
            evidence.enter(stage, kinds.iter().map(|&kind| Finding::new(kind, "").about(NAMES[at % 2])));
        }
    }
    judge(&evidence, &Expected::default()).outcome
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn taking_evidence_away_never_gives_ok(
        kinds in prop::collection::vec(prop::option::weighted(0.1, prop::sample::select(&[Kind::Mismatch, Kind::Unconfirmed, Kind::Reordered][..])), STAGES),
        taken in prop::collection::vec(0..STAGES, 1..3),
    ) {
        let mut found: Vec<Option<Vec<Kind>>> = kinds.iter().map(|kind| Some(kind.iter().copied().collect())).collect();
        let is_clean = kinds.iter().flatten().all(|&kind| kind == Kind::Reordered);
        prop_assert_eq!(outcome(&found, |report| report) == Outcome::Ok, is_clean);
        taken.into_iter().for_each(|stage| found[stage] = None);
        prop_assert_ne!(outcome(&found, |report| report), Outcome::Ok);
    }
}

#[test]
fn probes_that_returned_nothing_are_not_ok() {
    let found = vec![Some(Vec::new()); STAGES];
    assert_eq!(outcome(&found, |report| InputReport { cleared: 98, unchecked: 2, ..report }), Outcome::Inconclusive);
    assert_eq!(outcome(&found, |report| InputReport { observed: false, ..report }), Outcome::Inconclusive);
    assert_eq!(outcome(&found, |report| InputReport { detection_limit: None, ..report }), Outcome::Inconclusive);
}
