//! The choices in a draft that, if wrong, could make a right kernel look wrong.

use indexmap::IndexSet;

use super::buffers::TARGET;
use super::names::{Likeness, Side, mentions};
use super::pairing::Link;
use super::plan::Plan;
use super::sizes::{Rule, Unstated};
use super::trace::Axis;
use crate::spec::expr::Expr;

impl Plan<'_> {
    fn pairing_guesses(&self, guesses: &mut Vec<String>) {
        let name = |at: usize| &self.slots[at].name;
        let rivals = || self.attempt.pairings.iter().filter(|other| self.pairing.is_close_to(other));
        for (place, &(at, link)) in self.pairing.links.iter().enumerate() {
            let is_contested = rivals().any(|other| other.links[place].1 != link);
            guesses.push(match link {
                Link::Stray => format!("what `{}` is: nothing in the forward matches it", name(at)),
                Link::InPlace { .. } => format!("that `{}` holds a cotangent, and then a gradient", name(at)),
                Link::Gradient(_) if !self.survey().usages[at].is_float => {
                    format!("that the integers in `{}` are the bits of floats", name(at))
                }
                _ if !is_contested => continue,
                Link::Same(owner) => format!("that backward's `{}` is the forward's `{}`", name(at), name(owner)),
                Link::Cotangent(owner) => format!("that `{}` is the cotangent of `{}`", name(at), name(owner)),
                Link::Gradient(owner) => format!("that `{}` is the gradient of `{}`", name(at), name(owner)),
                Link::Temporary => format!("that `{}` is no gradient", name(at)),
            });
        }
        // Passes that write the same buffer may each write a part of it.
        let is_partial = |&(at, link): &(usize, Link)| {
            link.input()
                .is_some_and(|input| !self.survey().usages[at].footprint.surely_fills(self.survey().usages[input].len))
        };
        if let Some(variant) = self.op.variants.first().filter(|_| self.pairing.links.iter().any(is_partial)) {
            guesses.push(format!("that `{}` replaces the pass that writes the same buffer", variant.name));
        }
        match self.loss() {
            Some(at) if self.is_terminal(at) => {
                guesses.push("that backward means a cotangent of 1, since it reads none".into())
            }
            Some(at) if self.unread_cotangent(at).is_none() => guesses.push(format!(
                "that backward should read a cotangent of `{}`: for a loss, replace its `grad` by `cotangent = 1`",
                name(at)
            )),
            _ => {}
        }
    }

    fn value_guesses(&self, guesses: &mut Vec<String>) {
        let survey = self.survey();
        let scatters =
            survey.usages.iter().filter_map(|usage| usage.footprint.scattered_by).fold(0, |all, slots| all | slots);
        for (at, slot) in self.slots.iter().enumerate() {
            let (name, footprint) = (&slot.name, &survey.usages[at].footprint);
            let is_updated =
                slot.side == Side::Forward && slot.is_written && footprint.is_read_first() && !footprint.is_atomic;
            let doubts = [
                (self.holds_integers(at) && self.either_has(scatters, at), "that indices may repeat in"),
                (
                    self.holds_integers(at) && self.either_has(survey.uses.as_limit, at),
                    "that any lengths or offsets will do in",
                ),
                (slot.side == Side::Forward && footprint.is_unbounded, "how far data may index"),
                (slot.element.dtype.is_none() && slot.padded_floats.is_none(), "the layout of"),
                (is_updated, "what the forward expects to find in"),
            ];
            guesses.extend(doubts.iter().filter(|(applies, _)| *applies).map(|(_, doubt)| format!("{doubt} `{name}`")));
        }
        guesses.extend(self.tables().iter().map(|table| format!("what `{}` holds", table.name)));
        let is_half = |at: usize| {
            [self.slots[at].element.dtype, survey.usages[at].footprint.packing]
                .iter()
                .flatten()
                .any(|dtype| dtype.size() == 2)
        };
        if survey.uses.rounds && !(0..self.slots.len()).any(is_half) {
            guesses.push("that it computes as finely as its buffers hold, though it rounds some floats".into());
        }
        // A size that the forward leaves to its dispatch is tied to backward's by the buffers' lengths.
        let stands_in = |name: &str| {
            survey.sizes.unstated.iter().any(|(key, formula)| {
                !matches!(key, Unstated::Length(_)) && Expr::from(formula.as_str()).names().contains(&name)
            })
        };
        for (name, param) in &survey.sizes.params {
            if param.is_only_read_by(Side::Backward) && !stands_in(name) {
                guesses.push(format!("the value of `{name}`, which only backward reads"));
            } else if param.is_only_read_by(Side::Forward) && matches!(param.rule, Rule::Fixed(_)) && param.is_integer()
            {
                guesses.push(format!("the value of `{name}`, which only the forward reads"));
            } else if self.found.derived.iter().any(|(derived, _)| derived == name) {
                guesses.push(format!("the value of `{name}`, which may follow from the sizes"));
            }
        }
    }

    /// A buffer that is read as a cotangent, though its name does not say so, may be the target of a loss.
    pub fn doubtful_cotangent(&self, is_linear: bool) -> Option<String> {
        self.pairing.links.iter().find_map(|&(at, link)| {
            let (slot, output) = (&self.slots[at], &self.slots[link.output()?]);
            let is_named = slot.parsed.is_gradient || slot.parsed.as_gradient_of(&output.parsed) != Likeness::None;
            (!is_named && (!is_linear || mentions(&slot.name, TARGET))).then(|| {
                format!(
                    "that `{}` is the cotangent of `{}`: for a loss that only backward knows, give `loss`",
                    slot.name, output.name
                )
            })
        })
    }

    pub fn guesses(&self) -> Vec<String> {
        let (mut guesses, sizes) = (self.op.guesses.clone(), &self.survey().sizes);
        self.pairing_guesses(&mut guesses);
        self.value_guesses(&mut guesses);
        // With a single size, no relation between sizes can have been missed, unless nothing ends a dispatch.
        let is_unguarded = self.survey().passes.iter().any(|pass| pass.0.axes.contains(&Axis::ReadsGuarded));
        let has_choice = is_unguarded
            || sizes.params.values().filter(|param| param.is_integer()).count() > 1
            || !sizes.unstated.is_empty();
        if self.survey().is_partial() {
            guesses.push("every shape and dispatch: a pass takes too long to follow".into());
        } else if let Some((_, misfit)) = self.attempt.misfits.first().filter(|_| has_choice) {
            guesses.push(format!("the sizes, at which {misfit}"));
        }
        guesses.into_iter().collect::<IndexSet<_>>().into_iter().collect()
    }
}
