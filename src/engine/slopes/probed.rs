//! What probing one input at the drawn point leaves, for its report and for the other points.

use super::coverage::Coverage;
use crate::engine::claim::Claim;
use crate::engine::evidence::Remarks;
use crate::engine::op::Route;
use crate::host::lanes::{Lanes, Order};
use crate::report::{InputReport, Kind};
use crate::spec::settings::Method;

/// What the survey and the search for lanes settled about an input. It holds at nearby points too.
#[derive(Clone)]
pub(crate) struct Approach {
    /// Never `Auto`.
    pub(super) method: Method,
    pub lanes: Lanes,
    pub route: Route,
    pub rounds_at_one: bool,
}

impl Approach {
    /// What the report gives as the method of an input that was never probed.
    pub const UNPROBED: &str = "differences";

    /// Whether slopes are exact, so that a small component or output is judged by its own size, also within a group.
    pub fn is_exact(&self) -> bool {
        self.method == Method::Tangents
    }

    /// For the report.
    pub fn method_key(&self) -> &'static str {
        self.method.key()
    }
}

pub(crate) struct Probed {
    pub input: usize,
    pub coverage: Coverage,
    pub lead: usize,
    /// `None` if it was never probed.
    pub approach: Option<Approach>,
    /// False if the budget ran out.
    pub is_finished: bool,
    pub remarks: Remarks,
}

impl Probed {
    pub fn new(input: usize, len: usize) -> Self {
        Self {
            input,
            coverage: Coverage::new(&Order::flat(len), len),
            lead: 0,
            approach: None,
            is_finished: false,
            remarks: Remarks::default(),
        }
    }

    /// Whether exact slopes were to be expected, and did not serve.
    pub fn fell_back(&self) -> bool {
        self.remarks.findings.iter().any(|finding| finding.is(Kind::NoTangents))
    }
}

/// What an input without a fault showed at the drawn values.
pub(crate) struct Baseline {
    pub rms: f64,
    /// The size of its ordinary components.
    pub typical: f64,
    pub limit: f64,
    /// What backward may be off by in any component, as its contracts showed.
    pub noise: f64,
    pub approach: Approach,
}

impl Baseline {
    /// `None` if it was never probed.
    pub fn of(report: &InputReport, claim: &Claim, probed: Probed) -> Option<Self> {
        let (rms, limit) = (report.gradient_rms, report.detection_limit.unwrap_or(f64::INFINITY));
        Some(Self { rms, typical: claim.bulk(probed.lead, rms), limit, noise: claim.noise, approach: probed.approach? })
    }
}
