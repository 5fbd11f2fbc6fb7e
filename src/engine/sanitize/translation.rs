//! The instruments of GLSL, HLSL and SPIR-V are in naga's reading of it. They give a fault only if that reading gives what
//! the driver's does.

use super::reads::{ZERO, are_alike};
use crate::engine::instrumented::{Mode, Sources, StandIn};
use crate::engine::sanitize::Reruns;
use crate::error::Result;
use crate::report::{Finding, Kind, Outcome};

/// The findings, with their faults as doubts if the instrumented passes are not the kernel that runs.
pub(super) fn validated(reruns: &Reruns, findings: Vec<Finding>) -> Result<Vec<Finding>> {
    // What a driver leaves in an unset variable, no instrumented run can match.
    let is_unset = |finding: &Finding| finding.is(Kind::Uninitialized);
    if !reruns.program.is_translated() || findings.iter().all(Finding::is_note) || findings.iter().any(is_unset) {
        return Ok(findings);
    }
    let native = reruns.run(Mode::Native)?;
    let is_like = |mode| are_alike(&reruns.case.signature, &native, &reruns.run(mode)?);
    // A stray read gives zero on some devices, and the last element on others. And a kernel that does not even agree
    // with itself is as the findings say.
    if is_like(ZERO)?
        || is_like(Mode::StandIn { sources: Sources::ALL, value: StandIn::Likely })?
        || !is_like(Mode::Native)?
    {
        return Ok(findings);
    }
    let doubt = |finding: Finding| match finding.is_note() {
        true => finding,
        false => Finding {
            effect: Outcome::Inconclusive,
            ..finding.advising("This was seen in naga's reading of the shader, whose results are not the driver's")
        },
    };
    Ok(findings.into_iter().map(doubt).collect())
}
