//! Findings, and the table of their kinds.

use serde::Serialize;

use super::{Location, Outcome};
use crate::host::diagnosis::Hint;

const SURROGATE: &str =
    "For a straight-through estimator, give the smooth function that backward differentiates as the surrogate forward";

macro_rules! kinds {
    ($($(#[$attribute:meta])* $kind:ident: $name:literal, $effect:ident $(, $advice:expr)?;)*) => {
        /// Kinds share a name where they differ only in their advice.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Kind {
            /// What explains a mismatch.
            Hint(Hint),
            $($(#[$attribute])* $kind,)*
        }

        impl Kind {
            pub const NAMES: &[&str] = &[$($name),*];

            /// Its name in reports, the outcome that it forces, and advice that holds wherever it is found.
            fn traits(self) -> (&'static str, Outcome, Option<&'static str>) {
                match self {
                    Self::Hint(hint) => (hint.name(), Outcome::Ok, None),
                    $(Self::$kind => ($name, Outcome::$effect, None $(.or(Some($advice)))?),)*
                }
            }
        }
    };
}

kinds! {
    Mismatch: "mismatch", Fault;
    Unwritten: "unwritten", Fault;
    NonFinite: "non_finite", Fault, "Look for 0/0, or 0·∞ from a branch that is not taken";
    InputMutated: "input_mutated", Fault, "If that is meant, declare it `in_place`";
    NotLinear: "not_linear", Fault, "Backward must be linear in its cotangent: multiply every term by it exactly once";
    Nondeterministic: "nondeterministic", Fault,
        "Look for a missing barrier, a sum into shared elements that is not atomic, or memory that is never written";
    MissingGradient: "missing_gradient", Fault, "If it has no effect, declare `expect = \"zero\"`";
    WrongShape: "wrong_shape", Fault, "Sum the gradient over the axes that the forward broadcasts";
    Layout: "layout", Fault, "Index by the tensor's strides, or make it contiguous first";
    UsedTwice: "graph", Fault, "Backward must add to a gradient, and must not change a tensor that another node holds";
    PartlyTracked: "graph", Fault, "Backward must keep its place among the inputs when some need no gradient";
    Checkpointed: "graph", Fault, "What is recomputed from a checkpoint must be what the forward gave";
    OutOfBounds: "out_of_bounds", Fault;
    Race: "race", Fault;
    Uninitialized: "uninitialized", Fault;
    Aliased: "aliased", Fault, "Read each element before the one that lies over it is written, or give them two buffers";
    SpecialValue: "special_value", Fault;
    Ties: "ties", Fault;
    Overwrites: "overwrites", Fault, "Add to it, or drop `accumulates`";
    DivergentBarrier: "divergent_barrier", Fault;
    LostUpdate: "lost_update", Fault;
    Undefined: "undefined", Fault;
    SubgroupSize: "subgroup_size", Fault;
    WrongAtPoint: "special_value", Fault, "Give that value its own branch, or move it into a neighbouring one";
    ExpectedFaultGone: "expected_fault_gone", Fault, "Remove the expectation";

    Unobservable: "unobservable", Inconclusive;
    ForwardNonFinite: "forward_non_finite", Inconclusive;
    ForwardDiffers: "forward_differs", Inconclusive, "Make the op ignore tracking and keep no state";
    SpecialPoint: "special_point", Inconclusive;
    BeyondCase: "beyond_case", Inconclusive, "If no caller goes there, say `beyond = false` under [check]";
    LocallyConstant: "locally_constant", Inconclusive, SURROGATE;
    NonSmooth: "non_smooth", Inconclusive, "Choose an `init` that keeps clear of those";
    Unstable: "unstable", Inconclusive, "Choose an `init` with larger values";
    Ripple: "unstable", Inconclusive,
        "If backward is meant to follow the trend, give that as the surrogate forward. Otherwise choose a narrower `init`";
    CoarseLimit: "coarse_limit", Inconclusive;
    Unconfirmed: "unconfirmed", Inconclusive;
    Incomplete: "incomplete", Inconclusive, "Nothing is claimed for it";
    UnusedParam: "unused_param", Inconclusive;
    Guessed: "guessed", Inconclusive, "Put those right in the case file, and remove them from its `guesses`";
    LoopCap: "loop_cap", Inconclusive, "If the loop does end, check a smaller size, or use another adapter";
    CoarseArithmetic: "coarse_arithmetic", Inconclusive;
    ApproximateBuiltin: "approximate_builtin", Ok;
    Budget: "budget", Inconclusive, "Raise it";
    Panic: "panic", Inconclusive;
    NoBackward: "no_backward", Inconclusive;
    #[cfg_attr(not(all(feature = "burn-wgpu", any(feature = "cli", feature = "harness"))), expect(dead_code))]
    NoF16: "no_f16", Inconclusive;

    TinyComponents: "tiny_components", Inconclusive, "Choose an `init` that keeps to such values, to see them judged";
    Defaulted: "defaulted", Inconclusive, "Give it a param, even if that is zero";
    Cause: "cause", Ok;
    NotRecorded: "not_recorded", Ok;
    OneSided: "one_sided", Ok;
    IgnoresCotangent: "ignores_cotangent", Ok, "If the output is a final loss, say `cotangent = 1` on it in place of `grad`";
    NoTangents: "no_tangents", Ok;
    Unreached: "unreached", Ok, "The verdict says nothing of such code: choose sizes or an `init` that lead there";
    Unwatched: "unwatched", Ok;
    Reordered: "reordered", Ok;
    Unbatched: "unbatched", Ok;
    LayoutUnreachable: "layout_unreachable", Ok;
    LargeAbstentions: "large_abstentions", Ok;
    RelaxedLimit: "relaxed_limit", Ok;
    HostExecutor: "host_executor", Ok;
    Shader: "shader", Ok;
    Constant: "constant", Ok;
    ExpectedZero: "expected_zero", Ok;
    ExpectedFault: "expected_fault", Ok;
    ExpectedDoubt: "expected_doubt", Ok;
}

impl Kind {
    /// Whether it is found by holding one run of the op against another.
    pub fn compares_runs(self) -> bool {
        use Kind::{
            Checkpointed, Layout, Nondeterministic, NotLinear, PartlyTracked, SubgroupSize, Unwritten, UsedTwice,
        };
        matches!(
            self,
            SubgroupSize | Unwritten | NotLinear | Nondeterministic | Layout | UsedTwice | PartlyTracked | Checkpointed
        )
    }
}

/// What it took to show a finding, beyond the drawn values as they were given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Circumstance {
    Transposed,
    Sliced,
    Broadcast,
    StridedCotangent,
    Zeros,
    /// Any other special values.
    Unlikely,
}

/// Something worth saying about a case.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// One of an open set, such as `unwritten` or `scaled`.
    pub kind: &'static str,
    /// The outcome that it forces. A mere note has [`Outcome::Ok`].
    pub effect: Outcome,
    /// The input it is about, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The buffer it is about, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffer: Option<String>,
    /// What was seen, and what to do.
    pub message: String,
    /// The line of a shader that it is about, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// For a race, the other access. For a cause, the forward's line whose slope backward leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_location: Option<Location>,
    /// For a cause, an edit with which the case has passed a whole check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<Fix>,
    /// The pass that it is about, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass: Option<PassName>,
    #[serde(skip)]
    pub(crate) of: Kind,
    #[serde(skip)]
    pub(crate) circumstance: Option<Circumstance>,
}

/// One line of a shader, as it should read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fix {
    /// The file's path, as the case gives it.
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// The whole new text of that line.
    pub replacement: String,
}

/// One pass of a case, or one launch of a recording.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PassName {
    /// `forward` or `backward`.
    pub side: &'static str,
    /// Its place among the passes of that side, counted from 0.
    pub index: usize,
    /// Its entry point.
    pub name: String,
}

impl PassName {
    pub(crate) const FORWARD: &str = "forward";

    pub(crate) fn is_forward(&self) -> bool {
        self.side == Self::FORWARD
    }
}

impl Finding {
    /// The kind's own advice follows what was `seen`.
    pub(crate) fn new(of: Kind, seen: impl Into<String>) -> Self {
        let (kind, effect, advice) = of.traits();
        let finding = Self {
            of,
            kind,
            effect,
            input: None,
            buffer: None,
            message: seen.into(),
            location: None,
            other_location: None,
            fix: None,
            pass: None,
            circumstance: None,
        };
        advice.into_iter().fold(finding, Self::advising)
    }

    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.of == kind
    }

    pub(crate) fn is_about(&self, input: &str) -> bool {
        self.input.as_deref() == Some(input)
    }

    pub(crate) fn is_note(&self) -> bool {
        self.effect == Outcome::Ok
    }

    /// Adds advice that depends on the case.
    #[must_use]
    pub(crate) fn advising(self, advice: &str) -> Self {
        Self { message: format!("{}. {advice}", self.message), ..self }
    }

    #[must_use]
    pub(crate) fn noted(self) -> Self {
        Self { effect: Outcome::Ok, ..self }
    }

    #[must_use]
    pub(crate) fn about(self, input: &str) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    #[must_use]
    pub(crate) fn at(self, location: Option<Location>) -> Self {
        Self { location, ..self }
    }

    #[must_use]
    pub(crate) fn in_buffer(self, buffer: &str) -> Self {
        Self { buffer: Some(buffer.into()), ..self }
    }
}
