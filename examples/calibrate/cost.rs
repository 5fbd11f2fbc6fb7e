//! What the exhaustive plan spends on the smooth ops in f32.

use gradprobe::{Dtype, Error, Method, Outcome, Plan};

use super::op::{Flaw, Op};
use super::run::{Setup, explain};
use super::section::Section;

const MOST_FORWARDS: f64 = 6.0;

pub fn study(ops: &[Op], seed: u64) -> Result<Section, Error> {
    let mut section = Section::new("Forwards a component, exhaustive plan", &["smooth f32 ops", "mean", "most"]);
    let (mut costs, mut sound) = (Vec::new(), true);
    for op in ops.iter().filter(|op| op.smooth) {
        let setup = Setup { op, dtype: Dtype::F32, method: Method::Differences, plan: Plan::Exhaustive, seed };
        let case = setup.run(Flaw::NONE)?;
        let components: usize = case.inputs.iter().map(|input| input.components).sum();
        costs.push((case.cost.forwards as f64 / components as f64, op.name));
        if case.outcome == Outcome::Fault {
            sound = false;
            section.incidents.push(format!("{setup}: {}", explain(&case)));
        }
    }
    let Some((most, dearest)) = costs.iter().max_by(|a, b| a.0.total_cmp(&b.0)) else { return Ok(section) };
    let mean = costs.iter().map(|(cost, _)| cost).sum::<f64>() / costs.len() as f64;
    section.row(&[&costs.len(), &format!("{mean:.2}"), &format!("{most:.2} ({dearest})")]);
    section.target(format!("at most {MOST_FORWARDS} on average"), mean <= MOST_FORWARDS);
    section.target("no false fault", sound);
    Ok(section)
}
