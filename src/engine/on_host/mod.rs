//! Probing on the host, for tensors that our shaders cannot reach.

mod executor;
mod subject;

#[cfg(feature = "burn")]
pub(crate) use self::executor::HostBuffer;
pub(crate) use self::executor::HostExecutor;
pub(crate) use self::subject::ViaHost;
