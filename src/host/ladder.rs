//! Reads one component's whole ladder of steps. Only such a reading gives a mismatch.

use super::reading::{Chords, Reading, Stencil};
use super::stencil::{Estimate, RICHARDSON, Rung};

/// A staircase is straight over this many doublings only if its steps are far below the input's scale.
const STRAIGHT_RUNGS: usize = 6;

/// Of fewer outputs, one that moves early by chance says too little of their slopes.
const CROWD: u32 = 16;

pub(crate) struct Ladder {
    /// Doubling steps, smallest first. The last only shows which outputs depend on the component.
    pub rungs: Vec<Rung>,
    /// For each rung, what the stored input really moved by, over the nominal step.
    pub gains: Vec<f64>,
    /// The step beyond which a function may have flattened out.
    pub natural_step: f64,
    /// Whether a step beyond that may give the best estimate.
    pub takes_long_steps: bool,
    pub half_precision: bool,
    /// The ulp of the largest output.
    pub idle_noise: f64,
    /// The most noise in one output that rounding explains.
    pub most_rounding: f64,
    /// How far the forward may move the input by rounding it, as a product with it does.
    pub input_rounding: f64,
    /// A response this large is a good part of the outputs' range.
    pub swing: f64,
}

impl Ladder {
    /// The slope that outputs which stood still up to rung `at` may hide. One that first moves at a
    /// later rung had changed by less than its noise at the rung before.
    fn hidden_slope(&self, at: usize) -> f64 {
        let mut known = self.rungs[at].base_noise;
        let mut squares = 0.0;
        for pair in self.rungs[at..].windows(2).filter(|pair| pair[1].base_noise.is_finite()) {
            let newly_moved = (pair[1].base_noise.powi(2) - known.powi(2)).max(0.0);
            squares += newly_moved / pair[0].step.min(self.natural_step).powi(2);
            known = known.max(pair[1].base_noise);
        }
        if self.rungs.iter().any(|rung| rung.has_moved()) {
            squares.sqrt()
        } else {
            self.idle_noise / self.natural_step
        }
    }

    /// The most slope that a crowd of outputs may have which stand still at rung `at`, while others move. It follows
    /// from the step at which half of them still do.
    fn frozen_slope(&self, at: usize) -> f64 {
        let (own, later) = (&self.rungs[at], self.rungs[at..].iter().take_while(|rung| rung.step <= self.natural_step));
        let Some(all) = later
            .clone()
            .max_by_key(|rung| rung.outputs)
            .filter(|all| own.has_moved() && all.outputs >= own.outputs + CROWD)
        else {
            return 0.0;
        };
        let half_frozen = later.take_while(|rung| 2 * rung.outputs < own.outputs + all.outputs).last().unwrap_or(own);
        3.0 * (all.base_noise - own.base_noise) / half_frozen.step
    }

    fn stencil(&self, at: usize, width: usize) -> Option<Estimate> {
        let rungs = self.rungs[..self.rungs.len() - 1].get(at..at + width)?;
        let mut estimate = Estimate::from_rungs(rungs).blurred(self.input_rounding / rungs[0].step);
        estimate.noise = estimate.noise.hypot(self.hidden_slope(at + 1));
        // A saturated function seems to have slope zero at a long step, with ever less noise.
        if rungs[0].step > self.natural_step && !stands_out(rungs) {
            return None;
        }
        Some(estimate)
    }

    /// The first of many rungs in a row at which the response is a straight line through the point.
    /// Whatever is rough below them is rounding inside the forward. Zero if there are none.
    fn thawed_from(&self) -> usize {
        let slope = |rung: &Rung| rung.odd / rung.step;
        let is_straight = |rungs: &[Rung]| {
            let last = &rungs[rungs.len() - 1];
            let fits = |rung: &Rung| {
                (slope(rung) - slope(last)).abs() + rung.even.abs() / rung.step < slope(last).abs() / 16.0
            };
            last.step <= self.natural_step / 4.0 && rungs.iter().all(fits)
        };
        self.rungs.windows(STRAIGHT_RUNGS).position(is_straight).unwrap_or(0)
    }

    pub fn read(&self) -> Reading {
        let mut stencils: Vec<Stencil> = Vec::new();
        let (mut carried_noise, mut carried_roughness) = (0.0_f64, 0.0_f64);
        let thawed = self.thawed_from();
        for at in 0..self.rungs.len() {
            let widths = [2, 3].into_iter().filter_map(|width| self.stencil(at, width));
            let Some(own) = widths.min_by(|a, b| a.uncertainty().total_cmp(&b.uncertainty())) else { continue };
            let step = self.rungs[at].step;
            // What was rough at a smaller step has not gone away: it is rounding that the survey
            // missed, or in half precision an oscillation that longer steps alias.
            let mut estimate = own.with_noise_at_least(carried_noise / step);
            estimate.roughness = estimate.roughness.max(carried_roughness);
            if own.roughness.is_finite() {
                carried_noise = carried_noise.max(own.roughness * step / 4.0);
                if self.half_precision && own.is_rough() && at >= thawed {
                    carried_roughness = carried_roughness.max(own.roughness);
                }
                // Longer steps average an oscillation away, or alias it.
                if own.roughness > own.slope.abs() / 4.0 && own.roughness * step > self.swing {
                    carried_roughness = carried_roughness.max(own.roughness);
                }
                // Noise far beyond the outputs' rounding is a jump or an oscillation that the survey stepped on.
                if self.half_precision && self.rungs[at].output_noise > self.most_rounding {
                    carried_roughness = carried_roughness.max(own.uncertainty());
                }
            }
            let gain = RICHARDSON[0] * self.gains[at] + RICHARDSON[1] * self.gains[at + 1];
            let gain = if self.gains[at] == 0.0 { 0.0 } else { gain };
            stencils.push(Stencil { step, estimate: estimate.per(gain), moved: self.rungs[at + 1].has_moved() });
        }

        // Small steps are trusted first: a longer one counts only while it agrees with them.
        let mut best = Stencil { step: self.rungs[0].step, estimate: Estimate::UNKNOWN, moved: false };
        for stencil in stencils.iter().filter(|stencil| self.takes_long_steps || stencil.step <= self.natural_step) {
            if !stencil.estimate.agrees_with(&best.estimate) {
                break;
            }
            if stencil.estimate.uncertainty() < best.estimate.uncertainty() {
                best = *stencil;
            }
        }
        let chords = |(at, (rung, gain)): (usize, (&Rung, &f64))| {
            let span = 2.0 * rung.step * gain;
            let one_sided = [rung.odd + rung.even, rung.odd - rung.even].map(|rise| rise / span);
            let noise = if rung.has_moved() { 1.5 * rung.noise / rung.step } else { f64::INFINITY };
            Chords { step: rung.step, central: rung.odd / span, one_sided, noise, frozen: self.frozen_slope(at) }
        };
        let chords = self.rungs.iter().zip(&self.gains).enumerate().map(chords).collect();
        // The rounding of all the outputs that move adds up.
        let outputs = self
            .rungs
            .iter()
            .filter(|rung| rung.has_moved() && rung.finite)
            .map(|rung| rung.base_noise / rung.output_noise);
        let idle_noise = self.idle_noise * outputs.fold(1.0, f64::max);
        Reading { best, stencils, chords, half_precision: self.half_precision, idle_noise }
    }

    /// The slope at the shortest step that moves an output. Beside a pole, longer ones see far less.
    pub fn nearest_slope(&self) -> f64 {
        self.rungs.iter().find(|rung| rung.has_moved()).map_or(0.0, |rung| rung.odd / (2.0 * rung.step))
    }

    /// Whether the shortest step moves the outputs about as far as longer ones. The survey takes that for noise, as
    /// where a driver's log(0) is finite.
    pub fn jumps(&self) -> bool {
        let size = |rung: &Rung| rung.odd.abs() + rung.even.abs();
        let longer = self.rungs.get(3).filter(|rung| rung.step <= self.natural_step / 16.0);
        longer.is_some_and(|longer| size(&self.rungs[0]) > self.swing.max(size(longer) / 2.0))
    }

    /// Whether the one-sided slopes stay finite and bounded as the step shrinks. They do at a kink,
    /// and do not at a pole, a jump, a cusp or the edge of the domain.
    pub fn is_lipschitz(&self) -> bool {
        let steep = |rung: &Rung| (rung.odd.abs() + rung.even.abs()) / rung.step;
        let rungs: Vec<&Rung> = self.rungs.iter().take_while(|rung| rung.step <= self.natural_step / 16.0).collect();
        let grows = |window: &[&Rung]| {
            let (small, large) = (window[0], window[window.len() - 1]);
            let coarse = window[2..].iter().map(|rung| steep(rung)).fold(0.0, f64::max);
            large.finite && steep(small) - 8.0 * small.noise / small.step > 1.5 * coarse
        };
        let nearest = &rungs[..rungs.len().min(6)];
        self.rungs[..2].iter().all(|rung| rung.finite) && !self.jumps() && (nearest.len() < 3 || !grows(nearest))
    }
}

/// Whether the chords on both sides close in on one slope over several rungs in a row. At a kink they
/// stay apart, and at a jump or a pole they grow.
pub(crate) fn converges(rungs: &[Rung], half_precision: bool) -> bool {
    let (central, gap) = (|rung: &Rung| rung.odd / rung.step, |rung: &Rung| rung.even.abs() / rung.step);
    let closes_in = |pair: &[Rung]| {
        let (near, far) = (&pair[0], &pair[1]);
        let slack = central(near).abs() / 10.0;
        near.has_moved()
            && far.finite
            && gap(near) <= slack.max(0.6 * gap(far))
            && (central(near) - central(far)).abs() <= slack + gap(far)
    };
    rungs.windows(if half_precision { 3 } else { 5 }).any(|run| run.windows(2).all(closes_in))
}

/// Whether the response is far above rounding, and still growing with the step.
pub(crate) fn stands_out(rungs: &[Rung]) -> bool {
    let size = |rung: &Rung| rung.odd.abs() + rung.even.abs();
    size(&rungs[0]) > 16.0 * rungs[0].noise && size(&rungs[1]) > 1.25 * size(&rungs[0])
}
