//! The edits of one statement as they are made, each with a cost that says how unlikely a slip it would undo.

use std::ops::Range;

use super::edit::{Action, Change, Edit, Other, Site};
use super::editor::Editor;
use super::expression::{ATOM, Node, PREFIXED, PRODUCT, Precedence, SUM, precedence_of};
use super::outline::Statement;
use super::spots::{Spot, bracketed, operand_needs};
use super::types::{Numbers, Scalar};
use super::values::Value;

/// One token for its nearest kin: a sign, an axis, `<` for `<=`.
pub(super) const SLIP: f64 = 1.0;
/// Something that is too much, or a number that is nearly right.
pub(super) const SURPLUS: f64 = 1.5;
/// Another name, operator or number.
pub(super) const MIX_UP: f64 = 2.0;
pub(super) const OFF_BY_ONE: f64 = 2.5;
pub(super) const REWRITE: f64 = 3.0;
pub(super) const OMISSION: f64 = 4.0;
/// A number that only the fit suggests. It may stand for a size, which a name would say better.
pub(super) const FITTED: f64 = 7.0;
/// Backward mostly repeats expressions of the forward, so an edit towards one is likelier, and away from one less.
const FAMILIAR: f64 = 1.25;
pub(super) const MOST_LITERALS: usize = 12;

pub(super) fn squeezed(code: &str) -> String {
    code.split_whitespace().collect()
}

/// The edits of one statement, as they are made.
pub(super) struct Draft<'a> {
    pub editor: &'a Editor<'a>,
    pub number: usize,
    pub statement: &'a Statement,
    pub values: Vec<Value>,
    pub edits: Vec<Edit>,
}

impl<'a> Draft<'a> {
    pub fn source(&self, node: &Node) -> &'a str {
        self.editor.outline.source(&node.range)
    }

    /// The text of `node`, with new text for some of its parts, which must ascend.
    pub fn with(&self, node: &Node, changes: &[(&Range<usize>, &str)]) -> String {
        let (code, mut text, mut done) = (&self.editor.outline.code, String::new(), node.range.start);
        for (range, new) in changes {
            text.extend([&code[done..range.start], new]);
            done = range.end;
        }
        text + &code[done..node.range.end]
    }

    pub fn record(&mut self, site: Site, action: Action, other: Other, change: Change, cost: f64) {
        self.edits.push(Edit { statement: self.number, change, cost, site, action, other });
    }

    /// `text` takes the place of the spot.
    pub fn push(&mut self, spot: &Spot, site: Site, action: Action, other: Other, text: String, mut cost: f64) {
        let (familiar, range) = (&self.editor.familiar, spot.node.range.clone());
        let whole = spot.around.parent.unwrap_or(spot.node);
        let is_known = |text: &str| familiar.contains_key(&squeezed(text));
        let inner = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(&text);
        let is_extension = action != Action::Replace && (is_known(&text) || is_known(inner));
        if is_extension || is_known(&self.with(whole, &[(&range, &text)])) {
            cost -= FAMILIAR * if cost > REWRITE { 1.0 } else { 0.5 };
        }
        let is_copied = |node: &Node| familiar.get(&squeezed(self.source(node))) == Some(&true);
        if is_copied(whole) {
            cost += FAMILIAR * if self.statement.roots.iter().all(is_copied) { 0.9 } else { 0.4 };
        }
        self.record(site, action, other, Change { range, text }, cost);
    }

    fn apply(&mut self, spot: &Spot, action: Action, other: Other, operand: (&str, Precedence), cost: f64) {
        let ([own_need, other_need], precedence) = match (action, action.operator()) {
            (_, Some((operator, is_reversed))) => {
                let [left, right] = operand_needs(operator);
                (if is_reversed { [right, left] } else { [left, right] }, precedence_of(operator))
            }
            (Action::Replace, _) => ([0, 0], operand.1),
            (Action::Wrap, _) => ([SUM, PREFIXED], PRODUCT),
            _ => ([0, 0], ATOM),
        };
        let site = Site::Value(spot.node.range.clone(), spot.ty);
        // Brackets that are there already serve for the operand.
        let mut spot = *spot;
        (spot.node, spot.around.need) =
            spot.around.group.filter(|_| spot.node.precedence() < own_need).unwrap_or((spot.node, spot.around.need));
        let own = bracketed(self.source(spot.node), spot.node.precedence(), own_need);
        let text = spot.fit(&action.formula(&own, &bracketed(operand.0, operand.1, other_need)), precedence);
        self.push(&spot, site, action, other, text, cost);
    }

    pub fn with_number(&mut self, spot: &Spot, action: Action, number: f64, cost: f64) {
        // A whole number that has no suffix gets none.
        let is_bare =
            action == Action::Replace && spot.ty.scalar.is_int() && spot.node.ty.scalar() == Some(Scalar::AnyInt);
        let text = self.editor.outline.dialect.number(number, if is_bare { Scalar::AnyInt } else { spot.ty.scalar });
        self.apply(spot, action, Other::Number(number), (&text, if number < 0.0 { PREFIXED } else { ATOM }), cost);
    }

    pub fn with_value(&mut self, spot: &Spot, action: Action, value: &Value, cost: f64) {
        let other = Other::Expression(value.text.clone(), Numbers { scalar: spot.ty.scalar, ..value.ty });
        self.apply(spot, action, other, (&value.text, value.precedence), cost + value.cost);
    }

    /// Puts a variant of the spot's own text in its place, which is computed beside it.
    pub fn rewrite(&mut self, spot: &Spot, text: String, precedence: Precedence, cost: f64) {
        // The compiler refuses some variants of constants, such as a negative `u32`.
        if self.editor.outline.is_pure(spot.node) && !spot.node.is_literal() {
            self.apply(spot, Action::Replace, Other::Expression(text.clone(), spot.ty), (&text, precedence), cost);
        }
    }

    /// An edit that acts on a part of the spot, so that nothing is computed twice.
    pub fn through(&mut self, spot: &Spot, part: &Node, (action, number): (Action, f64), text: String, cost: f64) {
        if let Some(ty) = part.ty.numbers().and_then(|ty| ty.settled(Some(spot.ty.scalar))) {
            self.push(spot, Site::Value(part.range.clone(), ty), action, Other::Number(number), text, cost);
        }
    }
}
