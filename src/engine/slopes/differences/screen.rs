//! Gives many groups their results where their sums are, so that a few bytes come back for each.

use super::responses::Responses;
use crate::engine::budget::Measured;
use crate::engine::executor::Groups;
use crate::engine::known::Known;
use crate::engine::op::Route;
use crate::engine::ticket;
use crate::error::Result;
use crate::host::batch::Probe;
use crate::host::lanes::Lanes;
use crate::host::screening::{GroupResult, Screening};

/// Groups, the directions along which each moves, and the claim that is held against them.
pub(crate) struct GroupSet<'a> {
    pub lanes: &'a Lanes,
    pub groups: &'a [Probe],
    pub draws: &'a [u32],
    pub gradients: &'a [Known],
    /// One for each quad.
    pub screenings: &'a [Screening<'a>],
}

impl Responses<'_> {
    pub(crate) fn screen(
        &mut self,
        GroupSet { lanes, groups, draws, gradients, screenings }: GroupSet,
        route: Route,
    ) -> Measured<Vec<GroupResult>> {
        let batches = self.batches(lanes, groups, route)?;
        let executor = self.case.executor();
        let x = executor.stack_of(&self.x)?;
        let gradients = gradients.iter().map(|gradient| executor.stack_of(gradient)).collect::<Result<Vec<_>>>()?;
        let mut pending = Vec::new();
        for (_, groups) in &batches {
            let mut results = None;
            for &draw in draws {
                let at = |factor: f64| -> Vec<Probe> {
                    groups.iter().map(|group| Probe { draw, ..group.with_step(factor * group.step()) }).collect()
                };
                let steps = screenings[0].gauge.steps().iter();
                let rungs =
                    steps.map(|&factor| self.queue_differences(lanes, &at(factor))).collect::<Measured<Vec<_>>>()?;
                let probes = at(1.0);
                let set = &self.case.executor().probe_set(lanes, &probes);
                for (quad, (screening, gradients)) in screenings.iter().zip(gradients.chunks(4)).enumerate() {
                    let gradients = [0, 1, 2, 3].map(|member| gradients.get(member).unwrap_or(&gradients[0]));
                    let groups =
                        Groups { set, x: &x, gradients, rungs: rungs.iter().map(|rung| &rung[quad]).collect() };
                    results = Some(self.case.executor().screen(groups, screening, results));
                }
            }
            pending.extend(results.map(|records| executor.group_results(&records)));
        }
        let mut all = vec![GroupResult::default(); groups.len()];
        for ((numbers, _), results) in batches.iter().zip(ticket::all(pending).wait()?) {
            numbers.iter().zip(results).for_each(|(&at, result)| all[at] = result);
        }
        Ok(all)
    }
}
