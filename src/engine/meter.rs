//! What a case has cost so far.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::report::Cost;

/// The cost counters of one case, shared by everything that works on it.
#[derive(Clone)]
pub(crate) struct Meter {
    cost: Rc<RefCell<Cost>>,
    started: Instant,
    waited: Rc<Cell<Duration>>,
}

impl Default for Meter {
    fn default() -> Self {
        Self { cost: Rc::default(), started: Instant::now(), waited: Rc::default() }
    }
}

impl Meter {
    pub fn add(&self, count: impl FnOnce(&mut Cost)) {
        count(&mut self.cost.borrow_mut());
    }

    /// Does what only waits for the device. All other time is the host's.
    pub fn waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = wait();
        self.waited.set(self.waited.get() + started.elapsed());
        result
    }

    pub fn read(&self) -> Cost {
        let elapsed = self.started.elapsed();
        let host_seconds = elapsed.saturating_sub(self.waited.get()).as_secs_f64();
        Cost { seconds: elapsed.as_secs_f64(), host_seconds, ..self.cost.borrow().clone() }
    }
}
