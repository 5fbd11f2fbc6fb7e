//! Runs the op with two buffers as one, as its caller may.

use super::Sanitized;
use crate::engine::case::Case;
use crate::engine::contracts::{BackwardContracts, Disagreement, RunDifference};
use crate::engine::instrumented::Mode;
use crate::engine::op::Fill;
use crate::engine::sanitize::{Reruns, is_harmful_race};
use crate::error::Result;
use crate::report::{Finding, Kind};

impl Sanitized {
    /// The races that joining each declared pair makes. What it does to the gradients joins the run differences.
    pub fn try_aliases(&mut self, case: &Case, backward: &BackwardContracts) -> Result<Vec<Finding>> {
        // A gradient that is left unwritten would show whatever it lies over.
        let is_telling = backward.fill == Fill::Poison && !self.findings.iter().any(is_harmful_race);
        let Some(program) = case.op.program().filter(|_| is_telling) else { return Ok(Vec::new()) };
        let (reruns, mut races) = (Reruns { case, program, point: &case.job.point }, Vec::new());
        for (number, [first, second]) in program.aliases().into_iter().enumerate() {
            let joined = reruns.run(Mode::Aliased(number))?;
            let circumstance = format!("with {first} and {second} in one buffer");
            for (input, (claim, got)) in backward.claims.iter().zip(&joined.gradients).enumerate() {
                let disagreement = Disagreement::between(
                    &claim.gradients[0],
                    claim.gradients[0].rms(),
                    got,
                    case.signature.precision(input),
                );
                self.differences.push(RunDifference::new(input, Kind::Aliased, disagreement, &circumstance));
            }
            // This device's schedule may have kept the gradient right.
            let race = joined.events.into_iter().map(|event| event.finding).find(is_harmful_race);
            races.extend(race.map(|Finding { message, input, buffer, location, other_location, .. }| {
                let message = format!("{circumstance}, {message}");
                Finding { message, input, buffer, location, other_location, ..Finding::new(Kind::Aliased, "") }
            }));
        }
        Ok(races)
    }
}
