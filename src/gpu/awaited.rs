//! Small tensors on their way to the host. They come with the next readback, so that runs which do not depend on
//! each other's results share one round trip.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use super::launcher::Launcher;
use crate::engine::executor::Stack;
use crate::error::Result;
use crate::host::values::Values;

/// Where a tensor will arrive.
pub(super) type Arrival = Cell<Option<Values>>;

pub(super) struct Awaited<B>(RefCell<Vec<(Stack<B>, Weak<Arrival>)>>);

impl<B> Awaited<B> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn order(&self, stack: Stack<B>) -> Rc<Arrival> {
        let arrival = Rc::default();
        self.0.borrow_mut().push((stack, Rc::downgrade(&arrival)));
        arrival
    }

    /// The leading bytes of `buffers`. Every tensor that is still wanted arrives too.
    pub fn download(&self, launcher: &impl Launcher<Buffer = B>, buffers: &[(&B, usize)]) -> Result<Vec<Vec<u8>>> {
        let wanted: Vec<_> =
            self.0.take().into_iter().filter_map(|(stack, arrival)| Some((stack, arrival.upgrade()?))).collect();
        let all: Vec<_> =
            buffers.iter().copied().chain(wanted.iter().map(|(stack, _)| (&stack.buffer, stack.size()))).collect();
        let mut read = launcher.download(&all)?;
        for ((stack, arrival), bytes) in wanted.iter().zip(read.split_off(buffers.len())) {
            arrival.set(Some(Values::from_bytes(stack.dtype, stack.len, bytes)));
        }
        Ok(read)
    }
}
