//! Writes report files whole or not at all.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::arguments::Run;
use crate::error::{Error, Result};
use crate::report::CheckReport;
use crate::report::junit::to_junit;

type Render = fn(&CheckReport) -> String;

pub(super) struct ReportFiles(Vec<(PathBuf, Render)>);

fn unwritable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::case(format!("cannot write {}: {cause}", path.display()))
}

/// A device or a pipe, such as `/dev/stdout`, cannot be replaced by a rename.
fn is_stream(path: &Path) -> bool {
    path.exists() && !path.is_file()
}

fn temporary_beside(path: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    // `File::create_new` gives the usual permissions, where tempfile's own are private.
    tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))
}

impl ReportFiles {
    /// Fails now, rather than after the run, if a report could not be written.
    pub fn new(run: &Run) -> Result<Self> {
        let formats: [(_, Render); 3] =
            [(&run.json, |report| report.to_json() + "\n"), (&run.html, CheckReport::to_html), (&run.junit, to_junit)];
        let mut files: Vec<(PathBuf, Render)> = Vec::new();
        for (path, render) in formats {
            let Some(path) = path else { continue };
            let is_source = path.extension().is_some_and(|extension| {
                ["toml", "wgsl", "npy", "safetensors"].iter().any(|source| extension == *source)
            });
            let target = if path.is_file() {
                path.canonicalize().map_err(|error| unwritable(path, error))?
            } else {
                path.clone()
            };
            if is_source || path.is_dir() || files.iter().any(|(other, _)| *other == target) {
                return Err(unwritable(
                    path,
                    "a report needs a file of its own, not a folder, a case's file or another report",
                ));
            } else if !is_stream(path) {
                temporary_beside(&target).map_err(|error| unwritable(path, error))?;
            }
            files.push((target, render));
        }
        Ok(Self(files))
    }

    pub fn write(&self, report: &CheckReport, is_final: bool) -> Result<()> {
        let write = |path: &Path, text: String| {
            if is_stream(path) {
                return if is_final { std::fs::write(path, text) } else { Ok(()) };
            }
            let mut temporary = temporary_beside(path)?;
            temporary.write_all(text.as_bytes())?;
            temporary.as_file().sync_all()?;
            temporary.persist(path).map(drop).map_err(|error| error.error)
        };
        self.0
            .iter()
            .try_for_each(|(path, render)| write(path, render(report)).map_err(|error| unwritable(path, error)))
    }
}
