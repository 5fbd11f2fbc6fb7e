//! The reports of one run. None takes the place of something else, and none depends on another.

use std::path::{Path, PathBuf};

use super::arguments::Run;
use super::destination::{Destination, is_same_file};
use crate::error::Error;
use crate::report::CheckReport;
use crate::report::junit::to_junit;
use crate::report::sarif::to_sarif;

/// In `--json *.toml` the name was left out, and the run does not read the case that takes its place.
const SOURCE_EXTENSIONS: [&str; 7] = ["toml", "wgsl", "glsl", "comp", "spv", "npy", "safetensors"];

type Render = fn(&CheckReport) -> String;

struct Report {
    /// As the user wrote it.
    path: PathBuf,
    destination: Destination,
    render: Render,
}

pub(super) struct ReportFiles(Vec<Report>);

fn unwritable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::case(format!("cannot write {}: {cause}", path.display()))
}

fn shared(path: &Path, other_use: &str) -> Error {
    unwritable(path, format!("a report needs a file of its own, and {other_use}"))
}

fn destination(path: &Path, sources: &[PathBuf]) -> Result<Destination, Error> {
    let extension = path.extension().unwrap_or_default();
    if let Some(source) = sources.iter().find(|source| *source == path || is_same_file(source, path)) {
        Err(shared(path, &format!("the run reads this one as {}", source.display())))
    } else if SOURCE_EXTENSIONS.iter().any(|source| extension.eq_ignore_ascii_case(source)) {
        Err(shared(path, "this is named like a case, a shader or a tensor"))
    } else {
        Destination::of(path).map_err(|error| unwritable(path, error))
    }
}

impl ReportFiles {
    /// The reports that can be written, and why the others cannot. `sources` are the files that the run reads.
    pub fn new(run: &Run, sources: &[PathBuf]) -> (Self, Vec<Error>) {
        let formats: [(_, Render); 4] = [
            (&run.json, |report| report.to_json() + "\n"),
            (&run.html, CheckReport::to_html),
            (&run.junit, to_junit),
            (&run.sarif, to_sarif),
        ];
        let (mut reports, mut errors) = (Vec::<Report>::new(), Vec::new());
        for (path, render) in formats {
            let Some(path) = path.clone() else { continue };
            match destination(&path, sources) {
                Ok(destination) if reports.iter().any(|other| other.destination.is_same(&destination)) => {
                    errors.push(shared(&path, "another report goes to this one"));
                }
                Ok(destination) => reports.push(Report { path, destination, render }),
                Err(error) => errors.push(error),
            }
        }
        // A pipe may wait for its reader, which the files must not.
        reports.sort_by_key(|report| !report.destination.is_file());
        (Self(reports), errors)
    }

    pub fn takes_stdout(&self) -> bool {
        self.0.iter().any(|report| report.destination == Destination::Stdout)
    }

    /// Brings the files up to date, in case the process is killed. What fails now is tried again at the end.
    pub fn save(&self, report: &CheckReport) {
        for Report { destination, render, .. } in self.0.iter().filter(|report| report.destination.is_file()) {
            let _ = destination.write(&render(report));
        }
    }

    /// Writes every report that it can, and says why not the others.
    pub fn finish(self, report: &CheckReport) -> Vec<Error> {
        let write = |Report { path, destination, render }| {
            destination.write(&render(report)).err().map(|error| unwritable(&path, error))
        };
        self.0.into_iter().filter_map(write).collect()
    }
}
