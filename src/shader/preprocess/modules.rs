//! Finds the file that an import means.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::place::Source;
use crate::error::{Error, Result};
use crate::shader::files::{Files, Language, is_same};
use crate::shader::tokens::{directive, without_comments};

/// Bounds the search of an `include` folder that is a whole disk.
const MOST_ENTRIES: usize = 100_000;

#[derive(Clone, PartialEq)]
pub(super) enum Home {
    Prelude(usize),
    File(PathBuf),
}

/// What a file's `#define_import_path` says.
pub(super) fn import_path(text: &str) -> Option<String> {
    let code = without_comments(text, true);
    let (_, path) = code.split(['\n', '\r']).filter_map(directive).find(|(name, _)| *name == "define_import_path")?;
    Some(path.into())
}

#[derive(Default)]
pub(super) struct Finder {
    /// The files of each folder that was searched, with their import paths.
    searched: HashMap<usize, Vec<(String, PathBuf)>>,
}

impl Finder {
    /// The prelude comes first, since the case names it. In each place, a module is known by its
    /// `#define_import_path` or by its file's name.
    pub fn find(&mut self, module: &str, files: &Files) -> Result<Option<Home>> {
        let relative = match module.strip_prefix('"') {
            Some(quoted) => quoted.trim_end_matches('"').into(),
            None => module.replace("::", "/") + ".wgsl",
        };
        let prelude = || files.prelude.iter();
        let named = prelude().position(|file| import_path(&file.text).as_deref() == Some(module));
        if let Some(number) = named.or_else(|| prelude().position(|file| file.path.ends_with(&relative))) {
            return Ok(Some(Home::Prelude(number)));
        }
        for (number, folder) in [&files.folder].into_iter().chain(&files.around.include).enumerate() {
            let mut path = Some(folder.join(&relative)).filter(|path| path.is_file());
            if path.is_none() {
                let depth = if number == 0 { 1 } else { usize::MAX };
                let declared = self.searched.entry(number).or_insert_with(|| declared_in(folder, depth));
                let mut found = declared.iter().filter(|(name, _)| name == module).map(|(_, path)| path);
                path = found.next().cloned();
                if let Some((first, second)) = path.as_ref().zip(found.next()) {
                    let (first, second) = (first.display(), second.display());
                    return Err(Error::shader(format!(
                        "both {first} and {second} are `{module}`; put the one that is meant in `prelude`"
                    )));
                }
            }
            if let Some(path) = path {
                return Ok(Some(
                    prelude().position(|file| is_same(&file.path, &path)).map_or(Home::File(path), Home::Prelude),
                ));
            }
        }
        Ok(None)
    }
}

/// A file that cannot be read is some other shader's trouble.
fn declared_in(folder: &Path, depth: usize) -> Vec<(String, PathBuf)> {
    let walk = WalkDir::new(folder.join(".")).max_depth(depth).sort_by_file_name().into_iter().take(MOST_ENTRIES);
    let paths =
        walk.flatten().map(|entry| folder.join(entry.path().strip_prefix(folder.join(".")).unwrap_or(entry.path())));
    let shaders = paths.filter(|path| Language::of_path(path) == Some(Language::Wgsl));
    shaders.filter_map(|path| Some((import_path(&Source::read(&path).ok()?.text)?, path))).collect()
}
