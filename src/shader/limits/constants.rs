//! naga copies a constant array or struct at each use, so a few constants made of each other can fill any memory.

use std::collections::{HashMap, HashSet};

use super::tokens::Token;
use super::{Excess, at_most};
use crate::host::limits::WRITTEN_OUT_TOKENS;

struct Constants<'a> {
    tokens: &'a [Token<'a>],
    /// For each name, where the values of its declarations start, in order.
    values: HashMap<&'a str, Vec<usize>>,
    /// The names that construct an array or a struct.
    composites: HashSet<&'a str>,
    /// The tokens of each value that has been written out.
    sizes: HashMap<usize, usize>,
}

pub(super) fn admit_written_out(tokens: &[Token]) -> Result<(), Excess> {
    let mut constants =
        Constants { tokens, values: HashMap::new(), composites: HashSet::from(["array"]), sizes: HashMap::new() };
    let mut declared = None;
    for (at, pair) in tokens.windows(2).enumerate() {
        match (pair[0].text, declared) {
            ("struct" | "alias", _) => drop(constants.composites.insert(pair[1].text)),
            ("const", _) => declared = Some(pair[1].text),
            ("=", Some(name)) => {
                constants.values.entry(name).or_default().push(at + 1);
                declared = None;
            }
            _ => {}
        }
    }
    (0..tokens.len()).try_fold(0_usize, |total, at| {
        let total = total.saturating_add(constants.size_of_token(at));
        let what = "the shader has too many tokens, once each use of a constant array or struct is written out";
        at_most(WRITTEN_OUT_TOKENS, total, tokens[at].span, what).map(|()| total)
    })?;
    Ok(())
}

impl Constants<'_> {
    fn size_of_token(&mut self, at: usize) -> usize {
        let is_use = at == 0 || !["const", "."].contains(&self.tokens[at - 1].text);
        let Some(values) = self.values.get(self.tokens[at].text).filter(|_| is_use) else { return 1 };
        // The nearest declaration before it, or else the one that follows outside all functions.
        let mut before = values[..values.partition_point(|&start| start <= at)].iter().rev();
        let is_finished = |start: &&usize| self.sizes.get(start) != Some(&0);
        let start = *before.find(is_finished).unwrap_or(&values[0]);
        self.size_of_value(start).max(1)
    }

    /// Zero while it is being measured. Whatever is computed, and not constructed or renamed, is small.
    fn size_of_value(&mut self, start: usize) -> usize {
        if let Some(&size) = self.sizes.get(&start) {
            return size;
        }
        self.sizes.insert(start, 0);
        let value = self.tokens[start..].split(|token| [";", "const"].contains(&token.text)).next().unwrap_or_default();
        let mut words = value.iter().map(|token| token.text).filter(|text| !["(", ")"].contains(text));
        let is_copied = words.next().is_some_and(|first| self.composites.contains(first)) || words.next().is_none();
        let written_out = (start..start + value.len()).filter(|_| is_copied).map(|at| self.size_of_token(at));
        let size = written_out.fold(0, usize::saturating_add).max(1);
        self.sizes.insert(start, size);
        size
    }
}
