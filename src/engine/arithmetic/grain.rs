//! Finds arithmetic that is coarser than the tensors, from how the op rounds. That an error is small says nothing:
//! a wrong constant gives a small one too.

use std::ops::Range;

use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::evidence::{Evidence, InputEvidence};
use crate::engine::op::{Fill, Point};
use crate::engine::slopes::slope_at;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::host::blend::Blend;
use crate::host::hash::spread_sample;
use crate::host::stats::{median, quantile};
use crate::report::{Fault, Finding, InputReport, Kind};
use crate::spec::settings::Arithmetic;

/// Scatter, over the results' size, that is far above the rounding of f32 and within that of bf16. Rounding one
/// operand to a 10-bit fraction gives 2e-4.
const COARSE: Range<f64> = 4e-5..1.0 / 64.0;
/// Scatter above this takes a 7-bit fraction.
const BRAIN_FROM: f64 = 5.5e-4;
/// An error against an exact slope that is this share of the gradient is no rounding, in any type.
const GROSS: f64 = 1.0 / 8.0;
/// The worst of many rounding errors is at most this many times their scatter.
const EXPLAINED: f64 = 32.0;
/// Between the points of a line, over each value: more than an ulp of tf32, and far below where functions bend.
const SPACING: f64 = 1.3e-3;
const FOURTH_DIFFERENCE: [f64; 5] = [1.0, -4.0, 6.0, -4.0, 1.0];
/// Moves of the inputs past an ulp of bf16, after which an error of rounding is another.
const SHAKES: [f64; 3] = [1.011, 0.987, 1.019];
const SAMPLE: usize = 4096;

/// The arithmetic that the op is seen to have, if that may be why the case is not ok.
pub(super) fn coarseness(case: &Case, evidence: &Evidence) -> Measured<Option<Arithmetic>> {
    let is_open = |&(at, InputEvidence { report, is_exact, .. }): &(usize, &InputEvidence)| {
        let bears = |finding: &Finding| {
            (finding.input.is_none() || finding.is_about(&report.name))
                && (!finding.is_note() || finding.is(Kind::RelaxedLimit))
        };
        let is_gross = *is_exact == Some(true) && report.faults.iter().any(|fault| share(fault, report) > GROSS);
        evidence.findings().any(bears) && !case.signature.precision(at).is_half() && !is_gross
    };
    let (point, open): (_, Vec<_>) = (&case.job.point, evidence.inputs.iter().enumerate().filter(is_open).collect());
    if open.is_empty() {
        return Ok(None);
    }
    let coarsest =
        |scatters: &[f64]| scatters.iter().copied().filter(|scatter| COARSE.contains(scatter)).fold(0.0, f64::max);
    let of_open = |scatters: &[f64]| coarsest(&open.iter().map(|&(at, _)| scatters[at]).collect::<Vec<_>>());
    // A gradient also scatters over kinks. Only `sure` is rounding for certain.
    let (mut sure, mut of_gradients) = (of_open(&under_cotangents(case, point)?), 0.0);
    if sure == 0.0 {
        let scatters = along_inputs(case, point, SPACING)?;
        (sure, of_gradients) = (coarsest(&scatters[point.len()..]), of_open(&scatters));
        // At half the spacing, what is only curvature falls to a sixteenth.
        if sure > 0.0 && coarsest(&along_inputs(case, point, SPACING / 2.0)?[point.len()..]) < sure / 4.0 {
            sure = 0.0;
        }
    }
    let scatter = sure.max(of_gradients);
    if scatter == 0.0 {
        return Ok(None);
    }
    for (at, InputEvidence { report: input, is_exact, .. }) in open {
        let is_unexplained = |fault: &Fault| share(fault, input) > EXPLAINED * sure;
        // Exact slopes have tried their faults all around, beside the rounding that the shader shows.
        if input.faults.iter().any(is_unexplained) && (*is_exact == Some(true) || persists(case, point, at, input)?) {
            return Ok(None);
        }
    }
    Ok(Some(if scatter > BRAIN_FROM { Arithmetic::Bf16 } else { Arithmetic::Tf32 }))
}

fn share(fault: &Fault, input: &InputReport) -> f64 {
    error(fault).abs() / (input.gradient_rms + fault.numeric.abs())
}

fn error(fault: &Fault) -> f64 {
    fault.analytic - fault.numeric
}

/// How far a sum of multiples of some samples is from zero, per sample and over the first one's size.
fn scatter(samples: &[&Vec<f64>], factors: &[f64]) -> f64 {
    let nonzero = || (0..samples[0].len()).filter(|&at| samples[0][at] != 0.0);
    let sum = |at: usize| samples.iter().zip(factors).map(|(sample, factor)| factor * sample[at]).sum::<f64>();
    let size = median(nonzero().map(|at| samples[0][at].abs())).unwrap_or(0.0);
    let shares = nonzero().map(|at| sum(at).abs() / size.max(samples[0][at].abs()));
    quantile(shares, 0.75).unwrap_or(0.0) / factors.iter().map(|factor| factor * factor).sum::<f64>().sqrt()
}

fn sampled(tensors: &[Tensor]) -> Measured<Vec<Vec<f64>>> {
    Ok(ticket::all(tensors.iter().map(|tensor| tensor.pick(spread_sample(1, tensor.len(), SAMPLE)))).wait()?)
}

fn gradients(case: &Case, point: &Point, factor: f64) -> Measured<Vec<Vec<f64>>> {
    sampled(&case.gradients(point, &[(case.weights.graded(), factor)], Fill::Zero)?)
}

/// For each input. Our cotangents are exact in every type, and these multiples of them in none. No kink can
/// come between them, and no smooth function of the cotangent has such a fourth difference.
fn under_cotangents(case: &Case, point: &Point) -> Measured<Vec<f64>> {
    case.budget.afford(1)?;
    let line = (0..5).map(|at| gradients(case, point, 1.0 + 0.0113 * f64::from(at))).collect::<Measured<Vec<_>>>()?;
    Ok(scatters(&line))
}

/// For each input's gradient, and then for each output.
fn along_inputs(case: &Case, point: &Point, spacing: f64) -> Measured<Vec<f64>> {
    let mut line = Vec::new();
    for at in 0..5 {
        let moved = multiple(case, point, 1.0 - spacing * f64::from(at))?;
        let mut samples = gradients(case, &moved, 1.0)?;
        samples.extend(sampled(&case.outputs(&moved)?)?);
        line.push(samples);
    }
    Ok(scatters(&line))
}

/// From the samples of several tensors at each of five evenly spaced points.
fn scatters(line: &[Vec<Vec<f64>>]) -> Vec<f64> {
    let of_tensor = |tensor: usize| {
        let samples: Vec<&Vec<f64>> = line.iter().map(|samples| &samples[tensor]).collect();
        scatter(&samples, &FOURTH_DIFFERENCE)
    };
    let scatters = (0..line[0].len()).map(of_tensor).collect();
    tracing::debug!(?scatters, "grain");
    scatters
}

fn multiple(case: &Case, point: &Point, factor: f64) -> Measured<Point> {
    case.budget.afford(1)?;
    // Storing a multiple of a half would round it, which is not the op's doing.
    Ok(point
        .iter()
        .map(|x| if x.dtype().is_half() { x.clone() } else { x.blended(&[], Blend::Scaled { factor }, x.dtype()) })
        .collect())
}

/// Whether most of an input's faults stay as they are wherever the inputs are shaken to.
fn persists(case: &Case, point: &Point, at: usize, input: &InputReport) -> Measured<bool> {
    let weight_of = |fault: &Fault| (0..case.weights.len()).find(|&weight| case.weights.name(weight) == fault.weight);
    let mut faults: Vec<(&Fault, usize)> =
        input.faults.iter().filter_map(|fault| Some((fault, weight_of(fault)?))).take(3).collect();
    let tried = faults.len();
    for factor in SHAKES {
        let moved = multiple(case, point, factor)?;
        let mut kept = Vec::new();
        for (fault, weight) in faults {
            let gradient = case.gradients(&moved, &[(weight, 1.0)], Fill::Zero)?[at].at(fault.index);
            let slope = slope_at(case, &moved, at, fault.index, weight)?;
            let there = gradient.wait()? - slope;
            let stays = |expected: f64| (there - expected).abs() <= expected.abs() / 3.0;
            kept.extend(
                (stays(error(fault)) || stays(error(fault) * slope / fault.numeric)).then_some((fault, weight)),
            );
        }
        faults = kept;
    }
    Ok(2 * faults.len() > tried)
}
