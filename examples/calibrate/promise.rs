//! Whether an error of twice the stated detection limit, in one component, is found there.

use gradprobe::{Error, Outcome, Plan};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::op::Flaw;
use super::run::{DTYPES, Run, explain};
use super::section::{Section, percent};

const LEAST_KEPT: f64 = 0.99;

/// An input all of whose components a correct run covered.
struct Promise<'a> {
    run: &'a Run<'a>,
    input: usize,
    limit: f64,
}

fn promises<'a>(run: &'a Run<'a>) -> impl Iterator<Item = Promise<'a>> {
    let covered = run.case.inputs.iter().enumerate().filter(|(_, report)| report.unchecked == 0);
    covered.filter_map(move |(input, report)| Some(Promise { run, input, limit: report.detection_limit? }))
}

impl Promise<'_> {
    /// The true gradient at the flaw, under the weight for which limits are stated. Reports give single
    /// components only where they are wrong, so this makes it grossly wrong.
    fn gradient(&self, flaw: Flaw) -> Result<Option<f64>, Error> {
        let gross = 8.0 * self.limit.max(self.run.case.inputs[self.input].gradient_rms);
        // The smaller errors are for a gradient that the gross one takes beyond its type's range.
        let modest = (4.0 * self.limit).max(gross / 16.0);
        for error in [gross, modest, -modest] {
            let report = self.run.setup.check(Flaw { error, ..flaw }).weights(1).special_values(false).run()?;
            let faults = &report.cases[0].inputs[self.input].faults;
            if let Some(fault) = faults.iter().find(|fault| fault.index == flaw.index) {
                return Ok(Some(fault.numeric));
            }
        }
        Ok(None)
    }

    /// Plants one error, and says what went wrong if it is not found.
    fn trial(&self, rng: &mut ChaCha8Rng) -> Result<Option<String>, Error> {
        let (setup, input) = (self.run.setup, &self.run.case.inputs[self.input]);
        let (index, cotangent) = (rng.random_range(0..input.components), rng.random_range(0..setup.op.outputs()));
        let sign = if rng.random() { 1.0 } else { -1.0 };
        let place = Flaw { input: self.input, index, cotangent, ..Flaw::NONE };
        let Some(gradient) = self.gradient(place)? else {
            return Ok(Some(format!("{setup}: even a gross error is not found, {place:?}")));
        };
        let flaw = Flaw { error: sign * (2.0 * self.limit + input.rel_tol * gradient.abs()), ..place };
        let case = setup.run(flaw)?;
        let named = case.inputs[self.input].faults.iter().any(|fault| fault.index == index);
        Ok((case.outcome != Outcome::Fault || !named).then(|| format!("{setup}, {flaw:?}: {}", explain(&case))))
    }
}

/// Shares the trials evenly among the types and plans.
pub fn study(runs: &[Run], trials: usize, seed: u64) -> Result<Section, Error> {
    let mut section = Section::new("One planted error", &["type", "plan", "trials", "found", "share"]);
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let pool = |dtype, plan| {
        let runs = runs.iter().filter(|run| (run.setup.dtype, run.setup.plan) == (dtype, plan));
        (dtype, plan, runs.filter(|run| run.case.outcome != Outcome::Fault).flat_map(promises).collect::<Vec<_>>())
    };
    let pools = DTYPES.into_iter().flat_map(|dtype| [Plan::Auto, Plan::Grouped].map(|plan| pool(dtype, plan)));
    let pools: Vec<_> = pools.filter(|(_, _, promises)| !promises.is_empty()).collect();
    let mut kept = 0;
    for (at, (dtype, plan, promises)) in pools.iter().enumerate() {
        let count = (trials + at) / pools.len();
        let mut found = 0;
        for _ in 0..count {
            match promises[rng.random_range(0..promises.len())].trial(&mut rng)? {
                Some(incident) => section.incidents.push(incident),
                None => found += 1,
            }
        }
        let share = (count > 0).then(|| found as f64 / count as f64);
        section.row(&[dtype, &format!("{plan:?}"), &count, &found, &percent(share)]);
        kept += found;
    }
    let text = format!("found at its index in at least {} of trials ({kept} of {trials})", percent(Some(LEAST_KEPT)));
    section.target(text, kept as f64 >= LEAST_KEPT * trials as f64);
    Ok(section)
}
