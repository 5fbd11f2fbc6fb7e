//! Makes a device fail as real ones do. It is the calling thread's own, so that other tests see nothing of it.

use std::cell::RefCell;
use std::sync::Arc;

use crate::gpu::adapter::{Gpu, adapters, choose};
use crate::gpu::launcher::Launcher;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Mishap {
    /// A submission looks complete, but never ran.
    Dropped,
    /// The wait for a submission panics, as wgpu's does on a lost device.
    Lost,
}

struct Stage {
    gpu: Arc<Gpu>,
    submissions: u64,
    /// With the number of the submission at which it happens.
    planned: Option<(Mishap, u64)>,
}

thread_local! {
    static STAGE: RefCell<Option<Stage>> = const { RefCell::new(None) };
}

/// Does `work` on the thread's own device, and counts its submissions from one.
pub(crate) fn staged<T>(planned: Option<(Mishap, u64)>, work: impl FnOnce() -> T) -> T {
    let fresh = || Gpu::request(&adapters()[choose(None).unwrap()]).unwrap().into();
    let gpu = own_gpu().filter(|gpu| gpu.lost.get().is_none()).unwrap_or_else(fresh);
    STAGE.set(Some(Stage { gpu, submissions: 0, planned }));
    work()
}

/// Must come before the thread ends, since wgpu cannot close a device once its own thread-locals are gone.
pub(crate) fn strike_the_stage() {
    STAGE.take();
}

pub(crate) fn own_gpu() -> Option<Arc<Gpu>> {
    STAGE.with_borrow(|stage| Some(stage.as_ref()?.gpu.clone()))
}

pub(crate) fn lets_through() -> bool {
    STAGE.with_borrow_mut(|stage| {
        stage.as_mut().is_none_or(|stage| {
            stage.submissions += 1;
            stage.planned != Some((Mishap::Dropped, stage.submissions))
        })
    })
}

pub(crate) fn before_poll() {
    let is_due = |stage: &Stage| matches!(stage.planned, Some((Mishap::Lost, at)) if at <= stage.submissions);
    if STAGE.with_borrow(|stage| stage.as_ref().is_some_and(is_due)) {
        panic!("Error in Device::poll: Parent device is lost");
    }
}

#[test]
fn a_dropped_submission_shows_at_a_later_readback() {
    for dropped in [None, Some(1), Some(2), Some(3)] {
        let read = staged(dropped.map(|at| (Mishap::Dropped, at)), || {
            let session = super::session();
            let buffer = session.upload(&[7; 4]);
            session.flush().and_then(|()| session.flush()).and_then(|()| session.download(&[(&buffer, 4)]))
        });
        assert_eq!(read.ok(), dropped.is_none().then(|| vec![vec![7; 4]]));
    }
    strike_the_stage();
}
