//! Presents the same values to backward in other layouts and graphs. The gradient must not change.

use super::backward_audit::BackwardAudit;
use super::disagreement::{Charge, Disagreement, rounding_share};
use super::oracle::Rig;
use super::subject::{Slot, Subject, Variant};
use crate::error::{ErrorKind, Result};
use crate::host::dtype::Dtype;
use crate::host::report::Finding;
use crate::host::stats::rms;
use crate::host::values::Values;

fn circumstance(variant: Variant, inputs: &[Slot]) -> String {
    match variant {
        Variant::Plain => "as given".into(),
        Variant::Transposed => "with transposed inputs".into(),
        Variant::Sliced => "with inputs that are slices of larger tensors".into(),
        Variant::Broadcast => "with broadcast inputs".into(),
        Variant::StridedCotangent => "with a strided cotangent".into(),
        Variant::UsedTwice => "when the inputs are used twice".into(),
        Variant::Alone(input) => format!("when only {} is tracked", inputs[input].name),
    }
}

fn kind_and_advice(variant: Variant) -> (&'static str, &'static str) {
    match variant {
        Variant::UsedTwice => {
            ("graph", "Backward must add to a gradient, and must not change a tensor that another node holds")
        }
        Variant::Alone(_) => ("graph", "Backward must keep its place among the inputs when some need no gradient"),
        _ => ("layout", "Index by the tensor's strides, or make it contiguous first"),
    }
}

/// The size of one slice along the first axis that has several.
fn slice_len(shape: &[usize]) -> usize {
    shape.iter().skip_while(|&&size| size == 1).skip(1).product()
}

/// Runs every variant that the subject has. Leaves the rig at another point.
pub(crate) fn run_variants<S: Subject>(
    rig: &mut Rig<S>,
    point: &[Values],
    audit: &BackwardAudit,
    precisions: &[Dtype],
    findings: &mut Vec<Finding>,
) -> Result<Vec<Charge>> {
    let (reachable, unreachable) = rig.subject.variants();
    let inputs = rig.signature.inputs.clone();
    if !unreachable.is_empty() {
        let list: Vec<_> = unreachable.iter().map(|&variant| circumstance(variant, &inputs)).collect();
        findings.push(Finding::note(
            "layout_unreachable",
            format!("not checked {}: the backend makes those dense first", list.join(", or ")),
        ));
    }
    let lead = [(0, 1.0)];
    let mut charges = Vec::new();
    for variant in reachable {
        let mut summed = None;
        if variant == Variant::Broadcast {
            let repeated = |(x, slot): (&Values, &Slot)| {
                Values::from_fn(x.dtype(), x.len(), |index| x.get(index % slice_len(&slot.shape)))
            };
            rig.move_to(&point.iter().zip(&inputs).map(repeated).collect::<Vec<_>>())?;
            if rig.output_size()?.is_none() {
                continue;
            }
            summed = Some(rig.gradients(&lead, audit.fill, Variant::Plain)?);
        }
        let (kind, advice) = kind_and_advice(variant);
        let circumstance = circumstance(variant, &inputs);
        let gradients = match rig.gradients(&lead, audit.fill, variant) {
            // An op may refuse a layout loudly. That is its right, and no wrong gradient.
            Err(error) if error.kind() == ErrorKind::Panic && kind == "layout" => {
                findings.push(Finding::note("layout_unreachable", format!("not checked {circumstance}: {error}")));
                continue;
            }
            other => other.map_err(|error| error.within(&circumstance))?,
        };
        for (input, (slot, got)) in inputs.iter().zip(gradients).enumerate() {
            let Some(claim) =
                audit.claims[input].as_ref().filter(|_| !matches!(variant, Variant::Alone(other) if other != input))
            else {
                continue;
            };
            let Some(got) = got else {
                findings.push(
                    Finding::fault(
                        kind,
                        format!("{circumstance}, {} is missing or has the wrong shape. {advice}", slot.grad_name),
                    )
                    .about(&slot.name),
                );
                continue;
            };
            let disagreement = match summed.as_ref().map(|dense| &dense[input]) {
                None => Disagreement::between(&claim.gradients[0], &got, precisions[input]),
                Some(None) => continue,
                Some(Some(dense)) => {
                    let len = slice_len(&slot.shape);
                    // Slices tie with each other, so only their sum is the same under every layout.
                    let slices = |index| (index..dense.len()).step_by(len).map(|at| dense.get(at));
                    let got = Values::from_fn(Dtype::F64, len, |index| {
                        (index..got.len()).step_by(len).map(|at| got.get(at)).sum()
                    });
                    let typical = rms(dense.iter().chain(claim.gradients[0].iter()));
                    let size = |index| slices(index).map(f64::abs).sum::<f64>() + typical;
                    Disagreement::of(&got, rounding_share(precisions[input]), |index| slices(index).sum(), size)
                }
            };
            charges.push(Charge { input, kind, disagreement, scale: 1.0, circumstance: circumstance.clone(), advice });
        }
    }
    Ok(charges)
}
