//! Text files, and errors that point into them.

use std::fmt::Display;
use std::io::{Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::SimpleFile;
use codespan_reporting::term;

use super::{Error, ErrorKind, Result};
use crate::host::format::printable;
use crate::host::limits;

/// How the few lines begin that stand for a file in a checkout without Git LFS.
const LFS_POINTER: &[u8] = b"version https://git-lfs";

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

/// Opens a regular file of at most `limit` bytes. A pipe or a device might never end.
pub(crate) fn open_limited(path: &Path, limit: u64) -> Result<std::fs::File> {
    let unreadable = |error| Error::unreadable(path, error);
    let metadata = std::fs::metadata(path).map_err(|error| match path.read_link() {
        Ok(target) => {
            unreadable(std::io::Error::new(error.kind(), format!("it links to {}: {error}", target.display())))
        }
        Err(_) => unreadable(error),
    })?;
    if metadata.is_dir() {
        // Why a folder cannot be listed says more than that it is one.
        std::fs::read_dir(path).map_err(unreadable)?;
    }
    if !metadata.is_file() {
        return Err(Error::case(format!("cannot read {}: it is not a regular file", path.display())));
    }
    if metadata.len() > limit {
        return Err(Error::limit(format!("{} has {} bytes; the limit is {limit}", path.display(), metadata.len())));
    }
    let (mut file, mut start) = (std::fs::File::open(path).map_err(unreadable)?, [0; LFS_POINTER.len()]);
    if file.read_exact(&mut start).is_ok() && start == LFS_POINTER {
        let advice = "Run `git lfs pull`, or have CI check out with LFS";
        return Err(Error::case(format!("{} is a Git LFS pointer, not the file itself. {advice}", path.display())));
    }
    file.rewind().map_err(unreadable)?;
    Ok(file)
}

impl Source {
    pub fn new(name: impl Display, text: &str) -> Self {
        Self { name: name.to_string(), text: text.trim_start_matches('\u{feff}').into() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        let read = open_limited(path, limits::TEXT_FILE_BYTES)?.read_to_string(&mut text);
        read.map_err(|error| {
            Error::case(format!("cannot read {}: {error}. Save it as UTF-8", path.display())).caused_by(error)
        })?;
        Ok(Self::new(path.display(), &text))
    }
}

/// Where something was written. What a Rust builder gave has no place.
#[derive(Debug, Clone, Default)]
pub(crate) struct Place(Option<(Arc<Source>, Range<usize>)>);

impl Place {
    pub fn new(source: &Arc<Source>, span: Range<usize>) -> Self {
        Self(Some((source.clone(), span)))
    }

    pub fn error(&self, message: impl Display) -> Error {
        self.locate(Error::new(ErrorKind::Case, message))
    }

    /// The file's name, the line and the column counted from 1, and the text of that line.
    pub fn position(&self) -> Option<(&str, usize, usize, &str)> {
        let (source, span) = self.0.as_ref()?;
        let (before, after) = source.text.split_at(source.text.floor_char_boundary(span.start));
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let text = &source.text[line_start..before.len() + after.find('\n').unwrap_or(after.len())];
        Some((
            &source.name,
            before.matches('\n').count() + 1,
            before[line_start..].chars().count() + 1,
            text.trim_end(),
        ))
    }

    /// Adds the file, the line and a snippet to an error that has none yet.
    pub fn locate(&self, error: Error) -> Error {
        let Some((source, span)) = self.0.as_ref().filter(|_| error.places.is_empty()) else { return error };
        let mut error = Self::with_snippet(source, span, error);
        error.places.extend(self.position().map(|(file, line, column, _)| (file.into(), line, column)));
        error
    }

    fn with_snippet(source: &Source, span: &Range<usize>, error: Error) -> Error {
        let text = source.text.as_str();
        let start = text.floor_char_boundary(span.start);
        let line = text[..start].matches('\n').count() + 1;
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);
        // A generated file may be one enormous line.
        if line_end - line_start > 400 {
            return error.within(format!("{}:{line}", source.name));
        }
        let label = Label::primary((), start..text.ceil_char_boundary(span.end.clamp(start, line_end)));
        let diagnostic = Diagnostic::error().with_message(&error).with_label(label);
        let config = term::Config { chars: term::Chars::ascii(), ..term::Config::default() };
        match term::emit_into_string(&config, &SimpleFile::new(printable(&source.name), text), &diagnostic) {
            Ok(rendered) => Error { message: rendered.trim_start_matches("error: ").trim_end().into(), ..error },
            Err(_) => error.within(&source.name),
        }
    }
}

/// A sentence that offers the known name nearest to a wrong one, or else lists them.
pub(crate) fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let likeness = |name: &&str| strsim::jaro_winkler(wrong, name);
    match known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(&nearest) > 0.7 => format!("Did you mean `{nearest}`?"),
        Some(_) => format!("There are: `{}`.", known[..known.len().min(20)].join("`, `")),
        None => "There are none.".into(),
    }
}
