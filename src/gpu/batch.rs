//! The results that queued work owes the host. Finishing the batch brings all of them, and is the only wait.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use super::launcher::Launcher;
use crate::engine::executor::Buffer;
use crate::engine::ticket::Ticket;
use crate::error::{Error, Result};

/// Where the bytes will arrive.
type Arrival = Cell<Option<Vec<u8>>>;

#[derive(Default)]
pub(super) struct Batch {
    ordered: RefCell<Vec<(Buffer, usize, Weak<Arrival>)>>,
    /// It answers every later ticket too.
    failure: OnceCell<Error>,
}

impl Batch {
    pub fn order(self: &Rc<Self>, launcher: &Rc<impl Launcher>, buffer: &Buffer, size: usize) -> Ticket<Vec<u8>> {
        let (batch, launcher, arrival) = (self.clone(), launcher.clone(), Rc::<Arrival>::default());
        self.ordered.borrow_mut().push((buffer.clone(), size, Rc::downgrade(&arrival)));
        Ticket::new(move || match arrival.take() {
            Some(bytes) => Ok(bytes),
            None => batch.finish(&*launcher).and_then(|()| arrival.take().ok_or_else(super::executor::unwritten)),
        })
    }

    /// What nobody wants any longer is not read.
    fn finish(&self, launcher: &impl Launcher) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)?;
        let ordered = self.ordered.take().into_iter();
        let wanted: Vec<_> =
            ordered.filter_map(|(buffer, size, arrival)| Some((buffer, size, arrival.upgrade()?))).collect();
        launcher.meter().add(|cost| cost.waits += 1);
        let cost = launcher.meter().read();
        tracing::debug!(results = wanted.len(), cost.forwards, cost.dispatches, cost.seconds, "wait");
        let read = launcher.download(&wanted.iter().map(|(buffer, size, _)| (buffer, *size)).collect::<Vec<_>>());
        let read = read.map_err(|error| self.failure.get_or_init(|| error).clone())?;
        wanted.iter().zip(read).for_each(|((.., arrival), bytes)| arrival.set(Some(bytes)));
        Ok(())
    }
}
