//! Checks of the correct ops, which every study starts from.

use std::fmt;

use gradprobe::report::CaseReport;
use gradprobe::{Check, Dtype, Error, Method, Outcome, Plan, Wgsl};

use super::op::{Flaw, Op};

pub const DTYPES: [Dtype; 3] = [Dtype::F32, Dtype::F16, Dtype::Bf16];

/// One seed in this many also runs under the grouped plan.
const GROUPED_EVERY: usize = 4;

/// All that decides the result of a check.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub op: &'a Op,
    pub dtype: Dtype,
    pub method: Method,
    pub plan: Plan,
    pub seed: u64,
}

impl Setup<'_> {
    pub fn check(self, flaw: Flaw) -> Check<Wgsl> {
        self.op.check(self.dtype, flaw).method(self.method).plan(self.plan).seed(self.seed)
    }

    pub fn run(self, flaw: Flaw) -> Result<CaseReport, Error> {
        Ok(self.check(flaw).run()?.cases.remove(0))
    }
}

impl fmt::Display for Setup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}, {:?} plan, seed {}", self.op.name, self.dtype, self.plan, self.seed)
    }
}

pub struct Run<'a> {
    pub setup: Setup<'a>,
    pub case: CaseReport,
}

/// Each op in each type at each seed.
pub fn run_correct<'a>(ops: &'a [Op], seeds: &[u64], method: Method) -> Result<Vec<Run<'a>>, Error> {
    let auto = seeds.iter().map(|&seed| (Plan::Auto, seed));
    let grouped = seeds.iter().step_by(GROUPED_EVERY).map(|&seed| (Plan::Grouped, seed));
    let mut runs = Vec::new();
    for op in ops {
        for dtype in DTYPES {
            for (plan, seed) in auto.clone().chain(grouped.clone()) {
                let setup = Setup { op, dtype, method, plan, seed };
                runs.push(Run { setup, case: setup.run(Flaw::NONE)? });
            }
        }
    }
    Ok(runs)
}

/// The outcome, with the finding that decided it.
pub fn explain(case: &CaseReport) -> String {
    let decisive = case.findings.iter().find(|finding| finding.effect == case.outcome && case.outcome != Outcome::Ok);
    decisive.map_or(case.outcome.to_string(), |cause| format!("{} ({}: {})", case.outcome, cause.kind, cause.message))
}
