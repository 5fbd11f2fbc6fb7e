//! Finds the case files that a path stands for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, Result};

/// TOML files that projects keep beside their kernels.
const NOT_CASES: [&str; 9] = [
    "Cargo.toml",
    "rustfmt.toml",
    "clippy.toml",
    "rust-toolchain.toml",
    "deny.toml",
    "pyproject.toml",
    "wesl.toml",
    "Trunk.toml",
    "target",
];

/// A file stands for itself, and a folder for the `.toml` files under it, in the order of their names.
pub(crate) fn case_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_wanted = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !(name.starts_with('.') || NOT_CASES.contains(&&*name))
    };
    let is_toml = |path: &Path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let (mut files, mut folders) = (Vec::new(), HashSet::new());
    // Links may lead to one folder in any number of ways.
    let mut is_new = |entry: &DirEntry| !entry.file_type().is_dir() || folders.insert(entry.path().canonicalize().ok());
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| (entry.depth() == 0 || is_wanted(entry.path())) && is_new(entry)) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_toml(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) if error.loop_ancestor().is_some() => {}
            // What may be or hold a case is listed, to fail alone when it is read. An editor's lock is neither.
            Err(error) => {
                let failed = error.path().unwrap_or(path);
                files.extend((is_wanted(failed) && (is_toml(failed) || failed.is_dir())).then(|| failed.into()));
            }
        }
    }
    if files.is_empty() {
        Err(Error::case(format!("there are no case files (*.toml) under {}", path.display())))
    } else {
        Ok(files)
    }
}
