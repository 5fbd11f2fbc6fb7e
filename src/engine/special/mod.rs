//! Values that random inputs never hit: exact zeros, ties and large magnitudes.

mod non_finite;
mod planted;
mod ties;
mod values;

use std::rc::Rc;

use self::non_finite::non_finite;
use self::planted::wrong_value;
use self::ties::tie_sum;
use self::values::Special;
use super::claim::Claim;
use super::evidence::Remarks;
use super::executor::Executor;
use super::job::Job;
use super::measure::{Approach, Measured, Prober, within_budget};
use super::plan::{Probed, Standing};
use super::rig::Rig;
use super::subject::{Fill, Point, Variant};
use crate::error::Result;
use crate::host::hash::stream;
use crate::report::{Finding, Kind};

/// What an input showed at ordinary values.
pub(crate) struct Baseline {
    /// The RMS of its gradient.
    pub typical: f64,
    pub approach: Approach,
}

/// Follows up what the drawn values themselves hold of special: a gradient that is not finite, or ties.
pub(crate) fn at_drawn_point<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    claim: &Claim,
    fill: Fill,
    mut probed: Probed,
) -> Result<Probed> {
    if probed.is_finished {
        probed.is_finished = within_budget(follow_up(rig, point, claim, fill, &mut probed))?.is_some();
    }
    Ok(probed)
}

fn follow_up<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    claim: &Claim,
    fill: Fill,
    probed: &mut Probed,
) -> Measured<()> {
    let Probed { input, ledger, remarks, approach: Some(approach), .. } = probed else { return Ok(()) };
    let broken = claim.gradients.iter().enumerate().find(|(_, gradient)| !gradient.iter().all(f64::is_finite));
    if let Some((weight, gradient)) = broken {
        let mut prober = Prober::new(rig, point, *input)?;
        prober.survey.rounds_at_one = approach.rounds_at_one;
        let found = non_finite(&mut prober, gradient, weight, true)?;
        let standing = if found.is_some() { Standing::Mismatched } else { Standing::Rough };
        (0..gradient.len())
            .filter(|&index| !gradient.get(index).is_finite())
            .for_each(|index| ledger.set(index, standing, f64::INFINITY));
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
    } else if ledger.convictions.is_empty() && ledger.count(Standing::Rough) > 1 {
        remarks.findings.extend(tie_sum(rig, point, fill, *input, &claim.gradients[rig.weights.graded()])?);
    }
    Ok(())
}

/// What special values show about each input that has a baseline.
pub(crate) fn try_values<E: Executor>(
    rig: &mut Rig<E>,
    job: &Job,
    fill: Fill,
    baselines: Vec<Option<Baseline>>,
) -> Result<Vec<Option<Remarks>>> {
    let _span = tracing::debug_span!("special").entered();
    let mut trials = Trials { found: vec![Remarks::default(); baselines.len()], rig, job, fill, baselines };
    let is_wanted = job.settings.special_values && trials.baselines.iter().any(Option::is_some);
    let is_finished = trials.rig.spent().is_none() && (!is_wanted || within_budget(trials.run())?.is_some());
    let counts = |(found, baseline): (Remarks, Option<Baseline>)| {
        ((is_finished && baseline.is_some()) || !found.are_notes()).then_some(found)
    };
    Ok(trials.found.into_iter().zip(trials.baselines).map(counts).collect())
}

struct Trials<'a, 'r, E: Executor> {
    rig: &'a mut Rig<'r, E>,
    job: &'a Job<'a>,
    fill: Fill,
    baselines: Vec<Option<Baseline>>,
    found: Vec<Remarks>,
}

impl<E: Executor> Trials<'_, '_, E> {
    fn run(&mut self) -> Measured<()> {
        let all: Vec<usize> = (0..self.job.point.len()).collect();
        for choices in [&[Special::Zeros][..], &[Special::Ties], &[Special::Extremes(0), Special::Extremes(2)]] {
            // One input's special values may leave the op's domain; the others still get their turn.
            if !self.try_choices(choices, &all)? && all.len() > 1 && all.len() <= 8 {
                for &input in &all {
                    self.try_choices(choices, &[input])?;
                }
            }
        }
        Ok(())
    }

    /// Examines the first choice at which the forward is finite, and says whether there was one.
    fn try_choices(&mut self, choices: &[Special], inputs: &[usize]) -> Measured<bool> {
        for &special in choices {
            let mut point = self.job.point.clone();
            let mut planted = vec![Vec::new(); point.len()];
            for &input in inputs {
                let seed = stream(self.job.settings.seed, &format!("{} {input}", special.name()));
                let slot = &self.rig.signature.inputs[input];
                planted[input] = special.plant(Rc::make_mut(&mut point[input]), slot, &self.job.domains[input], seed);
            }
            if planted.iter().all(Vec::is_empty) {
                return Ok(true);
            }
            self.rig.move_to(&point)?;
            if self.rig.outputs_are_finite {
                self.examine(special, &point, &planted)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn examine(&mut self, special: Special, point: &Point, planted: &[Vec<usize>]) -> Measured<()> {
        let weight = self.rig.weights.graded();
        let gradients = self.rig.gradients(&[(weight, 1.0)], self.fill, Variant::Plain)?;
        let mut found = Vec::new();
        for (input, gradient) in gradients.iter().enumerate().filter(|(input, _)| self.found[*input].are_notes()) {
            let (Some(gradient), Some(baseline)) = (gradient, &self.baselines[input]) else { continue };
            if gradient.iter().all(f64::is_finite) {
                let remarks = match special {
                    _ if planted[input].is_empty() => None,
                    Special::Ties => tie_sum(self.rig, point, self.fill, input, gradient)?.map(Remarks::from),
                    _ => wrong_value(self.rig, point, self.fill, special, input, gradient, &planted[input], baseline)?,
                };
                found.extend(remarks.map(|remarks| (input, remarks)));
                continue;
            }
            let mut prober = Prober::new(self.rig, point, input)?;
            prober.survey_noise(2)?;
            // Where the forward itself is singular, infinity spreads rightly to every input.
            let Some(mut fault) = non_finite(&mut prober, gradient, weight, special == Special::Zeros)? else {
                return Ok(());
            };
            fault.findings[0].message.insert_str(0, &format!("with {}, ", special.name()));
            found.push((input, fault));
        }
        found.into_iter().for_each(|(input, remarks)| self.found[input].extend(remarks));
        Ok(())
    }
}
