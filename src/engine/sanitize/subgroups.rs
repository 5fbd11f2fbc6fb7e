//! Compares a run with subgroups of another size with the usual one.

use super::Sanitized;
use crate::engine::contracts::{Disagreement, RunDifference};
use crate::engine::instrumented::Observed;
use crate::engine::signature::Signature;
use crate::engine::tensor::Tensor;
use crate::error::Result;
use crate::host::digest::Likeness;
use crate::report::{Finding, Kind};

const ADVICE: &str = "If the kernel is written for certain sizes, list them as `subgroup_sizes` under [check]";
/// Another size sums in another order, and no probe says how much an output rounds. So an output must be off by this
/// share of its own and the typical magnitude, as it is when lanes are left out or counted twice.
const OUTPUT_SHARE: f64 = 0.02;

fn differs(usual: &Tensor, got: &Tensor) -> Result<bool> {
    let (share, typical) = (OUTPUT_SHARE.max(got.dtype().thresholds().rounding_share), usual.summary().wait()?.rms());
    Ok(Disagreement::of(got, [usual; 2], Likeness { factors: [1.0, 0.0], share, typical, ceiling: f64::MAX })
        .wait()?
        .count
        > 0)
}

impl Sanitized {
    pub(super) fn compare_subgroups(
        &mut self,
        signature: &Signature,
        usual: &Observed,
        other: Observed,
        size: u32,
    ) -> Result<()> {
        if !other.gaps.is_empty() {
            self.findings.extend(other.gaps);
            return Ok(());
        }
        let circumstance = format!("with subgroups of {size} lanes");
        for (slot, (usual, got)) in signature.outputs.iter().zip(usual.outputs.iter().zip(&other.outputs)) {
            if differs(usual, got)? {
                let finding = Finding::new(
                    Kind::SubgroupSize,
                    format!("{circumstance}, the forward gives another {}", slot.name),
                );
                self.findings.push(finding.advising(ADVICE).in_buffer(&slot.name));
                return Ok(());
            }
        }
        for (input, (usual, got)) in usual.gradients.iter().zip(&other.gradients).enumerate() {
            let disagreement =
                Disagreement::between(usual, usual.summary().wait()?.rms(), got, signature.precision(input));
            self.differences.push(RunDifference {
                advice: Some(ADVICE),
                ..RunDifference::new(input, Kind::SubgroupSize, disagreement, &circumstance)
            });
        }
        Ok(())
    }
}
