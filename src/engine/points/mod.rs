//! Tries backward where random values never go.
//!
//! `plants` is the fixed list: zeros, ties, level rows, unlikely magnitudes, and the edges of constants. `schedule` puts
//! those into as few points as can hold them. Where the shader can be read, its `decisions` add their thresholds, and
//! `steering` moves the inputs until each has been below, on and above its own. `visits` then judges every input at every
//! point, by the rule of the drawn point.

mod decisions;
pub(super) mod plants;
mod schedule;
pub(super) mod steering;
mod visits;

use self::steering::Steering;
use self::visits::Visits;
use super::budget::within_budget;
use super::case::Case;
use super::evidence::{Evidence, InputStage, Remarks, Stage};
use super::op::Fill;
use super::slopes::Slopes;
use crate::engine::sanitize;
use crate::engine::slopes::Baseline;
use crate::error::Result;
use crate::report::{Decisions, Finding};

pub(super) struct AtPoints {
    /// For each input that has a baseline, unless the budget ended.
    pub remarks: Vec<Option<Remarks>>,
    /// The lines that no point reached, and the decisions that went one way only.
    untried: Vec<Finding>,
    decisions: Decisions,
}

impl AtPoints {
    pub fn enter(self, evidence: &mut Evidence) {
        if self.remarks.iter().all(Option::is_some) {
            evidence.enter(Stage::Sanitizer, self.untried);
            evidence.decisions = self.decisions;
        }
        evidence.enter_each(InputStage::Points, self.remarks);
    }
}

pub(super) fn try_all(
    case: &Case,
    fill: Fill,
    baselines: &[Option<Baseline>],
    slopes: &mut Slopes,
    steering: Option<Steering>,
) -> Result<AtPoints> {
    let _span = tracing::debug_span!("points").entered();
    let mut visits = Visits::new(case, fill, baselines);
    let is_wanted = case.settings.special_values && baselines.iter().any(Option::is_some);
    let is_finished = !is_wanted || within_budget(visits.run(slopes, steering))?.is_some();
    let (decisions, one_sided) = visits.taken.map(|taken| taken.summary()).unwrap_or_default();
    let unreached = visits.unreached.unwrap_or_else(|| sanitize::unreached(case));
    let counts = |(found, baseline): (Remarks, &Option<Baseline>)| {
        ((is_finished && baseline.is_some()) || !found.are_notes()).then_some(found)
    };
    Ok(AtPoints {
        remarks: visits.found.into_iter().zip(baselines).map(counts).collect(),
        untried: [unreached, one_sided].concat(),
        decisions,
    })
}
