//! Traces all passes of an op at one choice of sizes.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use naga::back::PipelineConstants;

use super::fields::{Shape, fields};
use super::names::{BufferName, Side};
use super::ops::Op;
use super::shaders::{Entry, admit_pass};
use super::sizes::{Rule, Sizes, Unstated, Values};
use super::trace::{self, Footprint, Grid, Number, SlotSet, Trace, Tracer, Uses};
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::shader::adapt::resolve;
use crate::shader::reflect::Element;

/// The steps that one trace may take, and all traces of an op together.
const PASS_FUEL: u64 = 60_000_000;
const OP_FUEL: u64 = 400_000_000;
/// Each may be a slot of both sides.
const MOST_BUFFERS: usize = SlotSet::BITS as usize / 2;
/// What a survey costs beside its steps.
const SURVEY_FUEL: u64 = 100_000;

/// A storage variable as one side sees it. The same name may mean another buffer on the other side.
#[derive(Clone)]
pub(super) struct Seen {
    pub name: String,
    pub parsed: BufferName,
    pub side: Side,
    pub element: Element,
    pub padded_floats: Option<usize>,
    pub is_written: bool,
    pub is_measured: bool,
}

impl Seen {
    pub fn holds_floats(&self) -> bool {
        self.element.dtype.is_none_or(Dtype::is_float)
    }

    fn scalar_bytes(&self) -> usize {
        self.element.dtype.map_or(4, Dtype::size)
    }
}

/// What all passes of a side did to a slot.
pub(super) struct Usage {
    pub footprint: Footprint,
    /// The scalars that it must hold, and how many of them make an element.
    pub len: usize,
    pub lanes: usize,
    pub is_float: bool,
    /// Whether it is indexed past its `arrayLength`, or past what was written to it.
    pub is_overrun: bool,
}

pub(super) struct Survey {
    pub sizes: Sizes,
    pub values: Values,
    pub usages: Vec<Usage>,
    pub passes: Vec<Rc<(Grid, Trace)>>,
    pub uses: Uses,
}

impl Survey {
    /// The free sizes that a case lists, with their values.
    pub fn listed_sizes(&self) -> Vec<(&str, u32)> {
        self.sizes
            .free()
            .filter(|name| self.sizes.is_listed(name))
            .map(|name| (name, self.values.of(name) as u32))
            .collect()
    }

    pub fn is_partial(&self) -> bool {
        self.passes.iter().any(|pass| pass.1.is_partial)
    }
}

pub(super) struct Surveyor<'a> {
    pub op: &'a Op<'a>,
    pub slots: Vec<Seen>,
    traces: HashMap<String, Rc<(Grid, Trace)>>,
    fuel: u64,
    /// Why a pass last failed to compile.
    pub refusal: String,
}

pub(super) fn has(slots: SlotSet, slot: usize) -> bool {
    slots >> slot & 1 == 1
}

impl<'a> Surveyor<'a> {
    pub fn new(op: &'a Op<'a>) -> Result<Self> {
        let mut this = Self { op, slots: Vec::new(), traces: HashMap::new(), fuel: OP_FUEL, refusal: String::new() };
        for (side, entry) in op.passes() {
            for storage in &entry.storage {
                let at = this.slot(side, &storage.name).unwrap_or_else(|| {
                    let (name, parsed) = (storage.name.clone(), BufferName::new(&storage.name));
                    this.slots.push(Seen {
                        name,
                        parsed,
                        side,
                        element: storage.element,
                        padded_floats: storage.padded_floats,
                        is_written: false,
                        is_measured: false,
                    });
                    this.slots.len() - 1
                });
                this.slots[at].is_written |= storage.is_written;
                this.slots[at].is_measured |= storage.is_measured;
            }
        }
        match this.slots.iter().map(|slot| &slot.name).collect::<HashSet<_>>().len() {
            count if count > MOST_BUFFERS => Err(Error::limit(format!(
                "the forward and backward use {count} buffers; a draft takes at most {MOST_BUFFERS}. Write a case file"
            ))),
            _ => Ok(this),
        }
    }

    pub fn slot(&self, side: Side, name: &str) -> Option<usize> {
        self.slots.iter().position(|slot| slot.side == side && slot.name == name)
    }

    /// Whether a search may go on, and still leave enough to finish the draft.
    pub fn has_fuel_to_spare(&self) -> bool {
        self.fuel > OP_FUEL / 2
    }

    /// The integers in a slot: those stored to it, or to its counterpart in the forward, or the caller's.
    fn integers(&self, at: usize, footprints: &[Footprint], values: &Values) -> Number {
        let given = |at| values.unstated.get(&Unstated::Bound(at)).map(|&bound| Number::below(bound));
        let own = |at: usize| footprints[at].stored.filter(|_| !self.slots[at].holds_floats()).or_else(|| given(at));
        let slot = &self.slots[at];
        let peers = (0..self.slots.len()).rev().filter(|&peer| {
            slot.side == Side::Backward
                && self.slots[peer].side == Side::Forward
                && self.slots[peer].holds_floats() == slot.holds_floats()
        });
        let counterpart = || peers.max_by_key(|&peer| slot.parsed.as_alias_of(&self.slots[peer].parsed)).and_then(own);
        own(at).or_else(counterpart).unwrap_or(Number::below(2.0))
    }

    fn trace(
        &mut self,
        pass: usize,
        (side, entry): (Side, &Entry),
        slots: &[trace::Storage],
        (sizes, values): (&Sizes, &Values),
    ) -> Option<Rc<(Grid, Trace)>> {
        let open = [0, 1, 2].map(|axis| values.unstated.get(&Unstated::Axis { pass, axis }).copied().unwrap_or(1.0));
        let read = fields(entry).into_iter().filter(|(name, _)| entry.reached.iter().any(|read| read == name));
        let read = read
            .flat_map(|(name, shape)| if let Shape::List { names, .. } = shape { names } else { vec![name.into()] });
        let used: Vec<_> =
            entry.storage.iter().filter_map(|storage| Some(&slots[self.slot(side, &storage.name)?])).collect();
        let key = format!("{pass} {open:?} {:?} {used:?}", read.map(|name| values.of(&name)).collect::<Vec<_>>());
        if let Some(known) = self.traces.get(&key) {
            return Some(known.clone());
        }
        let mut constants = PipelineConstants::default();
        for (_, constant) in entry.module.overrides.iter().filter(|(_, constant)| constant.init.is_none()) {
            let name = constant.name.clone()?;
            constants.insert(constant.id.map_or_else(|| name.clone(), |id| id.to_string()), values.of(&name));
        }
        let (module, info, _) = resolve(entry.module.clone(), &constants).map_err(|why| self.refusal = why).ok()?;
        admit_pass(&module).map_err(|excess| self.refusal = excess.message).ok()?;
        let fuel = self.fuel.min(PASS_FUEL);
        let slot_of = |name: &str| entry.uses(name).and_then(|_| self.slot(side, name));
        let param = |name: &str| {
            (values.of(name), sizes.params.get(name).is_some_and(|param| !matches!(param.rule, Rule::Fixed(_))))
        };
        let mut tracer = Tracer::new((&module, &info), slots, &slot_of, &param, fuel);
        let traced = Rc::new(tracer.dispatch(&|axis| open[axis]));
        tracing::trace!(pass, steps = fuel - tracer.fuel(), params = %values.params, "traced a pass");
        let marks: usize = traced.1.footprints.iter().map(Footprint::end).sum();
        // What is kept counts too, which bounds the memory.
        self.fuel = self.fuel.saturating_sub(fuel - tracer.fuel() + 8 * marks as u64);
        self.traces.insert(key, traced.clone());
        Some(traced)
    }

    /// `None` if the sizes have no values, or a pass does not compile with them.
    pub fn survey(&mut self, sizes: Sizes) -> Option<Survey> {
        self.fuel = self.fuel.saturating_sub(SURVEY_FUEL);
        let values = sizes.values()?;
        let length = |at| values.unstated.get(&Unstated::Length(at)).copied();
        let mut footprints = vec![Footprint::default(); self.slots.len()];
        let (mut passes, mut uses) = (Vec::new(), Uses::default());
        let op = self.op;
        for (number, pass) in op.passes().enumerate() {
            let slot = |(at, slot): (usize, &Seen)| trace::Storage {
                scalar_bytes: slot.scalar_bytes(),
                holds_floats: slot.holds_floats(),
                length: length(at).unwrap_or(1.0),
                integers: self.integers(at, &footprints, &values),
            };
            let slots: Vec<_> = self.slots.iter().enumerate().map(slot).collect();
            let traced = self.trace(number, pass, &slots, (&sizes, &values))?;
            footprints.iter_mut().zip(&traced.1.footprints).for_each(|(all, one)| all.extend(one));
            uses.extend(traced.1.uses);
            passes.push(traced);
        }
        let usage = |(at, mut footprint): (usize, Footprint)| {
            let slot = &self.slots[at];
            let packing = footprint.packing.filter(|_| !slot.holds_floats());
            footprint.packing = packing;
            let (per_word, lanes) =
                (packing.map_or(1, |dtype| 4 / dtype.size()), (slot.element.unit / slot.scalar_bytes()).max(1));
            let stated = length(at).map(|length| slot.element.fixed / slot.scalar_bytes() + length as usize * lanes);
            let touched = footprint.end().max(footprint.gathered_end);
            let is_short = slot.is_written
                && footprint.scattered_by.is_none()
                && footprint.end() > footprint.written_end().next_multiple_of(lanes);
            Usage {
                len: stated.unwrap_or(touched) * per_word,
                lanes: lanes * per_word,
                is_float: slot.holds_floats() || packing.is_some(),
                is_overrun: is_short || stated.is_some_and(|stated| touched != stated),
                footprint,
            }
        };
        let usages = footprints.into_iter().enumerate().map(usage).collect();
        Some(Survey { sizes, values, usages, passes, uses })
    }
}
