//! The engine: what to perturb next, and what the answers mean. It sees ops and devices only through traits.

pub(crate) mod case;
mod confirm;
mod contracts;
pub(crate) mod control;
pub(crate) mod executor;
mod group_design;
mod group_judge;
mod groups;
pub(crate) mod host_executor;
mod input;
mod judge;
mod lane_finder;
mod ledger;
mod lone;
mod nudge;
pub(crate) mod oracle;
mod prober;
mod search;
pub(crate) mod special;
pub(crate) mod subject;
mod summary;
mod survey;
mod variants;
pub(crate) mod via_host;
