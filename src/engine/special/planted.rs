//! Probes the components at which special values were planted.

use super::Baseline;
use super::values::Special;
use crate::engine::evidence::Remarks;
use crate::engine::executor::Executor;
use crate::engine::measure::{Measured, Prober, ladders};
use crate::engine::plan::{Conviction, Fate, fates};
use crate::engine::rig::Rig;
use crate::engine::subject::{Fill, Point};
use crate::host::batch::Probe;
use crate::host::format::number;
use crate::host::shape::element_name;
use crate::host::values::Values;
use crate::report::{Finding, Kind};

/// Probes the planted components. Backward rounds badly out there, so only a gross error counts.
pub(super) fn wrong_value<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    fill: Fill,
    special: Special,
    input: usize,
    gradient: &Values,
    planted: &[usize],
    &Baseline { typical, ref approach }: &Baseline,
) -> Measured<Option<Remarks>> {
    let weight = rig.weights.graded();
    let mut prober = Prober::new(rig, point, input)?;
    let share = prober.survey.precision.thresholds().gross_share;
    let is_gross = |index: usize, slope: f64, uncertainty: f64| {
        let analytic = gradient.get(index);
        (analytic - slope).abs() > share * analytic.abs().max(slope.abs()).max(typical) + 4.0 * uncertainty
    };
    prober.route = approach.route;
    prober.survey_noise(0)?;
    let planted = &planted[..planted.len().min(if special == Special::Zeros { 2 } else { 4 })];
    let probes: Vec<Probe> = planted.iter().map(|&index| prober.lone(index, prober.survey.relative_step(2))).collect();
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
    let slot = prober.slot().clone();
    let evidence = format!(
        "where {} is {}, backward gives {} and the forward {}",
        element_name(&slot.name, &slot.shape, index),
        number(x),
        number(analytic),
        number(numeric)
    );
    let (finding, fault) = match fates(rig, point, fill, input, std::slice::from_ref(&conviction))?[0] {
        // Zeros tie with each other, and any one of several tied elements may take the gradient.
        Fate::Vanishes if !estimate.is_resolved() => return Ok(None),
        Fate::Vanishes => (
            Finding::new(
                Kind::SpecialPoint,
                format!(
                    "{evidence}, although the forward is smooth there and both agree right beside it. Give that value its own branch, or choose an `init` without it"
                ),
            ),
            None,
        ),
        _ => (
            Finding::new(Kind::SpecialValue, format!("with {}: {evidence}", special.name())),
            Some(conviction.fault(rig.weights)),
        ),
    };
    Ok(Some(Remarks { findings: vec![finding.about(&slot.name)], faults: fault.into_iter().collect() }))
}
