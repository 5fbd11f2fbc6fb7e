//! Looks for the cause of a fault in a shader's backward, and for an edit that mends it.
//!
//! First a sample of components gets its true slopes (`truth`). Then edits of backward are tried, hundreds to a
//! compilation, the likeliest slips first (`trials`). One that gives the true slopes is only a lead: it becomes a fix
//! when the caller has checked the edited file in full. If no small edit does, expressions of the forward are held
//! constant one by one, to see whether backward is the slope of such a forward (`paths`).
//!
//! Each finding says only what was measured. When nothing else is, it names the store that writes the wrong gradient.

mod bench;
mod clues;
mod findings;
mod paths;
mod search;
mod sources;
mod suspects;
mod trials;
mod truth;

use std::time::Instant;

use self::search::Search;
use super::program::Program;
use crate::error::{Result, catch_panic};
use crate::host::params::Params;
use crate::report::{CaseReport, Failure, Finding, Fix};
use crate::spec::Spec;
use crate::spec::wgsl::Wgsl;

/// A case at a point at which it is a fault.
#[derive(Clone, Copy)]
pub(crate) struct Faulty<'a> {
    pub wgsl: &'a Wgsl,
    pub spec: &'a Spec,
    pub report: &'a CaseReport,
    /// An input and where the check found it wrong, to search there. `None` for the drawn point.
    pub failure: Option<(usize, &'a Failure)>,
    /// Nothing starts after this.
    pub deadline: Instant,
}

impl Faulty<'_> {
    fn params(&self) -> &Params {
        &self.report.params
    }

    fn is_late(&self) -> bool {
        Instant::now() >= self.deadline
    }
}

/// What whole checks of a case with a fix have found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Checked {
    Fault,
    /// The fault is gone where it was, but another seed or size is not ok.
    MendedHere,
    Ok,
}

/// The likeliest first.
pub(crate) fn causes(case: Faulty, check: &mut dyn FnMut(&Fix) -> Checked) -> Result<Vec<Finding>> {
    let program = Program::new(case.wgsl, case.spec, case.params())?;
    let mut search = Search::new(case, &program, check);
    // What was found before a failure still holds.
    if let Err(error) = catch_panic("the search for a cause", || search.run()).flatten() {
        tracing::debug!(%error, "the search for a cause ended early");
    }
    Ok(search.findings())
}
