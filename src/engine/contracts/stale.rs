//! Finds the buffer whose earlier contents reach a result.

use crate::engine::case::Case;
use crate::engine::op::Fill;
use crate::error::Result;
use crate::report::{Finding, Kind};

/// Beyond this many buffers, trying each would take longer than the check.
const MOST_TRIED: usize = 32;

/// Declaring a workspace zeroed would hide the fault, since its caller hands it over as the last launch left it.
pub(super) const STALE_ADVICE: &str = "Write them before they are read, or add the pass that clears them";

/// The finding for a `result` that differs between poisoned and zeroed memory, unless it is itself the
/// buffer that is left unwritten. `changes` says whether a fill changes it.
pub(super) fn other_cause(
    case: &Case,
    result: &str,
    mut changes: impl FnMut(Fill) -> Result<bool>,
) -> Result<Option<Finding>> {
    let signature = case.signature.clone();
    let mut blanks: Vec<(usize, &String)> = signature.blanks.iter().enumerate().collect();
    blanks.sort_by_key(|(_, name)| *name != result);
    if blanks.is_empty() || blanks.len() > MOST_TRIED {
        return Ok(None);
    }
    if changes(Fill::Zero)? {
        let message = format!("{result} changes from one run to the next");
        return Ok(Some(Finding::new(Kind::Nondeterministic, message).in_buffer(result)));
    }
    for (blank, name) in blanks {
        if changes(Fill::Only(blank))? {
            let message = format!("{result} depends on elements of {name} that no pass has written");
            let finding = Finding::new(Kind::Unwritten, message).advising(STALE_ADVICE).in_buffer(name);
            return Ok((name != result).then_some(finding));
        }
    }
    let message = format!("{result} differed in one run, which no buffer's earlier contents explain");
    Ok(Some(Finding::new(Kind::Nondeterministic, message).in_buffer(result)))
}
