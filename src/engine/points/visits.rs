//! Judges every input at every point. All points are queued before any is looked at, so they share their waits.

use super::decisions::{Seen, Taken};
use super::plants::{Planted, Special};
use super::schedule::{Planting, Recipe, Schedule, retreats};
use super::steering::Steering;
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::contracts::{extent, mutations};
use crate::engine::evidence::Remarks;
use crate::engine::op::{Fill, Request, Variant};
use crate::engine::signature::Slot;
use crate::engine::slopes::{AtPoint, Baseline, Excuse, Site, Slopes, non_finite};
use crate::engine::tensor::Tensor;
use crate::engine::ticket::{Shared, Ticket};
use crate::engine::{sanitize, ticket};
use crate::error::Result;
use crate::host::batch::Comparison;
use crate::host::digest::Summary;
use crate::host::format::number;
use crate::report::{Finding, Kind, Outcome};

pub(super) struct Visits<'a> {
    case: &'a Case<'a>,
    fill: Fill,
    baselines: &'a [Option<Baseline>],
    schedule: Schedule<'a>,
    pub taken: Option<Taken>,
    pub found: Vec<Remarks>,
    /// The sanitizer tells of each stray only once, so after one beyond the case no other point there is known to be sound.
    has_strayed_beyond: bool,
    /// The lines that no point inside the case has reached, once one outside is looked at.
    pub unreached: Option<Vec<Finding>>,
}

/// A point, with what backward gave there under the graded weight and the probes that are queued for it.
struct Stay {
    planting: Planting,
    given: Vec<Tensor>,
    probes: AtPoint,
}

/// The runs at one point that say whether it is worth probing.
struct Visit {
    stay: Stay,
    outputs: Shared<Vec<Comparison>>,
    gradients: Ticket<Vec<Summary>>,
    mutations: Ticket<Vec<Vec<Finding>>>,
    watching: Option<sanitize::Started>,
    decisions: Option<Ticket<Seen>>,
}

impl<'a> Visits<'a> {
    pub fn new(case: &'a Case<'a>, fill: Fill, baselines: &'a [Option<Baseline>]) -> Self {
        let (schedule, found) =
            (Schedule::new(case.job, &case.signature, baselines), vec![Remarks::default(); baselines.len()]);
        Self { case, fill, baselines, schedule, taken: None, found, has_strayed_beyond: false, unreached: None }
    }

    fn plant(&self, recipes: Vec<Recipe>, may_be_beyond: bool) -> Result<Vec<Planting>> {
        recipes
            .into_iter()
            .filter_map(|recipe| self.schedule.plant(self.case.executor(), recipe, may_be_beyond).transpose())
            .collect()
    }

    pub fn run(&mut self, slopes: &mut Slopes, started: Option<Steering>) -> Measured<()> {
        let (case, settings) = (self.case, self.case.settings);
        let steering = if started.is_none() { Steering::queue(case)? } else { started };
        let (taken, steered) = steering.map(|steering| steering.run(case)).transpose()?.unzip();
        let may_share = self.baselines.iter().flatten().all(|baseline| baseline.approach.is_exact());
        let mut plantings = self.plant(self.schedule.recipes(taken.as_ref(), may_share), false)?;
        plantings.extend(steered.into_iter().flatten());
        // Only the sanitizer can tell whether such an integer is one that the forward takes.
        if let Some(taken) = taken.as_ref().filter(|_| settings.beyond && settings.sanitize) {
            plantings.extend(self.plant(self.schedule.beyond(taken), true)?);
        }
        plantings.sort_by_key(|planting| planting.may_be_beyond);
        self.taken = taken;
        let mut probing: Vec<Stay> = Vec::new();
        while !plantings.is_empty() || !probing.is_empty() {
            let visits =
                plantings.into_iter().map(|planting| self.visit(slopes, planting)).collect::<Measured<Vec<_>>>()?;
            probing.drain(..).try_for_each(|stay| self.finish(slopes, stay))?;
            let mut instead = Vec::new();
            for visit in visits {
                match self.examine(slopes, visit)? {
                    Ok(sound) => probing.push(sound),
                    Err(recipes) => instead.extend(recipes),
                }
            }
            plantings = self.plant(instead, false)?;
        }
        Ok(())
    }

    fn visit(&self, slopes: &mut Slopes, planting: Planting) -> Measured<Visit> {
        let (case, point) = (self.case, &planting.point);
        case.budget.afford(2)?;
        let (base, cotangents) = (case.base(point)?, case.cotangents(&[(case.weights.graded(), 1.0)])?);
        let backward = case.backward(point, Request::new(&cotangents, self.fill), Variant::Plain)?;
        let mutations =
            ticket::all([mutations(case, "forward", &base.guards), mutations(case, "backward", &backward.guards)]);
        let given = case.or_zeros(backward.gradients);
        let gradients = ticket::all(given.iter().map(Tensor::summary));
        // The check of all outputs comes to the same points.
        let is_watched = case.only().is_none() && (planting.may_be_beyond || sanitize::is_worth_watching(case));
        let watching = is_watched.then(|| sanitize::queue(case, point)).transpose()?;
        let probes = slopes.queue_at(case, point, self.fill, &given)?;
        let is_open =
            |taken: &&Taken| !planting.recipe.is_empty() && (0..taken.decisions.len()).any(|at| taken.is_one_sided(at));
        let decisions = self.taken.as_ref().filter(is_open).map(|taken| taken.order(case, point, &[])).transpose()?;
        point.iter().filter(|_| planting.may_be_beyond).for_each(|x| drop(x.summary()));
        Ok(Visit {
            stay: Stay { planting, given, probes },
            outputs: base.comparisons.clone(),
            gradients,
            mutations,
            watching,
            decisions,
        })
    }

    /// Reads the contracts at a point, and queues its probes. The error is what to try in place of it.
    fn examine(&mut self, slopes: &mut Slopes, visit: Visit) -> Measured<std::result::Result<Stay, Vec<Recipe>>> {
        let Visit { stay: Stay { planting, given, mut probes }, outputs, gradients, mutations, watching, decisions } =
            visit;
        let (outputs, is_beyond, instead) =
            (outputs.wait()?, self.schedule.is_beyond(&planting)?, retreats(&planting.recipe));
        tracing::debug!(recipe = ?planting.recipe, is_beyond, forwards = self.case.budget.forwards(), "point");
        if is_beyond {
            self.unreached.get_or_insert_with(|| sanitize::unreached(self.case));
        }
        let sanitized = watching
            .map(|started| sanitize::read(self.case, started, &planting.point))
            .transpose()?
            .unwrap_or_default();
        self.has_strayed_beyond |= is_beyond && sanitized.forward_strays;
        let is_finite = !outputs.iter().any(|comparison| comparison.non_finite.any());
        if is_beyond && (self.has_strayed_beyond || !is_finite) {
            return Ok(Err(Vec::new()));
        }
        let signature = self.case.signature.clone();
        let unwritten = signature.outputs.iter().zip(&outputs).filter(|(_, comparison)| comparison.poisoned.any()).map(
            |(slot, comparison)| {
                Finding::new(
                    Kind::Unwritten,
                    format!("forward leaves {} unwritten", extent(comparison.poisoned, &slot.name, &slot.shape)),
                )
                .in_buffer(&slot.name)
            },
        );
        for finding in sanitized
            .findings
            .into_iter()
            .chain(mutations.wait()?.concat())
            .chain(unwritten)
            .filter(|finding| !finding.is_note())
        {
            let input = signature.inputs.iter().position(|slot| finding.is_about(&slot.name)).unwrap_or(0);
            self.enter(&planting, input, finding.into())?;
        }
        if !is_finite {
            self.note_undefined(&planting)?;
            return Ok(Err(instead));
        }
        if let Some((taken, seen)) = self.taken.as_mut().zip(decisions) {
            taken.enter(&seen.wait()?);
        }
        if !self.are_bounded(&planting, &given, &gradients.wait()?, instead.is_empty())? {
            return Ok(Err(instead));
        }
        let branches = self.taken.as_ref().is_some_and(|taken| taken.had_untaken_way);
        let sites = (0..given.len())
            .filter_map(|input| self.site(&planting, &given, input).transpose())
            .collect::<Result<Vec<_>>>()?;
        slopes.begin_at(self.case, &mut probes, &sites, branches)?;
        Ok(Ok(Stay { planting, given, probes }))
    }

    /// Judges the gradients that are not finite. False if the forward is singular: infinity then spreads rightly to
    /// every input, and none is judged.
    fn are_bounded(
        &mut self,
        planting: &Planting,
        given: &[Tensor],
        summaries: &[Summary],
        is_last: bool,
    ) -> Measured<bool> {
        let mut faults = Vec::new();
        for (input, gradient) in given.iter().enumerate() {
            // Its ladders could only repeat what is known.
            let is_news =
                || !self.found.iter().all(|found| found.findings.iter().any(|finding| finding.is(Kind::NonFinite)));
            if summaries[input].non_finite == 0 || !is_news() {
                continue;
            }
            match non_finite(self.case, &planting.point, input, gradient)? {
                Ok(fault) => faults.extend(self.baselines[input].as_ref().map(|_| (input, fault))),
                Err(excuse) => {
                    let slot = &self.case.signature.inputs[input];
                    let how = if excuse == Excuse::Jump {
                        "jumps"
                    } else {
                        "is infinitely steep, or too steep for the gradient's type"
                    };
                    let finding = Finding::new(
                        Kind::SpecialPoint,
                        format!("{} is not finite where the forward {how}", slot.grad_name),
                    )
                    .about(&slot.name);
                    // A forward that is finite at a level row although it jumps there has a guard, which backward lacks.
                    let is_guarded = excuse == Excuse::Jump && planting.planted[0].special.is_level_row();
                    if is_last {
                        self.enter(
                            planting,
                            input,
                            if is_guarded {
                                finding.advising("Give backward the forward's guard")
                            } else {
                                finding.noted()
                            }
                            .into(),
                        )?;
                    }
                    return Ok(false);
                }
            }
        }
        faults.into_iter().try_for_each(|(input, fault)| self.enter(planting, input, fault))?;
        Ok(true)
    }

    /// `None` unless there is something to learn of the input there.
    fn site<'s>(&self, planting: &'s Planting, given: &'s [Tensor], input: usize) -> Result<Option<Site<'s>>>
    where
        'a: 's,
    {
        let (gradient, is_finite) = (&given[input], given[input].summary().wait()?.non_finite == 0);
        let Some(baseline) = self.baselines[input].as_ref().filter(|_| is_finite) else { return Ok(None) };
        let slots: Vec<&Slot> = self.case.signature.inputs.iter().chain(&self.case.signature.constants).collect();
        let (mut planted, others): (Vec<_>, Vec<_>) =
            planting.planted.iter().cloned().partition(|planted| planted.tensor == input);
        // One operand's value also decides the gradient of the others at the same place.
        let is_far = |planted: &Planted| {
            matches!(planted.special, Special::Magnitudes { .. })
                || planted.tensor >= given.len()
                || baseline.approach.is_exact()
        };
        for other in others.into_iter().filter(|other| slots[other.tensor].shape == slots[input].shape && is_far(other))
        {
            if planted.iter().all(|known| known.index != other.index) {
                planted.push(Planted { room: f64::INFINITY, ..other });
            }
        }
        let is_open = self.found[input]
            .findings
            .iter()
            .all(|finding| finding.effect < Outcome::Fault || !finding.is(Kind::SpecialValue));
        Ok(is_open.then_some(Site { planted, point: &planting.point, input, gradient, baseline, fill: self.fill }))
    }

    fn finish(&mut self, slopes: &mut Slopes, Stay { planting, given, mut probes }: Stay) -> Measured<()> {
        for input in 0..given.len() {
            let Some(site) = self.site(&planting, &given, input)? else { continue };
            if let Some(remarks) = slopes.finish_at(self.case, &mut probes, &site)? {
                self.enter(&planting, input, remarks)?;
            }
        }
        Ok(())
    }

    fn note_undefined(&mut self, planting: &Planting) -> Result<()> {
        let [(ref special, tensor)] = planting.recipe[..] else { return Ok(()) };
        let values = match special {
            Special::Magnitudes { reach, .. } if !reach.contains(&0.0) => return Ok(()),
            Special::Thresholds(_) => return Ok(()),
            Special::Magnitudes { .. } => {
                format!("values such as {}", number(planting.point[tensor].at(planting.planted[0].index).wait()?))
            }
            _ => special.name().into(),
        };
        let (name, input) =
            (&self.schedule.grounds[tensor].slot.name, if tensor < self.found.len() { tensor } else { 0 });
        let message =
            format!("the forward gives NaN or infinity with {values} in {name}, so backward was not judged there");
        self.keep(
            input,
            Finding::new(Kind::ForwardNonFinite, message).noted().about(&self.case.signature.inputs[input].name).into(),
        );
        Ok(())
    }

    /// Says what was planted, and whether the case declares it.
    fn enter(&mut self, planting: &Planting, input: usize, mut remarks: Remarks) -> Result<()> {
        let (kind, circumstance) =
            self.schedule.circumstance(planting, input, remarks.faults.first().map(|fault| fault.index))?;
        for finding in remarks.findings.iter_mut().filter(|finding| !finding.is(Kind::Ties)) {
            finding.circumstance = Some(kind);
            finding.message.insert_str(
                0,
                &format!(
                    "with {circumstance}{} ",
                    if finding.is(Kind::SpecialValue) || finding.is(Kind::WrongAtPoint) { ":" } else { "," }
                ),
            );
        }
        if self.schedule.is_beyond(planting)? {
            let Some(first) = remarks.findings.into_iter().find(|finding| finding.effect == Outcome::Fault) else {
                return Ok(());
            };
            let beyond = Finding::new(
                Kind::BeyondCase,
                format!("just outside the case the forward is sound, but {}", first.message),
            );
            remarks = beyond.at(first.location).about(&self.case.signature.inputs[input].name).into();
        }
        self.keep(input, remarks);
        Ok(())
    }

    /// The first finding of each kind and weight.
    fn keep(&mut self, input: usize, mut remarks: Remarks) {
        let known = &mut self.found[input];
        remarks.findings.retain(|finding| {
            !known.findings.iter().any(|known| known.is(finding.of) && known.effect >= finding.effect)
        });
        if !remarks.findings.is_empty() {
            known.extend(remarks);
        }
    }
}
