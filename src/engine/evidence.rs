//! What the stages found. `None` is a stage that did not run to its end.

use super::measure::Budget;
use super::plan::Probed;
use super::special::Baseline;
use crate::report::{Fault, Finding, InputReport};

#[derive(Debug, Clone)]
pub(crate) struct Evidence {
    pub forward: Option<Vec<Finding>>,
    pub backward: Option<Vec<Finding>>,
    pub variants: Option<Vec<Finding>>,
    pub inputs: Vec<InputEvidence>,
    pub spent: Option<Budget>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct InputEvidence {
    pub coverage: Option<Coverage>,
    /// Runs of backward that should have agreed with each other.
    pub consistency: Option<Vec<Finding>>,
    pub special: Option<Remarks>,
}

/// What the probes established about one input.
#[derive(Debug, Clone)]
pub(crate) struct Coverage {
    pub report: InputReport,
    pub findings: Vec<Finding>,
}

/// Findings about one input, with the wrong components behind them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Remarks {
    pub findings: Vec<Finding>,
    pub faults: Vec<Fault>,
}

impl Remarks {
    pub fn extend(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.faults.extend(other.faults);
    }

    pub fn are_notes(&self) -> bool {
        self.findings.iter().all(Finding::is_note)
    }
}

impl From<Finding> for Remarks {
    fn from(finding: Finding) -> Self {
        Self { findings: vec![finding], faults: Vec::new() }
    }
}

impl InputEvidence {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let coverage = self.coverage.iter().flat_map(|coverage| &coverage.findings);
        coverage
            .chain(self.consistency.iter().flatten())
            .chain(self.special.iter().flat_map(|special| &special.findings))
    }
}

impl Evidence {
    pub fn none(inputs: usize) -> Self {
        Self {
            forward: None,
            backward: None,
            variants: None,
            inputs: vec![InputEvidence::default(); inputs],
            spent: None,
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let contracts = self.forward.iter().chain(&self.backward).flatten();
        contracts.chain(self.inputs.iter().flat_map(InputEvidence::findings)).chain(self.variants.iter().flatten())
    }

    /// What special values are held against, if the input is in order so far. Otherwise they add nothing.
    pub fn baseline(&self, probed: Probed) -> Option<Baseline> {
        let report = &self.inputs[probed.input].coverage.as_ref()?.report;
        let is_clean = self.findings().all(|finding| finding.is_note() || !finding.is_about(&report.name));
        is_clean.then_some(Baseline { typical: report.gradient_rms, approach: probed.approach? })
    }
}
