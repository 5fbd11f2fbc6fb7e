//! What a ladder says of one component, and the reasons for which it finds no mismatch.

use super::stencil::Estimate;
use super::thresholds::CLEAR_MARGIN;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Stencil {
    pub step: f64,
    pub estimate: Estimate,
    /// Whether any output moved within it.
    pub moved: bool,
}

#[derive(Debug)]
pub(crate) struct Reading {
    /// Chosen from the forward alone.
    pub best: Stencil,
    /// The better of the two stencils that start at each rung.
    pub stencils: Vec<Stencil>,
    pub(super) chords: Vec<Chords>,
    pub(super) half_precision: bool,
    /// The noise of the weighted sum, if each output that moves is off by the ulp of the largest.
    pub(super) idle_noise: f64,
}

/// One rung's plain difference quotients.
#[derive(Debug)]
pub(super) struct Chords {
    pub step: f64,
    pub central: f64,
    pub one_sided: [f64; 2],
    /// Of a one-sided one. Infinite if no output moved.
    pub noise: f64,
    /// The slope that they may lack, because rounding keeps some outputs still at so short a step.
    pub frozen: f64,
}

impl Reading {
    /// Step, estimate and uncertainty, wherever there is one.
    pub fn rungs(&self) -> Vec<(f64, f64, f64)> {
        let rungs =
            self.stencils.iter().map(|stencil| (stencil.step, stencil.estimate.slope, stencil.estimate.uncertainty()));
        rungs.filter(|(.., uncertainty)| uncertainty.is_finite()).collect()
    }

    /// Without the steps that are longer.
    pub fn up_to(mut self, longest: f64) -> Self {
        self.stencils.retain(|stencil| stencil.step <= longest);
        self.chords.retain(|chords| chords.step <= longest);
        self
    }

    /// Whether these differences take the side of `analytic` against a `tangent`. Then the tangent has lost a
    /// path, or sees one stair of a staircase whose trend backward follows. Where they support both, a trend
    /// counts only below `fine_step`.
    pub fn overrules(&self, tangent: f64, analytic: f64, fine_step: f64) -> bool {
        let gap = (analytic - tangent).abs();
        let is_near = |slope: f64, value: f64| (slope - value).abs() < gap / 4.0;
        let is_supported = self.chords.windows(2).any(|pair| pair.iter().all(|rung| is_near(rung.central, tangent)));
        // Rounding by hand gives a subnormal output no tangent, and a kink at zero then blurs every stencil.
        if tangent == 0.0 && self.chords.windows(2).any(|pair| pair.iter().all(|rung| is_near(rung.central, analytic)))
        {
            return true;
        }
        let longest = match is_supported && tangent != 0.0 {
            // A product that rounds the step gives a near miss at short steps.
            true if gap < analytic.abs().max(tangent.abs()) / 16.0 => return false,
            true => fine_step,
            false => f64::INFINITY,
        };
        let supports = |stencil: &Stencil| {
            stencil.moved
                && stencil.step <= longest
                && is_near(stencil.estimate.slope, analytic)
                && stencil.estimate.uncertainty() < gap / 4.0
        };
        self.stencils.windows(2).any(|pair| pair.iter().all(supports))
    }

    /// Whether two neighbouring stencils sharply support `analytic` against the best estimate, as
    /// they do where rounding freezes part of the forward at small steps. That only ever withholds a
    /// mismatch; it certifies nothing.
    pub fn vetoes(&self, analytic: f64, rel_tol: f64, natural_step: f64) -> bool {
        let gap = (analytic - self.best.estimate.slope).abs();
        let longest = if self.best.moved { natural_step / 4.0 } else { f64::INFINITY };
        let supports = |stencil: &Stencil| {
            let estimate = stencil.estimate;
            stencil.step <= longest
                && estimate.is_resolved()
                && 5.0 * estimate.uncertainty() < gap
                && (analytic - estimate.slope).abs() <= estimate.uncertainty() + rel_tol * analytic.abs()
        };
        self.stencils.windows(2).any(|pair| pair.iter().all(supports))
            || self.chords_follow(analytic, longest)
            || self.short_chords_follow(analytic)
            || self.stands_alone(analytic)
            || self.ripples_by(gap)
    }

    /// Whether the forward is smooth at the shortest steps, and has slopes that vary by a slight `gap` or more on the
    /// way to the best one. Rounding would be as rough at the shortest steps, or stand still there.
    fn ripples_by(&self, gap: f64) -> bool {
        let height = |stencil: &Stencil| stencil.estimate.roughness * stencil.step / self.idle_noise;
        let shorter = &self.stencils[..self.stencils.partition_point(|stencil| stencil.step < self.best.step)];
        let smooth = shorter.iter().take_while(|stencil| height(stencil) < 4.0);
        let is_rough = |stencil: &Stencil| {
            height(stencil) > 32.0 && stencil.estimate.is_rough() && stencil.estimate.roughness > gap
        };
        !self.half_precision
            && gap < self.best.estimate.slope.abs() / 3.0
            && smooth.filter(|stencil| stencil.moved).count() >= 3
            && shorter.iter().any(is_rough)
    }

    /// Whether the best stencil narrowly rejects `analytic`, while the next shorter one is rougher and does not. Among
    /// many kinks some stencil looks smooth by chance, and that is the one which gets picked.
    fn stands_alone(&self, analytic: f64) -> bool {
        let best = self.best.estimate;
        let admits = |shorter: &Stencil| {
            let Estimate { slope, roughness, .. } = shorter.estimate;
            roughness > 2.0 * best.roughness && (analytic - slope).abs() <= shorter.estimate.uncertainty()
        };
        !self.half_precision
            && (analytic - best.slope).abs() < CLEAR_MARGIN * best.uncertainty()
            && self.stencils.iter().rfind(|stencil| stencil.step < self.best.step).is_some_and(admits)
    }

    /// Whether plain chords follow `analytic` for three rungs, which noise does not. A jump beside the
    /// point blurs all short stencils but spares one side. In half precision so do kinks or rounding
    /// steps a few ulps apart, and the best stencil may then be a frozen one or an average over them.
    fn chords_follow(&self, analytic: f64, longest: f64) -> bool {
        let slope = self.best.estimate.slope;
        let gap = (analytic - slope).abs();
        let is_near = |chord: f64, share: f64| (chord - analytic).abs() < share * gap.min(analytic.abs());
        let follow = |rungs: &[Chords]| {
            let on_side = |side: usize| rungs.iter().all(|rung| is_near(rung.one_sided[side], 0.1));
            let centrally = self.half_precision && rungs.iter().all(|rung| is_near(rung.central, 0.25));
            (rungs[2].step <= longest && centrally) || (rungs[2].step < self.best.step && (on_side(0) || on_side(1)))
        };
        // Rounding alone can turn a slope into a nearby one at the shortest steps.
        gap > slope.abs() / 3.0 && self.thawed_chords(gap).any(follow)
    }

    /// Whether chords below the best step follow `analytic` for three rungs, further from the best estimate than
    /// rounding takes them. That estimate is then a trend over a table's cells, a ripple or several kinks.
    fn short_chords_follow(&self, analytic: f64) -> bool {
        let best = self.best.estimate;
        let gap = (analytic - best.slope).abs();
        let follow = |rungs: &[Chords]| {
            let (middle, is_gross) = (&rungs[1], gap > best.slope.abs() / 3.0);
            // The survey overstates noise where it steps on a jump, or moves all terms of a sum at once. But a
            // forward that stands still may be frozen by its rounding, and cannot outweigh a sharp estimate.
            let counts = middle.noise.is_finite() || 16.0 * best.uncertainty() > gap;
            let is_clear = 3.0 * middle.noise < gap || (counts && gap * middle.step > 2.0 * self.idle_noise);
            let slack = if is_clear { gap / 4.0 } else { f64::from(is_gross) * gap.min(analytic.abs()) / 10.0 };
            let is_near = |kind: usize| {
                let chord = |rung: &Chords| [rung.central, rung.one_sided[0], rung.one_sided[1]][kind];
                rungs.iter().all(|rung| (chord(rung) - analytic).abs() < slack)
            };
            rungs[2].step < self.best.step && (0..3).any(is_near)
        };
        !self.half_precision && self.thawed_chords(gap).any(follow)
    }

    /// Three rungs in a row, unless frozen outputs explain their `gap` to the best estimate. A softmax whose sum
    /// stands still has just the slope of a backward that forgets the sum.
    fn thawed_chords(&self, gap: f64) -> impl Iterator<Item = &[Chords]> {
        self.chords.windows(3).filter(move |rungs| self.half_precision || rungs[2].frozen < gap)
    }
}
