//! The classic comparison of two gradients, and its report.

use std::fmt;

use super::config::Config;
use crate::host::rule::{Fits, Tolerance};
use crate::host::verdict::{InvalidReason, Stage, UncheckedReason, Verdict};

/// The comparison of one component.
#[derive(Debug, Clone)]
pub struct ComponentRecord {
    /// The analytic value.
    pub a: f64,
    /// The numeric value.
    pub n: f64,
    /// `|a − n|`. This and `tol_used` are NaN unless both values are finite.
    pub diff: f64,
    /// The difference above which it is rejected.
    pub tol_used: f64,
    /// What the comparison showed.
    pub outcome: Verdict,
    /// Whether both are zero, with opposite signs. That is not judged.
    pub signed_zero_discrepancy: bool,
}

impl ComponentRecord {
    fn new(a: f64, n: f64, tolerance: &Tolerance) -> Self {
        let invalid = |stage| Verdict::Invalid { stage, reason: InvalidReason::NonFinite };
        let outcome = match tolerance.rule(a, n, 0.0) {
            _ if !a.is_finite() => invalid(Stage::Analytic),
            _ if !n.is_finite() => invalid(Stage::Probe),
            Fits::Yes => Verdict::Pass,
            Fits::No => Verdict::Mismatch,
            Fits::Unsure => Verdict::Unchecked(UncheckedReason::AmbiguousAtFloor),
        };
        let signed_zero_discrepancy = a == 0.0 && n == 0.0 && a.is_sign_negative() != n.is_sign_negative();
        let (diff, tol_used) = if a.is_finite() && n.is_finite() {
            ((a - n).abs(), tolerance.bound(a, n, 0.0))
        } else {
            (f64::NAN, f64::NAN)
        };
        Self { a, n, diff, tol_used, outcome, signed_zero_discrepancy }
    }

    fn is_adjudicated(&self) -> bool {
        matches!(self.outcome, Verdict::Pass | Verdict::Mismatch)
    }
}

/// The result of a classic check.
#[derive(Debug, Clone)]
pub struct Report {
    /// The name given to the check.
    pub name: String,
    /// The backend's name.
    pub backend: &'static str,
    /// The input's shape.
    pub shape: Vec<usize>,
    /// The gradient from backward.
    pub analytic: Vec<f64>,
    /// The gradient from finite differences.
    pub numeric: Vec<f64>,
    /// Each component's comparison. Empty if the gradients or the settings could not be compared.
    pub components: Vec<ComponentRecord>,
    /// The passed or rejected component with the largest relative error.
    pub worst_index: usize,
    /// That error.
    pub worst_rel_error: f64,
    /// The gravest of the components' outcomes.
    pub verdict: Verdict,
    /// Never set by a classic check, which runs each pass once.
    pub nondeterministic: bool,
}

/// Applies the rule to two gradients. Between two backends, a pass means that they agree, not that they are correct.
pub fn compare(
    name: &str,
    backend: &'static str,
    shape: &[usize],
    analytic: Vec<f64>,
    numeric: Vec<f64>,
    config: &Config,
) -> Report {
    let tolerance = Tolerance { relative: config.rel_tol, absolute: config.abs_tol, floor: config.floor };
    let settings_are_valid =
        [config.rel_tol, config.abs_tol, config.floor, config.step].iter().all(|value| value.is_finite())
            && config.step > 0.0;
    let refusal = match analytic.len() {
        len if len == 0 || len != numeric.len() => Some(Verdict::StructuralMismatch),
        _ => (!settings_are_valid)
            .then_some(Verdict::Invalid { stage: Stage::Comparator, reason: InvalidReason::NonFinite }),
    };
    let pairs = analytic.iter().zip(&numeric).filter(|_| refusal.is_none());
    let components: Vec<ComponentRecord> = pairs.map(|(&a, &n)| ComponentRecord::new(a, n, &tolerance)).collect();

    let adjudicated = || components.iter().enumerate().filter(|(_, record)| record.is_adjudicated());
    let relative_errors =
        adjudicated().map(|(index, record)| (index, record.diff / record.a.abs().max(record.n.abs())));
    let (worst_index, worst_rel_error) =
        relative_errors.fold((0, 0.0), |worst, next| if next.1 > worst.1 { next } else { worst });
    let (checked, total) = (adjudicated().count() as u32, components.len() as u32);
    let verdict = match components.iter().fold(Verdict::Pass, |gravest, record| gravest.combine(record.outcome.clone()))
    {
        Verdict::Unchecked(_) if checked > 0 => Verdict::Unchecked(UncheckedReason::Partial { checked, total }),
        gravest => refusal.unwrap_or(gravest),
    };
    Report {
        name: name.into(),
        backend,
        shape: shape.into(),
        analytic,
        numeric,
        components,
        worst_index,
        worst_rel_error,
        verdict,
        nondeterministic: false,
    }
}

impl Report {
    /// Whether every component passed.
    pub fn passed(&self) -> bool {
        self.verdict.is_pass()
    }

    /// How many components were passed or rejected, and how many there are.
    pub fn checked_fraction(&self) -> (u32, u32) {
        (self.components.iter().filter(|record| record.is_adjudicated()).count() as u32, self.components.len() as u32)
    }

    fn indices(&self, wanted: impl Fn(&Verdict) -> bool) -> Vec<usize> {
        (0..self.components.len()).filter(|&index| wanted(&self.components[index].outcome)).collect()
    }

    /// The rejected components, largest absolute difference first.
    pub fn failing_indices(&self) -> Vec<usize> {
        let mut indices = self.indices(|outcome| *outcome == Verdict::Mismatch);
        indices.sort_by(|&a, &b| self.components[b].diff.total_cmp(&self.components[a].diff));
        indices
    }

    /// The components on which the rule abstained.
    pub fn unchecked_indices(&self) -> Vec<usize> {
        self.indices(|outcome| matches!(outcome, Verdict::Unchecked(_)))
    }

    /// # Panics
    /// Unless every component passed.
    #[track_caller]
    pub fn assert_pass(&self) {
        assert!(self.passed(), "{self}");
    }

    /// # Panics
    /// Unless the verdict is a pass or unchecked.
    #[track_caller]
    pub fn assert_no_mismatch(&self) {
        assert!(matches!(self.verdict, Verdict::Pass | Verdict::Unchecked(_)), "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (checked, total) = self.checked_fraction();
        write!(
            f,
            "{} on {} {:?}: {:?}; {checked} of {total} components checked",
            self.name, self.backend, self.shape, self.verdict
        )?;
        for index in self.failing_indices().into_iter().take(5) {
            let ComponentRecord { a, n, diff, tol_used, .. } = &self.components[index];
            write!(
                f,
                "\n  [{index}] analytic {a:e}, numeric {n:e}: they differ by {diff:.2e}, and {tol_used:.2e} is allowed"
            )?;
        }
        if self.verdict == Verdict::Unchecked(UncheckedReason::AmbiguousAtFloor) {
            write!(f, "\n  nothing was verified; if the plain sum does not depend on the op, weigh the outputs first")?;
        }
        Ok(())
    }
}

/// The reports of a [`shape_sweep`](crate::shape_sweep).
#[derive(Debug, Clone)]
pub struct SweepReport {
    /// One for each shape.
    pub reports: Vec<Report>,
}

impl SweepReport {
    /// The reports that are anything but a pass.
    pub fn failing(&self) -> Vec<&Report> {
        self.reports.iter().filter(|report| !report.passed()).collect()
    }

    /// Whether no report is anything but a pass.
    pub fn all_passed(&self) -> bool {
        self.failing().is_empty()
    }

    /// The number of shapes.
    pub fn len(&self) -> usize {
        self.reports.len()
    }

    /// Whether there were no shapes.
    pub fn is_empty(&self) -> bool {
        self.reports.is_empty()
    }

    /// # Panics
    /// Unless every shape passed.
    #[track_caller]
    pub fn assert_all_pass(&self) {
        let failing: Vec<String> = self.failing().iter().map(ToString::to_string).collect();
        assert!(failing.is_empty(), "{} of {} shapes did not pass\n{}", failing.len(), self.len(), failing.join("\n"));
    }
}
