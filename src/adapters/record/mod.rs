//! Turns what an op dispatches into an ordinary case, which the engine for shaders then takes as it is.
//!
//! A `proxy` is a wgpu device that passes everything on to a real one. While a window is open on its `tape`, it also
//! notes what is submitted: uploads, copies, clears and launches, each with the byte ranges that it touches. An
//! adapter runs its op inside a window, and marks the ranges that are the op's own tensors. That is a [`Recording`].
//!
//! Other threads may use the device meanwhile, so `flow` keeps only the commands that reach a marked range. It also
//! refuses an op that reads a value back which depends on an input, since its launches may then differ from point to
//! point. `lower` makes a buffer of each remaining range and a pass of each command. That is a [`RecordedCase`], and `save`
//! writes it down.
//!
//! Nothing here says that a case is faithful. `check::recorded` holds it against the op before it is used.

mod case;
mod flow;
mod kernel;
mod lower;
mod proxy;
mod refusal;
mod save;
mod tape;

use std::sync::Arc;

pub(crate) use self::case::{Origin, RecordedCase, Side, Step};
pub(crate) use self::proxy::{Recorder, open};
pub(crate) use self::refusal::Refusal;
pub(crate) use self::tape::Span;
use self::tape::{Command, Window};
use crate::engine::job::Job;
use crate::engine::op::{Point, Runs};
use crate::host::params::Params;
use crate::spec::Spec;
use crate::spec::declaration::Declaration;

/// Where one of the op's own tensors lay.
pub(crate) struct Mark {
    /// Its buffer's name in the case.
    pub name: String,
    pub span: Span,
    /// For a result that the op put where it liked, the side that made it. `None` if the op was given the buffer.
    pub made_by: Option<Side>,
}

impl Mark {
    pub fn given(name: &str, span: Span) -> Self {
        Self { name: name.into(), span, made_by: None }
    }
}

/// One run of an op.
pub(crate) struct Recording {
    recorder: Arc<Recorder>,
    window: Window,
    commands: Vec<(Side, Command)>,
    pub marks: Vec<Mark>,
}

impl Recording {
    /// Earlier work must have been submitted.
    pub fn start(recorder: &Arc<Recorder>) -> Self {
        Self { recorder: recorder.clone(), window: recorder.tape.open(), commands: Vec::new(), marks: Vec::new() }
    }

    /// All that was submitted since the last call belongs to `side`.
    pub fn end(&mut self, side: Side) {
        self.commands.extend(self.window.take().into_iter().map(|command| (side, command)));
    }
}

/// An op that runs on a proxy.
pub(crate) trait Recordable: Runs {
    const ORIGIN: Origin;

    /// Its tensors, each with its types and the name of its gradient.
    fn declarations(&self, spec: &Spec) -> Vec<Declaration>;

    fn point(&self, spec: &Spec, params: &Params) -> crate::error::Result<Point> {
        Ok(Job::new(self.executor(), spec, params, self.signature())?.point)
    }

    /// One forward and backward.
    fn record(&self, point: &Point, recorder: &Arc<Recorder>) -> Result<Recording, Refusal>;
}

/// The case of an op whose launches are the same at two points.
pub(crate) fn case_of<S: Recordable>(
    op: &S,
    recorder: &Arc<Recorder>,
    spec: &Spec,
    params: &Params,
) -> Result<RecordedCase, Refusal> {
    let mut reseeded = spec.clone();
    reseeded.settings.seed = spec.settings.seed.wrapping_add(1);
    let (drawn, other) = (op.point(spec, params)?, op.point(&reseeded, params)?);
    let declared = case::declared(spec, op.declarations(spec), params)?;
    let declared = Spec { zeroing_advice: Some(op.signature().zeroing_advice), ..declared };
    let record = |point| op.record(point, recorder);
    // A first run may tune kernels, and fill caches.
    record(&drawn)?;
    let lower = |point| lower::lower(record(point)?, declared.clone(), S::ORIGIN);
    let (first, second) = (lower(&drawn)?, lower(&other)?);
    if first.launches == second.launches { Ok(first) } else { Err(Refusal::Varies) }
}
