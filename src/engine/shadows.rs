//! Runs with shadows, which only an op whose shaders we hold can make. They give tangents, rounding and decisions.

use super::executor::{Buffer, Stack};
use super::op::{Point, Route, Stacking};
use super::tensor::Tensor;
use crate::error::Result;
use crate::host::batch::Jitter;
use crate::host::decision::DecisionKind;
use crate::host::dtype::Dtype;
use crate::report::Location;

/// The pool in which a run keeps its shadows: one f32 slot an element, for each replica.
#[derive(Debug, Clone)]
pub(crate) struct Shadows {
    pub stacking: Stacking,
    pub route: Route,
    /// Why replicas cannot share a dispatch, if they cannot.
    pub obstacle: Option<String>,
    /// The first slot of each input, and of each output.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

/// A place where forward or backward holds its data against a threshold.
#[derive(Debug, Clone)]
pub(crate) struct Decision {
    pub location: Option<Location>,
    pub kind: DecisionKind,
    /// That of its threshold.
    pub dtype: Dtype,
    /// Whether the threshold is the same whatever the data.
    pub is_fixed: bool,
    pub is_in_backward: bool,
    /// The signature's constants that its pass reads.
    pub constants: Vec<usize>,
}

/// Nothing here waits.
pub(crate) trait Shadowing {
    fn shadows(&self) -> Shadows;

    /// The probed forward, with the tangents of each of the pool's first `replicas`. Returns the first one's outputs.
    /// The jitter's rounding goes to the values.
    fn run_tangents(&self, point: &Point, pool: &Stack, replicas: usize, jitter: Jitter) -> Result<Vec<Buffer>>;

    /// The tangents that such a run left for each output of the first replica.
    fn output_tangents(&self, pool: &Stack) -> Vec<Tensor>;

    /// A sample of each gradient's rounding error, magnified as the jitter says. `None` if backward has no shadows.
    fn sample_rounding(&self, point: &Point, cotangents: &[Tensor], jitter: Jitter) -> Result<Option<Vec<Tensor>>>;

    /// The decisions, if there are any, with the pool of a run that reports them.
    fn decisions(&self) -> Option<(Vec<Decision>, Shadows)>;

    /// Forward and backward with the tangents of the pool's first `replicas`. Returns each one's records of the
    /// decisions, as words. They start as those of an `earlier` run at this point, so that all are of one instance.
    fn run_decisions(
        &self,
        point: &Point,
        cotangents: &[Tensor],
        pool: &Stack,
        replicas: usize,
        earlier: Option<&Stack>,
    ) -> Result<Stack>;
}
