//! Values that random inputs never hit: exact zeros, ties and large magnitudes.

use super::confirm::ladders;
use super::ledger::Conviction;
use super::non_finite::non_finite;
use super::nudge::{Fate, fates};
use super::oracle::{Measured, Rig};
use super::prober::{Context, Prober};
use super::subject::{Fill, Route, Slot, Subject, Variant};
use super::ties::tie_sum;
use crate::host::batch::Probe;
use crate::host::hash::{spread_sample, stream};
use crate::host::report::{Fault, Finding, number};
use crate::host::shape::{element_name, stride};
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
    /// For each input, the route that its probes took.
    pub routes: Vec<Route>,
    pub found: &'a mut Vec<SpecialFinding>,
}

impl<S: Subject> Trials<'_, '_, S> {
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
        let gradients = self.rig.gradients(&[(self.context.weights.graded(), 1.0)], self.fill, Variant::Plain)?;
        let mut found = Vec::new();
        for (input, gradient) in gradients.iter().enumerate() {
            let (Some(gradient), Some(typical)) = (gradient, self.typical[input]) else { continue };
            if gradient.iter().all(f64::is_finite) {
                found.extend(match special {
                    _ if planted[input].is_empty() => None,
                    Special::Ties => tie_sum(self.rig, self.context, point, self.fill, input, gradient)?
                        .map(|finding| SpecialFinding { input, finding, fault: None }),
                    _ => self.wrong_value(special, point, input, gradient, &planted[input], typical)?,
                });
                continue;
            }
            let mut prober = Prober::new(self.rig, self.context, input, &point[input])?;
            prober.survey_noise(2)?;
            let weight = self.context.weights.graded();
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
        let weight = self.context.weights.graded();
        let mut prober = Prober::new(self.rig, self.context, input, &point[input])?;
        let share = if prober.survey.precision.is_half() { 0.5 } else { 0.1 };
        let is_gross = |index: usize, slope: f64, uncertainty: f64| {
            let analytic = gradient.get(index);
            (analytic - slope).abs() > share * analytic.abs().max(slope.abs()).max(typical) + 4.0 * uncertainty
        };
        prober.route = self.routes[input];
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
        let conviction = Conviction {
            index,
            weight,
            analytic,
            numeric,
            uncertainty,
            flat: !reading.best.moved,
            rounds_at_one: prober.survey.rounds_at_one,
            ladder: Vec::new(),
        };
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
