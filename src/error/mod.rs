//! The one error type. An error means that nothing could be checked; it is never a verdict.
//!
//! It has a kind that programs can test, and a message for people. Where the cause lies in a user's file, it carries that
//! place, and shows the line.

pub(crate) mod activity;
pub(crate) mod place;

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use crate::host::format::printable;

/// Why a check could not run. The message names the cause and the place, and `source()` gives the
/// error of the file system, the parser or the driver that lies behind it.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// Where the message points, with the file, the line and the column of each place.
    places: Vec<(String, usize, usize)>,
    source: Option<Arc<Source>>,
}

/// A source is only ever read, so an [`Error`] may cross `catch_unwind`.
type Source = AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_ref().map(|source| &*source.0 as _)
    }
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

    /// The file, the line and the column of each place that the message points at, counted from 1.
    pub fn places(&self) -> impl Iterator<Item = (&str, usize, usize)> {
        self.places.iter().map(|(file, line, column)| (file.as_str(), *line, *column))
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), places: Vec::new(), source: None }
    }

    pub(crate) fn case(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Case, message)
    }

    pub(crate) fn shader(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Shader, message)
    }

    pub(crate) fn unreadable(path: &Path, cause: std::io::Error) -> Self {
        Self::case(printable(&format!("cannot read {}: {cause}", path.display()))).caused_by(cause)
    }

    pub(crate) fn limit(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    pub(crate) fn device(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Device, message)
    }

    #[must_use]
    pub(crate) fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(Box::new(source)))), ..self }
    }

    #[must_use]
    pub(crate) fn followed_by(self, next: &Self) -> Self {
        Self { message: format!("{self}\n{next}"), places: [&self.places[..], &next.places].concat(), ..self }
    }

    #[must_use]
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{}: {self}", printable(&place.to_string())), ..self }
    }
}

// `?` in a test prints errors with `Debug`, where a quoted source snippet would be unreadable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {}", self.kind, self.message)
    }
}

/// An error's message, followed by those of its sources.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |cause| cause.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Runs the user's code, turning a panic into an error that says which part of it panicked.
pub(crate) fn catch_panic<T>(part: &str, run: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).map_err(|payload: Box<dyn Any + Send>| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Error::new(ErrorKind::Panic, format!("{part} panicked: {}", text.unwrap_or("no message").trim()))
    })
}
