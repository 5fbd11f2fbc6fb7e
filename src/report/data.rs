//! What a check found. Serializing a [`CheckReport`] gives the JSON report.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use super::finding::{Finding, Kind};
use super::location::Location;
use crate::host::dtype::Dtype;
use crate::host::params::Params;
use crate::host::verdict::Verdict;

/// The conclusion about a case. It decides `assert_ok` and the exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// No error above the detection limit.
    Ok,
    /// No fault was found, but the check could have missed one. A finding says why.
    Inconclusive,
    /// The backward pass is wrong.
    Fault,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["ok", "inconclusive", "fault"][*self as usize])
    }
}

/// Everything that one run found: a case for each point of its sweep.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
#[must_use = "a report fails no test until `assert_ok` is called"]
pub struct CheckReport {
    /// The version of the JSON format.
    pub schema: u32,
    /// Where the first case ran.
    pub adapter: AdapterReport,
    /// The cases, in the order in which they ran.
    pub cases: Vec<CaseReport>,
    /// One entry for each sweep in which some point is a fault.
    pub sweeps: Vec<SweepFailure>,
    /// What the command could not check. Always empty in a report from `run`, which returns the error.
    pub errors: Vec<Unchecked>,
}

impl Default for CheckReport {
    fn default() -> Self {
        Self { schema: 1, adapter: AdapterReport::default(), cases: Vec::new(), sweeps: Vec::new(), errors: Vec::new() }
    }
}

impl CheckReport {
    /// The gravest outcome of any case. A report with errors or without cases is never ok.
    pub fn outcome(&self) -> Outcome {
        let incomplete = self.cases.is_empty() || !self.errors.is_empty();
        let least = if incomplete { Outcome::Inconclusive } else { Outcome::Ok };
        self.cases.iter().map(|case| case.outcome).fold(least, Outcome::max)
    }

    /// Appends another run's results.
    pub fn merge(&mut self, other: Self) {
        if self.cases.is_empty() {
            self.adapter = other.adapter;
        }
        self.cases.extend(other.cases);
        self.sweeps.extend(other.sweeps);
        self.errors.extend(other.errors);
    }
}

/// The device that a check ran on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AdapterReport {
    /// As the driver gives it.
    pub name: String,
    /// `vulkan`, `metal`, `dx12`, `gl`, or a framework's backend.
    pub backend: String,
    /// `f64` or `compensated`.
    pub accumulator: String,
}

/// Something that could not be checked at all.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unchecked {
    /// The case or file.
    pub name: String,
    /// Why.
    pub message: String,
    /// The line that the message is about, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
}

/// What the failing points of a sweep have in common.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SweepFailure {
    /// The name of the sweep's cases.
    pub name: String,
    /// The swept params of each point that is a fault.
    pub failing: Vec<Params>,
    /// A condition that the failing points meet and no passing one does, such as `cols > 128`.
    pub shared: Option<String>,
    /// The smallest failing point found, which need not be one of the sweep's.
    pub smallest: Params,
    /// How to run that point again.
    pub replay: String,
}

/// One op at one set of params.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CaseReport {
    /// The name of the check.
    pub name: String,
    /// The value of every param.
    pub params: Params,
    /// The seed of all generated values, weights and signs.
    pub seed: u64,
    /// The conclusion.
    pub outcome: Outcome,
    /// `device` or `host`: where probes were made and reduced.
    pub executor: &'static str,
    /// The weight vectors for which the conclusion holds.
    pub weights: Vec<String>,
    /// The strict classic verdict, which is a pass only if every component is certified.
    #[serde(serialize_with = "verdict_key")]
    pub verdict: Verdict,
    /// The differentiated inputs.
    pub inputs: Vec<InputReport>,
    /// Broken contracts, causes of an inconclusive outcome, diagnoses and notes.
    pub findings: Vec<Finding>,
    /// How many of the shaders' decisions the points took both ways.
    pub decisions: Decisions,
    /// What the case took.
    pub cost: Cost,
    /// The command, or the builder calls, that run this case alone.
    pub replay: String,
    /// The params that tell this case from the others of its sweep.
    #[serde(skip)]
    pub(crate) swept: Params,
}

pub(super) fn replayed_file(replay: &str) -> Option<String> {
    shlex::split(replay.strip_prefix("gradprobe check ")?)?.into_iter().next()
}

fn verdict_key<S: Serializer>(verdict: &Verdict, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(verdict.key())
}

impl CaseReport {
    /// The first finding of a kind.
    pub fn finding(&self, kind: &str) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.kind == kind)
    }

    pub(crate) fn has(&self, kind: Kind) -> bool {
        self.findings.iter().any(|finding| finding.is(kind))
    }

    /// The file that its replay command checks. A case of a builder or of the burn suite has none.
    pub(crate) fn file(&self) -> Option<String> {
        replayed_file(&self.replay)
    }

    /// The name, with the point of the sweep if there is one.
    pub fn title(&self) -> String {
        if self.swept.0.is_empty() { self.name.clone() } else { format!("{} [{}]", self.name, self.swept) }
    }
}

/// The result for one differentiated input.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct InputReport {
    /// As the user named it.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its element type.
    pub dtype: Dtype,
    /// The conclusion about this input alone.
    pub outcome: Outcome,
    /// `exhaustive`, `lanes` (every component by itself, all lanes at once), `grouped`, or `none`.
    pub plan: &'static str,
    /// `tangents` or `differences`: where the forward's slopes came from.
    pub method: &'static str,
    /// How many independent slices were found.
    pub lanes: usize,
    /// Whether one forward ran many perturbed copies.
    pub batched: bool,
    /// The number of elements. The next four counts add up to it.
    pub components: usize,
    /// Right to within the relative tolerance.
    pub certified: usize,
    /// Without an error above the detection limit.
    pub cleared: usize,
    /// Wrong.
    pub mismatched: usize,
    /// None of those.
    pub unchecked: usize,
    /// How many components are wrong in all, estimated from a sample, where the check ended early.
    pub estimated_mismatched: Option<usize>,
    /// The root mean square of the gradient.
    pub gradient_rms: f64,
    /// An error above this, plus `rel_tol` times the component, in any one certified or cleared
    /// component would have been a fault.
    pub detection_limit: Option<f64>,
    /// The share of components that are smaller than the detection limit.
    pub share_below_limit: Option<f64>,
    /// The relative tolerance in force.
    pub rel_tol: f64,
    /// The unchecked components by decade of magnitude.
    pub abstentions: Vec<Abstentions>,
    /// Confirmed wrong components, worst first.
    pub faults: Vec<Fault>,
    /// Whether the forward resolves the gradient anywhere.
    #[serde(skip)]
    pub(crate) observed: bool,
    /// For an unobservable input: a bound on its true gradient.
    #[serde(skip)]
    pub(crate) constant_within: f64,
    /// For an unobservable input: the largest magnitude that backward gives, under a weight of amplitude one.
    #[serde(skip)]
    pub(crate) largest_claim: f64,
    #[serde(skip)]
    pub(crate) picture: Picture,
    #[serde(skip)]
    pub(crate) failure: Option<std::sync::Arc<super::Failure>>,
}

/// The comparisons in forward and backward that depend on the data.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct Decisions {
    /// All that were watched.
    pub total: usize,
    /// Those that went one way at some point, and the other way at another.
    pub both_ways: usize,
}

/// The unchecked components in one decade of magnitude.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Abstentions {
    /// The upper end of the decade.
    pub magnitude_below: f64,
    /// How many of its components are unchecked.
    pub count: usize,
    /// How many components it has.
    pub of: usize,
}

/// A component whose gradient is wrong.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Fault {
    /// The flat, row-major index.
    pub index: usize,
    /// The weight vector that shows it.
    pub weight: String,
    /// What backward gave. `null` in JSON if it is not finite.
    pub analytic: f64,
    /// What the forward gives.
    pub numeric: f64,
    /// The uncertainty of the comparison.
    pub uncertainty: f64,
}

/// The work that a case took. The negative controls are not counted.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// Runs of the forward, plain, with tangents or instrumented. A stacked one counts once for each copy.
    pub forwards: u64,
    /// Runs of the backward, each with any forward that it needs first.
    pub backwards: u64,
    /// Dispatches by gradprobe, and one for each call of a closure, which cannot be looked into.
    pub dispatches: u64,
    /// Submissions that gradprobe asked for. CubeCL adds its own.
    pub submits: u64,
    /// How often the host waited for results from the device.
    pub waits: u64,
    /// Pipelines that were compiled for this case. One that an earlier case left is not counted.
    pub pipelines: u64,
    /// Bytes copied from the device to the host.
    pub readback_bytes: u64,
    /// Wall-clock time.
    pub seconds: f64,
    /// The part of it in which the host was not waiting for the device: what even the fastest device would leave.
    pub host_seconds: f64,
}

impl Cost {
    /// Adds other runs of the same case.
    pub(crate) fn include(&mut self, other: &Self) {
        self.forwards += other.forwards;
        self.backwards += other.backwards;
        self.dispatches += other.dispatches;
        self.submits += other.submits;
        self.waits += other.waits;
        self.pipelines += other.pipelines;
        self.readback_bytes += other.readback_bytes;
        self.seconds += other.seconds;
        self.host_seconds += other.host_seconds;
    }
}

/// What the HTML report draws for an input.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Picture {
    pub columns: usize,
    /// Row by row, the gravest [`Shade`] of the components in each cell.
    pub cells: Vec<Shade>,
    /// Analytic, numeric, and whether they mismatch.
    pub scatter: Vec<(f64, f64, bool)>,
    /// Step, estimate and uncertainty, for the worst element.
    pub ladder: Vec<(f64, f64, f64)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Shade {
    Empty,
    Certified,
    Cleared,
    Unchecked,
    Suspected,
    Mismatched,
}
