//! Probes the components at which special values were planted.

use super::values::{Planted, Special};
use crate::engine::evidence::{Baseline, Remarks};
use crate::engine::executor::Executor;
use crate::engine::measure::{Measured, Prober, is_smooth, leak, readings};
use crate::engine::plan::{Conviction, Fate, Hearing, are_overruled};
use crate::engine::rig::Rig;
use crate::engine::subject::{Fill, Point};
use crate::engine::tensor::Tensor;
use crate::host::batch::Probe;
use crate::host::dtype::binade;
use crate::host::format::number;
use crate::host::hash::{hash, unit};
use crate::host::shape::element_name;
use crate::host::stencil::Estimate;
use crate::host::thresholds::CLEAR_MARGIN;
use crate::report::{Finding, Kind};
use crate::spec::settings::Method;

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
    pub gradient: &'a Tensor,
    pub baseline: &'a Baseline,
    pub fill: Fill,
}

impl Site<'_> {
    pub fn probe<E: Executor>(&self, rig: &mut Rig<E>, planted: &[Planted]) -> Measured<Option<Remarks>> {
        let (thresholds, mut planted) = (rig.thresholds(self.input), planted.to_vec());
        [self.gradient, &self.point[self.input]]
            .iter()
            .for_each(|tensor| tensor.fetch(planted.iter().map(|planted| planted.index)));
        let methods = [Method::Tangents, Method::Differences]
            .into_iter()
            .skip_while(|&method| method != self.baseline.approach.method);
        let (mut tiny, mut seconded) = (None, Vec::new());
        for method in methods {
            let share = if method == Method::Tangents { thresholds.fine_gross_share } else { thresholds.gross_share };
            let mut prober = Prober::new(rig, self.point, self.input)?;
            prober.adopt(&self.baseline.approach);
            if method == Method::Differences {
                prober.drop_tangents();
            }
            let excess = |(planted, found): &(Planted, Estimate)| self.excess(planted.index, found, share);
            let (mut suspects, others): (Vec<_>, Vec<_>) =
                self.screen(&mut prober, &planted, share)?.into_iter().partition(|found| excess(found) > 1.0);
            let far = others.into_iter().filter(|(planted, found)| found.is_far_from(self.gradient.get(planted.index)));
            tiny = far.max_by(|a, b| a.1.slope.abs().total_cmp(&b.1.slope.abs()));
            suspects.sort_by(|a, b| excess(b).total_cmp(&excess(a)));
            // A level row's eps is finer than a half's steps, so differences there only second a tangent.
            if self.special.is_row() && rig.signature.precision(self.input).is_half() {
                suspects.retain(|(planted, found)| match method {
                    Method::Tangents => found.slope != 0.0,
                    _ => seconded.contains(&planted.index),
                });
                seconded = suspects.iter().map(|(planted, _)| planted.index).collect();
            }
            planted = suspects.into_iter().map(|(planted, _)| planted).collect();
            // Zeros and level rows may lie on a kink that a branch decides, which only differences see.
            let may_convict = method == Method::Differences || matches!(self.special, Special::Magnitudes { .. });
            for &suspect in planted.iter().take(MOST_TRIED).filter(|_| may_convict) {
                if let Some(remarks) = self.try_suspect(rig, method, suspect, share)? {
                    return Ok(Some(remarks));
                }
            }
            // Where the outputs themselves have saturated, backward may rightly lose a tiny slope.
            planted.extend(tiny.map(|(planted, _)| planted));
        }
        Ok(tiny.map(|(planted, found)| {
            let message = format!(
                "{}, which is small beside the other components",
                self.evidence(rig, planted.index, found.slope)
            );
            Finding::new(Kind::TinyComponents, message).about(&rig.signature.inputs[self.input].name).into()
        }))
    }

    /// Whether one tangent clears them all. Each moves in inverse proportion to its gradient, so that none hides another.
    fn agree_together(&self, prober: &mut Prober, probes: &[Probe], share: f64) -> Measured<bool> {
        let (seed, weight) = (prober.draw(), prober.weights.graded());
        let scaled = |probe: &Probe| {
            let size = self.gradient.get(prober.index(probe)).abs().max(self.baseline.typical);
            probe.with_step(
                if hash(seed, probe.start) & 1 == 0 { 1.0 } else { -1.0 }
                    * (1.0 + unit(seed, probe.start as usize + 1))
                    / size,
            )
        };
        let probes: Vec<Probe> = probes.iter().map(scaled).collect();
        let predicted: f64 = probes.iter().map(|probe| probe.step() * self.gradient.get(prober.index(probe))).sum();
        let sums = prober.oracle.tangents(&prober.lanes, &probes, prober.route, true)?;
        let measured = prober.rung(&sums, 0, 1.0, weight);
        Ok(measured.finite && (measured.odd - predicted).abs() < share / 4.0)
    }

    /// Above one for a gross error. Backward rounds badly out there, so no other counts.
    fn excess(&self, index: usize, found: &Estimate, share: f64) -> f64 {
        let analytic = self.gradient.get(index);
        let size = analytic.abs().max(found.slope.abs()).max(self.baseline.typical);
        (analytic - found.slope).abs() / (share * size + CLEAR_MARGIN * found.uncertainty())
    }

    fn screen(&self, prober: &mut Prober, planted: &[Planted], share: f64) -> Measured<Vec<(Planted, Estimate)>> {
        if !prober.has_tangents() && !planted.is_empty() {
            prober.survey_noise(0)?;
        }
        // A level row is smooth only on the scale of the op's eps.
        let step = prober.survey.relative_step(2)
            / if self.special.is_row() && !prober.survey.precision.is_half() { 16.0 } else { 1.0 };
        let probe = |prober: &Prober, planted: &Planted| {
            let probe = prober.lone(prober.lanes.input.position(planted.index), step);
            probe.with_step(probe.step().min(binade(planted.room / 4.0)).max(prober.step_range(&probe).start))
        };
        let all = |prober: &Prober| planted.iter().map(|planted| probe(prober, planted)).collect::<Vec<Probe>>();
        if matches!(self.special, Special::Magnitudes { .. }) && leak(prober, &all(prober))? {
            prober.lanes = prober.whole();
        }
        let mut probes = all(prober);
        let is_shared = prober.lanes.count > 1 && prober.cost(&probes, 1) <= 2;
        if prober.has_tangents() && !is_shared && self.agree_together(prober, &probes, share)? {
            return Ok(Vec::new());
        } else if !prober.has_tangents() && prober.cost(&probes, 1) > 2 * MOST_UNSHARED as u64 {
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
        method: Method,
        Planted { index, room }: Planted,
        share: f64,
    ) -> Measured<Option<Remarks>> {
        let (weight, analytic, x) = (rig.weights.graded(), self.gradient.get(index), self.point[self.input].get(index));
        let mut prober = Prober::new(rig, self.point, self.input)?;
        // A level row is a tie for a sort, and the tip of a cone for a norm.
        if self.special.is_row() && !is_smooth(&mut prober, index)? {
            return Ok(None);
        }
        prober.method = method;
        prober.survey_noise(if prober.has_tangents() { 0 } else { 3 })?;
        let reading = readings(&mut prober, &[index])?.swap_remove(0).swap_remove(weight);
        let estimate = reading.best.estimate;
        if self.excess(index, &estimate, share) <= 1.0 || reading.vetoes(analytic, share, prober.survey.natural_step(x))
        {
            return Ok(None);
        }
        tracing::debug!(index, analytic, ?method, ?reading, "convicted");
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
        let convictions = &mut [conviction.clone()];
        let fate =
            Hearing { point: self.point, fill: self.fill, input: self.input, method, convictions, room: room / 2.0 }
                .fates(rig)?[0];
        if method == Method::Tangents && are_overruled(&mut Prober::new(rig, self.point, self.input)?, convictions)? {
            return Ok(None);
        }
        let (evidence, name) = (self.evidence(rig, index, estimate.slope), &rig.signature.inputs[self.input].name);
        Ok(match fate {
            // Zeros tie with each other, and any one of several tied elements may take the gradient.
            Fate::Vanishes if !estimate.is_resolved() || method == Method::Tangents => None,
            Fate::Wavers => None,
            Fate::Vanishes => {
                let message =
                    format!("{evidence}, although the forward is smooth there and both agree right beside it");
                Some(Finding::new(Kind::WrongAtPoint, message).about(name).into())
            }
            Fate::Survives | Fate::Races => {
                let finding = Finding::new(Kind::SpecialValue, format!("with {}: {evidence}", self.special.name()));
                Some(Remarks { findings: vec![finding.about(name)], faults: vec![conviction.fault(rig.weights)] })
            }
        })
    }
}
