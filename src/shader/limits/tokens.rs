//! Splits WGSL into words and single marks, which is enough to measure it. naga's own lexer is private.

use naga::Span;

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub span: Span,
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !(c.is_ascii() || is_blank(c))
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200e}' | '\u{200f}')
}

/// What follows the comment that `text` starts with, if it does.
fn after_comment(text: &str) -> Option<&str> {
    if text.starts_with("//") {
        return Some(text.trim_start_matches(|c| !matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')));
    }
    let (mut rest, mut depth) = (text.strip_prefix("/*")?.as_bytes(), 1);
    while depth > 0 {
        (rest, depth) = match rest {
            [b'/', b'*', rest @ ..] => (rest, depth + 1),
            [b'*', b'/', rest @ ..] => (rest, depth - 1),
            [_, rest @ ..] => (rest, depth),
            [] => break,
        };
    }
    Some(&text[text.len() - rest.len()..])
}

pub(super) fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    let mut rest = source;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(is_blank);
        while let Some(after) = after_comment(rest) {
            rest = after.trim_start_matches(is_blank);
        }
        let is_number = rest.chars().next()?.is_ascii_digit();
        let after_word = rest.trim_start_matches(|c| is_word(c) || is_number && c == '.');
        let (start, text);
        (start, (text, rest)) = (source.len() - rest.len(), rest.split_at((rest.len() - after_word.len()).max(1)));
        Some(Token { text, span: (start..start + text.len()).into() })
    })
}
