//! Covers one input at a point with special values, by tangents.

use std::ops::Range;

use indexmap::IndexSet;

use super::bounds::Bounds;
use super::compare::Sidedness;
use super::gradients::Gradients;
use super::joint::spans_inputs;
use super::runs::Tangents;
use super::search::{Extent, Found, Search};
use super::validate::Validation;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::evidence::Remarks;
use crate::engine::points::plants::{Planted, Special};
use crate::engine::slopes::differences::{Prober, are_overruled, tie_sum};
use crate::engine::slopes::plan::effort;
use crate::engine::slopes::probed::Baseline;
use crate::engine::slopes::site::Site;
use crate::engine::ticket::Ticket;

/// The elements that one side of all probes at a point may compute.
const WORK: usize = 1 << 16;
/// Probes of the ordinary components at one point.
const MOST_PROBES: usize = 512;
/// The ordinary components were probed at the drawn point, so here they need no probes of their own.
const FEWEST_MEMBERS: usize = 8;
/// Planted components whose tangents are held against differences: the fewest, and the most where lanes allow.
const VALIDATED: [usize; 2] = [2, 64];

pub(crate) struct Begun {
    search: Search,
    /// A lane with ties in which backward is off when all elements move alike.
    shift: Ticket<Option<Range<usize>>>,
    validation: Option<Validation>,
}

/// The groups into which the inputs that share them are cut. A kink in one hides the errors of its other members.
const JOINT_GROUPS: usize = 4;

/// Where the shader `branches`, the planted values may take a path that the drawn ones did not validate.
pub(crate) fn begin_all(
    case: &Case,
    tangents: &mut Tangents,
    gradients: &Gradients,
    sites: &[&Site],
    branches: bool,
) -> Measured<Vec<Begun>> {
    let mut searches: Vec<Search> = sites.iter().map(|site| site.search(case, tangents, gradients)).collect();
    let (mut members, mut len) = (Vec::new(), 0);
    for (search, site) in searches.iter_mut().zip(sites) {
        let Baseline { rms, approach, .. } = site.baseline;
        if spans_inputs(case) && !case.signature.is_small() && approach.lanes.count == 1 && rms.is_normal() {
            len += site.gradient.len();
            members.push((*rms, search));
        } else {
            search.order_all(case, tangents)?;
        }
    }
    super::joint::order(case, tangents, &mut members, len.div_ceil(JOINT_GROUPS).max(FEWEST_MEMBERS))?;
    sites.iter().zip(searches).map(|(site, search)| site.begin(case, tangents, search, branches)).collect()
}

impl Site<'_> {
    fn search(&self, case: &Case, tangents: &Tangents, gradients: &Gradients) -> Search {
        let (signature, input, lanes) = (case.signature.clone(), self.input, &self.baseline.approach.lanes);
        let (slot, lane_size, is_stacked) =
            (&signature.inputs[input], lanes.input.lane_size, tangents.shadows.obstacle.is_none());
        let replicas = if is_stacked { (WORK / signature.work() / signature.inputs.len()).max(1) } else { 1 };
        let size = slot.len().div_ceil(MOST_PROBES).max(lane_size.div_ceil(replicas)).max(FEWEST_MEMBERS);
        // A kink in a group hides the errors of its other members, and so does the rounding of many.
        let needs_room =
            |planted: &&Planted| size > FEWEST_MEMBERS || !matches!(planted.special, Special::Magnitudes { .. });
        let alone = |index: usize| {
            if replicas > 1 {
                lanes.input.position(index)..lanes.input.position(index) + 1
            } else {
                lanes.input.lane_of(index)
            }
        };
        let apart = self
            .planted
            .iter()
            .filter(needs_room)
            .take(replicas.div_ceil(2) * lanes.count)
            .map(|planted| alone(planted.index))
            .collect();
        let bounds = Bounds::at_special_point(case.thresholds(input), slot, self.baseline, signature.precision(input));
        let extent = Extent { size, apart, effort: effort(&signature, is_stacked) / 8 };
        Search::new(case, tangents, gradients, (input, lanes), bounds, Sidedness::Around, extent)
    }

    /// What else is queued beside a search.
    fn begin(&self, case: &Case, tangents: &mut Tangents, search: Search, branches: bool) -> Measured<Begun> {
        let (signature, input, lanes) = (&case.signature, self.input, &self.baseline.approach.lanes);
        let lane_size = lanes.input.lane_size;
        let tied = self
            .planted
            .iter()
            .filter(|planted| planted.tensor == input && planted.special.makes_ties() && lane_size > 1);
        let tied = Vec::from_iter(tied.map(|planted| lanes.input.lane_of(planted.index)).collect::<IndexSet<_>>());
        let shift = if tied.is_empty() { Ticket::ready(None) } else { search.order_shifts(case, tangents, &tied)? };
        let far = self.planted.iter().filter(|planted| {
            matches!(planted.special, Special::Steered | Special::Thresholds(_) | Special::Magnitudes { .. })
        });
        let far: Vec<usize> = far
            .map(|planted| planted.index)
            .collect::<IndexSet<_>>()
            .into_iter()
            .take(lanes.count.clamp(VALIDATED[0], VALIDATED[1]))
            .collect();
        let is_validated = branches && signature.is_small() && !far.is_empty();
        let validation =
            is_validated.then(|| Validation::order_lone(case, tangents, self.point, input, lanes, &far)).transpose()?;
        Ok(Begun { search, shift, validation })
    }

    pub fn finish(
        &self,
        case: &Case,
        tangents: &mut Tangents,
        gradients: &mut Gradients,
        begun: Begun,
    ) -> Measured<Option<Remarks>> {
        if let Some(validation) = begun.validation
            && validation.refutes(case)?
        {
            return self.by_differences(case);
        }
        if let Some(run) = begun.shift.wait()?
            && let Some(ties) = tie_sum(
                case,
                self.point,
                self.fill,
                self.input,
                self.gradient,
                Some((&self.baseline.approach.lanes, run)),
            )?
        {
            return Ok(Some(ties.into()));
        }
        let (Found { mut coverage, wrong_here, failure, .. }, result) = begun.search.finish(case, tangents, gradients);
        result?;
        let (slot, x) = (case.signature.inputs[self.input].clone(), &self.point[self.input]);
        let is_upheld = !coverage.mismatches.is_empty()
            && !are_overruled(&mut Prober::new(case, self.point, self.input)?, &mut coverage.mismatches, false)?;
        let remarks = match coverage.mismatches.first().filter(|_| is_upheld) {
            Some(mismatch) => Some(self.wrong(case, mismatch)?),
            None => wrong_here
                .first()
                .map(|mismatch| x.at(mismatch.index).wait().map(|x| mismatch.wrong_here(&slot, x)))
                .transpose()?,
        };
        Ok(remarks.map(|remarks| Remarks { failure, ..remarks }))
    }
}
