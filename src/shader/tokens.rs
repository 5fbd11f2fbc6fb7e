//! As much lexing as preprocessing needs: comments, directive lines and names.

use std::collections::HashSet;
use std::ops::Range;

/// The text with blanks for its comments, so that every offset and line stays. WGSL's comments nest.
pub(super) fn without_comments(text: &str, nested: bool) -> String {
    let (mut code, mut rest, mut depth) = (String::with_capacity(text.len()), text, 0);
    while let Some(first) = rest.chars().next() {
        let line = || rest.find('\n').unwrap_or(rest.len());
        let (len, is_code) = match rest.as_bytes() {
            [b'/', b'/', ..] if depth == 0 => (line(), false),
            [b'/', b'*', ..] if depth == 0 || nested => {
                depth += 1;
                (2, false)
            }
            [b'*', b'/', ..] if depth > 0 => {
                depth -= 1;
                (2, false)
            }
            [b'"', ..] if depth == 0 => (quoted(rest), true),
            _ => (first.len_utf8(), depth == 0 || first == '\n'),
        };
        if is_code {
            code += &rest[..len]
        } else {
            code.extend(std::iter::repeat_n(' ', len))
        }
        rest = &rest[len..];
    }
    code
}

/// The length of the quoted path at the start, or of a lone quote.
fn quoted(text: &str) -> usize {
    text[1..].find(['"', '\n']).filter(|&end| text[1 + end..].starts_with('"')).map_or(1, |end| end + 2)
}

/// Each line's range, without its end.
pub(super) fn lines(code: &str) -> impl Iterator<Item = Range<usize>> {
    code.split_terminator('\n').scan(0, |start, line| {
        let range = *start..*start + line.len();
        *start = range.end + 1;
        Some(range)
    })
}

pub(super) fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The name and the argument of a line such as `# ifdef FAST`.
pub(super) fn directive(line: &str) -> Option<(&str, &str)> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start();
    let (name, argument) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
    Some((name, argument.trim()))
}

/// A number, a name with its `::` path, or one other character.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn is_name(self) -> bool {
        self.text.starts_with(|first: char| first.is_alphabetic() || first == '_' || first == '"')
    }
}

pub(super) struct Tokens<'a>(pub Vec<Token<'a>>);

impl<'a> Tokens<'a> {
    /// `code` has no comments.
    pub fn of(code: &'a str) -> Self {
        let (mut tokens, mut rest) = (Vec::new(), code.trim_start());
        while let Some(first) = rest.chars().next() {
            let mut len = if first == '"' { quoted(rest) } else { first.len_utf8() };
            while is_word(first) || first == '"' {
                len += rest[len..].find(|c| !is_word(c)).unwrap_or(rest.len() - len);
                if !rest[len..].starts_with("::") {
                    break;
                }
                len += 2;
            }
            tokens.push(Token { text: &rest[..len], start: code.len() - rest.len() });
            rest = rest[len..].trim_start();
        }
        Self(tokens)
    }

    /// The text of the token that lies `offset` places from `at`, or nothing past the ends.
    pub fn beside(&self, at: usize, offset: isize) -> &'a str {
        at.checked_add_signed(offset).and_then(|at| self.0.get(at)).map_or("", |token| token.text)
    }

    /// The names that `fn`, `let` and their like declare in WGSL: at module scope, or with `everywhere` also
    /// within functions, with arguments and members.
    pub fn declared(&self, everywhere: bool) -> HashSet<&'a str> {
        let (mut names, mut depth, mut is_awaited, mut in_space) = (HashSet::new(), 0, false, false);
        for (at, token) in self.0.iter().enumerate() {
            match token.text {
                "{" => depth += 1,
                "}" => depth -= 1,
                "<" | ">" if is_awaited => in_space = token.text == "<",
                "fn" | "struct" | "const" | "override" | "alias" | "let" | "var" => is_awaited = true,
                name if token.is_name() && !in_space => {
                    let is_typed = self.beside(at, 1) == ":" && self.beside(at, -1) != "case";
                    if if everywhere { is_awaited || is_typed } else { is_awaited && depth == 0 } {
                        names.insert(name);
                    }
                    is_awaited = false;
                }
                _ => {}
            }
        }
        names
    }

    /// The names that may mean something at module scope: no members, attributes, builtins or `#{DEFINES}`.
    pub fn references(&self) -> impl Iterator<Item = Token<'a>> {
        let mut in_struct = false;
        let refers = move |&(at, token): &(usize, &Token)| {
            in_struct = token.text == "struct" || in_struct && !(token.text == "}" && self.beside(at, -3) != "#");
            let is_other = match (self.beside(at, -2), self.beside(at, -1)) {
                (_, "." | "@" | "#") | ("#", "{") | ("builtin", "(") => true,
                _ => in_struct && self.beside(at, 1) == ":",
            };
            token.is_name() && !is_other
        };
        self.0.iter().enumerate().filter(refers).map(|(_, token)| *token)
    }
}
