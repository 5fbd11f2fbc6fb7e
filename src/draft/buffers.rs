//! The buffers of a draft: their roles, shapes and values.

use serde::Serialize;

use super::formulas::{Count, Formulas};
use super::names::{BufferName, Likeness, Side, mentions};
use super::pairing::Link;
use super::plan::{Plan, Range};
use super::shaders::{Declared, stem};
use super::sizes::Unstated;
use super::survey::{Survey, has};
use super::trace::SlotSet;

/// The length of a buffer whose indices have no bound.
const UNBOUNDED_LEN: usize = 4096;
const LOSS: &str = "loss losses cost objective mse mae bce nll xent entropy huber";
pub(super) const TARGET: &str = "target targets label labels onehot hot true truth t y";
const MOST_LISTED_VALUES: usize = 4096;

#[derive(Serialize, Clone, Default)]
pub(super) struct Buffer {
    pub section: &'static str,
    pub name: String,
    shape: Vec<Count>,
    grad: Option<String>,
    /// Whether backward reads no cotangent for this output.
    is_loss: bool,
    dtype: Option<String>,
    grad_dtype: Option<String>,
    zeroed: bool,
    in_place: bool,
    init: Option<String>,
}

impl Plan<'_> {
    /// The name of a slot's buffer in the case.
    pub fn buffer_name(&self, at: usize) -> String {
        let (link, name) = (self.pairing.links.iter().find(|(slot, _)| *slot == at), &self.slots[at].name);
        let is_taken = |name: &str| self.slots.iter().any(|slot| slot.side == Side::Forward && slot.name == name);
        let mut name = match link.map(|(_, link)| *link) {
            None => return name.clone(),
            Some(Link::Same(owner)) => return self.slots[owner].name.clone(),
            Some(_) if !is_taken(name) => return name.clone(),
            Some(link) => match link.input().or(link.output()) {
                Some(owner) => format!("grad_{}", self.slots[owner].name),
                None => format!("backward_{name}"),
            },
        };
        while self.slots.iter().any(|slot| slot.name == name) {
            name.push('_');
        }
        name
    }

    /// The output of a forward whose backward reads no cotangent: the smallest that nothing else uses.
    pub fn loss(&self) -> Option<usize> {
        let usages = &self.survey().usages;
        let is_output =
            |&at: &usize| self.slots[at].side == Side::Forward && self.slots[at].is_written && usages[at].is_float;
        let is_used = |at: usize| {
            self.pairing.links.iter().any(|(_, link)| *link == Link::Same(at))
                || usages.iter().enumerate().any(|(other, usage)| other != at && has(usage.footprint.sources, at))
        };
        (0..self.slots.len())
            .filter(is_output)
            .min_by_key(|&at| (is_used(at), usages[at].len))
            .filter(|_| !self.pairing.has_cotangent())
    }

    /// Whether backward may well mean a cotangent of 1, and has not just forgotten to read one.
    pub fn is_terminal(&self, at: usize) -> bool {
        let entry = self.op.forward[0];
        let is_named = [&self.slots[at].name, &entry.name, &stem(&entry.file)].iter().any(|name| mentions(name, LOSS));
        self.loss() == Some(at)
            && self.unread_cotangent(at).is_none()
            && (is_named || self.survey().usages[at].len == 1)
    }

    /// A buffer that is named as the cotangent of a slot, and that the op's backward does not use.
    pub fn unread_cotangent(&self, at: usize) -> Option<String> {
        let (slot, is_only_output) = (&self.slots[at], self.loss() == Some(at));
        let is_cotangent = |global: &&Declared| {
            let likeness = BufferName::new(&global.name).as_gradient_of(&slot.parsed);
            // Beside other outputs it may be a saved value, whose namesake belongs to another op.
            let fits = if is_only_output {
                likeness >= Likeness::Synonym
            } else {
                likeness == Likeness::Same && !global.is_used
            };
            fits && !self.slots.iter().any(|slot| slot.name == global.name)
        };
        let is_output = slot.side == Side::Forward && slot.is_written && slot.holds_floats();
        let mut declared = self.op.backward.iter().flat_map(|entry| entry.declared.iter());
        declared.find(is_cotangent).filter(|_| is_output).map(|global| global.name.clone())
    }

    pub fn is_constant(&self, at: usize) -> bool {
        let is_own = self.slots[at].side == Side::Forward || self.pairing.links.contains(&(at, Link::Stray));
        is_own && !self.slots[at].is_written && self.pairing.gradient_of(at).is_none()
    }

    /// Whether a slot, or its counterpart in the backward, is among `slots`.
    pub fn either_has(&self, slots: SlotSet, at: usize) -> bool {
        has(slots, at) || self.pairing.links.iter().any(|&(other, link)| link == Link::Same(at) && has(slots, other))
    }

    pub fn holds_integers(&self, at: usize) -> bool {
        self.is_constant(at)
            && (!self.survey().usages[at].is_float || self.either_has(self.survey().uses.as_integer, at))
    }

    /// Whether a constant is named like the target of a loss, which may have to be a distribution.
    pub fn is_target(&self, at: usize) -> bool {
        self.is_constant(at) && !self.holds_integers(at) && mentions(&self.slots[at].name, TARGET)
    }

    fn init(&self, at: usize) -> Option<String> {
        let survey = self.survey();
        if self.holds_integers(at) {
            let bound = survey.sizes.unstated.get(&Unstated::Bound(at)).map_or("2", String::as_str);
            return Some(format!(
                "{{ integers = [0, {}] }}",
                if bound == "2" { bound.into() } else { format!("{bound:?}") }
            ));
        }
        let len = survey.usages[at].len;
        match self.range {
            Range::OneHot(classes) if self.is_target(at) && len <= MOST_LISTED_VALUES => {
                let values: Vec<u8> =
                    (0..len).map(|place| u8::from(place % classes == place / classes % classes)).collect();
                Some(format!("{{ values = {values:?} }}"))
            }
            _ if self.is_constant(at) && mentions(&self.slots[at].name, "mask keep") => {
                Some("{ integers = [0, 2] }".into())
            }
            Range::UnitConstants if !self.is_constant(at) => None,
            Range::UnitWhereNeeded if !has(survey.uses.within_domain, at) => None,
            Range::Unit | Range::UnitWhereNeeded | Range::UnitConstants => Some("{ uniform = [0.1, 0.9] }".into()),
            Range::Normal | Range::OneHot(_) => None,
        }
    }

    fn len(&self, at: usize, survey: &Survey) -> usize {
        // A window need not reach the end of its input, but the gradient covers all of it.
        let own = &survey.usages[at];
        let gradient = self.pairing.gradient_of(at).filter(|_| survey.sizes.has_window() || own.footprint.is_unbounded);
        let len = own.len.max(gradient.map_or(0, |gradient| survey.usages[gradient].len));
        let most =
            if self.slots[at].element.stride.is_some() { UNBOUNDED_LEN } else { self.slots[at].element.fixed / 4 };
        if own.footprint.is_unbounded && len <= 1 { most } else { len }
    }

    fn buffer(&self, at: usize, formulas: &Formulas) -> Vec<Buffer> {
        let (slot, usages) = (&self.slots[at], &self.survey().usages);
        let (gradient, cotangent) = (self.pairing.gradient_of(at), self.pairing.cotangent_of(at));
        let packing = |at: usize| usages[at].footprint.packing.map(|dtype| dtype.to_string());
        let grad_dtype =
            |grad: usize| (!self.slots[grad].holds_floats()).then(|| packing(grad).unwrap_or("f32".into()));
        let needs_zeros = |written: usize| {
            let footprint = &usages[written].footprint;
            let words = footprint.packing.map_or(usages[at].len, |dtype| usages[at].len * dtype.size() / 4);
            footprint.is_read_first() || !footprint.surely_fills(words.saturating_sub(usages[at].lanes - 1).max(1))
        };
        let lanes = usages[at].lanes;
        let shape = match slot.padded_floats {
            Some(floats) => {
                let elements = formulas.shape(&|survey| self.len(at, survey).div_ceil(lanes), 1);
                [elements, vec![Count::of(&floats.to_string())]].concat()
            }
            None => formulas.shape(&|survey| self.len(at, survey), lanes),
        };
        let plain = Buffer {
            section: if slot.is_written { "scratch" } else { "constants" },
            name: self.buffer_name(at),
            shape,
            grad: None,
            is_loss: false,
            dtype: packing(at)
                .or_else(|| (slot.element.dtype.is_none() && slot.padded_floats.is_none()).then(|| "f32".into())),
            grad_dtype: None,
            zeroed: slot.is_written && gradient.is_none() && needs_zeros(at),
            in_place: false,
            init: self.init(at).filter(|_| !slot.is_written || gradient.is_some()),
        };
        let input = gradient.map(|grad| Buffer {
            section: "inputs",
            grad: Some(self.buffer_name(grad)),
            grad_dtype: grad_dtype(grad),
            zeroed: needs_zeros(grad)
                && !self.pairing.links.iter().any(|(slot, link)| *slot == grad && link.output().is_some()),
            in_place: slot.is_written,
            ..plain.clone()
        });
        let grad = cotangent.map(|grad| self.buffer_name(grad)).or_else(|| self.unread_cotangent(at));
        let is_forgotten = self.loss() == Some(at) && !self.is_terminal(at);
        let grad = grad.or_else(|| is_forgotten.then(|| format!("cotangent_of_{}", slot.name)));
        let output = (grad.is_some() || self.is_terminal(at)).then(|| Buffer {
            section: "outputs",
            is_loss: grad.is_none(),
            grad,
            grad_dtype: cotangent.and_then(grad_dtype),
            init: None,
            ..plain.clone()
        });
        if input.is_none() && output.is_none() { vec![plain] } else { input.into_iter().chain(output).collect() }
    }

    pub fn buffers(&self, formulas: &Formulas) -> Vec<Buffer> {
        let is_own = |&at: &usize| {
            self.slots[at].side == Side::Forward
                || [Link::Temporary, Link::Stray].iter().any(|&link| self.pairing.links.contains(&(at, link)))
        };
        (0..self.slots.len()).filter(is_own).flat_map(|at| self.buffer(at, formulas)).chain(self.tables()).collect()
    }

    /// The storage arrays that hold sizes.
    pub fn tables(&self) -> Vec<Buffer> {
        let mut tables: Vec<Buffer> = Vec::new();
        for name in self.op.passes().flat_map(|(_, entry)| &entry.tables) {
            let params = (0..).map_while(|at| self.survey().values.params.get(&format!("{name}_{at}")));
            let values: Vec<u32> = params.map(|value| value.as_f64() as u32).collect();
            let (shape, init) =
                (vec![Count::of(&values.len().to_string())], Some(format!("{{ values = {values:?} }}")));
            tables.retain(|table| table.name != *name);
            tables.push(Buffer { section: "constants", name: name.clone(), shape, init, ..Buffer::default() });
        }
        tables
    }
}
