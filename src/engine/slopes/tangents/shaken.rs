//! Tangents of a forward whose values are shaken by a few ulps. Their scatter is what a slope owes to rounding.

use super::runs::{Moves, Tangents};
use crate::engine::budget::Measured;
use crate::engine::{Case, ticket};
use crate::host::batch::{Jitter, Sums};
use crate::host::stats::median;

/// Over the most that rounding moves a value. Less would be rounded away.
const SHAKE: f32 = 4.0;
const RUNS: usize = 5;

pub(super) struct Shaken {
    runs: Vec<Vec<Sums>>,
    quads: usize,
}

impl Shaken {
    pub fn run(case: &Case, tangents: &mut Tangents, moves: Moves) -> Measured<Self> {
        let (moves, quads) =
            (Moves { disturbance: Jitter { rounding: SHAKE, ..Jitter::default() }, ..moves }, tangents.quads.len());
        let runs = (0..RUNS).map(|_| tangents.order(case, moves, quads)).collect::<Measured<Vec<_>>>()?;
        Ok(Self { runs: ticket::all(runs).wait()?, quads })
    }

    /// Of a probe's `slope` under the weight at `place`. A shake that only crosses a kink stays within the `spread`.
    pub fn noise(&self, probe: usize, place: usize, slope: f64, spread: f64) -> f64 {
        let sums = self.runs.iter().map(|run| run[probe * self.quads + place / 4]).filter(|sums| sums.broken == 0);
        2.0 * median(sums.map(|sums| ((sums.odd[place % 4] - slope).abs() - spread).max(0.0))).unwrap_or(0.0)
    }
}
