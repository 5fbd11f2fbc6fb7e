//! Shaders without a device: source to naga's IR, what it declares, and rewrites of it.
//!
//! Text of any language becomes one naga module, whose spans still point into the user's files. `rebuild` copies a module
//! and keeps those spans. Its clients change it on the way: `replicas` stacks many runs, `tangent` adds shadows, and
//! `sanitize` watches memory. Each is a function from a module to a module. Sizes reach them through `dials`, so that a
//! rewrite is compiled once.

pub(crate) mod adapt;
pub(crate) mod builtins;
pub(crate) mod constants;
pub(crate) mod dials;
pub(crate) mod edits;
pub(crate) mod fields;
pub(crate) mod files;
pub(crate) mod glsl;
mod glslc;
pub(crate) mod limits;
mod locate;
mod preprocess;
mod rebuild;
pub(crate) mod reflect;
pub(crate) mod replicas;
pub(crate) mod rolled;
pub(crate) mod sanitize;
pub(crate) mod sentinel;
pub(crate) mod settled;
pub(crate) mod source;
pub(crate) mod spirv;
pub(crate) mod subgroups;
pub(crate) mod tangent;
pub(crate) mod text;
pub(crate) mod textures;
mod tokens;
pub(crate) mod usage;

/// Why a shader cannot be rewritten. The check goes on without that rewrite.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unsupported {
    #[error("the shader uses textures, ray queries or cooperative matrices")]
    Feature,
    #[error("the entry point has an argument that is no builtin")]
    Argument,
    #[error("`{0}` is not an array in storage, or has a header before it")]
    NoArray(String),

    #[error("the shader uses a whole buffer as one value")]
    WholeBuffer,
    #[error("the shader computes in f64, and tangents are f32")]
    Doubles,
    #[error("the shader's {0} has no tangent")]
    Operation(&'static str),
    #[error("the shader has {0}")]
    Unwatchable(&'static str),
    #[error("naga refuses the rewritten shader: {0}")]
    Invalid(String),
}
