//! Measures gradprobe's verdicts on ops whose backward is known to be right, and on errors planted in them.
//!
//! Prints Markdown tables. Exits with 1 if a target is missed, and with 2 if a check could not run.

mod catalog;
mod cost;
mod op;
mod promise;
mod run;
mod scale;
mod section;
mod verdicts;

use std::error::Error;
use std::process::ExitCode;

use gradprobe::Method;
use section::Section;

const USAGE: &str =
    "usage: calibrate [--seeds N] [--first-seed S] [--trials T] [--op TEXT] [--method auto|differences]";

/// What a run with the default ops and seeds must cover.
const LEAST_CASES: usize = 2000;

struct Options {
    seeds: u64,
    first_seed: u64,
    /// How many single errors to plant.
    trials: usize,
    /// A part of the name of each op to run.
    op: String,
    method: Method,
}

impl Options {
    const DEFAULT: Self = Self { seeds: 10, first_seed: 0, trials: 1000, op: String::new(), method: Method::Auto };

    fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut options = Self::DEFAULT;
        while let Some(flag) = words.next() {
            let value = words.next().ok_or(USAGE)?;
            let no_number = |_| format!("{flag} takes a whole number, not `{value}`");
            match flag.as_str() {
                "--seeds" => options.seeds = value.parse().map_err(no_number)?,
                "--first-seed" => options.first_seed = value.parse().map_err(no_number)?,
                "--trials" => options.trials = value.parse().map_err(no_number)?,
                "--op" => options.op = value,
                "--method" if value == "auto" => options.method = Method::Auto,
                "--method" if value == "differences" => options.method = Method::Differences,
                _ => return Err(USAGE.into()),
            }
        }
        Ok(options)
    }
}

/// Prints each section as soon as it is known, and says whether all targets are met.
fn calibrate(options: &Options) -> Result<bool, Box<dyn Error>> {
    let ops: Vec<_> = catalog::ops().into_iter().filter(|op| op.name.contains(&options.op)).collect();
    let seeds: Vec<u64> = (0..options.seeds).map(|offset| options.first_seed.wrapping_add(offset)).collect();
    if ops.is_empty() || seeds.is_empty() {
        return Err("nothing to run: --seeds is 0, or --op is part of no op's name".into());
    }
    let mut met = true;
    let mut show = |section: Section| {
        println!("{section}");
        met &= section.meets_targets();
    };
    let runs = run::run_correct(&ops, &seeds, options.method)?;
    let mut by_type = verdicts::by_type(&runs, options.op.is_empty());
    if options.op.is_empty() && options.seeds >= Options::DEFAULT.seeds {
        let text = format!("at least {LEAST_CASES} cases ({} of {} ops)", runs.len(), ops.len());
        by_type.target(text, runs.len() >= LEAST_CASES);
    }
    show(by_type);
    show(verdicts::by_op(&runs));
    show(cost::study(&ops, options.first_seed)?);
    show(scale::study(&runs, options.first_seed)?);
    show(promise::study(&runs, options.trials, options.first_seed)?);
    Ok(met)
}

fn main() -> ExitCode {
    match Options::parse(std::env::args().skip(1)).map_err(Into::into).and_then(|options| calibrate(&options)) {
        Ok(met) => ExitCode::from(u8::from(!met)),
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}
