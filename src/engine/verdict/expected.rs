//! What a case's author declared in advance, and what only the whole sweep shows.

use std::collections::HashMap;

use crate::engine::verdict::gravest;
use crate::host::format::number;
use crate::report::{CaseReport, Finding, InputReport, Kind, Outcome};
use crate::spec::declaration::Expectation;
use crate::spec::{KnownFlaw, Spec};

#[derive(Default, Clone)]
pub(crate) struct Expected {
    /// Each with its input's name, and the further kinds of finding that it excuses.
    declared: Vec<(String, Expectation, Vec<String>)>,
    guesses: Vec<String>,
    known: Vec<KnownFlaw>,
    known_panic: Option<&'static str>,
    /// The least RMS that each input's gradient has where the sweep can see it.
    least_rms: HashMap<String, f64>,
    /// The inputs whose expected fault shows nowhere in the sweep.
    mended: Vec<String>,
}

/// Whether it says that the gradient is wrong, and not that a pass breaks a rule of memory or of the language.
pub(crate) fn is_wrong_gradient(kind: Kind) -> bool {
    use Kind::{
        Checkpointed, Hint, IgnoresCotangent, Layout, Mismatch, MissingGradient, NonFinite, NotLinear, PartlyTracked,
        SpecialValue, Ties, UsedTwice, WrongAtPoint, WrongShape,
    };
    matches!(
        kind,
        Mismatch
            | Hint(_)
            | SpecialValue
            | WrongAtPoint
            | Ties
            | NonFinite
            | NotLinear
            | IgnoresCotangent
            | MissingGradient
            | WrongShape
            | Layout
            | UsedTwice
            | Checkpointed
            | PartlyTracked
    )
}

fn is_observed(input: &InputReport) -> bool {
    input.observed && input.gradient_rms > 0.0
}

/// Lets `note` explain why nothing is observable, if backward's gradient is only rounding beside one of
/// the size `beside`. Large outputs can hide a wrong one from the probes.
fn settle_constant(
    findings: &mut [Finding],
    InputReport { name, largest_claim, rel_tol, .. }: &InputReport,
    beside: f64,
    note: Finding,
) {
    let settled = if *largest_claim <= (10.0 * rel_tol).min(0.1) * beside {
        note
    } else {
        let message = format!(
            "{name} should have no effect here, but backward gives up to {}, which the outputs are too coarse to refute. Make backward give zero, or choose an `init` with smaller outputs",
            number(*largest_claim)
        );
        Finding::new(Kind::Unobservable, message)
    };
    let unobservable = findings.iter_mut().filter(|finding| finding.is_about(name) && finding.is(Kind::Unobservable));
    unobservable.for_each(|finding| *finding = settled.clone().about(name));
}

/// Makes notes of the findings that are `meant`, and returns the gravest effect that those had.
fn excuse(findings: &mut [Finding], is_meant: impl Fn(&Finding) -> bool) -> Option<Outcome> {
    findings
        .iter_mut()
        .filter(|finding| is_meant(finding))
        .map(|finding| std::mem::replace(&mut finding.effect, Outcome::Ok))
        .max()
}

fn expected_fault(name: &str, reason: &str) -> Finding {
    Finding::new(Kind::ExpectedFault, format!("the fault in {name} is expected: {reason}")).about(name)
}

impl Expected {
    pub fn of(spec: &Spec) -> Self {
        let of_tensors = spec
            .tensors
            .iter()
            .filter_map(|tensor| Some((tensor.name.clone(), tensor.expect.clone()?, tensor.excused_kinds.clone())));
        let of_parameters = spec
            .parameter_expectations
            .iter()
            .map(|(path, expectation)| (path.clone(), expectation.clone(), Vec::new()));
        Self {
            declared: of_tensors.chain(of_parameters).collect(),
            guesses: spec.guesses.clone(),
            known: spec.known.clone(),
            known_panic: spec.known_panic,
            ..Self::default()
        }
    }

    /// With what the `cases` of a sweep show, each judged by itself. An op may be constant at some points, and a known
    /// fault need show at only one, unless the sweep `is_whole`.
    pub fn across(mut self, cases: &[CaseReport], is_whole: bool) -> Self {
        for input in cases.iter().flat_map(|case| &case.inputs).filter(|input| is_observed(input)) {
            let least = self.least_rms.entry(input.name.clone()).or_insert(f64::INFINITY);
            *least = least.min(input.gradient_rms);
        }
        let shows = |name: &str| {
            cases
                .iter()
                .flat_map(|case| &case.findings)
                .any(|finding| finding.is(Kind::ExpectedFault) && finding.is_about(name))
        };
        self.mended =
            self.declared.iter().map(|(name, ..)| name.clone()).filter(|name| is_whole && !shows(name)).collect();
        self
    }

    /// What is expected keeps its evidence, as notes.
    pub(super) fn applied_to(&self, mut findings: Vec<Finding>, inputs: &[InputReport]) -> Vec<Finding> {
        let declared = || {
            self.declared.iter().filter_map(|(name, expectation, kinds)| {
                Some((inputs.iter().find(|input| input.name == *name)?, expectation, kinds))
            })
        };
        for (input @ InputReport { name, .. }, expectation, kinds) in declared() {
            let is_excused = |finding: &Finding| {
                finding.is_about(name)
                    && (is_wrong_gradient(finding.of) || kinds.iter().any(|kind| kind == finding.kind))
            };
            match expectation {
                Expectation::Fault(reason)
                    if findings.iter().any(|finding| finding.effect == Outcome::Fault && is_excused(finding)) =>
                {
                    excuse(&mut findings, |finding| {
                        is_excused(finding) || (finding.is_about(name) && finding.effect < Outcome::Fault)
                    });
                    findings.push(expected_fault(name, reason));
                }
                Expectation::Fault(_) => {}
                Expectation::Zero => {
                    // Alone, an input's gradient has only the cotangent's size to be small beside.
                    let others = inputs.iter().filter(|other| other.name != *name && is_observed(other));
                    let beside = others.map(|other| other.gradient_rms).reduce(f64::max).unwrap_or(1.0);
                    settle_constant(
                        &mut findings,
                        input,
                        beside,
                        Finding::new(Kind::ExpectedZero, format!("{name} has no effect, as declared")),
                    );
                }
            }
        }
        // A fault may be that of a draft's guesses.
        if !self.guesses.is_empty() && excuse(&mut findings, |finding| finding.effect == Outcome::Fault).is_some() {
            let message = format!("this looks like a fault, but the case only guesses {}", self.guesses.join("; "));
            findings.push(Finding::new(Kind::Guessed, message));
        }
        for input in inputs {
            if let Some(&least) =
                self.least_rms.get(&input.name).filter(|&&least| input.constant_within <= least / 10.0)
            {
                let note = Finding::new(
                    Kind::Constant,
                    format!("the op does not depend on {} at this point of the sweep", input.name),
                );
                settle_constant(&mut findings, input, least, note);
            }
        }
        for (InputReport { name, .. }, expectation, _) in
            declared().filter(|(input, ..)| self.mended.contains(&input.name))
        {
            if let (Expectation::Fault(reason), Outcome::Ok) = (expectation, gravest(&findings, Some(name))) {
                let message = format!("{name} is expected to be wrong ({reason}), but is right");
                findings.push(Finding::new(Kind::ExpectedFaultGone, message).about(name));
            }
        }
        let remarks: Vec<Finding> =
            self.known.iter().filter_map(|known| settle_known(known, &mut findings, inputs)).collect();
        let ran =
            |reason| Finding::new(Kind::ExpectedFaultGone, format!("the op is expected to panic ({reason}), but ran"));
        [findings, remarks, Vec::from_iter(self.known_panic.filter(|_| !inputs.is_empty()).map(ran))].concat()
    }
}

/// Excuses what fits a known flaw, and says what there is to say of that.
fn settle_known(
    KnownFlaw { reason, input: name, must_show, symptoms }: &KnownFlaw,
    findings: &mut [Finding],
    inputs: &[InputReport],
) -> Option<Finding> {
    let input = inputs.iter().find(|input| input.name == *name)?;
    let remark = match excuse(findings, |finding| {
        (finding.input.is_none() || finding.is_about(name)) && symptoms.fit(finding, input)
    }) {
        Some(Outcome::Fault) => expected_fault(name, reason),
        Some(Outcome::Inconclusive) => {
            Finding::new(Kind::ExpectedDoubt, format!("the doubt about {name} is expected: {reason}"))
        }
        None if *must_show => Finding::new(
            Kind::ExpectedFaultGone,
            format!("{name} is expected to be wrong ({reason}), but that does not show"),
        ),
        _ => return None,
    };
    Some(remark.about(name))
}
