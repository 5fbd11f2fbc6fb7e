//! The interface of the `gradcheck` crate, with its verdicts: a fixed step and fixed tolerances.
//! Its types are exhaustive and frozen. It shares only the rule and the realized step with [`Check`](crate::Check).

pub(crate) mod backend;
#[cfg(feature = "burn")]
mod burn;
pub(crate) mod config;
pub(crate) mod report;
