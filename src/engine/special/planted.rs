//! Probes the components at which special values were planted.

use std::rc::Rc;

use super::values::{Planted, Special};
use crate::engine::evidence::{Baseline, Remarks};
use crate::engine::executor::Executor;
use crate::engine::measure::{Measured, Prober, is_smooth, ladders};
use crate::engine::plan::{Conviction, Fate, fates, nudged};
use crate::engine::rig::Rig;
use crate::engine::subject::{Fill, Point};
use crate::host::batch::Probe;
use crate::host::dtype::binade;
use crate::host::format::number;
use crate::host::shape::element_name;
use crate::host::stencil::Estimate;
use crate::host::thresholds::CLEAR_MARGIN;
use crate::host::values::Values;
use crate::report::{Finding, Kind};

/// Planted components that are probed where each takes forwards of its own.
const MOST_UNSHARED: usize = 16;
/// Suspects that get a ladder.
const MOST_TRIED: usize = 3;

/// One input at a point with special values.
pub(super) struct Site<'a> {
    pub special: Special,
    pub point: &'a Point,
    pub input: usize,
    /// Under the graded weight.
    pub gradient: &'a Values,
    pub baseline: &'a Baseline,
    pub fill: Fill,
}

impl Site<'_> {
    pub fn probe<E: Executor>(&self, rig: &mut Rig<E>, planted: &[Planted]) -> Measured<Option<Remarks>> {
        let share = rig.thresholds(self.input).gross_share;
        let screened = self.screen(&mut Prober::new(rig, self.point, self.input)?, planted)?;
        let mut suspects: Vec<_> =
            screened.iter().filter(|(planted, found)| self.excess(planted.index, found, share) > 1.0).collect();
        suspects.sort_by(|a, b| self.excess(b.0.index, &b.1, share).total_cmp(&self.excess(a.0.index, &a.1, share)));
        for &(planted, _) in suspects.into_iter().take(MOST_TRIED) {
            if let Some(remarks) = self.try_suspect(rig, planted, share)? {
                return Ok(Some(remarks));
            }
        }
        let is_tiny = |(planted, found): &&(Planted, Estimate)| {
            found.is_far_from(self.gradient.get(planted.index)) && self.excess(planted.index, found, share) <= 1.0
        };
        let tiny = screened.iter().filter(is_tiny).max_by(|a, b| a.1.slope.abs().total_cmp(&b.1.slope.abs()));
        Ok(tiny.map(|(planted, found)| {
            let message = format!(
                "{}, which is small beside the other components",
                self.evidence(rig, planted.index, found.slope)
            );
            Finding::new(Kind::TinyComponents, message).about(&rig.signature.inputs[self.input].name).into()
        }))
    }

    /// Above one for a gross error. Backward rounds badly out there, so no other counts.
    fn excess(&self, index: usize, found: &Estimate, share: f64) -> f64 {
        let analytic = self.gradient.get(index);
        let size = analytic.abs().max(found.slope.abs()).max(self.baseline.typical);
        (analytic - found.slope).abs() / (share * size + CLEAR_MARGIN * found.uncertainty())
    }

    fn screen(&self, prober: &mut Prober, planted: &[Planted]) -> Measured<Vec<(Planted, Estimate)>> {
        prober.adopt(&self.baseline.approach);
        prober.survey_noise(0)?;
        // A level row is smooth only on the scale of the op's eps.
        let step = prober.survey.relative_step(2)
            / if self.special.is_row() && !prober.survey.precision.is_half() { 16.0 } else { 1.0 };
        let probe = |planted: &Planted| {
            let probe = prober.lone(prober.lanes.input.position(planted.index), step);
            probe.with_step(probe.step().min(binade(planted.room / 4.0)).max(prober.step_range(&probe).start))
        };
        let mut probes: Vec<Probe> = planted.iter().map(probe).collect();
        if prober.cost(&probes) > 2 * MOST_UNSHARED as u64 {
            probes.truncate(MOST_UNSHARED);
        }
        let (weight, measured) = (prober.weights.graded(), prober.measure(&probes, 2)?);
        Ok(planted.iter().copied().zip(measured.into_iter().map(|found| found.estimates[weight])).collect())
    }

    fn evidence<E: Executor>(&self, rig: &Rig<E>, index: usize, numeric: f64) -> String {
        let slot = &rig.signature.inputs[self.input];
        format!(
            "where {} is {}, backward gives {} and the forward {}",
            element_name(&slot.name, &slot.shape, index),
            number(self.point[self.input].get(index)),
            number(self.gradient.get(index)),
            number(numeric)
        )
    }

    fn try_suspect<E: Executor>(
        &self,
        rig: &mut Rig<E>,
        Planted { index, room }: Planted,
        share: f64,
    ) -> Measured<Option<Remarks>> {
        let (weight, analytic, x) = (rig.weights.graded(), self.gradient.get(index), self.point[self.input].get(index));
        let mut prober = Prober::new(rig, self.point, self.input)?;
        // A level row is a tie for a sort, and the tip of a cone for a norm.
        if self.special.is_row() && !is_smooth(&mut prober, index)? {
            return Ok(None);
        }
        prober.survey_noise(3)?;
        let reading = ladders(&mut prober, &[index])?[0][weight].read();
        let estimate = reading.best.estimate;
        if self.excess(index, &estimate, share) <= 1.0 || reading.vetoes(analytic, share, prober.survey.natural_step(x))
        {
            return Ok(None);
        }
        let conviction = Conviction {
            index,
            weight,
            analytic,
            numeric: estimate.slope,
            uncertainty: estimate.uncertainty(),
            flat: !reading.best.moved,
            rounds_at_one: prober.survey.rounds_at_one,
            ladder: Vec::new(),
        };
        let mut moved = nudged(self.point, rig.settings.seed, rig.thresholds(self.input).nudge);
        let shift = (moved[self.input].get(index) - x).clamp(-room / 2.0, room / 2.0);
        Rc::make_mut(&mut moved[self.input]).set(index, x + shift);
        let fate = fates(rig, self.point, &moved, self.fill, self.input, std::slice::from_ref(&conviction))?[0];
        let (evidence, name) = (self.evidence(rig, index, estimate.slope), &rig.signature.inputs[self.input].name);
        Ok(match fate {
            // Zeros tie with each other, and any one of several tied elements may take the gradient.
            Fate::Vanishes if !estimate.is_resolved() => None,
            Fate::Vanishes => {
                let message =
                    format!("{evidence}, although the forward is smooth there and both agree right beside it");
                let advice = "Give that value its own branch, or choose an `init` without it";
                Some(Finding::new(Kind::SpecialPoint, message).advising(advice).about(name).into())
            }
            Fate::Survives | Fate::Races => {
                let finding = Finding::new(Kind::SpecialValue, format!("with {}: {evidence}", self.special.name()));
                Some(Remarks { findings: vec![finding.about(name)], faults: vec![conviction.fault(rig.weights)] })
            }
        })
    }
}
