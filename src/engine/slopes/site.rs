//! Probes the inputs at a point with special values.

use std::collections::HashMap;

use super::Slopes;
use super::coverage::Mismatch;
use super::probed::Baseline;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::evidence::Remarks;
use crate::engine::op::{Fill, Point};
use crate::engine::points::plants::Planted;
use crate::engine::signature::Signature;
use crate::engine::slopes::tangents;
use crate::engine::slopes::tangents::{Begun, Gradients};
use crate::engine::tensor::Tensor;
use crate::error::Result;
use crate::report::{Finding, Kind};

/// A last axis this short holds channels of different meaning, such as a colour and a depth.
const MOST_CHANNELS: usize = 16;

/// One input at a point with special values.
pub(crate) struct Site<'a> {
    /// The components that are worth a probe.
    pub planted: Vec<Planted>,
    pub point: &'a Point,
    pub input: usize,
    /// Under the graded weight.
    pub gradient: &'a Tensor,
    pub baseline: &'a Baseline,
    pub fill: Fill,
}

impl Site<'_> {
    pub fn wrong(&self, case: &Case, mismatch: &Mismatch) -> Result<Remarks> {
        let slot = &case.signature.inputs[self.input];
        let finding = Finding::new(
            Kind::SpecialValue,
            mismatch.evidence(slot, self.point[self.input].at(mismatch.index).wait()?),
        );
        Ok(Remarks { faults: vec![mismatch.fault()], ..finding.about(&slot.name).into() })
    }
}

/// What has been queued at one point.
pub(crate) struct AtPoint {
    gradients: Gradients,
    /// By input.
    begun: HashMap<usize, Begun>,
}

/// Whether some outputs may be of another size than the rest, whatever the values.
fn has_channels(signature: &Signature) -> bool {
    !matches!(&signature.outputs[..], [only] if only.shape.last().is_none_or(|&last| last > MOST_CHANNELS))
}

impl Slopes {
    /// Queues what needs no answer. `given` are the gradients under the graded weight.
    pub fn queue_at(&mut self, case: &Case, point: &Point, fill: Fill, given: &[Tensor]) -> Result<AtPoint> {
        let mut gradients = Gradients::at(point, fill);
        if let Some(tangents) = &mut self.tangents {
            gradients.add(case, tangents, case.weights.graded(), Some(given.into()))?;
            if let Some(balanced) =
                tangents.balanced().filter(|_| case.signature.is_small() && has_channels(&case.signature))
            {
                gradients.add(case, tangents, balanced, None)?;
            }
        }
        Ok(AtPoint { gradients, begun: HashMap::new() })
    }

    /// Queues the probes. Where the shader `branches`, planted values may take a path that the drawn ones did not.
    pub fn begin_at(&mut self, case: &Case, at: &mut AtPoint, sites: &[Site], branches: bool) -> Measured<()> {
        let Some(tangents) = &mut self.tangents else { return Ok(()) };
        let exact: Vec<&Site> = sites.iter().filter(|site| site.baseline.approach.is_exact()).collect();
        at.begun.extend(exact.iter().map(|site| site.input).zip(tangents::begin_all(
            case,
            tangents,
            &at.gradients,
            &exact,
            branches,
        )?));
        Ok(())
    }

    pub fn finish_at(&mut self, case: &Case, at: &mut AtPoint, site: &Site) -> Measured<Option<Remarks>> {
        match at.begun.remove(&site.input).zip(self.tangents.as_mut()) {
            Some((begun, tangents)) => site.finish(case, tangents, &mut at.gradients, begun),
            None => site.by_differences(case),
        }
    }
}
