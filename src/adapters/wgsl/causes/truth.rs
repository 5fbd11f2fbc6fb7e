//! The true slopes of a sample of components, against which a gradient is scored.
//!
//! A check that ends at a broken contract has measured no slope, so the search takes differences of its own. They
//! only rank edits, and need none of the check's guarantees.

use indexmap::IndexSet;

use super::bench::{Bench, Poke, Run};
use crate::adapters::wgsl::program::{Program, writes};
use crate::engine::op::Runs;
use crate::engine::signature::Slot;
use crate::error::Result;
use crate::host::dtype::{Dtype, binade};
use crate::host::hash::spread_sample;
use crate::host::values::{Values, load};
use crate::report::{InputReport, Slope};

/// For each input: how many components are spread over it, and how many are taken from each kind of suspect.
const SPREAD: usize = 32;
const SUSPECTS: usize = 8;
/// The steps of the differences, as powers of two of an input's size, for f32 and for halves.
const FINE_STEPS: [i32; 3] = [-9, -6, -3];
const COARSE_STEPS: [i32; 3] = [-5, -3, -1];
/// How many uncertainties a right gradient may be off by.
const MARGIN: f64 = 3.0;
/// A sample is surely wrong if backward is off by this many allowed errors.
pub(super) const CLEARLY: f64 = 4.0;
/// A change by this share of a component is more than rounding, even in bf16.
const NOTICEABLE: f64 = 1.0 / 16.0;
/// Outputs are compared in blocks of this many bytes, since one component moves few of them.
const BLOCK: usize = 256;

#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub input: usize,
    pub index: usize,
    pub slope: f64,
    pub allowed: f64,
    /// What the unedited backward gives.
    pub claim: f64,
    /// For a difference. `None` where backward's own value is trusted.
    pub step: Option<f64>,
}

impl Sample {
    pub fn admits(&self, value: f64) -> bool {
        (value - self.slope).abs() <= self.allowed
    }

    pub fn is_clearly_wrong(&self) -> bool {
        (self.claim - self.slope).abs() > CLEARLY * self.allowed
    }

    pub fn is_wrong(&self) -> bool {
        !self.admits(self.claim)
    }
}

pub(super) struct Truth {
    pub samples: Vec<Sample>,
    /// For each input: its slot, and what the unedited backward gives.
    claims: Vec<(Slot, Values)>,
    /// For each input of which the check has cleared all components but its faults: those, and the allowed error.
    cleared: Vec<Option<(Vec<usize>, f64)>>,
    /// Whether the unedited backward is finite, and leaves its inputs alone.
    pub is_sound: bool,
    /// Whether this is a point that the check chose, at which a right gradient need not be finite everywhere.
    is_special: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Difference {
    pub slope: f64,
    /// From the rounding of the outputs.
    noise: f64,
}

/// The buffers that backward writes, and must leave as they are.
pub(super) fn guarded(program: &Program) -> Vec<usize> {
    let layout = &program.layout;
    let cotangents = layout.outputs.iter().filter(|port| layout.keeps_cotangent(port)).map(|port| port.gradient);
    let inputs = (0..layout.buffers.len()).filter(|&buffer| layout.buffers[buffer].must_be_kept());
    inputs.chain(cotangents).filter(|&buffer| writes(&program.backward, buffer)).collect()
}

/// What a run of backward is judged by.
pub(super) fn results(program: &Program) -> Vec<usize> {
    program.layout.inputs.iter().map(|port| port.gradient).chain(guarded(program)).collect()
}

fn root_mean_square(values: impl Iterator<Item = f64>) -> f64 {
    let finite = values.filter(|value| value.is_finite());
    let (count, sum) = finite.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value * value));
    (sum / f64::max(count, 1.0)).sqrt()
}

impl Bench<'_> {
    /// The pokes that move one component up, and down.
    pub fn moves(&self, input: usize, index: usize, step: f64) -> [Poke; 2] {
        let (tensor, buffer) = (&self.inputs[input], self.program.layout.inputs[input].value);
        [step, -step].map(|step| {
            let (size, moved) =
                (tensor.dtype().size(), Values::from_fn(tensor.dtype(), 1, |_| tensor.get(index) + step));
            Poke { buffer, offset: index * size, bytes: moved.bytes()[..size].into() }
        })
    }

    pub fn ports(&self) -> [Vec<usize>; 2] {
        [&self.program.layout.inputs, &self.program.layout.outputs]
            .map(|ports| ports.iter().map(|port| port.value).collect())
    }

    pub fn outputs(&self, run: &Run) -> Vec<Vec<u8>> {
        self.program.layout.outputs.iter().map(|port| run.bytes(port.value).to_vec()).collect()
    }

    /// From the outputs after the two `moves`.
    pub fn difference(
        &self,
        (input, index, step): (usize, usize, f64),
        up: &[Vec<u8>],
        down: &[Vec<u8>],
    ) -> Difference {
        let (mut change, mut variance) = (0.0, 0.0);
        for (output, slot) in self.runner.signature().outputs.iter().enumerate() {
            let (up, down, per_block) = (&up[output], &down[output], BLOCK / slot.dtype.size());
            // A loss may be too coarse to move at all.
            let is_loss = slot.len() == 1;
            let blocks = up.chunks(BLOCK).zip(down.chunks(BLOCK)).enumerate().filter(|(_, (a, b))| a != b || is_loss);
            for element in blocks.flat_map(|(block, _)| block * per_block..slot.len().min((block + 1) * per_block)) {
                let (high, low) = (load(slot.dtype, up, element), load(slot.dtype, down, element));
                if high.to_bits() != low.to_bits() || is_loss {
                    let weight = self.cotangents[output].get(element);
                    change += weight * (high - low);
                    variance += (weight * slot.dtype.ulp(high)).powi(2);
                }
            }
        }
        let span = self.inputs[input].dtype().realized_span(self.inputs[input].get(index), step);
        Difference { slope: change / span, noise: variance.sqrt() / span }
    }

    /// For one component, the finest first.
    fn steps(&self, input: usize, index: usize) -> [f64; 3] {
        let tensor = &self.inputs[input];
        let powers = if self.runner.signature().forward_precision(input).is_half() { COARSE_STEPS } else { FINE_STEPS };
        let typical = Some(tensor.rms()).filter(|size| size.is_normal()).unwrap_or(1.0);
        powers.map(|power| binade(tensor.get(index).abs().max(typical)) * 2f64.powi(power))
    }

    /// The slope of each component, its uncertainty and its step. The deadline may cut the list short.
    fn slopes(&self, input: usize, indices: &[usize]) -> Result<Vec<(f64, f64, f64)>> {
        let [inputs, outputs] = self.ports();
        let ladder = |&index: &usize| self.steps(input, index).map(|step| (input, index, step));
        let probes: Vec<_> = indices.iter().flat_map(ladder).collect();
        let runs: Vec<_> = probes
            .iter()
            .flat_map(|&(input, index, step)| self.moves(input, index, step))
            .map(|poke| vec![poke])
            .collect();
        let (mut up, mut differences) = (Vec::new(), Vec::new());
        self.forward(&inputs[input..=input], &outputs)?.each(&runs, |at, run| match at % 2 {
            0 => up = self.outputs(&run),
            _ => differences.push((self.difference(probes[at / 2], &up, &self.outputs(&run)), probes[at / 2].2)),
        })?;
        let best = |&[(fine, fine_step), (middle, middle_step), (coarse, _)]: &[(Difference, f64); 3]| {
            let gap = (middle.slope - fine.slope).abs();
            // The error of a step falls with its square, so a part of the gap to the next one bounds it.
            let errors = [fine.noise + gap / 2.0, middle.noise + (coarse.slope - middle.slope).abs() / 4.0];
            match errors[1] < errors[0] && gap <= MARGIN * (fine.noise + errors[1]) {
                true => (middle.slope, errors[1], middle_step),
                false => (fine.slope, errors[0], fine_step),
            }
        };
        Ok(differences.as_chunks().0.iter().map(best).collect())
    }
}

impl Truth {
    pub fn new(bench: &Bench) -> Result<Self> {
        let (program, slots) = (bench.program, &bench.runner.signature().inputs);
        let mut truth = Self {
            samples: Vec::new(),
            claims: Vec::new(),
            cleared: vec![None; slots.len()],
            is_sound: true,
            is_special: false,
        };
        bench.backward(0, &results(program))?.each(&[Vec::new()], |_, run| {
            for (slot, port) in slots.iter().zip(&program.layout.inputs) {
                truth.claims.push((
                    slot.clone(),
                    Values::from_bytes(slot.grad_dtype, slot.len(), run.bytes(port.gradient).into()),
                ));
            }
            truth.is_sound = truth.finds_sound(program, &run);
        })?;
        if let Some(((input, failure), (_, claims))) =
            bench.case.failure.and_then(|known| Some((known, truth.claims.get(known.0)?)))
        {
            let sample = |&Slope { index, slope, allowed }| Sample {
                input,
                index,
                slope,
                allowed,
                claim: claims.get(index),
                step: Some(bench.steps(input, index)[0]),
            };
            truth.samples = failure.slopes.iter().map(sample).collect();
            return Ok(Self { is_special: true, ..truth });
        }
        for (input, report) in bench.case.report.inputs.iter().enumerate().take(truth.claims.len()) {
            truth.add_samples(bench, input, report)?;
        }
        Ok(truth)
    }

    fn add_samples(&mut self, bench: &Bench, input: usize, report: &InputReport) -> Result<()> {
        let claims = &self.claims[input].1;
        let (len, faults) = (claims.len(), report.faults.iter().map(|fault| fault.index).collect::<Vec<_>>());
        let broken: Vec<usize> = (0..len).filter(|&index| !claims.get(index).is_finite()).collect();
        let is_cleared = broken.is_empty() && report.mismatched == faults.len() && report.unchecked <= len / SPREAD;
        let spread_of =
            |all: &[usize], count| spread_sample(0, all.len(), count).into_iter().map(|at| all[at]).collect::<Vec<_>>();
        // Most of a scattered gradient is zero.
        let filled: Vec<usize> = (0..len).filter(|&index| claims.get(index) != 0.0).collect();
        let mut indices: IndexSet<usize> =
            [&faults, &broken, &filled].into_iter().flat_map(|all| spread_of(all, SUSPECTS)).collect();
        indices.extend(
            [0, len.saturating_sub(1)].into_iter().chain(spread_sample(0, len, SPREAD)).filter(|&index| index < len),
        );
        let (trusted, measured): (Vec<usize>, Vec<usize>) =
            indices.into_iter().partition(|index| is_cleared && !faults.contains(index));
        let slopes = if measured.is_empty() { Vec::new() } else { bench.slopes(input, &measured)? };
        let size =
            root_mean_square(slopes.iter().map(|slope| slope.0).chain(trusted.iter().map(|&index| claims.get(index))));
        let sample = |index, slope: f64, uncertainty: f64, step| {
            let allowed = MARGIN * uncertainty + report.rel_tol * (slope.abs() + size);
            Sample { input, index, slope, allowed, claim: claims.get(index), step }
        };
        for (&index, &(slope, uncertainty, step)) in measured.iter().zip(&slopes) {
            self.samples.extend(
                Some(sample(index, slope, uncertainty, Some(step))).filter(|sample| sample.allowed.is_finite()),
            );
        }
        self.samples.extend(trusted.iter().map(|&index| sample(index, claims.get(index), 0.0, None)));
        let allowed = MARGIN * (report.rel_tol * size + report.detection_limit.unwrap_or(0.0));
        self.cleared[input] = is_cleared.then_some((faults, allowed));
        Ok(())
    }

    /// What a run gives for each sample.
    pub fn readings(&self, program: &Program, run: &Run) -> Vec<f64> {
        let gradients: Vec<(Dtype, &[u8])> = self
            .claims
            .iter()
            .zip(&program.layout.inputs)
            .map(|((slot, _), port)| (slot.grad_dtype, run.bytes(port.gradient)))
            .collect();
        self.samples
            .iter()
            .map(|sample| load(gradients[sample.input].0, gradients[sample.input].1, sample.index))
            .collect()
    }

    /// Whether a run's whole gradient is finite, keeps what the check has cleared, and comes with its inputs intact.
    pub fn finds_sound(&self, program: &Program, run: &Run) -> bool {
        let is_sound = |(input, (slot, claims)): (usize, &(Slot, Values))| {
            let bytes = run.bytes(program.layout.inputs[input].gradient);
            let is_fit = |index| {
                let (value, claim) = (load(slot.grad_dtype, bytes, index), claims.get(index));
                let is_kept = |(faults, allowed): &(Vec<usize>, f64)| {
                    (value - claim).abs() <= allowed + NOTICEABLE * claim.abs() || faults.contains(&index)
                };
                (value.is_finite() || self.is_special && !claim.is_finite())
                    && self.cleared[input].as_ref().is_none_or(is_kept)
            };
            self.cleared[input].is_some() && bytes.starts_with(claims.bytes()) || (0..slot.len()).all(is_fit)
        };
        guarded(program).into_iter().all(|buffer| run.bytes(buffer) == run.before(buffer))
            && self.claims.iter().enumerate().all(is_sound)
    }

    /// At a special point, the share of the gradient that a run changes: most of it is right there. Otherwise zero.
    pub fn disturbance(&self, program: &Program, run: &Run) -> f64 {
        let (mut changed, mut count) = (0, 0);
        for ((slot, claims), port) in self.claims.iter().zip(&program.layout.inputs).filter(|_| self.is_special) {
            let is_changed = |&index: &usize| {
                (load(slot.grad_dtype, run.bytes(port.gradient), index) - claims.get(index)).abs()
                    > NOTICEABLE * claims.get(index).abs()
            };
            changed += (0..slot.len()).filter(is_changed).count();
            count += slot.len();
        }
        changed as f64 / count.max(1) as f64
    }

    /// Whether the fault shows here beyond doubt.
    pub fn is_telling(&self) -> bool {
        !self.is_sound || self.samples.iter().any(Sample::is_clearly_wrong)
    }

    pub fn wrong(&self) -> usize {
        self.samples.iter().filter(|sample| sample.is_wrong()).count()
    }

    /// The factor for an expression that brings the gradient nearest to the truth, given the gradient when it is doubled.
    pub fn factor(&self, doubled: &[f64]) -> Option<f64> {
        let (mut along, mut length) = (0.0, 0.0);
        for (sample, doubled) in self.samples.iter().zip(doubled).filter(|(sample, _)| sample.allowed > 0.0) {
            let effect = (doubled - sample.claim) / sample.allowed;
            along += effect * (sample.slope - sample.claim) / sample.allowed;
            length += effect * effect;
        }
        let excess = along / length;
        let error = |(sample, doubled): (&Sample, &f64), excess: f64| {
            (sample.claim + excess * (doubled - sample.claim) - sample.slope) / sample.allowed
        };
        let spread = |excess| root_mean_square(self.samples.iter().zip(doubled).map(|pair| error(pair, excess)));
        // An expression within a curve is not fitted exactly, but rounding the factor may make up for that.
        (excess.is_finite() && spread(excess) < spread(0.0) / 4.0).then_some(1.0 + excess)
    }
}
