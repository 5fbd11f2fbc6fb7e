//! What must hold of an op whatever it computes. None of it needs a slope.
//!
//! The op is run several times in ways that must not matter: on poison and on zeros, twice in a row, under sums and
//! multiples of cotangents, and in other layouts. A forward that changes is a finding at once. A gradient that changes
//! is only a [`RunDifference`], since one that is all cancellation differs from run to run by its whole size. It
//! becomes a finding if the probes later show that the forward could tell so large a gap.

mod backward;
mod cotangents;
mod forward;
mod run_difference;
mod stale;
mod variants;

pub(crate) use self::backward::{BackwardContracts, BackwardRuns};
pub(crate) use self::cotangents::{Cotangents, under_other_cotangents};
pub(crate) use self::forward::{ForwardRuns, extent, mutations};
pub(crate) use self::run_difference::{Disagreement, RunDifference};
pub(crate) use self::variants::{Variants, variants};
