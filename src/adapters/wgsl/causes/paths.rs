//! Finds the expression of the forward whose slope backward leaves out.

use super::Faulty;
use super::bench::{Bench, Poke};
use super::sources::{Unit, rewritten};
use super::trials::{control_after, poke};
use super::truth::{CLEARLY, Sample, Truth};
use crate::adapters::wgsl::program::Program;
use crate::error::Result;
use crate::report::Location;
use crate::shader::edits::{CONTROL, Control, Hold, TAPE, TAPE_LEN};

/// Of one text. Each is compiled in, and costs two forwards for each sample.
const MOST_HOLDS: usize = 64;
const WRONG_SAMPLES: usize = 10;
const RIGHT_SAMPLES: usize = 4;

/// One sample in this many may disagree: with its sum held, a softmax still moves with its largest element.
const SAMPLES_PER_MISS: usize = 4;

/// The share of a path that a single difference may be off by.
const PATH_ERROR: f64 = 0.02;

pub(super) struct MissingPath {
    /// What backward does, such as "takes `mean` for a constant".
    pub claim: String,
    pub location: Option<Location>,
}

struct Measured<'a> {
    unit: &'a Unit,
    hold: Hold,
    /// For each sample, the part of its slope that the hold takes away.
    path: Vec<f64>,
}

/// One path, or two that explain backward only together.
pub(super) fn missing(case: Faulty, program: &Program, truth: &Truth) -> Result<Vec<MissingPath>> {
    let measured = || truth.samples.iter().filter(|sample| sample.step.is_some() && sample.claim.is_finite());

    // The first samples are the worst faults, which are the least typical.
    let wrong: Vec<&Sample> = measured().filter(|sample| sample.is_clearly_wrong()).rev().take(WRONG_SAMPLES).collect();
    if wrong.len() < 2 {
        return Ok(Vec::new());
    }
    let is_right = |sample: &&Sample| {
        sample.input == wrong[0].input && !sample.is_wrong() && sample.slope.abs() > CLEARLY * sample.allowed
    };
    let right: Vec<&Sample> = measured().filter(is_right).take(RIGHT_SAMPLES).collect();
    // Holding anything on the way to the only output would explain a gradient of zeros.
    if program.layout.outputs.len() == 1 && right.is_empty() && wrong.iter().all(|sample| sample.claim == 0.0) {
        return Ok(Vec::new());
    }
    let (units, samples, mut all) = (Unit::all(&case, program.probed()), [&wrong[..], &right].concat(), Vec::new());
    for unit in &units {
        all.extend(measure(case, program, unit, &samples)?);
    }
    all.sort_by_key(|measured| std::cmp::Reverse(measured.hold.rank()));
    let misses = |paths: &[&Measured]| {
        let is_miss = |at: &usize| {
            let (sample, lost) = (samples[*at], paths.iter().map(|measured| measured.path[*at]).sum::<f64>());
            let error = (sample.slope - lost - sample.claim).abs();
            error.is_nan() || error > 2.0 * sample.allowed + PATH_ERROR * lost.abs()
        };
        let misses =
            [0..wrong.len(), wrong.len()..samples.len()].map(|part| (part.clone().filter(is_miss).count(), part.len()));
        misses.iter().all(|(missed, of)| missed * SAMPLES_PER_MISS <= *of).then(|| misses[0].0 + misses[1].0)
    };
    let singles = all.iter().map(|one| vec![one]);
    let pairs = all.iter().enumerate().flat_map(|(at, one)| all[at + 1..].iter().map(move |other| vec![other, one]));
    let best = singles
        .chain(pairs)
        .filter_map(|paths| Some((misses(&paths)?, paths)))
        .min_by_key(|(misses, paths)| (paths.len(), *misses));
    let describe = |Measured { unit, hold, .. }: &Measured| MissingPath {
        claim: hold.claim(&unit.source.text),
        location: unit.location(hold.range.clone()),
    };
    Ok(best.into_iter().flat_map(|(_, paths)| paths).map(describe).collect())
}

fn measure<'a>(case: Faulty, original: &Program, unit: &'a Unit, samples: &[&Sample]) -> Result<Vec<Measured<'a>>> {
    let mut holds = unit.outline.holds(&unit.functions());
    holds.truncate(MOST_HOLDS);
    if holds.is_empty() || case.is_late() {
        return Ok(Vec::new());
    }
    let steps = || unit.steps.iter().map(|(step, _)| &original.probed()[*step]);
    let grids = steps().map(|step| {
        let size = step.code.module.entry_points[0].workgroup_size;
        (step.pass.entry.as_str(), [0, 1, 2].map(|axis| step.workgroups[axis].saturating_mul(size[axis])))
    });
    let text = unit.outline.with_holds(&holds, &grids.collect::<Vec<_>>(), unit.free_binding());
    let buffers = [(CONTROL, size_of::<Control>() / 4), (TAPE, TAPE_LEN)];
    let (wgsl, spec) = rewritten(&case, original, &steps().map(|step| step.pass).collect::<Vec<_>>(), &text, &buffers);
    let program = Program::new(&wgsl, &spec, case.params())?;
    let bench = Bench::new(case, &spec, &program)?;
    let [inputs, mut read] = bench.ports();
    read.extend(program.layout.find(CONTROL));

    // For each hold, one run records it, and two for each sample play it back. One more hold is of nothing.
    let probes: Vec<_> = samples.iter().filter_map(|sample| Some((sample.input, sample.index, sample.step?))).collect();
    let of_hold = |hold| {
        let moves = probes.iter().flat_map(|&(input, index, step)| bench.moves(input, index, step)).map(Some);
        let pokes = |moved: Option<Poke>| {
            poke(&program, Control::holding(hold, moved.is_some())).into_iter().chain(moved).collect()
        };
        [None].into_iter().chain(moves).map(pokes).collect::<Vec<Vec<Poke>>>()
    };
    let (runs, period) = ((0..=holds.len()).flat_map(of_hold).collect::<Vec<_>>(), 1 + 2 * probes.len());
    let (mut up, mut slopes) = (Vec::new(), vec![Vec::new(); holds.len() + 1]);
    bench.forward(&inputs, &read)?.each(&runs, |at, run| match (at % period).checked_sub(1) {
        Some(own) if own % 2 == 0 => up = bench.outputs(&run),
        Some(own) if control_after(&program, &run).was_cut == 0 => {
            let held = bench.difference(probes[own / 2], &up, &bench.outputs(&run));
            slopes[at / period].push(held.slope);
        }
        _ => {}
    })?;
    let free = slopes.pop().unwrap_or_default();
    let paths =
        slopes.into_iter().map(|held| free.iter().zip(held).map(|(free, held)| free - held).collect::<Vec<f64>>());
    let whole = holds.into_iter().zip(paths).filter(|(_, path)| path.len() == samples.len());
    Ok(whole.map(|(hold, path)| Measured { unit, hold, path }).collect())
}
