//! What the drawn values themselves hold of special: a gradient that is not finite, or ties.

use super::probed::Probed;
use super::statuses::{Mark, Status};
use crate::engine::budget::{Measured, within_budget};
use crate::engine::case::Case;
use crate::engine::claim::Claim;
use crate::engine::op::Fill;
use crate::engine::slopes::differences::{Prober, broken_components, tie_sum};
use crate::error::Result;
use crate::report::{Finding, Kind};

pub(crate) fn follow_up(case: &Case, claim: &Claim, fill: Fill, mut probed: Probed) -> Result<Probed> {
    if probed.is_finished {
        probed.is_finished = within_budget(look_into(case, claim, fill, &mut probed))?.is_some();
    }
    Ok(probed)
}

fn look_into(case: &Case, claim: &Claim, fill: Fill, probed: &mut Probed) -> Measured<()> {
    let point = &case.job.point;
    let Probed { input, coverage, remarks, approach: Some(approach), .. } = probed else { return Ok(()) };
    let broken = claim.gradients.iter().enumerate().find(|(_, gradient)| !gradient.is_finite());
    if let Some((weight, gradient)) = broken {
        let mut prober = Prober::new(case, point, *input)?;
        prober.survey.rounds_at_one = approach.rounds_at_one;
        prober.survey_noise(3)?;
        let found = broken_components(&mut prober, gradient, weight)?.ok();
        let status = if found.is_some() { Status::Mismatched } else { Status::Rough };
        coverage.statuses.set_all(&gradient.non_finite().wait()?, Mark { status, limit: f64::INFINITY });
        remarks.extend(found.unwrap_or_else(|| {
            let slot = prober.slot();
            let message = format!(
                "{} is not finite where the forward is infinitely steep, or too steep for the gradient's type",
                slot.grad_name
            );
            Finding::new(Kind::SpecialPoint, message)
                .advising("Choose an `init` that keeps clear of such points")
                .about(&slot.name)
                .into()
        }));
    } else if coverage.mismatches.is_empty()
        && (coverage.statuses.count(Status::Rough) > 1 || (coverage.moved && !coverage.observed))
    {
        remarks.findings.extend(tie_sum(case, point, fill, *input, &claim.gradients[case.weights.graded()], None)?);
    }
    Ok(())
}
