//! Measures the forward's slopes and holds the gradient against them. Nothing outside knows how.
//!
//! There are two methods. `tangents` are exact, and need the op's shaders. `differences` work on any op, and also
//! validate the tangents, which can be wrong with confidence. Each input gets tangents unless those fail it.
//!
//! The two differ only in where a slope and its error come from. Both put that beside the claim as a
//! [`Pairing`](crate::host::rule::Pairing), try what disagrees at nearby points for `confirm` to say what it is, and
//! leave the same `coverage`: a status and a detection limit for each component. No step or structure ever comes from
//! the gradient under test.

mod confirm;
mod coverage;
mod differences;
mod irregular;
mod lanes;
mod packing;
mod plan;
mod probed;
mod self_test;
mod site;
mod statuses;
mod survey;
mod tangents;

pub(crate) use self::coverage::{Coverage, LoneResult, Mismatch, Probing};
pub(crate) use self::differences::{Excuse, needs_own_probes, non_finite, slope_at};
pub(crate) use self::probed::{Approach, Baseline, Probed};
pub(crate) use self::self_test::{SelfTests, self_test};
pub(crate) use self::site::{AtPoint, Site};
pub(crate) use self::statuses::{Mark, Status, Statuses};
use self::tangents::{Refusal, Surveyed, Tangents, are_contested};
use super::budget::within_budget;
use super::case::Case;
use super::claim::{Claim, Form};
use super::op::{Fill, Op};
use super::tensor::Tensor;
use crate::engine::contracts::BackwardContracts;
use crate::error::{Error, Result};
use crate::report::{Finding, Kind};
use crate::spec::settings::{Method, Settings};

/// What measuring keeps from one point to the next.
#[derive(Default)]
pub(crate) struct Slopes {
    tangents: Option<Tangents>,
}

/// What needs no answer, queued. It is `None` if tangents are not wanted, or the budget has ended.
pub(crate) struct Started(Option<std::result::Result<Surveyed, Refusal>>);

/// Whether an op's slopes are likely to be exact, before any is measured.
pub(crate) fn may_be_exact(op: Op, settings: &Settings) -> bool {
    settings.method != Method::Differences && op.program().is_some_and(|program| program.shadowing().is_ok())
}

impl Slopes {
    /// `under` are the gradients under each weight.
    pub fn queue(case: &Case, under: Vec<Vec<Tensor>>) -> Result<Started> {
        Ok(Started(if case.settings.method == Method::Differences {
            None
        } else {
            within_budget(Surveyed::queue(case, under))?
        }))
    }
}

impl Started {
    /// What the probes show of each input at the drawn point.
    pub fn probe(
        self,
        case: &Case,
        BackwardContracts { claims, fill, .. }: &BackwardContracts,
    ) -> Result<(Slopes, Vec<Probed>)> {
        let (mut slopes, tried): (_, Vec<_>) = match self.0 {
            Some(Ok(surveyed)) => {
                let (tangents, tried) = surveyed.probe(case, claims, *fill)?;
                (Slopes { tangents: Some(tangents) }, tried.into_iter().map(|tried| tried.map_err(Some)).collect())
            }
            other => {
                let refusal = other.and_then(std::result::Result::err);
                (Slopes::default(), claims.iter().map(|_| Err(refusal.clone())).collect())
            }
        };
        let settle = |(input, (tried, claim)): (usize, (_, &Claim))| {
            let probed = match tried {
                _ if claim.form == Form::WrongShape => Probed::new(input, case.job.point[input].len()),
                Ok(probed) => probed,
                Err(refusal) => slopes.fall_back(case, input, claim, *fill, refusal)?,
            };
            irregular::follow_up(case, claim, *fill, probed)
        };
        let all = tried.into_iter().zip(claims).enumerate().map(settle).collect::<Result<_>>()?;
        Ok((slopes, all))
    }
}

impl Slopes {
    fn fall_back(
        &mut self,
        case: &Case,
        input: usize,
        claim: &Claim,
        fill: Fill,
        refusal: Option<Refusal>,
    ) -> Result<Probed> {
        let name = &case.signature.inputs[input].name;
        if let Some(refusal) = refusal.as_ref().filter(|_| case.settings.method == Method::Tangents) {
            return Err(Error::case(format!(
                "tangents cannot be used for `{name}`: {}. Choose the method `auto`",
                refusal.reason()
            )));
        }
        let mut probed = differences::probe(case, input, claim, fill)?;
        let Some(refusal) = refusal.filter(|refusal| !matches!(refusal, Refusal::NoShader)) else { return Ok(probed) };
        let note = format!("{name} was checked by differences, not tangents: {}", refusal.reason());
        probed.remarks.findings.insert(0, Finding::new(Kind::NoTangents, note).about(name));
        match (refusal, &mut self.tangents, &probed.coverage.mismatches[..]) {
            (Refusal::Split(doubt), _, []) => probed.remarks.findings.push(*doubt),
            (Refusal::Unconfirmed, Some(tangents), mismatches @ [_, ..]) => {
                let is_contested = within_budget(are_contested(case, tangents, input, mismatches))? == Some(true);
                if is_contested {
                    probed.coverage.doubt();
                }
            }
            _ => {}
        }
        Ok(probed)
    }
}

/// One input of a case that has a single output, for an input whose first probes could not see a small one.
pub(crate) fn probe_again(case: &Case, input: usize, claim: &Claim, fill: Fill) -> Result<Probed> {
    irregular::follow_up(case, claim, fill, differences::probe(case, input, claim, fill)?)
}
