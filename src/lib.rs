//! x
#![warn(missing_docs)]
#![forbid(unsafe_code)]

pub mod adapters;
mod case;
mod check;
mod classic;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod error;
mod gpu;
mod host;
mod probe;
mod render;
mod settings;
#[cfg(all(feature = "burn-wgpu", any(feature = "cli", feature = "harness")))]
mod suite;

pub use adapters::wgsl::{Pass, Shader, Wgsl};
pub use case::declaration::{Buffer, Input};
pub use case::expr::Expr;
pub use case::params::AWKWARD_SIZES;
pub use check::Check;
pub use check::agreement::{Agreement, Comparison, Evaluation};
pub use classic::backend::{
    Backend, assert_detects_wrong_gradient, gradcheck, gradcheck_corrupted, numerical_gradient, shape_sweep,
};
pub use classic::config::{Config, Precision, realized_step, realized_step_with};
pub use classic::report::{ComponentRecord, Report, SweepReport, compare};
pub use error::{Error, ErrorKind};
pub use host::dtype::Dtype;
pub use host::report::Outcome;
pub use host::verdict::{InvalidReason, Stage, UncheckedReason, Verdict};
pub use settings::{Accumulator, Plan};

/// The parts of a [`CheckReport`].
pub mod report {
    pub use crate::host::report::{
        Abstentions, AdapterReport, CaseReport, Cost, Fault, Finding, InputReport, SweepFailure, Unchecked,
    };
}
pub use host::report::{CheckReport, ParamValue, Params};
