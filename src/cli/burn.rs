//! `gradprobe burn`: turns the suite's cases into tasks.

use super::arguments::Run;
use crate::error::Result;

#[cfg(feature = "burn-wgpu")]
pub(super) fn run(filter: &str, exact: bool, list: bool, run: &Run) -> Result<i32> {
    use super::runner::{self, Task};

    let cases = crate::suite::matching(filter, exact);
    if list {
        super::say(cases?.iter().map(|case| format!("{}\n", case.name)).collect::<String>());
        return Ok(super::status::OK);
    }
    let task = |case: crate::suite::SuiteCase| {
        let run = run.clone();
        Task::of_work(case.name.clone(), move |progress| case.run(|settings| run.apply(settings), progress))
    };
    Ok(runner::run(run, &[], || {
        let cases = cases?;
        // A missing adapter is one error, not one for each case.
        crate::gpu::adapter::choose(run.device.adapter.as_deref())?;
        Ok(cases.into_iter().map(task).collect())
    }))
}

#[cfg(not(feature = "burn-wgpu"))]
pub(super) fn run(_: &str, _: bool, _: bool, run: &Run) -> Result<i32> {
    let message = "this gradprobe was built without burn. Install it again with `--features cli,burn-wgpu`";
    Ok(super::runner::run(run, &[], || Err(crate::error::Error::case(message))))
}
