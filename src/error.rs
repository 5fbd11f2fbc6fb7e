//! The one error type. An error means that nothing could be checked; it is never a verdict.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Why a check could not run. The message names the cause and the place.
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// Whether the message already points into a file.
    pub(crate) placed: bool,
}

/// The broad cause of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The case file, the builder's arguments or a tensor file is wrong.
    Case,
    /// A shader does not compile.
    Shader,
    /// A size is past a limit of the adapter or of gradprobe.
    Limit,
    /// There is no adapter, or none with the name or feature asked for.
    Adapter,
    /// A negative control failed, so no verdict on this device could be trusted.
    Control,
    /// A launch failed, memory ran out, or the device was lost.
    Device,
    /// The device did not finish in time.
    Timeout,
    /// The op under test panicked.
    Panic,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), placed: false }
    }

    pub(crate) fn case(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Case, message)
    }

    pub(crate) fn limit(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    pub(crate) fn device(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Device, message)
    }

    #[must_use]
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {self}"), ..self }
    }
}

// `?` in a test prints errors with `Debug`, where a quoted source snippet would be unreadable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {}", self.kind, self.message)
    }
}

/// Runs the user's code, turning a panic into an error that says which part of it panicked.
#[cfg_attr(not(any(feature = "burn", feature = "cubecl", feature = "cli")), expect(dead_code))]
pub(crate) fn catch_panic<T>(part: &str, run: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).map_err(|payload: Box<dyn Any + Send>| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Error::new(ErrorKind::Panic, format!("{part} panicked: {}", text.unwrap_or("no message").trim()))
    })
}
