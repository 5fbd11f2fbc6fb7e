//! Chooses the first probes of every input at the drawn point, and queues them.

use super::bounds::{Bounds, FLUSHED_HALF};
use super::compare::Sidedness;
use super::gradients::Gradients;
use super::joint::spans_inputs;
use super::runs::Tangents;
use super::search::{Extent, MOST_GROUPS, Search};
use super::validate::Validation;
use crate::engine::budget::within_budget;
use crate::engine::case::Case;
use crate::engine::claim::Claim;
use crate::engine::slopes::confirm::LONE_MARGIN;
use crate::engine::slopes::plan::{effort, probes_one_by_one};
use crate::engine::slopes::tangents::joint;
use crate::error::Result;
use crate::host::lanes::Lanes;
use crate::host::stats::median;
use crate::host::thresholds::{HEADROOM, Thresholds};
use crate::spec::settings::Plan;

/// Groups, where the lanes allow no more for the same forwards: the fewest, and the most that come for nothing.
const FREE_GROUPS: [usize; 2] = [4, 2048];

/// A group's limit, over backward's rounding in one member and the root of their number.
const LIMIT_PER_ROUNDING: f64 = 8.0;

/// The forwards of one more group in each lane: two directions, from two sides.
const FORWARDS_A_GROUP: usize = 4;

/// Smaller groups across inputs, as half precision would need, cost as much as lone probes and resolve less.
const FEWEST_JOINED: usize = 8;

/// What the first batch has shown.
pub(crate) struct Planning<'a> {
    pub case: &'a Case<'a>,
    pub claims: &'a [Claim],
    pub lanes: &'a [Lanes],
    /// The RMS of each input's rounding errors, if backward has shadows.
    pub errors: Vec<f64>,
    /// Whether the smallest outputs lose their tangents.
    pub is_lossy: bool,
    pub is_stacked: bool,
}

impl Planning<'_> {
    fn effort(&self) -> u64 {
        effort(&self.case.signature, self.is_stacked)
    }

    /// Backward's rounding in an input, over its gradient's RMS.
    fn rounding(&self, input: usize) -> f64 {
        let (claim, storage) = (&self.claims[input], self.case.signature.inputs[input].grad_dtype.epsilon() / 4.0);
        (self.errors.get(input).unwrap_or(&claim.noise) / claim.gradients[0].rms()).max(storage)
    }

    /// The largest groups that reach the limit, or the best within the effort.
    fn group_size(&self, lanes: usize, lane_size: usize, rounding: f64, thresholds: Thresholds) -> usize {
        let (len, limit) = (lanes * lane_size, |size: usize| LIMIT_PER_ROUNDING * rounding * (size as f64).sqrt());
        let forwards = |size: usize| (FORWARDS_A_GROUP * lane_size.div_ceil(size)) as u64;
        let mut size = len.div_ceil(lanes.clamp(FREE_GROUPS[0], FREE_GROUPS[1])).max(2);
        while limit(size) > HEADROOM * thresholds.fine_aim && size > 2 {
            let finer = (size * 2).div_ceil(3).min(size - 1);
            let is_enough = limit(size) <= HEADROOM * thresholds.asked.min(4.0 * thresholds.fine_aim);
            let costs_more = forwards(finer) > forwards(size);
            if len.div_ceil(finer) > MOST_GROUPS || (costs_more && (is_enough || forwards(finer) > self.effort())) {
                break;
            }
            size = finer;
        }
        size
    }

    /// One, where lone probes are cheap.
    fn own_size(&self, input: usize, Lanes { count, input: order, .. }: &Lanes) -> usize {
        let Case { settings, signature, .. } = self.case;
        if probes_one_by_one(settings, signature, self.is_stacked, count * order.lane_size, 2 * order.lane_size) {
            return 1;
        }
        self.group_size(*count, order.lane_size, self.rounding(input), self.case.thresholds(input))
    }

    /// The inputs that share their groups, and the size of those.
    fn joint_groups(&self) -> (Vec<bool>, usize) {
        let (inputs, gradient) = (0..self.claims.len(), |input: usize| &self.claims[input].gradients[0]);
        let may_join =
            |input: usize| spans_inputs(self.case) && self.lanes[input].count == 1 && gradient(input).rms().is_normal();
        let joins = joint::alike(
            &inputs.clone().map(|input| may_join(input).then(|| self.rounding(input))).collect::<Vec<_>>(),
        );
        let members = || inputs.clone().filter(|&input| joins[input]);
        let len: usize = members().map(|input| gradient(input).len()).sum();
        let squares: f64 = members().map(|input| gradient(input).len() as f64 * self.rounding(input).powi(2)).sum();
        let strictest =
            members().map(|input| self.case.thresholds(input)).min_by(|a, b| a.fine_aim.total_cmp(&b.fine_aim));
        let size = strictest.map_or(2, |thresholds| self.group_size(1, len, (squares / len as f64).sqrt(), thresholds));
        (joins.into_iter().map(|joins| joins && size >= FEWEST_JOINED).collect(), size)
    }

    /// For each input, unless the budget has ended before it.
    pub fn begin(&self, tangents: &mut Tangents, gradients: &Gradients) -> Result<Vec<Option<(Validation, Search)>>> {
        let (case, (joins, joint_size), mut begun) = (self.case, self.joint_groups(), Vec::new());
        for (input, claim) in self.claims.iter().enumerate() {
            let mut begin = || {
                let whole = case.whole_lanes(input);
                let lanes = if case.settings.plan == Plan::Exhaustive { &whole } else { &self.lanes[input] };
                let validation = Validation::order(case, tangents, &case.job.point, input, lanes)?;
                let size = if joins[input] { joint_size } else { self.own_size(input, lanes) };
                let (bounds, extent) = (
                    bounds(case, input, claim, self.is_lossy),
                    Extent { size, apart: Vec::new(), effort: self.effort() },
                );
                let mut search =
                    Search::new(case, tangents, gradients, (input, lanes), bounds, Sidedness::AtThePoint, extent);
                if !joins[input] {
                    search.order_all(case, tangents)?;
                }
                Ok((validation, search))
            };
            begun.push(within_budget(begin())?);
        }
        let members = begun.iter_mut().flatten().map(|(_, search)| search).filter(|search| joins[search.claims.input]);
        let mut members: Vec<_> =
            members.map(|search| (self.claims[search.claims.input].gradients[0].rms(), search)).collect();
        if within_budget(joint::order(case, tangents, &mut members, joint_size))?.is_none() {
            begun.iter_mut().zip(joins).filter(|(_, joins)| *joins).for_each(|(begun, _)| *begun = None);
        }
        Ok(begun)
    }
}

fn bounds(case: &Case, input: usize, claim: &Claim, is_lossy: bool) -> Bounds {
    let (thresholds, precision) = (case.thresholds(input), case.signature.precision(input));
    let (sizes, amplitude) = (claim.significant(0).map(|(_, size)| size), case.weights.amplitude(0));
    let typical = median(sizes).unwrap_or(0.0) / amplitude;
    let unmeasured =
        claim.noise.max(thresholds.cancellation * precision.epsilon() * claim.largest(0) / amplitude) / 4.0;
    let mut bounds = Bounds::new(thresholds, &case.signature.inputs[input], typical, unmeasured);
    // A subnormal output may still have an ordinary slope, and several may reach one component.
    if is_lossy {
        bounds.flushed = (LONE_MARGIN / 2.0 * FLUSHED_HALF).max(bounds.approximation() / LONE_MARGIN);
    }
    bounds
}
