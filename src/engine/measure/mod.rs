//! Measures the forward. Nothing here sees backward, so no step or structure can come from the gradient under test.

mod batches;
mod differences;
mod ladders;
mod lane_finder;
mod prober;
mod search;
mod survey;
mod tangents;
mod vouch;

use std::fmt;
use std::time::Duration;

#[cfg(feature = "cli")]
pub(crate) use self::batches::BATCH_BYTES;
pub(crate) use self::batches::Workspace;
pub(crate) use self::ladders::{is_smooth, ladders, readings};
pub(crate) use self::lane_finder::{find_lanes, leak};
pub(crate) use self::prober::{Approach, Measurement, PROBES_AT_ONCE, Prober};
pub(crate) use self::search::search;
pub(crate) use self::survey::{Survey, nudged};
pub(crate) use self::vouch::vouch;
use super::subject::Route;
use crate::error::{Error, Result};
use crate::host::batch::{Probe, Sums};
use crate::host::lanes::Lanes;
use crate::spec::settings::Method;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Budget {
    Forwards(u64),
    Time(Duration),
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forwards(most) => write!(f, "{most} forwards (`max_forwards`)"),
            Self::Time(most) => write!(f, "{} s (`max_seconds`)", most.as_secs_f64()),
        }
    }
}

/// Why measuring stopped early.
#[derive(Debug)]
pub(crate) enum Halt {
    Budget,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) type Measured<T> = std::result::Result<T, Halt>;

/// `None` if the budget ran out, which is a result. Any other halt is an error.
pub(crate) fn within_budget<T>(result: Measured<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Halt::Budget) => Ok(None),
        Err(Halt::Failed(error)) => Err(error),
    }
}

/// A line through the whole input, along which the outputs' noise is read.
pub(crate) struct Line {
    pub probe: Probe,
    /// Whether it is long enough to cross kinks, and so may raise the noise only a little.
    pub capped: bool,
}

impl Line {
    fn steps(&self) -> [Probe; 2] {
        [self.probe, self.probe.with_step(2.0 * self.probe.step())]
    }
}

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
    fn forwards(&self) -> u64;
    /// How many forwards to ask for in one go, so that a budget which ends loses few of them.
    fn forwards_at_once(&self) -> usize;
}
