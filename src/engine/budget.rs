//! How much work a case may take, and how much of it goes into one submission.

use std::cell::Cell;
use std::fmt;
use std::time::{Duration, Instant};

use super::executor::Executor;
use super::meter::Meter;
use super::op::Stacking;
use super::signature::Signature;
use crate::error::{Error, Result};
use crate::spec::settings::Settings;

/// How long one submission should run. Desktop watchdogs strike at two seconds, and Metal's far sooner.
const SUBMISSION_TIME: Duration = Duration::from_millis(100);

/// What a forward is taken to last for each element, unless it is seen to be quicker. That is slow even for a CPU.
const TIME_AN_ELEMENT: Duration = Duration::from_nanos(100);

/// Larger stacks only push each other out of the cache.
pub(crate) const BATCH_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Limit {
    Forwards(u64),
    Time(Duration),
}

impl fmt::Display for Limit {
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

pub(crate) struct Budget {
    max_forwards: Option<u64>,
    max_time: Option<Duration>,
    started: Instant,
    bytes: usize,
    meter: Meter,
    spent: Cell<Option<Limit>>,
    /// The least time that a forward has been seen to take.
    pub forward_time: Cell<Duration>,
    unsubmitted: Cell<Duration>,
}

impl Budget {
    pub fn new(settings: &Settings, meter: &Meter, signature: &Signature) -> Self {
        Self {
            max_forwards: settings.max_forwards,
            max_time: settings.max_time,
            started: settings.started.unwrap_or_else(Instant::now),
            bytes: settings.memory_budget.min(BATCH_BYTES),
            meter: meter.clone(),
            spent: Cell::default(),
            forward_time: TIME_AN_ELEMENT.mul_f64(signature.work() as f64).into(),
            unsubmitted: Cell::default(),
        }
    }

    pub fn forwards(&self) -> u64 {
        self.meter.read().forwards
    }

    pub fn count(&self, forwards: usize, backwards: usize) {
        self.meter.add(|cost| {
            (cost.forwards, cost.backwards) = (cost.forwards + forwards as u64, cost.backwards + backwards as u64)
        });
    }

    pub fn afford(&self, forwards: usize) -> Measured<()> {
        let by_count = self.max_forwards.filter(|&most| self.forwards() + forwards as u64 > most);
        let by_time = self.max_time.filter(|&most| self.started.elapsed() > most);
        let Some(limit) = by_count.map(Limit::Forwards).or(by_time.map(Limit::Time)) else { return Ok(()) };
        self.spent.set(Some(limit));
        Err(Halt::Budget)
    }

    /// The limit that has refused some work, if one has.
    pub fn spent(&self) -> Option<Limit> {
        self.spent.get()
    }

    /// As many of `wanted` replicas as fit one submission.
    pub fn capacity(&self, stacking: Stacking, wanted: usize) -> usize {
        let by_time = SUBMISSION_TIME.div_duration_f64(self.forward_time.get()) as usize;
        wanted
            .next_power_of_two()
            .min(self.bytes / stacking.bytes_per_replica)
            .min(by_time)
            .min(stacking.max_replicas)
            .max(1)
    }

    /// Counts forwards that are about to be queued. Earlier ones are started first, if all would run too long together.
    pub fn announce(&self, executor: &dyn Executor, forwards: usize) -> Result<()> {
        self.count(forwards, 0);
        let time = self.forward_time.get() * forwards as u32;
        if !self.unsubmitted.get().is_zero() && self.unsubmitted.get() + time > SUBMISSION_TIME {
            self.unsubmitted.take();
            executor.flush()?;
        }
        self.unsubmitted.update(|unsubmitted| unsubmitted + time);
        Ok(())
    }

    /// Learns from a batch of so many forwards that has just finished.
    pub fn learn(&self, time: Duration, forwards: u64) {
        if let Some(each) = time.checked_div(forwards as u32) {
            self.unsubmitted.take();
            self.forward_time.update(|known| known.min(each));
        }
    }

    /// How many forwards to ask for in one go, so that a budget which ends loses few of them.
    pub fn forwards_at_once(&self) -> usize {
        let by_count = self.max_forwards.map(|most| most.saturating_sub(self.forwards()) as usize);
        let by_time = self.max_time.map(|most| (most / 8).div_duration_f64(self.forward_time.get()) as usize);
        by_count.into_iter().chain(by_time).min().unwrap_or(usize::MAX)
    }
}
