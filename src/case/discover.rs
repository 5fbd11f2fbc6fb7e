//! Finds the case files that a path stands for.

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
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || NOT_CASES.contains(&&*name))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted) {
        let entry = entry.map_err(Error::case)?;
        if entry.file_type().is_file()
            && entry.path().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() {
        Err(Error::case(format!("there are no case files (*.toml) under {}", path.display())))
    } else {
        Ok(files)
    }
}
