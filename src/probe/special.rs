//! Values that random inputs never hit: exact zeros, ties and large magnitudes.

use super::confirm::ladders;
use super::group_judge::Trial;
use super::ledger::Conviction;
use super::nudge::{Fate, fates};
use super::oracle::{Measured, Rig};
use super::prober::{Context, Prober};
use super::subject::{Fill, Slot, Subject, Variant};
use crate::host::batch::Probe;
use crate::host::hash::{spread_sample, stream};
use crate::host::report::{Fault, Finding, number};
use crate::host::shape::{element_name, stride};
use crate::host::stats::rms;
use crate::host::values::Values;

const MOST_PLANTED: usize = 6;

/// The special values that an input's `init` could have given.
#[derive(Debug, Clone, Default)]
pub(crate) struct Domain {
    pub zero: bool,
    pub ties: bool,
    /// The largest first.
    pub extremes: Vec<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Special {
    Zeros,
    Ties,
    /// Leaves out this many of the largest extremes.
    Extremes(usize),
}

impl Special {
    fn name(self) -> &'static str {
        match self {
            Self::Zeros => "exact zeros",
            Self::Ties => "tied values",
            Self::Extremes(_) => "large magnitudes",
        }
    }

    /// Plants a few values in `x`, and says where.
    fn plant(self, x: &mut Values, slot: &Slot, domain: &Domain, seed: u32) -> Vec<usize> {
        let places = spread_sample(seed, x.len(), (x.len() / 3).clamp(1, MOST_PLANTED));
        let planted: Vec<(usize, f64)> = match self {
            Self::Zeros if domain.zero => places.into_iter().map(|index| (index, 0.0)).collect(),
            Self::Extremes(skipped) => places.into_iter().zip(domain.extremes.iter().copied().skip(skipped)).collect(),
            // The extremes are what a maximum, a minimum or a pooling picks. Each ties with its neighbours.
            Self::Ties if domain.ties => {
                let ends = [f64::max, f64::min].map(|pick| x.iter().reduce(pick).unwrap_or(0.0));
                let tie = |(at, &index): (usize, &usize)| {
                    let neighbours = (0..slot.shape.len()).map(move |axis| index + stride(&slot.shape, axis));
                    neighbours
                        .chain([index])
                        .filter(|&index| index < slot.len())
                        .map(move |index| (index, ends[at % 2]))
                };
                places.iter().enumerate().flat_map(tie).collect()
            }
            _ => Vec::new(),
        };
        planted.iter().for_each(|&(index, value)| x.set(index, value));
        planted.into_iter().map(|(index, _)| index).collect()
    }
}

/// What special values showed about one input.
pub(crate) struct SpecialFinding {
    pub input: usize,
    pub finding: Finding,
    pub fault: Option<Fault>,
}

pub(crate) struct Trials<'a, 'r, S: Subject> {
    pub rig: &'a mut Rig<'r, S>,
    pub context: Context<'a>,
    pub fill: Fill,
    /// For each input that is still worth a look, the RMS of its gradient at ordinary values.
    pub typical: Vec<Option<f64>>,
    pub found: &'a mut Vec<SpecialFinding>,
}

impl<S: Subject> Trials<'_, '_, S> {
    /// Varied sizes keep the errors of tied elements from cancelling.
    fn weight(&self) -> usize {
        usize::from(self.context.weights.len() > 1 && self.context.weights.is_random(1))
    }

    /// Leaves the rig at another point.
    pub fn run(&mut self, point: &[Values], domains: &[Domain]) -> Measured<()> {
        let all: Vec<usize> = (0..point.len()).collect();
        for choices in [&[Special::Zeros][..], &[Special::Ties], &[Special::Extremes(0), Special::Extremes(2)]] {
            // One input's special values may leave the op's domain; the others still get their turn.
            if !self.try_choices(choices, point, domains, &all)? && all.len() > 1 && all.len() <= 8 {
                for &input in &all {
                    self.try_choices(choices, point, domains, &[input])?;
                }
            }
        }
        Ok(())
    }

    /// Examines the first choice at which the forward is finite, and says whether there was one.
    fn try_choices(
        &mut self,
        choices: &[Special],
        ordinary: &[Values],
        domains: &[Domain],
        inputs: &[usize],
    ) -> Measured<bool> {
        for &special in choices {
            let mut point = ordinary.to_vec();
            let mut planted = vec![Vec::new(); point.len()];
            for &input in inputs {
                let seed = stream(self.context.seed, &format!("{} {input}", special.name()));
                planted[input] =
                    special.plant(&mut point[input], &self.context.signature.inputs[input], &domains[input], seed);
            }
            if planted.iter().all(Vec::is_empty) {
                return Ok(true);
            }
            self.rig.move_to(&point)?;
            if let Some(output_size) = self.rig.output_size()? {
                self.context.output_size = output_size;
                self.examine(special, &point, &planted)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn examine(&mut self, special: Special, point: &[Values], planted: &[Vec<usize>]) -> Measured<()> {
        let gradients = self.rig.gradients(&[(self.weight(), 1.0)], self.fill, Variant::Plain)?;
        let mut found = Vec::new();
        for (input, gradient) in gradients.iter().enumerate() {
            let (Some(gradient), Some(typical)) = (gradient, self.typical[input]) else { continue };
            if gradient.iter().all(f64::is_finite) {
                found.extend(match special {
                    _ if planted[input].is_empty() => None,
                    Special::Ties => tie_sum(self.rig, self.context, input, &point[input], gradient, self.weight())?
                        .map(|finding| SpecialFinding { input, finding, fault: None }),
                    _ => self.wrong_value(special, point, input, gradient, &planted[input], typical)?,
                });
                continue;
            }
            let mut prober = Prober::new(self.rig, self.context, input, &point[input])?;
            prober.survey_noise(2)?;
            let weight = usize::from(prober.laws.get(1).is_some_and(|law| law.in_squares));
            // Where the forward itself is singular, infinity spreads rightly to every input.
            let Some(mut fault) = non_finite(&mut prober, gradient, weight, special == Special::Zeros)? else {
                return Ok(());
            };
            fault.finding.message = format!("with {}, {}", special.name(), fault.finding.message);
            found.push(fault);
        }
        found.iter().for_each(|found| self.typical[found.input] = None);
        self.found.extend(found);
        Ok(())
    }

    /// Probes the planted components. Backward rounds badly out there, so only a gross error counts.
    fn wrong_value(
        &mut self,
        special: Special,
        point: &[Values],
        input: usize,
        gradient: &Values,
        planted: &[usize],
        typical: f64,
    ) -> Measured<Option<SpecialFinding>> {
        let weight = self.weight();
        let mut prober = Prober::new(self.rig, self.context, input, &point[input])?;
        let share = if prober.survey.precision.is_half() { 0.5 } else { 0.1 };
        let is_gross = |index: usize, slope: f64, uncertainty: f64| {
            let analytic = gradient.get(index);
            (analytic - slope).abs() > share * analytic.abs().max(slope.abs()).max(typical) + 4.0 * uncertainty
        };
        prober.survey_noise(0)?;
        let planted = &planted[..planted.len().min(if special == Special::Zeros { 2 } else { 4 })];
        let probes: Vec<Probe> =
            planted.iter().map(|&index| prober.lone(index, prober.survey.relative_step(2))).collect();
        let screened = planted.iter().zip(prober.measure(&probes, 2)?);
        let suspect = screened
            .map(|(&index, found)| (index, found.estimates[weight]))
            .find(|(index, n)| is_gross(*index, n.slope, n.uncertainty()));
        let Some((index, _)) = suspect else { return Ok(None) };

        prober.survey_noise(3)?;
        let reading = ladders(&mut prober, &[index])?[0][weight].read();
        let (estimate, analytic, x) = (reading.best.estimate, gradient.get(index), point[input].get(index));
        if !is_gross(index, estimate.slope, estimate.uncertainty())
            || reading.vetoes(analytic, share, prober.survey.natural_step(x))
        {
            return Ok(None);
        }
        let (numeric, uncertainty) = (estimate.slope, estimate.uncertainty());
        let conviction =
            Conviction { index, weight, analytic, numeric, uncertainty, flat: !reading.best.moved, ladder: Vec::new() };
        let slot = &self.context.signature.inputs[input];
        let evidence = format!(
            "where {} is {}, backward gives {} and the forward {}",
            element_name(&slot.name, &slot.shape, index),
            number(x),
            number(analytic),
            number(numeric)
        );
        let (finding, fault) = match fates(
            self.rig,
            self.context,
            point,
            self.fill,
            input,
            std::slice::from_ref(&conviction),
        )?[0]
        {
            // Zeros tie with each other, and any one of several tied elements may take the gradient.
            Fate::Vanishes if !estimate.is_resolved() => return Ok(None),
            Fate::Vanishes => (
                Finding::doubt(
                    "special_point",
                    format!(
                        "{evidence}, although the forward is smooth there and both agree right beside it. Give that value its own branch, or choose an `init` without it"
                    ),
                ),
                None,
            ),
            _ => (
                Finding::fault("special_value", format!("with {}: {evidence}", special.name())),
                Some(conviction.fault(self.context.weights)),
            ),
        };
        Ok(Some(SpecialFinding { input, finding: finding.about(&slot.name), fault }))
    }
}

/// Rules on a gradient that is not finite. That is right only where the forward is infinitely steep,
/// or too steep for the type; at a kink any finite subgradient would do, but NaN is none.
pub(crate) fn non_finite(
    prober: &mut Prober,
    gradient: &Values,
    weight: usize,
    kinks_count: bool,
) -> Measured<Option<SpecialFinding>> {
    let broken: Vec<usize> = (0..gradient.len()).filter(|&index| !gradient.get(index).is_finite()).collect();
    let mut sample: Vec<usize> = spread_sample(1, broken.len(), 2).into_iter().map(|at| broken[at]).collect();
    // A singular element spreads NaN to its neighbours, and is most often the one nearest zero.
    sample.extend(broken.iter().min_by(|&&a, &&b| prober.x.get(a).abs().total_cmp(&prober.x.get(b).abs())));
    let ladders = ladders(prober, &sample)?;
    let slot = prober.slot();
    let blameless = ladders.iter().any(|ladders| {
        let estimate = ladders[weight].read().best.estimate;
        let kinked = estimate.is_rough() && !estimate.is_resolved();
        !ladders[weight].is_lipschitz()
            || estimate.slope.abs() > slot.grad_dtype.largest() / 16.0
            || (kinked && !kinks_count)
    });
    if blameless {
        return Ok(None);
    }
    let (index, estimate) = (sample[0], ladders[0][weight].read().best.estimate);
    let more = if broken.len() > 1 { format!(", as are {} more,", broken.len() - 1) } else { String::new() };
    let message = format!(
        "{} is {}{more} where {} is {} and the forward has a finite slope. Look for 0/0, or 0·∞ from a branch that is not taken",
        element_name(&slot.grad_name, &slot.shape, index),
        gradient.get(index),
        slot.name,
        number(prober.x.get(index)),
    );
    let fault = Fault {
        index,
        weight: prober.context.weights.name(weight),
        analytic: gradient.get(index),
        numeric: estimate.slope,
        uncertainty: estimate.uncertainty(),
    };
    Ok(Some(SpecialFinding {
        input: prober.input,
        finding: Finding::fault("non_finite", message).about(&slot.name).in_buffer(&slot.grad_name),
        fault: Some(fault),
    }))
}

/// Moves all elements alike, which keeps ties tied. Each of eight tied maxima may claim the whole
/// gradient and pass its lone probe; together they cannot.
pub(crate) fn tie_sum<S: Subject>(
    rig: &mut Rig<S>,
    context: Context,
    input: usize,
    x: &Values,
    gradient: &Values,
    weight: usize,
) -> Measured<Option<Finding>> {
    if x.len() < 2 {
        return Ok(None);
    }
    let mut prober = Prober::new(rig, context, input, x)?;
    let survey = prober.survey;
    let share = if survey.precision.is_half() { 0.25 } else { 0.02 };
    let step = survey.relative_step(2) * survey.scale;
    let mut evidence = None;
    for (lines, step) in [(0, step), (3, step), (3, step / 4.0), (3, step * 2.0)] {
        prober.survey_noise(lines)?;
        let found = prober.measure(&[Probe::new(0..x.len(), step)], 2)?.swap_remove(0);
        let estimate = found.estimates[weight];
        let Trial { reach, predictions, .. } = Trial::predict(&prober, std::slice::from_ref(gradient), found);
        let (sum, size) = predictions[0];
        // Harmless errors add up over all components, but need not exceed a share of the largest few.
        let largest = gradient.iter().fold(rms(gradient.iter()), |largest, value| value.abs().max(largest));
        let slack = 8.0 * estimate.uncertainty() + share * (largest + (size + sum.abs()) / 4.0);
        if reach.least < 0.5 || (sum - estimate.slope).abs() <= slack || largest <= 16.0 * prober.idle_noise {
            return Ok(None);
        }
        evidence = Some((sum, estimate.slope));
    }
    let slot = prober.slot();
    Ok(evidence.map(|(sum, slope)| {
        let message = format!("with tied values, {} adds up to {}, but moving all of {} together changes the output by {}. Tied elements must share one gradient, not each get the whole", slot.grad_name, number(sum), slot.name, number(slope));
        Finding::fault("ties", message).about(&slot.name)
    }))
}
