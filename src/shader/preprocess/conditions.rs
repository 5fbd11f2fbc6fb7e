//! Keeps the lines whose conditions hold, and takes the directives out.

use std::ops::Range;

use indexmap::IndexMap;

use super::defines::Defines;
use super::import_line::imported;
use crate::error::Result;
use crate::shader::text::Text;
use crate::shader::tokens::{directive, is_word, lines, without_comments};

/// One file without its directives and comments.
pub(super) struct Unit {
    pub text: Text,
    /// By the name that the file uses.
    pub imports: IndexMap<String, Import>,
}

pub(super) struct Import {
    pub path: String,
    /// Where in the unit's text it stood.
    pub offset: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    /// No branch has been taken yet.
    Waiting,
    Done,
}

const CONDITIONS: [&str; 3] = ["if", "ifdef", "ifndef"];

pub(super) fn select(text: &Text, defines: &mut Defines) -> Result<Unit> {
    // A comment may begin in a line that stays, and end in one that does not.
    let text = &text.blanked(without_comments(text, true));
    let code: &str = text;
    let mut unit = Unit { text: Text::default(), imports: IndexMap::new() };
    let (mut open, mut done): (Vec<(Branch, Range<usize>)>, _) = (Vec::new(), 0);
    let mut lines = lines(code);
    while let Some(mut line) = lines.next() {
        let is_active = open.last().is_none_or(|(branch, _)| *branch == Branch::Taken);
        let (name, argument) = directive(&code[line.clone()]).unwrap_or_default();
        let here = line.clone();
        let error = |message: String| text.error(here.clone(), message);
        let branch = |name, argument: &str| {
            let holds = match name {
                "if" => defines.hold(argument).map_err(error)?,
                "ifdef" | "ifndef" => defines.has(split_name(argument.trim()).0) == (name == "ifdef"),
                _ => true,
            };
            Ok(if holds { Branch::Taken } else { Branch::Waiting })
        };
        let stray = || error(format!("this `#{name}` has no `#if` before it"));
        match name {
            _ if CONDITIONS.contains(&name) => {
                open.push((if is_active { branch(name, argument)? } else { Branch::Done }, line.clone()));
            }
            "else" | "elif" | "elifdef" | "elifndef" => {
                let (name, argument) = if name == "else" { split_name(argument) } else { (&name[2..], argument) };
                let (state, _) = open.last_mut().ok_or_else(stray)?;
                *state = if *state == Branch::Waiting { branch(name, argument)? } else { Branch::Done };
            }
            "endif" => _ = open.pop().ok_or_else(stray)?,
            _ if !is_active => {}
            "define" => defines.define(split_name(argument)).map_err(error)?,
            "undef" => defines.remove(argument),
            "error" => return Err(error(argument.into())),
            "define_import_path" | "pragma" => {}
            "import" => {
                let depth = |line: &str| line.matches('{').count() as isize - line.matches('}').count() as isize;
                let mut braces = depth(argument);
                while braces > 0
                    && let Some(next) = lines.next()
                {
                    (line.end, braces) = (next.end, braces + depth(&code[next]));
                }
                let paths = imported(&code[line.clone()]).map_err(|why| error(format!("in this import: {why}")))?;
                for (name, path) in &paths {
                    let import = Import { path: path.clone(), offset: unit.text.len() + line.start - done };
                    if unit.imports.insert(name.clone(), import).is_some_and(|earlier| earlier.path != *path) {
                        return Err(error(format!("two imports are called `{name}`; rename one with `as`")));
                    }
                }
            }
            _ => continue,
        }
        unit.text.copy(text, done..line.start)?;
        unit.text.insert(" ", text, line.start)?;
        done = line.end;
    }
    if let Some((_, line)) = open.pop() {
        return Err(text.error(line, "this condition has no `#endif`"));
    }
    unit.text.copy(text, done..text.len()).map(|()| unit)
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()))
}
