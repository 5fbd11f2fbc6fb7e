//! Probes the components at which special values were planted.

use super::ladders::{is_smooth, readings};
use super::lane_finder::leak;
use super::nearby::try_nearby;
use super::prober::Prober;
use super::ties::tie_sum;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::evidence::Remarks;
use crate::engine::points::plants::{Planted, Special};
use crate::engine::slopes::confirm::Fate;
use crate::engine::slopes::coverage::Mismatch;
use crate::engine::slopes::site::Site;
use crate::engine::ticket;
use crate::host::batch::Probe;
use crate::host::dtype::binade;
use crate::host::rule::Pairing;
use crate::host::stencil::Estimate;
use crate::host::thresholds::CLEAR_MARGIN;

/// Planted components that are probed where each takes forwards of its own.
const MOST_UNSHARED: usize = 16;
/// Suspects that get a ladder.
const MOST_TRIED: usize = 3;

impl Site<'_> {
    fn has_ties(&self) -> bool {
        self.planted.iter().any(|planted| planted.tensor == self.input && planted.special.makes_ties())
    }

    pub fn by_differences(&self, case: &Case) -> Measured<Option<Remarks>> {
        if self.has_ties()
            && let Some(ties) = tie_sum(case, self.point, self.fill, self.input, self.gradient, None)?
        {
            return Ok(Some(ties.into()));
        }
        // A level row's eps is finer than a half's steps, and a row far out rounds more than any step moves.
        let (share, is_half) =
            (case.thresholds(self.input).gross_share, case.signature.precision(self.input).is_half());
        let is_measurable = |planted: &&Planted| match planted.special {
            Special::Ties | Special::ExtremeRows { .. } => false,
            _ => !(is_half && planted.special.is_level_row()),
        };
        let planted: Vec<&Planted> = self.planted.iter().filter(is_measurable).collect();
        if planted.is_empty() {
            return Ok(None);
        }
        let (gradient, mut prober) = (self.gradient.known().wait()?, Prober::new(case, self.point, self.input)?);
        ticket::all([&gradient, &prober.x].map(|tensor| tensor.fetch(planted.iter().map(|planted| planted.index))))
            .wait()?;
        prober.adopt(&self.baseline.approach);
        let excess = |(planted, found): &(&Planted, Estimate)| self.excess(gradient.get(planted.index), found, share);
        let mut suspects: Vec<_> =
            planted.iter().copied().zip(screen(&mut prober, &planted)?).filter(|found| excess(found) > 1.0).collect();
        suspects.sort_by(|a, b| excess(b).total_cmp(&excess(a)));
        suspects
            .into_iter()
            .take(MOST_TRIED)
            .find_map(|(suspect, _)| self.try_suspect(case, suspect, gradient.get(suspect.index), share).transpose())
            .transpose()
    }

    /// Above one for a gross error. Backward rounds badly out there, so no other counts.
    fn excess(&self, analytic: f64, found: &Estimate, share: f64) -> f64 {
        let size = analytic.abs().max(found.slope.abs()).max(self.baseline.typical);
        Pairing::new([(analytic, share * size), (found.slope, CLEAR_MARGIN * found.uncertainty())], 0.0).excess()
    }

    fn try_suspect(
        &self,
        case: &Case,
        &Planted { index, room, ref special, .. }: &Planted,
        analytic: f64,
        share: f64,
    ) -> Measured<Option<Remarks>> {
        let (weight, x) = (case.weights.graded(), self.point[self.input].at(index).wait()?);
        let mut prober = Prober::new(case, self.point, self.input)?;
        // A level row is a tie for a sort, and the tip of a cone for a norm.
        if special.is_level_row() && !is_smooth(&mut prober, index)? {
            return Ok(None);
        }
        prober.survey_noise(3)?;
        let reading = readings(&mut prober, &[index])?.swap_remove(0).swap_remove(weight);
        let estimate = reading.best.estimate;
        if self.excess(analytic, &estimate, share) <= 1.0
            || reading.vetoes(analytic, share, prober.survey.natural_step(x))
        {
            return Ok(None);
        }
        tracing::debug!(index, analytic, ?reading, "mismatch");
        let mismatch = Mismatch {
            index,
            weight,
            weight_name: prober.weights.name(weight),
            analytic,
            numeric: estimate.slope,
            uncertainty: estimate.uncertainty(),
            flat: !reading.best.moved,
            ladder: Vec::new(),
        };
        let tried = try_nearby(&prober, self.fill, std::slice::from_ref(&mismatch), room / 2.0)?[0];
        Ok(match tried.fate {
            _ if tried.is_wrong() => Some(self.wrong(case, &mismatch)?),
            // Zeros tie with each other, and any one of several tied elements may take the gradient.
            Fate::OnlyHere
                if estimate.is_resolved() && is_smooth(&mut Prober::new(case, self.point, self.input)?, index)? =>
            {
                Some(mismatch.wrong_here(&case.signature.inputs[self.input], x))
            }
            _ => None,
        })
    }
}

/// An estimate under the graded weight for the first of the planted components, or for all where lanes make that cheap.
fn screen(prober: &mut Prober, planted: &[&Planted]) -> Measured<Vec<Estimate>> {
    prober.survey_noise(0)?;
    let probe = |prober: &Prober, planted: &Planted| {
        // A level row is smooth only on the scale of the op's eps.
        let step = prober.survey.relative_step(2) / if planted.special.is_level_row() { 16.0 } else { 1.0 };
        let probe = prober.lone(prober.lanes.input.position(planted.index), step);
        probe.with_step(probe.step().min(binade(planted.room / 4.0)).max(prober.step_range(&probe).start))
    };
    let all = |prober: &Prober| planted.iter().map(|planted| probe(prober, planted)).collect::<Vec<Probe>>();
    if matches!(planted[0].special, Special::Magnitudes { .. }) && leak(prober, &all(prober))? {
        prober.lanes = prober.whole();
    }
    let mut probes = all(prober);
    if prober.cost(&probes, 1) > 2 * MOST_UNSHARED as u64 {
        probes.truncate(MOST_UNSHARED);
    }
    let weight = prober.weights.graded();
    Ok(prober.measure(&probes, 2)?.into_iter().map(|found| found.estimates[weight]).collect())
}
