//! What the stages found. It is plain data, and decides nothing.

use std::collections::BTreeMap;

use super::budget::Limit;
use super::case::Case;
use super::summary::unprobed;
use crate::report::{Cost, Decisions, Failure, Fault, Finding, InputReport, Kind};

/// In the order in which their findings are reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Sanitizer,
    Forward,
    Backward,
    Input(usize, InputStage),
    Variants,
    /// What was noticed around the stages: by the adapter, or by other runs of the op.
    Setting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum InputStage {
    Probes,
    /// Runs of backward that should have agreed with each other.
    Runs,
    /// Each output by itself.
    Outputs,
    Points,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Evidence {
    /// A stage that did not run to its end has no entry.
    pub found: BTreeMap<Stage, Vec<Finding>>,
    pub inputs: Vec<InputEvidence>,
    pub decisions: Decisions,
    pub spent: Option<Limit>,
    /// The rewrites in which the adapter ended a loop early. The case may do without them.
    pub cut_rewrites: Vec<u64>,
    pub seed: u64,
    pub is_on_host: bool,
    pub weights: Vec<String>,
    pub cost: Cost,
}

#[derive(Debug, Clone)]
pub(crate) struct InputEvidence {
    /// What the probes established. It has no outcome yet.
    pub report: InputReport,
    pub max_unchecked: f64,
    /// Whether its slopes are exact. `None` if it was never probed.
    pub is_exact: Option<bool>,
}

/// Findings about one input, with the wrong components behind them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Remarks {
    pub findings: Vec<Finding>,
    pub faults: Vec<Fault>,
    pub failure: Option<std::sync::Arc<Failure>>,
}

impl Remarks {
    pub fn extend(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.faults.extend(other.faults);
        self.failure = self.failure.take().or(other.failure);
    }

    pub fn are_notes(&self) -> bool {
        self.findings.iter().all(Finding::is_note)
    }
}

impl From<Finding> for Remarks {
    fn from(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }
}

impl Evidence {
    /// Of a case of which nothing has run.
    pub fn new(case: &Case) -> Self {
        let input = |(input, slot)| {
            let thresholds = case.thresholds(input);
            InputEvidence {
                report: unprobed(slot, thresholds.rel_tol),
                max_unchecked: thresholds.max_unchecked,
                is_exact: None,
            }
        };
        Self {
            inputs: case.signature.inputs.iter().enumerate().map(input).collect(),
            seed: case.settings.seed,
            is_on_host: case.executor().is_host(),
            weights: (0..case.weights.len()).map(|weight| case.weights.name(weight)).collect(),
            ..Self::default()
        }
    }

    /// Says that a stage has run to its end, and adds to what it found.
    pub fn enter(&mut self, stage: Stage, findings: impl IntoIterator<Item = Finding>) {
        self.found.entry(stage).or_default().extend(findings);
    }

    /// An input that has `None` did not finish the stage.
    pub fn enter_each(&mut self, stage: InputStage, remarks: Vec<Option<Remarks>>) {
        for (input, remarks) in remarks.into_iter().enumerate() {
            let Some(Remarks { findings, faults, failure }) = remarks else { continue };
            let report = &mut self.inputs[input].report;
            report.faults.extend(faults);
            report.failure = report.failure.take().or(failure);
            self.enter(Stage::Input(input, stage), findings);
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.found.values().flatten()
    }

    pub fn findings_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.found.values_mut().flatten()
    }

    /// Whether nothing has been found against an input so far. The later stages use the plain layout only.
    pub fn is_clean(&self, input: usize) -> bool {
        let name = &self.inputs[input].report.name;
        self.findings().all(|finding| finding.is_note() || finding.is(Kind::Layout) || !finding.is_about(name))
    }
}
