//! All that a plan may ask of the op.

use super::batches::Way;
use super::screen::Docket;
use super::{Line, Measured};
use crate::engine::executor::Executor;
use crate::engine::rig::Rig;
use crate::engine::subject::Route;
use crate::host::batch::{Probe, Sums};
use crate::host::lanes::Lanes;
use crate::host::screening::GroupRuling;
use crate::spec::settings::Method;

/// The forward at one point, as a function of one input.
pub(crate) trait Oracle {
    /// Why the forward cannot be stacked, as the error.
    fn stackable(&mut self, method: Method) -> std::result::Result<(), String>;
    /// Measures each output's noise afresh. Without lines, it is that of rounding the output.
    fn survey_noise(&mut self, lines: &[Line]) -> Measured<()>;
    /// For each probe in turn, its sums under each quad of weights.
    fn measure(&mut self, lanes: &Lanes, probes: &[Probe], route: Route) -> Measured<Vec<Sums>>;
    /// The same for tangents, which take one forward a probe. If `together`, all the probes make one
    /// direction, and there is one result.
    fn tangents(&mut self, lanes: &Lanes, probes: &[Probe], route: Route, together: bool) -> Measured<Vec<Sums>>;
    /// A ruling on each group. Nothing that is measured depends on the gradients.
    fn screen(&mut self, docket: Docket, way: Way) -> Measured<Vec<GroupRuling>>;

    fn forwards(&self) -> u64;
    /// How many forwards to ask for in one go, so that a budget which ends loses few of them.
    fn forwards_at_once(&self) -> usize;
}

impl<E: Executor> Oracle for Rig<'_, E> {
    fn stackable(&mut self, method: Method) -> std::result::Result<(), String> {
        let input = self.workspace.focus().input;
        match method {
            Method::Tangents => self.subject.shadows(input, Route::Stacked).transpose().map(drop),
            _ => self.subject.stacking(input, Route::Stacked).map(drop),
        }
    }

    fn survey_noise(&mut self, lines: &[Line]) -> Measured<()> {
        self.follow(lines)
    }

    fn measure(&mut self, lanes: &Lanes, probes: &[Probe], route: Route) -> Measured<Vec<Sums>> {
        self.sums(lanes, probes, Way { route, by_tangents: false })
    }

    fn tangents(&mut self, lanes: &Lanes, probes: &[Probe], route: Route, together: bool) -> Measured<Vec<Sums>> {
        if together {
            self.tangent_of_all(lanes, probes, route)
        } else {
            self.sums(lanes, probes, Way { route, by_tangents: true })
        }
    }

    fn screen(&mut self, docket: Docket, way: Way) -> Measured<Vec<GroupRuling>> {
        self.rule_on(docket, way)
    }

    fn forwards(&self) -> u64 {
        self.executor().meter().read().forwards
    }

    fn forwards_at_once(&self) -> usize {
        let by_count = self.settings.max_forwards.map(|most| most.saturating_sub(self.forwards()) as usize);
        let by_time = self.settings.max_time.map(|most| (most / 8).div_duration_f64(self.forward_time) as usize);
        by_count.into_iter().chain(by_time).min().unwrap_or(usize::MAX)
    }
}
