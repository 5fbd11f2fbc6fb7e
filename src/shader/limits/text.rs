//! The limits that keep naga's parser safe, and so must hold before it runs.

use naga::Span;

use super::constants::admit_written_out;
use super::tokens::{Token, tokens};
use super::{DEEP_BLOCKS, Excess, at_most};
use crate::host::limits::{BLOCK_DEPTH, CHAINED_OPERATORS, SHADER_TOKENS};

/// Before the text is parsed.
pub(crate) fn admit_text(text: &str) -> Result<(), Excess> {
    let tokens: Vec<Token> = tokens(text).take(SHADER_TOKENS + 1).collect();
    admit_expressions(&tokens)?;
    admit_blocks(&tokens)?;
    let end = tokens.last().map_or(Span::UNDEFINED, |last| last.span);
    at_most(SHADER_TOKENS, tokens.len(), end, "the shader has too many tokens")?;
    admit_written_out(&tokens)
}

/// What has been read of a list in brackets, or of a statement.
#[derive(Default, Clone, Copy)]
struct List {
    /// The depth of the deepest item before this one.
    earlier: usize,
    /// This item's own operators, and the depth of the deepest list within it.
    operators: usize,
    within: usize,
    /// How many `<` of types are open. A comma between them ends no item.
    templates: usize,
}

impl List {
    fn depth(self) -> usize {
        self.earlier.max(self.operators + self.within)
    }
}

/// An expression's tree is no deeper than its operators and those of its deepest bracket together.
fn admit_expressions(tokens: &[Token]) -> Result<(), Excess> {
    let (mut list, mut outer, mut previous) = (List::default(), Vec::new(), "");
    for token in tokens {
        match token.text {
            ";" | "{" | "}" => (list, outer) = Default::default(),
            "(" | "[" => outer.push(std::mem::take(&mut list)),
            ")" | "]" => {
                let closed = std::mem::replace(&mut list, outer.pop().unwrap_or_default());
                list.within = list.within.max(closed.depth() + 1);
                list.operators += usize::from(token.text == "]");
            }
            "," if list.templates == 0 => list = List { earlier: list.depth(), ..List::default() },
            "<" if previous == "array" || list.templates > 0 => list.templates += 1,
            ">" if list.templates > 0 => list.templates -= 1,
            "+" | "-" | "*" | "/" | "%" | "&" | "|" | "^" | "!" | "~" | "<" | ">" | "=" | "." => list.operators += 1,
            _ => {}
        }
        previous = token.text;
        let depth = list.depth() + list.templates + outer.len();
        at_most(CHAINED_OPERATORS, depth, token.span, "this expression chains too many operators")?;
    }
    Ok(())
}

fn admit_blocks(tokens: &[Token]) -> Result<(), Excess> {
    let (mut depth, mut elses, mut outer, mut previous) = (0, 0, Vec::new(), "");
    for token in tokens {
        match token.text {
            "{" => {
                outer.push((depth, elses));
                (depth, elses) = (depth + elses + 1, 0);
                at_most(BLOCK_DEPTH, depth, token.span, DEEP_BLOCKS)?;
            }
            "}" => (depth, elses) = outer.pop().unwrap_or_default(),
            "if" if previous == "else" => elses += 1,
            "if" | "for" | "while" | "loop" | "switch" => elses = 0,
            _ => {}
        }
        previous = token.text;
    }
    Ok(())
}
