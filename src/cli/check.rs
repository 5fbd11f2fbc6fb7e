//! `gradprobe check`: turns paths into tasks.

use std::path::PathBuf;

use super::arguments::{Cases, Run};
use super::init;
use super::runner::Task;
use crate::check::Check;
use crate::error::place::suggestion;
use crate::error::{Error, Result};
use crate::gpu::adapter::choose;
use crate::spec::discover::case_files;
use crate::spec::wgsl::Wgsl;

/// Each case with `--param` applied, or why it cannot be read.
pub(super) fn load(cases: &Cases) -> Result<Vec<(PathBuf, Result<Check<Wgsl>>)>> {
    load_for(cases, None)
}

/// A shader stands for the cases that `init` would write, which are tried on `adapter`.
fn load_for(cases: &Cases, adapter: Option<&str>) -> Result<Vec<(PathBuf, Result<Check<Wgsl>>)>> {
    let paths = cases.paths.iter().map(|path| case_files(path)).collect::<Result<Vec<_>>>()?.concat();
    let (shaders, files): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| init::is_shader(path));
    let mut checks: Vec<_> = files.into_iter().map(|path| (path.clone(), Check::case_file(path))).collect();
    if !shaders.is_empty() {
        let drafts = init::drafts(&shaders, adapter)?.into_iter();
        checks.extend(drafts.map(|(shader, draft)| (shader, draft.and_then(|draft| draft.check()))));
    }
    let all_loaded = checks.iter().all(|(_, check)| check.is_ok());
    for (name, value) in &cases.params {
        let mut tables: Vec<_> =
            checks.iter_mut().filter_map(|(_, check)| Some(&mut check.as_mut().ok()?.spec.params)).collect();
        if all_loaded && !tables.iter().any(|table| table.0.contains_key(name)) {
            let known = suggestion(name, tables.iter().flat_map(|table| table.0.keys().map(String::as_str)));
            return Err(Error::case(format!("--param {name}: no case has a param of that name. {known}")));
        }
        tables
            .iter_mut()
            .filter(|table| table.0.contains_key(name))
            .for_each(|table| table.set(name, vec![value.as_str().into()]));
    }
    Ok(checks)
}

pub(super) fn tasks(cases: &Cases, run: &Run) -> Result<Vec<Task>> {
    let checks = load_for(cases, run.device.adapter.as_deref())?;
    if checks.iter().all(|(_, check)| check.is_ok()) {
        choose(run.device.adapter.as_deref())?;
    }
    let task = |(path, check): (PathBuf, Result<Check<Wgsl>>)| {
        let run = run.clone();
        Task::new(path.display().to_string(), move || {
            let mut check = check?;
            run.apply(&mut check.spec.settings);
            Ok(check)
        })
    };
    Ok(checks.into_iter().map(task).collect())
}
