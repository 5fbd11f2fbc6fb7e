//! Case files and the burn suite as ordinary tests, for `cargo test` and `cargo nextest`.

use std::path::Path;

use libtest_mimic::{Arguments, Failed, Trial};

use crate::check::Check;
use crate::error::Result;
use crate::report::{CheckReport, Outcome};
use crate::spec::discover::case_files;

/// A list of checks that runs as a test binary: one test for each, so that a runner can filter them,
/// spread them over machines, and end one that hangs.
///
/// In a test target with `harness = false`:
///
/// ```no_run
/// gradprobe::Harness::new().case_files("kernels").run()
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Harness {
    trials: Vec<Trial>,
}

fn trial(name: String, run: impl FnOnce() -> Result<CheckReport> + Send + 'static) -> Trial {
    Trial::test(name, || match run()? {
        report if report.outcome() == Outcome::Ok => Ok(()),
        report => Err(Failed::from(report)),
    })
}

impl Harness {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a case file, or those under a folder, each named by its path. A folder without any is a failing test.
    pub fn case_files(mut self, path: impl AsRef<Path>) -> Self {
        let name = |path: &Path| path.display().to_string();
        match case_files(path.as_ref()) {
            Ok(files) => {
                self.trials.extend(files.into_iter().map(|file| trial(name(&file), || Check::case_file(file)?.run())))
            }
            Err(error) => self.trials.push(trial(name(path.as_ref()), || Err(error))),
        }
        self
    }

    /// Adds every case of the burn suite, named `burn/op/variant`.
    #[cfg(feature = "burn-wgpu")]
    pub fn burn_suite(mut self) -> Self {
        let trial = |case: crate::suite::SuiteCase| {
            trial(format!("burn/{}", case.name), || case.run(&crate::adapters::burn::device()?, |_| {}))
        };
        self.trials.extend(crate::suite::cases().into_iter().map(trial));
        self
    }

    /// Keeps only the tests so far whose names are `wanted`.
    pub fn retain(mut self, mut wanted: impl FnMut(&str) -> bool) -> Self {
        self.trials.retain(|trial| wanted(trial.name()));
        self
    }

    /// Runs the tests that the command line selects, and exits.
    pub fn run(self) -> ! {
        libtest_mimic::run(&Arguments::from_args(), self.trials).exit()
    }
}
