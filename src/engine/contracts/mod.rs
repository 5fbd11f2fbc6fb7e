//! What must hold of an op whatever it computes. None of it needs a slope.

mod backward;
mod disagreement;
mod forward;
mod stale;
mod variants;

pub(crate) use self::backward::backward;
pub(crate) use self::disagreement::{Charge, Disagreement};
pub(crate) use self::forward::forward;
pub(crate) use self::variants::variants;
