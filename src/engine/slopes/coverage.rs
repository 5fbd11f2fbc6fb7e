//! What is known of one input, as a plan works through its components.

use std::collections::HashSet;

use super::statuses::{Status, Statuses};
use crate::engine::claim::Claim;
use crate::engine::evidence::Remarks;
use crate::engine::signature::Slot;
use crate::engine::slopes::differences::Measurement;
use crate::host::format::{number, told_apart};
use crate::host::lanes::Order;
use crate::host::pooling::Fit;
use crate::host::shape::element_name;
use crate::host::stencil::Estimate;
use crate::host::thresholds::{CLEAR_MARGIN, MARGIN};
use crate::report::{Fault, Finding, Kind};

/// Enough lone results to diagnose a fault and draw it.
const KEPT_OF_EACH_KIND: usize = 2048;

/// A component that is confirmed to be wrong.
#[derive(Debug, Clone)]
pub(crate) struct Mismatch {
    pub index: usize,
    pub weight: usize,
    pub weight_name: String,
    pub analytic: f64,
    pub numeric: f64,
    pub uncertainty: f64,
    /// Whether no output moved at the step that shows it.
    pub flat: bool,
    /// Step, estimate and uncertainty at each rung.
    pub ladder: Vec<(f64, f64, f64)>,
}

impl Mismatch {
    pub fn fault(&self) -> Fault {
        let Self { index, analytic, numeric, uncertainty, .. } = *self;
        Fault { index, weight: self.weight_name.clone(), analytic, numeric, uncertainty }
    }

    /// Where the input's element is `x`.
    pub fn evidence(&self, slot: &Slot, x: f64) -> String {
        let [analytic, numeric] = told_apart(self.analytic, self.numeric);
        format!(
            "where {} is {}, backward gives {analytic} and the forward {numeric}",
            element_name(&slot.name, &slot.shape, self.index),
            number(x)
        )
    }

    /// For a component that is wrong at this very point alone.
    pub fn wrong_here(&self, slot: &Slot, x: f64) -> Remarks {
        let message = format!(
            "{}. Right beside it both agree, but no slope on either side is backward's",
            self.evidence(slot, x)
        );
        Remarks { faults: vec![self.fault()], ..Finding::new(Kind::WrongAtPoint, message).about(&slot.name).into() }
    }

    /// Whether rounding could explain it, if backward cancels badly.
    pub fn is_slight(&self, rounding_share: f64) -> bool {
        self.difference() < MARGIN * rounding_share * self.analytic.abs().max(self.numeric.abs())
    }

    pub fn difference(&self) -> f64 {
        (self.analytic - self.numeric).abs()
    }
}

/// How the components were probed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Probing {
    None,
    Exhaustive,
    /// Each by itself, in all lanes at once.
    Lanes,
    Grouped,
}

impl Probing {
    pub fn key(self) -> &'static str {
        ["none", "exhaustive", "lanes", "grouped"][self as usize]
    }
}

/// A lone result, kept as evidence.
pub(crate) struct LoneResult {
    pub index: usize,
    pub estimates: Vec<Estimate>,
}

pub(crate) struct Coverage {
    pub statuses: Statuses,
    pub mismatches: Vec<Mismatch>,
    pub agreeing: Vec<LoneResult>,
    pub disagreeing: Vec<LoneResult>,
    pub plan: Probing,
    /// Whether the forward resolves the gradient anywhere, under any weight.
    pub observed: bool,
    pub moved: bool,
    /// Whether some probe met a kink or a jump.
    pub kinked: bool,
    pub numeric_rms: f64,
    /// A limit that is fine enough however small the gradient is.
    pub harmless_limit: f64,
    /// A confirmed factor shared by all components.
    pub pooled: Option<Fit>,
    /// Such a factor, seen by the screening and not confirmed.
    pub unconfirmed_factor: Option<f64>,
    /// Components whose gradient follows the forward's trend, where the forward is locally constant.
    pub straight_through: Vec<usize>,
    pub estimated_mismatched: Option<usize>,
    /// Whether a result with lanes was contradicted by one without.
    pub lanes_leak: bool,
    /// Index, claim and slope of components that are below the limit and wrong by a large factor.
    pub tiny: Vec<(usize, f64, f64)>,
    /// Components below the limit that a lone probe has found right for their own size.
    pub tiny_and_right: HashSet<usize>,
}

impl Coverage {
    pub fn new(order: &Order, len: usize) -> Self {
        Self {
            statuses: Statuses::new(order.clone(), len),
            mismatches: Vec::new(),
            agreeing: Vec::new(),
            disagreeing: Vec::new(),
            plan: Probing::None,
            observed: false,
            moved: false,
            kinked: false,
            numeric_rms: 0.0,
            harmless_limit: 0.0,
            pooled: None,
            unconfirmed_factor: None,
            straight_through: Vec::new(),
            estimated_mismatched: None,
            lanes_leak: false,
            tiny: Vec::new(),
            tiny_and_right: HashSet::new(),
        }
    }

    /// NaN for a component that was not reached.
    pub fn limit(&self, index: usize) -> f64 {
        self.statuses.of(index).limit
    }

    pub fn observe(&mut self, measurements: &[Measurement]) {
        self.moved |= measurements.iter().any(|found| found.moved);
        self.kinked |= measurements.iter().flat_map(|found| &found.estimates).any(Estimate::is_kinked);
        let clear = |estimate: &Estimate| estimate.slope.abs() > CLEAR_MARGIN * estimate.uncertainty();
        self.observed |= measurements.iter().flat_map(|found| &found.estimates).any(clear);
    }

    pub fn keep_lone(&mut self, index: usize, estimates: &[Estimate], agrees: bool) {
        let kept = if agrees { &mut self.agreeing } else { &mut self.disagreeing };
        if kept.len() < KEPT_OF_EACH_KIND {
            kept.push(LoneResult { index, estimates: estimates.to_vec() });
        }
    }

    /// Notes a component that nothing rejects, if it is far off for its own size.
    pub fn weigh_tiny(&mut self, index: usize, analytic: f64, estimate: &Estimate) {
        if estimate.is_far_from(analytic) && self.tiny.len() < KEPT_OF_EACH_KIND {
            self.tiny.push((index, analytic, estimate.slope));
        }
    }

    /// The share of the significant components that could be left out of the gradient unseen.
    pub fn drowned_share(&self, claim: &Claim, lead: usize, drowning: f64) -> f64 {
        let is_drowned =
            |(index, size): (usize, f64)| self.limit(index) > drowning * size && !self.tiny_and_right.contains(&index);
        let drowned: Vec<bool> = claim.significant(lead).map(is_drowned).collect();
        drowned.iter().filter(|&&drowned| drowned).count() as f64 / drowned.len().max(1) as f64
    }

    /// Takes back every mismatch and suspect.
    pub fn withdraw(&mut self) {
        (self.mismatches, self.pooled) = (Vec::new(), None);
        self.statuses.regrade(|mark| mark.status.disagrees().then_some(Status::Unstable));
    }

    /// Turns every mismatch into a doubt, which leaves the case inconclusive.
    pub fn doubt(&mut self) {
        self.mismatches.clear();
        self.statuses.regrade(|mark| (mark.status == Status::Mismatched).then_some(Status::Suspected));
    }
}
