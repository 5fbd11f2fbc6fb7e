//! The op under test, as the engine sees it.

use std::rc::Rc;

use super::executor::{Buffer, Executor, Pair, Stack};
use super::instrumented::Instruments;
use super::shadows::Shadowing;
use super::signature::Signature;
use super::tensor::Tensor;
use crate::error::Result;
use crate::host::builtins::Builtin;
use crate::report::Finding;

/// A value for each differentiated input. Those of the signature's constants follow, unless all are as they were drawn.
pub(crate) type Point = Rc<[Tensor]>;

/// How a forward runs over several replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    /// The user's own forward, once for each replica, with no wait in between.
    Queued,
    /// One forward for all of them.
    Stacked,
}

/// What a route asks of a stack of inputs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stacking {
    pub stride: usize,
    pub max_replicas: usize,
    /// The memory that one more replica takes, on both sides together.
    pub bytes_per_replica: usize,
}

/// What the buffers hold that a run is meant to write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fill {
    Poison,
    Zero,
    /// Poison in this one of the signature's `blanks`, and zeros in the others.
    Only(usize),
}

impl Fill {
    pub fn poisons(self, signature: &Signature, buffer: &str) -> bool {
        match self {
            Self::Only(blank) => signature.blanks[blank] == buffer,
            _ => self == Self::Poison,
        }
    }
}

/// A way to present the same values to backward. It must not change the gradient.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "burn"), expect(dead_code, reason = "only burn has layouts and graphs"))]
pub(crate) enum Variant {
    Plain,
    Transposed,
    Sliced,
    /// Every input is expanded from its first slice along its first axis of several elements. The
    /// loaded point must repeat that slice.
    Broadcast,
    StridedCotangent,
    /// The op is applied twice to the same inputs, and the gradient halved.
    UsedTwice,
    /// The framework recomputes what it can for backward. The tracked outputs are those that it recomputed.
    Checkpointed,
    /// Only this input is tracked.
    Alone(usize),
    /// The op runs in f32, and its outputs are rounded to their own types.
    Widened,
}

#[cfg_attr(not(feature = "burn"), expect(dead_code, reason = "only burn allocates its own gradients"))]
#[derive(Clone)]
pub(crate) enum Gradient {
    Found(Tensor),
    Missing,
    WrongShape(Vec<usize>),
}

impl Gradient {
    pub fn found(self) -> Option<Tensor> {
        if let Self::Found(values) = self { Some(values) } else { None }
    }
}

/// A buffer that a run must leave as it found it.
pub(crate) struct Guard {
    pub name: String,
    /// The differentiated input to blame, if the buffer is one.
    pub input: Option<usize>,
    pub shape: Vec<usize>,
    pub pair: Pair,
}

pub(crate) struct Forward {
    pub outputs: Vec<Buffer>,
    pub guards: Vec<Guard>,
}

pub(crate) struct Backward {
    pub gradients: Vec<Gradient>,
    /// The outputs of the forward that backward differentiated, where that is a run of its own kind.
    pub tracked_outputs: Option<Vec<Buffer>>,
    pub guards: Vec<Guard>,
}

/// What backward is given, besides the point.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub cotangents: &'a [Tensor],
    pub fill: Fill,
    /// An input whose gradient does not start as zeros, with what it starts as.
    pub onto: Option<(usize, &'a Tensor)>,
}

impl<'a> Request<'a> {
    pub fn new(cotangents: &'a [Tensor], fill: Fill) -> Self {
        Self { cotangents, fill, onto: None }
    }
}

/// Moved copies of one input. The forward must not change them.
#[derive(Clone, Copy)]
pub(crate) struct Moved<'a> {
    pub input: usize,
    pub stack: &'a Stack,
    pub count: usize,
    pub route: Route,
    /// 0 or 1. The outputs stay valid until the next run for the same side.
    pub side: usize,
}

/// What every op can do. No run depends on an earlier one, and none waits for its results.
pub(crate) trait Runs {
    /// That of its own buffers.
    fn executor(&self) -> &dyn Executor;

    fn signature(&self) -> &Signature;

    fn forward(&self, point: &Point, fill: Fill) -> Result<Forward>;

    /// After a forward at the same point.
    fn backward(&self, point: &Point, request: Request) -> Result<Backward>;

    /// Why the route is closed to this input, as the error.
    fn stacking(&self, input: usize, route: Route) -> std::result::Result<Stacking, String>;

    fn forward_replicas(&self, point: &Point, moved: Moved) -> Result<Vec<Stack>>;
}

/// The loops that an adapter has ended early.
pub(crate) struct CutLoops {
    pub finding: Finding,
    /// The rewrites that they are in, unless one is in the op itself.
    pub rewrites: Vec<u64>,
}

/// An op whose shaders we hold.
pub(crate) trait Rewritable: Runs + Instruments {
    /// The error says why it has no tangents.
    fn shadowing(&self) -> std::result::Result<&dyn Shadowing, String>;

    /// Says so if the adapter has ended a loop early, in any batch so far.
    fn cut_loops(&self) -> Option<CutLoops>;

    /// The builtins that the probed forward calls, of those that a driver may approximate.
    fn builtins(&self) -> Vec<&'static Builtin>;
}

/// A framework's op, to which the same values can be presented in other ways.
pub(crate) trait Graph: Runs {
    /// The variants worth running, and those that the framework makes plain before the op sees them.
    fn variants(&self) -> (Vec<Variant>, Vec<Variant>);

    /// The outputs under a variant that lays out the inputs: all of them, or `only` one.
    fn forward_as(&self, point: &Point, variant: Variant, only: Option<usize>) -> Result<Vec<Buffer>>;

    fn backward_as(&self, point: &Point, request: Request, variant: Variant) -> Result<Backward>;

    /// The same op, with a forward in f32.
    fn widened(&self) -> Box<dyn Graph + '_>;
}

/// By how much of it can be seen.
#[derive(Clone, Copy)]
pub(crate) enum Op<'a> {
    Program(&'a dyn Rewritable),
    Graph(&'a dyn Graph),
    Closure(&'a dyn Runs),
}

impl<'a> Op<'a> {
    pub fn runs(self) -> &'a dyn Runs {
        match self {
            Self::Program(program) => program,
            Self::Graph(graph) => graph,
            Self::Closure(closure) => closure,
        }
    }

    pub fn program(self) -> Option<&'a dyn Rewritable> {
        if let Self::Program(program) = self { Some(program) } else { None }
    }
}
