//! The ways in which an input might fall into lanes, and the probes that try one.

use num_integer::gcd;

use crate::engine::signature::Signature;
use crate::host::batch::Probe;
use crate::host::hash::{hash, spread_sample};
use crate::host::lanes::{Digit, Lanes, Slicing};
use crate::host::shape::stride;

/// How many runs of lanes take turns at moving and standing still.
const RUNS: usize = 256;

/// Equal blocks of the flat tensors: elementwise ops, and rows that the shapes do not declare.
pub(crate) fn blocks(signature: &Signature, input: usize) -> Slicing {
    let (len, output_lens) = (signature.inputs[input].len(), signature.output_lens());
    let count = output_lens.iter().fold(len, |count, &len| gcd(count, len));
    let digit = |len: usize| Digit { count, stride: len / count };
    Slicing { input: digit(len), outputs: output_lens.into_iter().map(digit).collect() }
}

/// The ways in which one input axis could line up with an axis of every output, likeliest first.
pub(crate) fn slicings_along(signature: &Signature, input: usize, axis: usize) -> Vec<Slicing> {
    let shape = &signature.inputs[input].shape;
    let size = shape[axis];
    let matches = |output: &[usize]| {
        let fits = |at: &usize| {
            output[*at].min(size) > 1 && (size.is_multiple_of(output[*at]) || output[*at].is_multiple_of(size))
        };
        let mut axes: Vec<usize> = (0..output.len()).filter(fits).collect();
        axes.sort_by_key(|&at| (at != axis, output[at] != size, (output.len() - at).abs_diff(shape.len() - axis)));
        axes
    };
    let outputs = &signature.outputs;
    let choices: Vec<Vec<usize>> = outputs.iter().map(|slot| matches(&slot.shape)).collect();
    let slicing = |rank: usize| {
        let axes: Vec<usize> =
            choices.iter().map(|axes| axes.get(rank).or(axes.last()).copied()).collect::<Option<_>>()?;
        let count = outputs.iter().zip(&axes).fold(size, |count, (slot, &at)| gcd(count, slot.shape[at]));
        let digit = |shape: &[usize], at: usize| Digit { count, stride: stride(shape, at) * (shape[at] / count) };
        let outputs = outputs.iter().zip(axes).map(|(slot, at)| digit(&slot.shape, at)).collect();
        (count > 1).then(|| Slicing { input: digit(shape, axis), outputs })
    };
    (0..choices.iter().map(Vec::len).max().unwrap_or(0).min(3)).filter_map(slicing).collect()
}

/// Cuts the lanes into random runs, and moves every other one; in the second turn, the rest.
pub(crate) fn taking_turns(lanes: &Lanes, seed: u32, turn: usize, step: f64) -> Vec<Probe> {
    // Were every lane a run, all that move would be even, and a coupling at an even distance would not show.
    let mut starts = spread_sample(seed, lanes.count, RUNS.min(lanes.count - lanes.count / 4));
    starts[0] = 0;
    starts.push(lanes.count);
    let (size, draw) = (lanes.input.lane_size, hash(seed, turn as u32) | 1);
    let run = |(at, run): (usize, &[usize])| Probe {
        draw,
        ..Probe::new(run[0] * size..run[1] * size, if at % 2 == turn { step } else { 0.0 })
    };
    starts.windows(2).enumerate().map(run).collect()
}
