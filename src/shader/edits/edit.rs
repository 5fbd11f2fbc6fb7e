//! One edit: its text, and the action that has the same effect.

use std::borrow::Cow;
use std::ops::Range;

use super::types::Numbers;
use crate::error::place::Source;
use crate::report::Fix;
use crate::shader::preprocess::plain_names;
use crate::shader::text::Text;

/// What is done to the value at a site, with one other value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Action {
    Replace,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    SubtractFrom,
    DivideInto,
    /// Into the range from zero to the other value.
    Wrap,
    Min,
    Max,
    And,
    Or,
}

impl Action {
    pub const COUNT: usize = Self::Or as usize + 1;

    /// The operator, and whether the other value is its left operand.
    pub fn operator(self) -> Option<(&'static str, bool)> {
        Some(match self {
            Self::Add => ("+", false),
            Self::Subtract => ("-", false),
            Self::Multiply => ("*", false),
            Self::Divide => ("/", false),
            Self::Remainder => ("%", false),
            Self::SubtractFrom => ("-", true),
            Self::DivideInto => ("/", true),
            Self::And => ("&&", false),
            Self::Or => ("||", false),
            Self::Replace | Self::Wrap | Self::Min | Self::Max => return None,
        })
    }

    /// The operands must have the brackets that they need.
    pub fn formula(self, own: &str, other: &str) -> String {
        match (self, self.operator()) {
            (_, Some((operator, false))) => format!("{own} {operator} {other}"),
            (_, Some((operator, true))) => format!("{other} {operator} {own}"),
            (Self::Wrap, _) => format!("({own} + {other}) % {other}"),
            (Self::Min, _) => format!("min({own}, {other})"),
            (Self::Max, _) => format!("max({own}, {other})"),
            _ => other.into(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Site {
    Value(Range<usize>, Numbers),
    /// Whether the statement runs.
    Guard,
    /// Whether the function returns before the statement.
    Exit,
    /// Whether the target of an assignment is zeroed before it.
    Reset,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Other {
    Number(f64),
    /// Its text, as it could stand just before the statement.
    Expression(String, Numbers),
}

/// New text for a part of a shader.
#[derive(Debug, Clone)]
pub(crate) struct Change {
    pub range: Range<usize>,
    pub text: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Edit {
    pub statement: usize,
    pub change: Change,
    /// How unlikely a slip it would undo. A wrong sign is 1, and a missing term 4.
    pub cost: f64,
    pub(super) site: Site,
    pub(super) action: Action,
    pub(super) other: Other,
}

/// Code as a message shows it.
pub(super) fn quoted(code: &str) -> String {
    format!("`{}`", plain_names(&code.split_whitespace().collect::<Vec<_>>().join(" ")))
}

impl Edit {
    /// Whether it doubles a float, which shows how the gradient follows that.
    pub fn is_doubling(&self) -> bool {
        matches!(self.site, Site::Value(_, ty) if ty.scalar.is_float())
            && (self.action, &self.other) == (Action::Multiply, &Other::Number(2.0))
    }

    /// Whether it makes an assignment add to its target.
    pub fn accumulates(&self) -> bool {
        self.change.text.ends_with("+=")
    }

    /// The code that it replaces.
    pub fn subject(&self, text: &str) -> String {
        quoted(&text[self.change.range.clone()])
    }

    /// What is wrong if the edit is right.
    pub fn claim(&self, text: &str) -> String {
        let (old, new) = (self.subject(text), quoted(&self.change.text));
        match (&self.site, self.action, &self.other) {
            (Site::Value(range, _), Action::SubtractFrom, Other::Number(0.0)) => {
                format!("{} has the wrong sign", quoted(&text[range.clone()]))
            }
            (Site::Guard, _, Other::Expression(condition, _)) => {
                format!("{old} must run only if {}", quoted(condition))
            }
            (Site::Guard, ..) => format!("{old} must not run"),
            (Site::Exit, _, Other::Expression(condition, _)) => format!("it must return if {}", quoted(condition)),
            _ => format!("{old} should be {new}"),
        }
    }

    /// What it does, without a claim that it is right.
    pub fn description(&self, text: &str) -> String {
        format!("{} for {}", quoted(&self.change.text), self.subject(text))
    }
}

impl Change {
    /// Without what the old and the new text have in common at their ends.
    pub fn narrowed(&self, text: &str) -> Self {
        let (old, new) = (&text[self.range.clone()], self.text.as_str());
        let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
            pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
        };
        let head = shared(&mut old.chars().zip(new.chars()));
        let tail = shared(&mut old[head..].chars().rev().zip(new[head..].chars().rev()));
        Self { range: self.range.start + head..self.range.end - tail, text: new[head..new.len() - tail].into() }
    }

    /// `None` unless it changes one line of the user's file, and no placeholder there.
    pub fn as_fix(&self, text: &Text) -> Option<Fix> {
        let Self { range, text: new } = self.narrowed(text);
        let place = text.place(range.clone())?;
        let (file, line, column, written) = place.position()?;
        let start = written.char_indices().nth(column - 1).map_or(written.len(), |(at, _)| at);
        let rest = written[start..].strip_prefix(&text[range]).filter(|_| !new.contains('\n'))?;
        let replacement = format!("{}{}{rest}", &written[..start], plain_names(&new));
        Some(Fix { file: file.into(), line, replacement: replacement.trim_end().into() })
    }
}

/// The file as it would be with the fix, if that is for it.
pub(crate) fn with_fix<'a>(source: &'a Source, fix: Option<&Fix>) -> Cow<'a, Source> {
    let Some(fix) = fix.filter(|fix| fix.file == source.name) else { return Cow::Borrowed(source) };
    let text = Text::from(source);
    let lines = (1..).zip(text.lines()).map(|(number, line)| if number == fix.line { &fix.replacement } else { line });
    Cow::Owned(Source::new(&source.name, &lines.collect::<Vec<_>>().join("\n")))
}
