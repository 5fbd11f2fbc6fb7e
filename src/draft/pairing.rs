//! Decides what each buffer of the backward is to the forward, by names, sizes and the flow of data.

use super::names::{Likeness, Side};
use super::survey::{Seen, Survey, Usage, has};

/// How many partial pairings are carried from one slot to the next.
const BEAM: usize = 128;
/// A pairing that scores less than this above the next is a guess.
const CLEAR_LEAD: i32 = 25;

/// What a slot of the backward is. The numbers are slots of the forward.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    Same(usize),
    Cotangent(usize),
    Gradient(usize),
    /// A cotangent that is overwritten with a gradient.
    InPlace {
        output: usize,
        input: usize,
    },
    Temporary,
    /// Nothing explains it.
    Stray,
}

impl Link {
    pub fn output(self) -> Option<usize> {
        if let Self::Cotangent(output) | Self::InPlace { output, .. } = self { Some(output) } else { None }
    }

    pub fn input(self) -> Option<usize> {
        if let Self::Gradient(input) | Self::InPlace { input, .. } = self { Some(input) } else { None }
    }

    fn excludes(self, other: Self) -> bool {
        (matches!(self, Self::Same(_)) && self == other)
            || (self.output().is_some() && self.output() == other.output())
            || (self.input().is_some() && self.input() == other.input())
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Pairing {
    /// Each slot of the backward, with what it is.
    pub links: Vec<(usize, Link)>,
    score: i32,
}

impl Pairing {
    pub fn gradient_of(&self, input: usize) -> Option<usize> {
        self.links.iter().find(|(_, link)| link.input() == Some(input)).map(|(slot, _)| *slot)
    }

    pub fn cotangent_of(&self, output: usize) -> Option<usize> {
        self.links.iter().find(|(_, link)| link.output() == Some(output)).map(|(slot, _)| *slot)
    }

    pub fn has_cotangent(&self) -> bool {
        self.links.iter().any(|(_, link)| link.output().is_some())
    }

    pub fn has_gradient(&self) -> bool {
        self.links.iter().any(|(_, link)| link.input().is_some())
    }

    pub fn is_close_to(&self, other: &Self) -> bool {
        self.score - other.score < CLEAR_LEAD
    }
}

impl Usage {
    /// Compares the sizes in whole elements.
    pub fn compare(&self, other: &Self) -> std::cmp::Ordering {
        let lanes = self.lanes.max(other.lanes);
        self.len.div_ceil(lanes).cmp(&other.len.div_ceil(lanes))
    }

    /// Whether this slot of the backward has the size of `owner`, as far as its indices tell.
    pub fn fits(&self, owner: &Self) -> bool {
        let is_vague = self.footprint.gathered_end > self.footprint.end();
        let is_unbounded = |usage: &Self| usage.footprint.is_unbounded && usage.footprint.end() <= 1;
        self.compare(owner).is_eq()
            || (is_vague && self.compare(owner).is_lt())
            || is_unbounded(self)
            || is_unbounded(owner)
    }
}

struct Scorer<'a> {
    slots: &'a [Seen],
    survey: &'a Survey,
}

impl Scorer<'_> {
    /// Whether its side computes another buffer from it.
    fn is_consumed(&self, at: usize) -> bool {
        self.survey.usages.iter().enumerate().any(|(other, usage)| other != at && has(usage.footprint.sources, at))
    }

    fn by_size(&self, at: usize, owner: usize) -> i32 {
        if self.survey.usages[at].fits(&self.survey.usages[owner]) { 20 } else { -20 }
    }

    fn as_gradient(&self, at: usize, owner: usize) -> i32 {
        let name = &self.slots[at].parsed;
        let by_name = match name.as_gradient_of(&self.slots[owner].parsed) {
            Likeness::Same => 110,
            Likeness::Synonym => 65,
            Likeness::Part => 45,
            Likeness::None => {
                if name.is_gradient {
                    35
                } else {
                    15
                }
            }
        };
        by_name + self.by_size(at, owner)
    }

    fn as_same(&self, at: usize, owner: usize) -> i32 {
        let (slot, other) = (&self.slots[at], &self.slots[owner]);
        let by_name = match slot.parsed.as_alias_of(&other.parsed) {
            Likeness::Same => 120,
            _ if slot.parsed.is_gradient => -30,
            Likeness::Synonym => 60,
            Likeness::Part => 30,
            Likeness::None => 10,
        };
        by_name + self.by_size(at, owner)
    }

    fn options(&self, at: usize) -> Vec<(Link, i32)> {
        let (slot, usages) = (&self.slots[at], &self.survey.usages);
        let forward = || (0..self.slots.len()).filter(|&owner| self.slots[owner].side == Side::Forward);
        let floats = || forward().filter(|&owner| usages[owner].is_float);
        let is_updated = |at: usize| usages[at].footprint.is_read_first() && !usages[at].footprint.is_atomic;
        let outputs = || floats().filter(|&owner| self.slots[owner].is_written);
        let inputs = || floats().filter(|&owner| !self.slots[owner].is_written || is_updated(owner));
        let mut options = Vec::new();
        if slot.is_written {
            let is_consumed = self.is_consumed(at);
            let handicap = |input: usize| 40 * i32::from(is_consumed) + 40 * i32::from(self.slots[input].is_written);
            options
                .extend(inputs().map(|input| (Link::Gradient(input), self.as_gradient(at, input) - handicap(input))));
            options.push(if is_consumed { (Link::Temporary, 55) } else { (Link::Stray, -20) });
            // A mask in place writes only some elements, and reads none.
            let may_be_in_place = is_updated(at) || !usages[at].footprint.surely_fills(usages[at].footprint.end());
            let handicap = if is_updated(at) { 30 } else { 100 };
            for output in outputs().filter(|&output| may_be_in_place && usages[at].compare(&usages[output]).is_eq()) {
                let alike = inputs().filter(|&input| usages[at].compare(&usages[input]).is_eq());
                options.extend(
                    alike.map(|input| (Link::InPlace { output, input }, self.as_gradient(at, input) - handicap)),
                );
            }
        } else {
            for output in outputs().filter(|_| usages[at].is_float) {
                let is_saved = self
                    .slots
                    .iter()
                    .any(|other| other.side == Side::Backward && other.name == self.slots[output].name);
                let handicap = 25 * i32::from(has(self.survey.uses.nonlinearly, at)) + 5 * i32::from(is_saved);
                let score = self.as_gradient(at, output) - handicap - 20 * i32::from(self.is_consumed(output));
                options.push((Link::Cotangent(output), score));
            }
            options.push((Link::Stray, -20));
        }
        let is_alike = |&owner: &usize| match slot.is_written {
            true => is_updated(at) && self.slots[owner].name == slot.name,
            false => usages[owner].is_float == usages[at].is_float || self.slots[owner].name == slot.name,
        };
        options.extend(forward().filter(is_alike).map(|owner| (Link::Same(owner), self.as_same(at, owner))));
        options
    }
}

/// Backward may have its own names for the inputs, and name the gradients after those.
fn agreement(slots: &[Seen], (gradient, link): (usize, Link), (value, other): (usize, Link)) -> i32 {
    let is_named = slots[gradient].is_written
        && !slots[value].is_written
        && slots[gradient].parsed.as_gradient_of(&slots[value].parsed) == Likeness::Same;
    match link.input().filter(|_| is_named) {
        Some(input) => {
            if other == Link::Same(input) {
                30
            } else {
                -30
            }
        }
        None => 0,
    }
}

/// The likely pairings, the best first. There is at least one.
pub(super) fn pairings(slots: &[Seen], survey: &Survey) -> Vec<Pairing> {
    let mut beam = vec![Pairing::default()];
    for at in (0..slots.len()).filter(|&at| slots[at].side == Side::Backward) {
        let options = Scorer { slots, survey }.options(at);
        let mut longer = Vec::new();
        for pairing in &beam {
            for &(link, score) in
                options.iter().filter(|(link, _)| !pairing.links.iter().any(|(_, taken)| taken.excludes(*link)))
            {
                let agrees =
                    |&other: &(usize, Link)| agreement(slots, (at, link), other) + agreement(slots, other, (at, link));
                let score = score + pairing.links.iter().map(agrees).sum::<i32>();
                let links = [&pairing.links[..], &[(at, link)]].concat();
                longer.push(Pairing { links, score: pairing.score + score });
            }
        }
        longer.sort_by_key(|pairing| -pairing.score);
        longer.truncate(BEAM);
        beam = longer;
    }
    // An op needs a gradient, and usually has a cotangent. Counted earlier, that would crowd out the
    // pairings that find them late.
    for pairing in &mut beam {
        pairing.score += 300 * i32::from(pairing.has_gradient()) + 70 * i32::from(pairing.has_cotangent());
    }
    beam.sort_by_key(|pairing| -pairing.score);
    beam
}
