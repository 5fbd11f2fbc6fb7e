//! Whether a small factor on a whole gradient is a fault.

use gradprobe::{Dtype, Error, Outcome};

use super::op::Flaw;
use super::run::{Run, explain};
use super::section::Section;

const FACTORS: [(Dtype, f64); 2] = [(Dtype::F32, 1.005), (Dtype::F16, 1.05)];

/// Scales each input's gradient in turn, in each run at `seed` that was ok.
pub fn study(runs: &[Run], seed: u64) -> Result<Section, Error> {
    let mut section = Section::new("Scale errors", &["type", "factor", "trials", "faults"]);
    for (dtype, scale) in FACTORS {
        let is_chosen = |run: &&Run| (run.setup.dtype, run.setup.seed, run.case.outcome) == (dtype, seed, Outcome::Ok);
        let (mut trials, mut faults) = (0, 0);
        for run in runs.iter().filter(is_chosen) {
            for (input, report) in run.case.inputs.iter().enumerate() {
                let case = run.setup.run(Flaw { input, scale, ..Flaw::NONE })?;
                trials += 1;
                if case.inputs[input].outcome == Outcome::Fault {
                    faults += 1;
                } else {
                    section.incidents.push(format!("{}, d{} × {scale}: {}", run.setup, report.name, explain(&case)));
                }
            }
        }
        section.row(&[&dtype, &scale, &trials, &faults]);
        section.target(format!("× {scale} is a fault wherever the correct {dtype} op is ok"), faults == trials);
    }
    Ok(section)
}
