//! Reads the shader of each pass, in whichever language, with what the case puts around it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use crate::error::Result;
use crate::error::place::Source;
use crate::host::params::Params;
use crate::shader::files::{Files, Language, Surroundings};
use crate::shader::glsl;
use crate::shader::source::Parsed;
use crate::shader::spirv::Binary;
use crate::shader::text::Text;
use crate::spec::wgsl::{Insert, Pass, Wgsl};

const MOST_RECALLED: usize = 4;

#[derive(Clone)]
pub(super) enum Loaded {
    Wgsl(Rc<Parsed>),
    Spirv(Rc<Binary>),
}

struct Read {
    from: (Source, Surroundings),
    code: Loaded,
    /// For each replacement, whether it found a place; for each define, whether the code has its name.
    is_used: Vec<bool>,
}

pub(super) struct Shaders<'a> {
    wgsl: &'a Wgsl,
    /// Most passes share one.
    read: Vec<Rc<Read>>,
    /// Each replacement and define, with whether it has had an effect on some pass.
    inserts: Vec<(&'a str, &'a Insert, bool)>,
}

impl<'a> Shaders<'a> {
    pub fn new(wgsl: &'a Wgsl) -> Self {
        Self { wgsl, read: Vec::new(), inserts: Vec::new() }
    }

    /// `params` has the pass's own.
    pub fn of(&mut self, pass: &'a Pass, params: &Params) -> Result<Loaded> {
        let wgsl = self.wgsl;
        let shader = pass.shader.as_ref().or(wgsl.shader.as_ref());
        let shader = shader
            .ok_or_else(|| pass.place.error("this pass has no `shader`, and the case has none for all passes"))?;
        let (code, is_used) = match shader.read_binary()? {
            Some((path, bytes)) => {
                let binary = Binary::new(&path.display().to_string(), &bytes, Text::default());
                (Loaded::Spirv(binary.map_err(|error| pass.place.locate(error))?.into()), &[][..])
            }
            None => {
                let mut from = (shader.read()?, surroundings(wgsl, pass, params)?);
                from.1.entry = (Language::of(&from.0) == Language::Hlsl).then(|| pass.entry.clone());
                let at = self.read.iter().position(|read| read.from == from).unwrap_or(self.read.len());
                if at == self.read.len() {
                    self.read.push(Read::recalled(from)?);
                }
                (self.read[at].code.clone(), &self.read[at].is_used[..])
            }
        };
        let inserts = wgsl.replacements_of(pass).map(|(text, insert)| (text, insert)).chain(wgsl.defines_of(pass));
        self.inserts.extend(
            inserts.enumerate().map(|(at, (name, insert))| (name.as_str(), insert, is_used.get(at) == Some(&true))),
        );
        Ok(code)
    }

    /// What was dropped from a shader, or had no effect on any.
    pub fn notes(&self) -> Vec<String> {
        let dropped = self.read.iter().filter_map(|read| match &read.code {
            Loaded::Wgsl(parsed) if parsed.dropped_subgroups => Some(format!(
                "`enable subgroups;` was dropped from {}: naga has subgroups without it, and refuses it",
                parsed.name()
            )),
            _ => None,
        });
        let has_effect =
            |insert| self.inserts.iter().any(|&(_, other, is_used)| is_used && std::ptr::eq(insert, other));
        let idle = self.inserts.iter().filter(|(_, insert, _)| !has_effect(*insert));
        dropped
            .chain(idle.map(|(name, ..)| {
                format!("an entry for `{name}` in `replace` or `defines` matches nothing in its shaders")
            }))
            .collect()
    }
}

impl Read {
    /// Each point of a sweep asks for the same again. A text with a directive may lead to files that have changed.
    fn recalled(from: (Source, Surroundings)) -> Result<Rc<Self>> {
        thread_local!(static RECENT: RefCell<VecDeque<Rc<Read>>> = const { RefCell::new(VecDeque::new()) });
        if let Some(known) = RECENT.with_borrow(|recent| recent.iter().find(|read| read.from == from).cloned()) {
            return Ok(known);
        }
        let is_whole = from.1.prelude.iter().chain([&from.0]).all(|source| !source.text.contains('#'));
        let read = Rc::new(Self::new(from)?);
        RECENT.with_borrow_mut(|recent| {
            recent.extend(is_whole.then(|| read.clone()));
            recent.drain(..recent.len().saturating_sub(MOST_RECALLED));
        });
        Ok(read)
    }

    fn new(from: (Source, Surroundings)) -> Result<Self> {
        let (shader, around) = &from;
        let mut files = Files::new(shader, around)?;
        let code = match Language::of(shader) {
            Language::Glsl | Language::Hlsl => Loaded::Spirv(glsl::compile(shader, &mut files)?.into()),
            Language::Wgsl | Language::Spirv => Loaded::Wgsl(Parsed::wgsl(shader, &mut files)?.into()),
        };
        let is_used =
            files.matched.iter().copied().chain(around.defines.keys().map(|name| files.mentions(name))).collect();
        Ok(Self { from, code, is_used })
    }
}

fn surroundings(wgsl: &Wgsl, pass: &Pass, params: &Params) -> Result<Surroundings> {
    let mut around = Surroundings { fix: wgsl.fix.clone(), ..Surroundings::default() };
    for shader in &wgsl.prelude {
        around.prelude.push(shader.read()?);
    }
    for (folder, place) in &wgsl.include {
        if !folder.is_dir() {
            return Err(place.error(format!("`include` has {}, which is no folder", folder.display())));
        }
        around.include.push(folder.clone());
    }
    for (text, insert) in wgsl.replacements_of(pass) {
        if text.is_empty() {
            return Err(insert.place().error("the text to `replace` is empty"));
        }
        around.replacements.push((text.clone(), insert.evaluate(params)?));
    }
    for (name, insert) in wgsl.defines_of(pass) {
        let value = insert.evaluate(params)?;
        let is_name =
            name.starts_with(|c: char| !c.is_numeric()) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if !is_name || value.contains(['\n', '\r', '\0']) {
            return Err(insert
                .place()
                .error(format!("`{name}` cannot be defined: it must be a name, with a value of one line")));
        }
        around.defines.insert(name.clone(), value);
        around.texts.extend(matches!(insert, Insert::Text(..)).then(|| name.clone()));
    }
    Ok(around)
}
