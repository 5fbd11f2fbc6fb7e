//! Slopes by tangents, which are exact but need the op's shaders.
//!
//! Backward runs under a few weights, and again with a rounding shadow, which gives each component its own error
//! (`gradients`). A probe moves one element or a run of them, and `compare` puts the forward's slope beside what the
//! gradient predicts for it. `bounds` says how far each may be off, for lone probes and groups, at the drawn point and at
//! every other. In a module, one group spans all parameters (`joint`).
//!
//! Only what disagrees costs more. `search` splits a group down to single components, and `suspects` tries those again
//! at nearby points. Tangents can be wrong with confidence, so `validate` holds them against plain differences, and an
//! input for which they fail is left to the differences.

mod bounds;
mod compare;
mod drawn;
mod gradients;
mod joint;
mod lanes;
mod planning;
mod runs;
mod search;
mod shaken;
mod special;
mod suspects;
mod validate;
mod weights;

pub(crate) use self::drawn::{Refusal, Surveyed, are_contested};
pub(crate) use self::gradients::Gradients;
pub(crate) use self::runs::Tangents;
pub(crate) use self::special::{Begun, begin_all};
