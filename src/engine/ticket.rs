//! A result of work that is queued.

use std::cell::LazyCell;
use std::rc::Rc;

use crate::error::Result;

type Read<T> = Box<dyn FnOnce() -> Result<T>>;

/// Waiting for a result that has not arrived finishes the whole batch, which serves every ticket that is open. So a
/// stage orders all that it can before it waits for any.
#[must_use]
pub(crate) struct Ticket<T>(Read<T>);

impl<T: 'static> Ticket<T> {
    pub fn new(read: impl FnOnce() -> Result<T> + 'static) -> Self {
        Self(Box::new(read))
    }

    pub fn ready(value: T) -> Self {
        Self::new(|| Ok(value))
    }

    pub fn map<U: 'static>(self, change: impl FnOnce(T) -> U + 'static) -> Ticket<U> {
        Ticket::new(|| self.wait().map(change))
    }

    pub fn and_then<U: 'static>(self, next: impl FnOnce(T) -> Result<U> + 'static) -> Ticket<U> {
        Ticket::new(|| next(self.wait()?))
    }

    pub fn shared(self) -> Shared<T> {
        Shared(Rc::new(LazyCell::new(self.0)))
    }

    pub fn wait(self) -> Result<T> {
        self.0()
    }
}

/// A ticket that may be read again.
pub(crate) struct Shared<T>(Rc<LazyCell<Result<T>, Read<T>>>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Clone + 'static> Shared<T> {
    pub fn wait(&self) -> Result<T> {
        Result::clone(&self.0)
    }

    pub fn ticket(&self) -> Ticket<T> {
        let shared = self.clone();
        Ticket::new(move || shared.wait())
    }
}

pub(crate) fn all<T: 'static>(tickets: impl IntoIterator<Item = Ticket<T>>) -> Ticket<Vec<T>> {
    let tickets: Vec<_> = tickets.into_iter().collect();
    Ticket::new(|| tickets.into_iter().map(Ticket::wait).collect())
}
