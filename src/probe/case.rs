//! Runs one case from end to end.

use super::backward_audit::{BackwardAudit, RACE_ADVICE};
use super::executor::Executor;
use super::input::check_input;
use super::judge::Claim;
use super::ledger::{Ledger, Standing};
use super::non_finite::non_finite;
use super::nudge::{Fate, fates};
use super::oracle::{Halt, Measured, Rig};
use super::prober::{Context, Prober};
use super::special::{Domain, SpecialFinding, Trials};
use super::subject::{Fill, Route, Subject};
use super::summary::{Summary, strict_verdict, unprobed};
use super::ties::tie_sum;
use super::variants::run_variants;
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::host::report::{CaseReport, Finding, InputReport, Outcome, Params, number};
use crate::host::shape::element_name;
use crate::host::values::Values;
use crate::host::verdict::{InvalidReason, Stage, UncheckedReason, Verdict};
use crate::host::weights::Weights;
use crate::settings::Settings;

/// Forwards of a small op beyond which launching them one by one is most of the time.
const MANY_LAUNCHES: u64 = 2000;

/// The point at which a subject is checked, and how.
pub(crate) struct Job<'a> {
    pub settings: &'a Settings,
    pub weights: Weights,
    pub point: Vec<Values>,
    pub domains: Vec<Domain>,
}

/// What probing one input left.
struct Probed {
    ledger: Ledger,
    lead: usize,
    lanes: usize,
    batched: bool,
}

struct Case<'a, S: Subject> {
    rig: Rig<'a, S>,
    job: &'a Job<'a>,
    findings: Vec<Finding>,
    specials: Vec<SpecialFinding>,
    /// The budget that ran out.
    spent: Option<String>,
}

/// The report has no name, params or replay yet.
pub(crate) fn run_case<S: Subject>(subject: S, job: &Job) -> Result<CaseReport> {
    let signature = subject.signature().clone();
    let largest = subject.executor().largest_buffer();
    // Each output's noise is kept as f32, whatever its own type.
    let sizes = signature
        .inputs
        .iter()
        .map(|slot| (slot, slot.dtype.size()))
        .chain(signature.outputs.iter().map(|slot| (slot, slot.dtype.size().max(4))));
    if let Some((slot, size)) = sizes.map(|(slot, size)| (slot, size * slot.len())).find(|(_, size)| *size > largest) {
        return Err(Error::limit(format!(
            "`{}` needs a buffer of {size} bytes, but the adapter's max_storage_buffer_binding_size is {largest}",
            slot.name
        )));
    }
    let mut case = Case {
        rig: Rig::new(subject, job.settings, &job.weights),
        job,
        findings: Vec::new(),
        specials: Vec::new(),
        spent: None,
    };
    let mut context =
        Context { signature: &signature, weights: &job.weights, seed: job.settings.seed, output_size: 0.0 };
    let precisions: Vec<Dtype> = (0..signature.inputs.len()).map(|input| context.precision(input)).collect();
    let mut inputs: Vec<InputReport> = signature
        .inputs
        .iter()
        .zip(&precisions)
        .map(|(slot, &precision)| unprobed(slot, job.settings.targets(precision).rel_tol))
        .collect();
    if let Some(output_size) = case.rig.audit_forward(&job.point, &mut case.findings)? {
        context.output_size = output_size;
        case.check(context, &precisions, &mut inputs)?;
    }

    let Case { rig, findings, .. } = case;
    let mut cost = rig.subject.executor().meter().read();
    cost.seconds = rig.started.elapsed().as_secs_f64();
    let mut report = CaseReport {
        name: String::new(),
        params: Params::default(),
        swept: Params::default(),
        seed: job.settings.seed,
        outcome: Outcome::Inconclusive,
        executor: S::Executor::NAME,
        weights: (0..job.weights.len()).map(|weight| job.weights.name(weight)).collect(),
        verdict: verdict(&inputs, &findings),
        inputs,
        findings,
        cost,
        replay: String::new(),
    };
    report.conclude();
    Ok(report)
}

fn verdict(inputs: &[InputReport], findings: &[Finding]) -> Verdict {
    let invalid = |stage| Verdict::Invalid { stage, reason: InvalidReason::NonFinite };
    let of_finding = |finding: &Finding| match finding.kind {
        "missing_gradient" | "wrong_shape" => Verdict::StructuralMismatch,
        "forward_non_finite" => invalid(Stage::Forward),
        "non_finite" => invalid(Stage::Analytic),
        "layout_unreachable" => Verdict::Unchecked(UncheckedReason::LayoutUnreachable),
        "non_smooth" | "special_point" => Verdict::Unchecked(UncheckedReason::NonSmooth),
        "coarse_limit" => Verdict::Unchecked(UncheckedReason::BelowResolution),
        _ if finding.effect == Outcome::Fault => Verdict::Mismatch,
        _ if finding.effect == Outcome::Inconclusive && finding.kind != "unobservable" => {
            Verdict::Unchecked(UncheckedReason::NumericalInstability)
        }
        _ => Verdict::Pass,
    };
    findings.iter().map(of_finding).chain(inputs.iter().map(strict_verdict)).fold(Verdict::Pass, Verdict::combine)
}

impl<S: Subject> Case<'_, S> {
    /// A spent budget is a result; any other halt is an error.
    fn within_budget(&mut self, result: Measured<()>) -> Result<()> {
        match result {
            Err(Halt::Failed(error)) => return Err(error),
            Err(Halt::Budget(budget)) => self.spent = Some(budget),
            Ok(()) => {}
        }
        Ok(())
    }

    fn check(&mut self, context: Context, precisions: &[Dtype], reports: &mut [InputReport]) -> Result<()> {
        let (job, slots) = (self.job, &context.signature.inputs);
        let mut audit = BackwardAudit::run(&mut self.rig, precisions, &mut self.findings)?;
        // Mismatches against another function would be false alarms.
        if self.findings.iter().any(|finding| finding.kind == "forward_differs") {
            return Ok(());
        }
        let mut ledgers = Vec::new();
        for (input, (slot, claim)) in slots.iter().zip(&audit.claims).enumerate() {
            let mut probed = Probed { ledger: Ledger::new(slot.len()), lead: 0, lanes: 1, batched: false };
            // Without a gradient, the probes still tell whether there should be one.
            let absent = claim.is_none().then(|| Claim {
                gradients: vec![Values::zeros(slot.grad_dtype, slot.len()); job.weights.len()],
                noise: 0.0,
            });
            let judged = claim.as_ref().or(absent.as_ref()).expect("one of the two is there");
            if self.spent.is_none()
                && !self
                    .findings
                    .iter()
                    .any(|finding| finding.kind == "wrong_shape" && finding.input.as_ref() == Some(&slot.name))
            {
                let result = self.probe(context, input, judged, audit.fill, &mut probed);
                self.within_budget(result)?;
            }
            if claim.is_some() || (!probed.ledger.observed && probed.ledger.plan != "none") {
                self.findings
                    .retain(|finding| finding.kind != "missing_gradient" || finding.input.as_ref() != Some(&slot.name));
                let (targets, precision) = (job.settings.targets(precisions[input]), precisions[input]);
                let summary = Summary {
                    slot,
                    claim: judged,
                    ledger: &mut probed.ledger,
                    weights: &job.weights,
                    targets,
                    precision,
                    lead: probed.lead,
                };
                reports[input] = InputReport {
                    lanes: probed.lanes,
                    batched: probed.batched,
                    ..summary.report(self.spent.is_none(), &mut self.findings)
                };
            }
            probed.ledger.drop_evidence();
            ledgers.push(probed.ledger);
        }

        let variants = run_variants(&mut self.rig, &job.point, &audit, precisions, &mut self.findings)?;
        for charge in std::mem::take(&mut audit.charges).into_iter().chain(variants) {
            let Some(finding) = charge.finding(&slots[charge.input], &ledgers[charge.input]) else { continue };
            // A race breaks every other comparison of two runs too.
            let explains = |known: &Finding| {
                known.input == finding.input && [finding.kind, "nondeterministic"].contains(&known.kind)
            };
            if !self.findings.iter().any(explains) {
                self.findings.push(finding);
            }
        }
        let fill = audit.fill;
        drop((audit, ledgers));

        if job.settings.special_values && self.spent.is_none() {
            let is_clean = |report: &InputReport| {
                !self
                    .findings
                    .iter()
                    .chain(self.specials.iter().map(|special| &special.finding))
                    .any(|finding| finding.effect != Outcome::Ok && finding.input.as_ref() == Some(&report.name))
            };
            let typical: Vec<_> =
                reports.iter().map(|report| is_clean(report).then_some(report.gradient_rms)).collect();
            if typical.iter().any(Option::is_some) {
                let routes =
                    reports.iter().map(|report| if report.batched { Route::Stacked } else { Route::Queued }).collect();
                let result = Trials { rig: &mut self.rig, context, fill, typical, routes, found: &mut self.specials }
                    .run(&job.point, &job.domains);
                self.within_budget(result)?;
            }
        }
        for SpecialFinding { input, finding, fault } in self.specials.drain(..) {
            self.findings.push(finding);
            reports[input].faults.extend(fault);
        }
        if let Some(budget) = &self.spent {
            let covered: usize = reports.iter().map(|report| report.components - report.unchecked).sum();
            let all: usize = reports.iter().map(|report| report.components).sum();
            self.findings.push(Finding::doubt(
                "budget",
                format!("the budget of {budget} ran out with {covered} of {all} components covered. Raise it"),
            ));
        }
        Ok(())
    }

    fn probe(
        &mut self,
        context: Context,
        input: usize,
        claim: &Claim,
        fill: Fill,
        probed: &mut Probed,
    ) -> Measured<()> {
        let (job, slot) = (self.job, &context.signature.inputs[input]);
        let ledger = &mut probed.ledger;
        let mut prober = Prober::new(&mut self.rig, context, input, &job.point[input])?;
        let before = prober.oracle.forwards();
        let result = check_input(&mut prober, claim, job.settings, ledger, &mut self.findings);
        (probed.lead, probed.lanes, probed.batched) = (prober.lead, prober.lanes.count, prober.route == Route::Stacked);
        if let Err(halt) = result {
            // Convictions that the budget leaves no room to confirm must not count.
            if matches!(halt, Halt::Budget(_)) {
                self.nudge(context, input, fill, ledger)?;
            }
            return Err(halt);
        }
        if let Err(reason) = prober.oracle.stackable(input)
            && prober.oracle.forwards() - before > MANY_LAUNCHES
            && slot.len() < 1 << 16
            && S::Executor::NAME == "device"
        {
            self.findings.push(
                Finding::note(
                    "unbatched",
                    format!("each forward was launched by itself, which took most of the time: {reason}"),
                )
                .about(&slot.name),
            );
        }

        if let Some((weight, gradient)) =
            claim.gradients.iter().enumerate().find(|(_, gradient)| !gradient.iter().all(f64::is_finite))
        {
            let found = non_finite(&mut prober, gradient, weight, true)?;
            let standing = if found.is_some() { Standing::Mismatched } else { Standing::Rough };
            (0..gradient.len())
                .filter(|&index| !gradient.get(index).is_finite())
                .for_each(|index| ledger.set(index, standing, f64::INFINITY));
            if found.is_none() {
                let message = format!(
                    "{} is not finite where the forward is infinitely steep, or too steep for the gradient's type. Choose an `init` that keeps clear of such points",
                    slot.grad_name
                );
                self.findings.push(Finding::doubt("special_point", message).about(&slot.name));
            }
            self.specials.extend(found);
        } else if ledger.convictions.is_empty() && ledger.count(Standing::Rough) > 1 {
            let gradient = &claim.gradients[context.weights.graded()];
            self.findings.extend(tie_sum(&mut self.rig, context, &job.point, fill, input, gradient)?);
        }
        self.nudge(context, input, fill, ledger)
    }

    /// Keeps the convictions that survive a nudge. If none does, nothing is a mismatch.
    fn nudge(&mut self, context: Context, input: usize, fill: Fill, ledger: &mut Ledger) -> Measured<()> {
        if ledger.convictions.is_empty() || ledger.pooled.is_some() {
            return Ok(());
        }
        let slot = &context.signature.inputs[input];
        let convictions = std::mem::take(&mut ledger.convictions);
        let fates = fates(&mut self.rig, context, &self.job.point, fill, input, &convictions);
        let (first, place) = (convictions[0].clone(), element_name(&slot.grad_name, &slot.shape, convictions[0].index));
        for (conviction, fate) in convictions.into_iter().zip(fates.iter().flatten()) {
            match fate {
                Fate::Vanishes => ledger.standings[conviction.index] = Standing::Rough,
                _ => ledger.convictions.push(conviction),
            }
        }
        if ledger.convictions.is_empty() {
            ledger
                .standings
                .iter_mut()
                .filter(|standing| matches!(standing, Standing::Mismatched | Standing::Suspected))
                .for_each(|standing| *standing = Standing::Unstable);
        }
        if fates?.contains(&Fate::Races) {
            self.findings.push(
                Finding::fault(
                    "nondeterministic",
                    format!("{} changes from one backward to the next. {RACE_ADVICE}", slot.grad_name),
                )
                .about(&slot.name),
            );
        } else if ledger.convictions.is_empty() {
            let message = format!(
                "{place} is {} and the forward gives {}, but that is gone once the inputs move a little: the point has a tie, a kink or an exact zero. Choose an `init` without those",
                number(first.analytic),
                number(first.numeric)
            );
            self.findings.push(Finding::doubt("special_point", message).about(&slot.name));
        }
        Ok(())
    }
}
