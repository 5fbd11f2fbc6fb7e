//! The parts of a [`CheckReport`].
//!
//! A report is data: cases, their inputs and their findings. Each format renders a case by itself into a piece, and
//! then joins pieces. The command relies on that: its worker process renders each case as it finishes, and the
//! pieces outlive the worker.

mod data;
mod failure;
mod finding;
mod html;
#[cfg(feature = "cli")]
pub(crate) mod junit;
mod location;
#[cfg(feature = "cli")]
pub(crate) mod rendered;
#[cfg(feature = "cli")]
pub(crate) mod sarif;
#[cfg(test)]
mod tests;
pub(crate) mod text;
pub use self::data::{
    Abstentions, AdapterReport, CaseReport, CheckReport, Cost, Decisions, Fault, InputReport, Outcome, SweepFailure,
    Unchecked,
};
pub(crate) use self::data::{Picture, Shade};
pub(crate) use self::failure::{Failure, Slope};
pub(crate) use self::finding::{Circumstance, Kind};
pub use self::finding::{Finding, Fix, PassName};
pub use self::location::Location;
