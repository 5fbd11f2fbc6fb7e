//! The files of one shader: where they are looked for, their placeholders, and `#include`.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::text::{MOST_BYTES, Text};
use super::tokens::{directive, is_word, lines, without_comments};
use crate::error::Result;
use crate::error::place::Source;
use crate::report::Fix;

const MOST_FILES: usize = 4096;
const MOST_NESTED: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Wgsl,
    Glsl,
    Hlsl,
    Spirv,
}

impl Language {
    pub fn of_path(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_ascii_lowercase().to_str()? {
            "wgsl" => Some(Self::Wgsl),
            "comp" | "glsl" => Some(Self::Glsl),
            "hlsl" | "compute" => Some(Self::Hlsl),
            "spv" => Some(Self::Spirv),
            _ => None,
        }
    }

    /// Where the name does not say, a `#version` line or a `[numthreads]` does.
    pub fn of(source: &Source) -> Self {
        let has_version = || source.text.lines().filter_map(directive).any(|(name, _)| name == "version");
        let has_threads = || source.text.lines().any(|line| line.trim_start().starts_with("[numthreads"));
        let by_text = || has_version().then_some(Self::Glsl).or_else(|| has_threads().then_some(Self::Hlsl));
        Self::of_path(&source.name).or_else(by_text).unwrap_or(Self::Wgsl)
    }
}

/// What a case puts around a shader, with every value worked out.
#[derive(Default, PartialEq)]
pub(crate) struct Surroundings {
    pub prelude: Vec<Source>,
    pub include: Vec<PathBuf>,
    pub replacements: Vec<(String, String)>,
    pub defines: IndexMap<String, String>,
    /// The defines that were given as text. Of the others, `true` and `false` are flags.
    pub texts: Vec<String>,
    /// For HLSL, whose kernels are compiled one at a time.
    pub entry: Option<String>,
    pub fix: Option<Fix>,
}

pub(super) struct Prelude {
    pub path: PathBuf,
    pub text: Text,
    /// Whether it was included or imported, and so no longer goes before the shader.
    pub is_taken: bool,
}

pub(crate) struct Files<'a> {
    pub around: &'a Surroundings,
    /// For each replacement, whether it has found a place.
    pub matched: Vec<bool>,
    pub(super) prelude: Vec<Prelude>,
    /// The shader's own.
    pub(super) folder: PathBuf,
    language: Language,
    /// All that has been read, once for each time.
    read: String,
    includes: usize,
}

fn folder_of(path: &Path) -> PathBuf {
    path.parent().unwrap_or(Path::new("")).into()
}

impl<'a> Files<'a> {
    pub fn new(shader: &Source, around: &'a Surroundings) -> Result<Self> {
        let (language, matched) = (Language::of(shader), vec![false; around.replacements.len()]);
        let folder = folder_of(Path::new(&shader.name));
        let mut files =
            Self { around, matched, prelude: Vec::new(), folder, language, read: String::new(), includes: 0 };
        for source in
            around.prelude.iter().filter(|file| Language::of_path(&file.name).is_none_or(|own| own == language))
        {
            let text = files.filled(source)?;
            files.prelude.push(Prelude { path: source.name.clone().into(), text, is_taken: false });
        }
        Ok(files)
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.read.split(|c| !is_word(c)).any(|word| word == name)
    }

    /// A text that is listed once is replaced everywhere. Otherwise each entry takes the next place.
    fn filled(&mut self, source: &Source) -> Result<Text> {
        let source = &*super::edits::with_fix(source, self.around.fix.as_ref());
        let (mut text, mut by_text) = (Text::from(source), IndexMap::<&str, Vec<usize>>::new());
        let replacements = &self.around.replacements;
        (0..replacements.len()).for_each(|entry| by_text.entry(&replacements[entry].0).or_default().push(entry));
        for (old, mut entries) in by_text {
            let most = if entries.len() == 1 {
                usize::MAX
            } else {
                entries.retain(|&entry| !self.matched[entry]);
                entries.len()
            };
            let edit = |((at, _), &entry): ((usize, &str), &usize)| {
                self.matched[entry] = true;
                (at..at + old.len(), &replacements[entry].1)
            };
            text = text.edited(text.match_indices(old).zip(entries.iter().cycle().take(most)).map(edit))?;
        }
        self.read += &text;
        Ok(text)
    }

    /// The file with its placeholders filled and its includes in place.
    pub(super) fn open(&mut self, source: &Source) -> Result<Text> {
        let text = self.filled(source)?;
        self.spliced(&text, &mut vec![source.name.clone().into()])
    }

    pub(super) fn open_prelude(&mut self, number: usize) -> Result<Text> {
        let Prelude { path, text, .. } = &self.prelude[number];
        self.spliced(&text.clone(), &mut vec![path.clone()])
    }

    /// Conditions are settled later, so a file that is missing becomes an `#error`. `chain` is the files that
    /// lead to this text.
    fn spliced(&mut self, text: &Text, chain: &mut Vec<PathBuf>) -> Result<Text> {
        let (code, mut spliced, mut done) =
            (without_comments(text, self.language == Language::Wgsl), Text::default(), 0);
        for line in lines(&code) {
            let Some(("include", argument)) = directive(&code[line.clone()]) else { continue };
            self.includes += 1;
            if self.includes > MOST_FILES || chain.len() > MOST_NESTED || self.read.len() > MOST_BYTES {
                return Err(text.error(
                    line,
                    format!("the limits are {MOST_FILES} includes, {MOST_NESTED} deep, of {MOST_BYTES} bytes in all"),
                ));
            }
            let name = argument.trim_matches(['"', '\'', '<', '>', ';']).replace('\\', "/");
            spliced.copy(text, done..line.start)?;
            done = line.start + code[line.clone()].trim_end().len();
            let found = self.included(&name, chain.last().map(|path| folder_of(path)).unwrap_or_default());
            match found.map_err(|error| text.place(line.clone()).unwrap_or_default().locate(error))? {
                // With include guards, a file that includes itself adds nothing.
                Some((path, _)) if chain.iter().any(|open| is_same(open, &path)) => {}
                Some((path, inner)) => {
                    chain.push(path);
                    spliced.append(&self.spliced(&inner, chain)?)?;
                    chain.pop();
                }
                None => {
                    let error = format!("#error cannot find \"{name}\" beside the shader or in an include folder");
                    spliced.insert(&error, text, line.start)?;
                }
            }
        }
        spliced.copy(text, done..text.len()).map(|()| spliced)
    }

    fn included(&mut self, name: &str, beside: PathBuf) -> Result<Option<(PathBuf, Text)>> {
        let near = [&beside, &self.folder].into_iter().map(|folder| folder.join(name)).find(|path| path.exists());
        let is_it =
            |file: &&mut Prelude| near.as_ref().map_or(file.path.ends_with(name), |near| is_same(near, &file.path));
        if let Some(file) = self.prelude.iter_mut().find(is_it) {
            file.is_taken = true;

            return Ok(Some((file.path.clone(), file.text.clone())));
        }
        let path =
            near.or_else(|| self.around.include.iter().map(|folder| folder.join(name)).find(|path| path.exists()));
        path.map(|path| Ok((path.clone(), self.filled(&Source::read(&path)?)?))).transpose()
    }
}

pub(super) fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
