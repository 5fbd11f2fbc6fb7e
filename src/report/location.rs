//! Places in the user's own shader files.

use std::fmt;

use serde::Serialize;

use super::Finding;
use super::text::printable;

/// The most characters on either side of the column. A generated shader may be one enormous line.
const QUOTED_AROUND: usize = 80;

/// A place in a shader, as its author wrote it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Location {
    /// The file's path, as the case gives it.
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// The line itself, to quote.
    #[serde(skip)]
    pub(crate) text: String,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl Location {
    /// Three lines: the place, its text, and a mark under the column.
    pub(crate) fn quote(&self) -> [String; 3] {
        let line: Vec<char> = self.text.chars().collect();
        let (before, after) = line.split_at(self.column.saturating_sub(1).min(line.len()));
        let (start, end) = (before.len().saturating_sub(QUOTED_AROUND), after.len().min(QUOTED_AROUND));
        let shown = |part: &[char]| printable(&String::from_iter(part));
        let cut = |is_cut| if is_cut { "…" } else { "" };
        let before = format!("{}{}", cut(start > 0), shown(&before[start..]).trim_start());
        let (number, indent) = (self.line.to_string(), " ".repeat(before.chars().count()));
        [
            printable(&self.to_string()),
            format!("{number} | {before}{}{}", shown(&after[..end]), cut(end < after.len())),
            format!("{} | {indent}^", " ".repeat(number.len())),
        ]
    }
}

impl Finding {
    /// The lines that it is about, quoted.
    pub(crate) fn quotes(&self) -> impl Iterator<Item = [String; 3]> {
        self.location.iter().chain(&self.other_location).map(Location::quote)
    }
}
