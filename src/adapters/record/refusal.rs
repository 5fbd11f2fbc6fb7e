//! Why an op is checked from outside.

use crate::error::Error;
use crate::host::dtype::Dtype;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("its device is not one from `gradprobe::adapters::runtime::device` or `recording`")]
    PlainDevice,
    #[cfg(feature = "cubecl")]
    #[error("{0} does not launch WGSL")]
    OtherRuntime(&'static str),
    #[cfg(feature = "cubecl")]
    #[error("its device was in use before gradprobe could set it up; get the device from gradprobe first")]
    DeviceInUse,
    #[error("a buffer of it belongs to another device")]
    ForeignBuffer,
    #[error("the kernel `{entry}` cannot be read: {why}")]
    Unreadable { entry: String, why: String },
    #[error("it reads a value that depends on its inputs back to the host")]
    ReadsBack,
    #[error("the number of workgroups of `{0}` depends on its inputs")]
    GridFromInputs(String),
    #[error("its launches differ from one call to the next")]
    Varies,
    #[error("its {0} launches nothing")]
    Idle(&'static str),
    #[cfg(feature = "burn-wgpu")]
    #[error("backward gives `{0}` no gradient of its shape")]
    NoGradient(String),
    #[error("`{0}` does not lie at a whole word")]
    Unaligned(String),
    #[error("`{buffer}` holds {declared}, but the kernel `{entry}` takes it as {taken}")]
    WrongType { buffer: String, declared: Dtype, entry: String, taken: Dtype },
    #[error("a replay does not give what the op gives: {0}")]
    Differs(String),

    #[error(transparent)]
    Failed(#[from] Error),
}
