//! What a user may set on a check. Every setting has a default that needs no tuning.

use std::time::Duration;

use crate::error::place::suggestion;
use crate::error::{Error, Result};
use crate::host::builtins::{BUILTINS, named};
use crate::host::dtype::Dtype;
use crate::host::thresholds::{CLEAR_MARGIN, MARGIN, Thresholds};
use crate::host::weights::MAX_WEIGHTS;

/// How the components of an input are probed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Plan {
    /// The cheapest plan that reaches the detection limit.
    #[default]
    Auto,
    /// Every component by itself, with neither lanes nor groups.
    Exhaustive,
    /// Groups of components, split where they disagree.
    Grouped,
}

/// Where the forward's slopes come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Method {
    /// Tangents where they apply and differences confirm them, else differences.
    #[default]
    Auto,
    /// Exact slopes, from a rewrite of the shader. It is an error if they cannot be used.
    Tangents,
    /// Finite differences.
    Differences,
}

impl Method {
    pub(crate) fn key(self) -> &'static str {
        ["auto", "tangents", "differences"][self as usize]
    }
}

/// How the device adds up output differences.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Accumulator {
    /// f64 where the adapter has it and it passes the controls, else compensated.
    #[default]
    Auto,
    /// Double precision.
    F64,
    /// Single precision that carries its own rounding error.
    Compensated,
}

impl Accumulator {
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::F64 => "f64",
            Self::Compensated => "compensated",
        }
    }
}

/// How coarsely a kernel computes, where that is coarser than its buffers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arithmetic {
    /// The range of an f32 with the 10-bit fraction of an f16, as NVIDIA's matrix units have.
    Tf32,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
}

impl Arithmetic {
    pub(crate) fn key(self) -> &'static str {
        ["tf32", "f16", "bf16"][self as usize]
    }

    /// The element type that rounds as coarsely.
    pub(crate) fn like(self) -> Dtype {
        if self == Self::Bf16 { Dtype::Bf16 } else { Dtype::F16 }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub seed: u64,
    pub plan: Plan,
    pub method: Method,
    pub accumulator: Accumulator,
    pub adapter: Option<String>,
    pub precision: Option<Arithmetic>,
    /// The builtins that the user says the forward calls.
    pub builtins: Vec<String>,
    /// What the device's builtins were measured to be off by, as a share. The engine sets it.
    pub builtin_error: f64,
    pub rel_tol: Option<f64>,
    pub detection_limit: Option<f64>,
    pub max_unchecked: Option<f64>,
    pub max_forwards: Option<u64>,
    pub max_time: Option<Duration>,
    /// When the case began, however many runs it takes.
    pub started: Option<std::time::Instant>,
    pub weights: usize,
    pub memory_budget: usize,
    pub timeout: Duration,
    pub batched: bool,
    pub special_values: bool,
    pub sanitize: bool,
    pub shrink: bool,
    /// The least and the largest size of cotangent that the caller gives, if the user has said.
    pub cotangent_range: Option<[f64; 2]>,
    pub beyond: bool,
    /// Empty for the default.
    pub subgroup_sizes: Vec<u32>,
    pub causes: bool,
    /// `None` for a multiple of the check's own time.
    pub cause_time: Option<Duration>,
    pub require_device: bool,
    /// Whether an op is recorded, where it can be.
    pub record: bool,
    /// The rewrites of which an earlier attempt has shown that the adapter ends their loops early.
    pub cut_rewrites: Vec<u64>,
    /// The host passes over a tensor of this many elements in about the time of a round trip to the device.
    pub most_on_host: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            plan: Plan::Auto,
            method: Method::Auto,
            accumulator: Accumulator::Auto,
            adapter: None,
            precision: None,
            builtins: Vec::new(),
            builtin_error: 0.0,
            rel_tol: None,
            detection_limit: None,
            max_unchecked: None,
            max_forwards: None,
            max_time: None,
            started: None,
            weights: 4,
            memory_budget: 256 << 20,
            timeout: Duration::from_secs(120),
            batched: true,
            special_values: true,
            sanitize: true,
            shrink: true,
            cotangent_range: None,
            beyond: true,
            subgroup_sizes: Vec::new(),
            causes: true,
            cause_time: None,
            require_device: false,
            record: true,
            cut_rewrites: Vec::new(),
            most_on_host: 1 << 16,
        }
    }
}

impl Settings {
    /// The thresholds for the coarsest type on an input's path, with the user's own in their place.
    pub fn thresholds(&self, precision: Dtype) -> Thresholds {
        let usual = *precision.thresholds();
        let rel_tol = self.rel_tol.unwrap_or(usual.rel_tol) + MARGIN * self.builtin_error;
        let asked = self.detection_limit.unwrap_or(usual.asked.max(rel_tol / 2.0) + CLEAR_MARGIN * self.builtin_error);
        let aim = |usual: f64| if self.detection_limit.is_some() { asked / 2.0 } else { usual.max(rel_tol / 4.0) };
        Thresholds {
            rel_tol,
            aim: aim(usual.aim),
            fine_aim: aim(usual.fine_aim),
            asked,
            tolerated: self.detection_limit.unwrap_or(asked.max(usual.tolerated)),
            max_unchecked: self.max_unchecked.unwrap_or(usual.max_unchecked),
            ..usual
        }
    }

    pub fn has_budget(&self) -> bool {
        self.max_forwards.is_some() || self.max_time.is_some()
    }

    /// The first setting that is out of range, by its key, with what it must be.
    pub fn flaw(&self, given_weights: usize) -> Option<(&'static str, String)> {
        let below_one = |share: Option<f64>| share.is_none_or(|share| (0.0..1.0).contains(&share));
        if let Some(unknown) = self.builtins.iter().find(|name| named(name).is_none()) {
            let known = suggestion(unknown, BUILTINS.iter().map(|builtin| builtin.name));
            return Some((
                "builtins",
                format!("`{unknown}` is none of the `builtins` that a driver approximates. {known}"),
            ));
        }
        let rules = [
            (
                "cotangent_range",
                self.cotangent_range.is_none_or(|[low, high]| 0.0 < low && low <= high && high.is_finite()),
                "two sizes above 0, the smaller first".into(),
            ),
            (
                "subgroup_sizes",
                self.subgroup_sizes.iter().all(|size| size.is_power_of_two() && (4..=128).contains(size)),
                "powers of two from 4 to 128".into(),
            ),
            ("rel_tol", below_one(self.rel_tol) && self.rel_tol != Some(0.0), "above 0 and below 1".into()),
            (
                "detection_limit",
                self.detection_limit.is_none_or(|limit| limit > 0.0 && limit.is_finite()),
                "above 0".into(),
            ),
            ("max_unchecked", below_one(self.max_unchecked), "a share: at least 0 and below 1".into()),
            (
                "weights",
                (1..=MAX_WEIGHTS).contains(&self.weights.saturating_add(given_weights)),
                format!("between 1 and {MAX_WEIGHTS} in all"),
            ),
        ];
        let (key, _, rule): (_, _, String) = rules.into_iter().find(|(_, holds, _)| !holds)?;
        Some((key, format!("`{key}` must be {rule}")))
    }

    pub fn validate(&self, given_weights: usize) -> Result<()> {
        self.flaw(given_weights).map_or(Ok(()), |(_, message)| Err(Error::case(message)))
    }
}
