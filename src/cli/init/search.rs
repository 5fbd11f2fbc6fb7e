//! Looks for sizes at which the passes agree on how large each buffer is.

use super::fields::{self, PADDING, TILES, window_formulas};
use super::names::{Side, mentions};
use super::pairing::{Link, Pairing, pairings};
use super::sizes::{Rule, Scale, Sizes, Unstated};
use super::survey::{Survey, Surveyor, has};
use super::trace::Axis;

/// Names of fields that often hold a product of other sizes.
const TOTALS: &str =
    "total size count numel n len length elements elems num stride strides ld lda ldb ldc hw spatial end";
/// Formulas are made of at most so many sizes.
const MOST_SIZES: usize = 8;

/// A survey, and what speaks against its sizes.
pub(super) struct Attempt {
    pub survey: Survey,
    pub pairings: Vec<Pairing>,
    pub misfits: Vec<(Side, String)>,
}

fn misfits(surveyor: &Surveyor, survey: &Survey, pairing: &Pairing) -> Vec<(Side, String)> {
    let (slots, mut misfits) = (&surveyor.slots, Vec::new());
    let has_window = survey.sizes.has_window();
    for (at, (slot, usage)) in slots.iter().zip(&survey.usages).enumerate() {
        let footprint = &usage.footprint;
        let is_port = pairing.cotangent_of(at).is_some()
            || pairing.links.iter().any(|(own, link)| *own == at && link.input().is_some());
        let is_indirect = footprint.gathered_end > 0 || footprint.is_unbounded;
        let may_skip =
            slot.side == Side::Backward || is_indirect || slot.element.has_gaps || (has_window && !slot.is_written);
        let flaws = [
            (usage.len == 0 && !is_indirect && slot.is_written, "is never written"),
            (usage.is_overrun, "is not used to its length, or is read past it"),
            (footprint.has_gaps() && !may_skip && (is_port || !slot.is_written), "is used with gaps"),
            (footprint.collides && is_port, "is written twice at one place"),
            (
                slot.side == Side::Forward && footprint.end() > usage.lanes && footprint.gathered_end > footprint.end(),
                "is indexed too far by data",
            ),
        ];
        misfits.extend(
            flaws.iter().filter(|(shows, _)| *shows).map(|(_, flaw)| (slot.side, format!("`{}` {flaw}", slot.name))),
        );
    }
    for &(at, link) in &pairing.links {
        let usage = &survey.usages[at];
        let (owner, may_differ) = match link {
            Link::Same(owner) => (
                owner,
                usage.compare(&survey.usages[owner]).is_lt() || usage.footprint.end() <= survey.usages[owner].len,
            ),
            Link::Gradient(owner) => (owner, false),
            Link::Cotangent(owner) | Link::InPlace { output: owner, .. } => (owner, false),
            Link::Temporary | Link::Stray => continue,
        };
        if !usage.fits(&survey.usages[owner]) && !may_differ {
            let (name, other, len) = (&slots[at].name, &slots[owner].name, survey.usages[owner].len);
            misfits.push((
                Side::Backward,
                format!("backward uses {} elements of `{name}`, and the forward {len} of `{other}`", usage.len),
            ));
        }
    }
    for ((side, _), pass) in surveyor.op.passes().zip(&survey.passes) {
        let flaws = [
            (pass.0.overshoots, "a pass has no guard for its last workgroup"),
            (pass.1.overruns, "an array of fixed size is indexed past its end"),
        ];
        misfits.extend(flaws.iter().filter(|(shows, _)| *shows).map(|(_, flaw)| (side, flaw.to_string())));
    }
    misfits
}

impl Attempt {
    pub fn new(surveyor: &mut Surveyor, sizes: Sizes) -> Option<Self> {
        let survey = surveyor.survey(sizes)?;
        let pairings = pairings(&surveyor.slots, &survey);
        Some(Self { misfits: misfits(surveyor, &survey, &pairings[0]), survey, pairings })
    }

    fn cost(&self) -> usize {
        self.misfits.len() + 1000 * usize::from(self.survey.is_partial())
    }

    /// Backward's misfits do not count, since they may be its fault.
    fn forward_cost(&self) -> usize {
        self.cost() - self.misfits.iter().filter(|(side, _)| *side == Side::Backward).count()
    }

    fn at(&self, surveyor: &mut Surveyor, scale: Scale) -> Option<Self> {
        Self::new(surveyor, self.survey.sizes.at(scale))
    }

    /// Moves to round sizes if the forward itself needs them. Backward alone needing them may be its fault.
    fn rounded(self, surveyor: &mut Surveyor, most_cost: usize) -> Self {
        if self.survey.is_partial() || self.forward_cost() == 0 {
            return self;
        }
        let is_better = |round: &Self| round.forward_cost() < self.forward_cost() && round.cost() <= most_cost;
        Scale::ROUND.into_iter().find_map(|scale| self.at(surveyor, scale).filter(is_better)).unwrap_or(self)
    }
}

/// Gives a first formula to all that the shaders leave unstated.
fn first_sizes(surveyor: &mut Surveyor) -> Option<Sizes> {
    let mut sizes =
        Sizes { params: fields::params(surveyor.op), unstated: Default::default(), scale: Scale::Tiny, doubled: None };
    let stated: Vec<String> = sizes.free().map(String::from).collect();
    for at in (0..surveyor.slots.len()).filter(|&at| surveyor.slots[at].is_measured) {
        let mut factors = vec![sizes.invent("n", Rule::Size)];
        factors.extend(stated.iter().filter(|_| stated.len() <= 2).cloned());
        sizes.unstated.insert(Unstated::Length(at), factors.join(" * "));
    }
    let survey = surveyor.survey(sizes.clone())?;
    for (pass, (_, entry)) in surveyor.op.passes().enumerate() {
        let grid = &survey.passes[pass].0;
        let mut unread = stated
            .iter()
            .filter(|name| !entry.reached.iter().any(|read| name == &read || name.starts_with(&format!("{read}_"))));
        for axis in (0..3).rev().filter(|&axis| grid.axes[axis] == Axis::Open) {
            let formula = unread.next().cloned().unwrap_or_else(|| match grid.workgroup_size[axis] {
                size @ 2.. if grid.by_thread[axis] => {
                    format!("{size} * {}", sizes.invent(["groups", "groups_y", "groups_z"][axis], Rule::Size))
                }
                _ => sizes.invent(["rows", "batch", "layers"][axis], Rule::Size),
            });
            sizes.unstated.insert(Unstated::Axis { pass, axis }, formula);
        }
    }
    for (at, slot) in surveyor.slots.iter().enumerate() {
        if slot.side == Side::Forward && !slot.is_written && has(survey.uses.as_index, at) {
            sizes.unstated.insert(Unstated::Bound(at), "2".into());
        }
    }
    Some(sizes)
}

fn products(names: &[&str], counts: std::ops::RangeInclusive<u32>) -> Vec<String> {
    let mut subsets: Vec<u32> =
        (1..1 << names.len()).filter(|subset: &u32| counts.contains(&subset.count_ones())).collect();
    subsets.sort_by_key(|subset| subset.count_ones());
    let factors = |subset: u32| (0..names.len()).filter(move |at| subset >> at & 1 == 1).map(|at| names[at]);
    subsets.into_iter().map(|subset| factors(subset).collect::<Vec<_>>().join(" * ")).collect()
}

/// The sizes that differ from `sizes` in one formula, the likeliest first.
fn neighbours(sizes: &Sizes) -> Vec<Sizes> {
    let is_factor =
        |(name, param): &(&String, &super::sizes::Param)| name.is_ascii() && !matches!(param.rule, Rule::Fixed(_));
    let factors: Vec<&str> =
        sizes.params.iter().filter(is_factor).map(|(name, _)| name.as_str()).take(MOST_SIZES).collect();
    let tiles = || {
        sizes
            .params
            .iter()
            .filter(|(name, param)| param.rule == Rule::Fixed(4.0) && name.is_ascii())
            .map(|(name, _)| name)
    };
    let tilings =
        || tiles().flat_map(|tile| factors.iter().map(move |size| format!("({size} + {tile} - 1) // {tile}")));
    let mut neighbours = Vec::new();
    for key in sizes.unstated.keys() {
        for formula in
            products(&factors, 1..=3).into_iter().chain(tilings()).chain((0..=8).map(|power| (1 << power).to_string()))
        {
            let mut changed = sizes.clone();
            changed.unstated[key] = formula;
            neighbours.push(changed);
        }
    }
    for (name, param) in sizes.params.iter().filter(|(name, param)| param.is_field && factors.contains(&name.as_str()))
    {
        let others: Vec<&str> = factors.iter().copied().filter(|other| other != name).collect();
        // Tying any two sizes together would hide the faults that mix them up.
        let is_one_sided = param.is_only_read_by(Side::Backward);
        let is_stride = mentions(name, "stride strides ld lda ldb ldc end");
        let mut formulas = window_formulas(name, &sizes.params);
        if mentions(name, TILES) {
            let by = |tile: u32| others.iter().map(move |size| format!("({size} + {}) // {tile}", tile - 1));
            formulas.extend(tilings().chain([256, 128, 64, 32, 16].into_iter().flat_map(by)).chain(["1".into()]));
        }
        if is_one_sided || mentions(name, TOTALS) {
            formulas.extend(products(&others, if is_one_sided || is_stride { 1..=4 } else { 2..=4 }));
        }
        formulas.extend(is_stride.then(|| "1".into()));
        for formula in formulas {
            let mut changed = sizes.clone();
            changed.params[name].rule = Rule::Formula(formula);
            neighbours.push(changed);
        }
    }
    neighbours
}

fn improved(surveyor: &mut Surveyor, current: &Attempt) -> Option<Attempt> {
    let mut best: Option<Attempt> = None;
    for sizes in neighbours(&current.survey.sizes) {
        let to_beat = best.as_ref().unwrap_or(current).cost();
        if to_beat == 0 || !surveyor.has_fuel_to_spare() {
            break;
        }
        best = Attempt::new(surveyor, sizes).filter(|attempt| attempt.cost() < to_beat).or(best);
    }
    best
}

/// Lets the integers of an index buffer range as far as the buffers that they index allow.
fn widened(surveyor: &mut Surveyor, mut current: Attempt) -> Attempt {
    let keys: Vec<Unstated> = current.survey.sizes.unstated.keys().copied().collect();
    for key in keys {
        let sizes = current.survey.sizes.clone();
        if !matches!(key, Unstated::Bound(_)) || sizes.unstated[&key] != "2" {
            continue;
        }
        let is_unread = |name: &&str| sizes.params[*name].is_field && !sizes.params[*name].is_read[0];
        let (unread, mut read): (Vec<&str>, Vec<&str>) = sizes.free().take(MOST_SIZES).partition(is_unread);
        read.sort_by_key(|name| -(current.survey.values.of(name) as i64));
        let mut with_table = sizes.clone();
        let entries = with_table.invent("entries", Rule::Fixed(13.0));
        for bound in unread.into_iter().chain([entries.as_str()]).chain(read) {
            let mut wider = if bound == entries { with_table.clone() } else { sizes.clone() };
            wider.unstated[&key] = bound.into();
            if let Some(attempt) = Attempt::new(surveyor, wider).filter(|attempt| attempt.cost() <= current.cost()) {
                current = attempt;
                break;
            }
        }
    }
    current
}

/// What the search leaves.
pub(super) struct Found {
    /// The one to draft from.
    pub attempt: Attempt,
    /// The same op at other sizes, to tell formulas apart.
    pub witnesses: Vec<Survey>,
    /// Sizes of other proportions that the forward takes too.
    pub skewed: Option<Survey>,
}

pub(super) fn settle(surveyor: &mut Surveyor) -> Option<Found> {
    let sizes = first_sizes(surveyor)?;
    let mut small = Attempt::new(surveyor, sizes)?.rounded(surveyor, 0);
    while let Some(better) = improved(surveyor, &small) {
        small = better;
    }
    let small = small.rounded(surveyor, usize::MAX);
    let small = widened(surveyor, small);
    if small.survey.is_partial() {
        return Some(Found { attempt: small, witnesses: Vec::new(), skewed: None });
    }
    let sizes = &small.survey.sizes;
    let mut at = |scale| {
        (sizes.scale == Scale::Tiny)
            .then(|| small.at(surveyor, scale))
            .flatten()
            .filter(|other| other.forward_cost() <= small.forward_cost())
    };
    let larger = at(Scale::Long).or_else(|| at(Scale::Awkward));
    let has_proportions = sizes.free().count() > 1 || sizes.params.values().any(|param| param.skew != 0.0);
    let skewed = has_proportions.then(|| at(Scale::Skewed)).flatten().map(|attempt| attempt.survey);
    let paddings = sizes.params.keys().map(String::as_str).filter(|name| mentions(name, PADDING));
    let doubled = sizes
        .free()
        .take(MOST_SIZES)
        .chain(paddings)
        .filter_map(|name| Attempt::new(surveyor, Sizes { doubled: Some(name.into()), ..sizes.clone() }));
    let mut witnesses: Vec<Survey> =
        doubled.filter(|other| other.cost() <= small.cost()).map(|other| other.survey).collect();
    let attempt = match larger {
        Some(larger) => {
            witnesses.push(small.survey);
            larger
        }
        None => small,
    };
    Some(Found { attempt, witnesses, skewed })
}
