//! The point at which an op is checked, and how.

use super::executor::Executor;
use super::known::Known;
use super::op::Point;
use super::signature::{Signature, Slot};
use crate::error::{Error, Result};
use crate::host::domain::Domain;
use crate::host::dtype::Dtype;
use crate::host::params::Params;
use crate::host::shape::element_count;
use crate::host::values::Values;
use crate::host::weights::{Weight, Weights};
use crate::spec::Spec;
use crate::spec::declaration::{Declaration, Role};
use crate::spec::settings::Settings;

#[derive(Clone)]
pub(crate) struct Job<'a> {
    pub settings: &'a Settings,
    pub weights: Weights,
    /// The inputs and then the signature's constants, as they were drawn.
    pub drawn: Vec<Known>,
    /// The inputs alone.
    pub point: Point,
    /// Whether probes are made and reduced on the host, although the op's buffers lie on a device.
    pub is_via_host: bool,
    /// Those of the inputs, and then of the constants.
    pub domains: Vec<Domain>,
    /// The inputs whose backward must add to their gradient.
    pub accumulating: Vec<usize>,
}

impl<'a> Job<'a> {
    /// Generates the declared inputs, which lead the signature, and the weights.
    pub fn new(executor: &dyn Executor, spec: &'a Spec, params: &Params, signature: &Signature) -> Result<Self> {
        let (settings, mut all, mut domains) = (&spec.settings, Vec::new(), Vec::new());
        for (input, slot) in spec.with_role(Role::Input).zip(&signature.inputs) {
            all.push(drawn(executor, input, slot.dtype, params, settings.seed)?);
            domains.push(input.init.clone().unwrap_or_default().domain(slot.dtype, params)?);
        }
        let accumulating =
            spec.with_role(Role::Input).enumerate().filter(|(_, input)| input.accumulates).map(|(at, _)| at).collect();
        let point = all.iter().map(|x| x.tensor.clone()).collect();
        for slot in &signature.constants {
            let declared = spec
                .with_role(Role::Constant)
                .find(|constant| constant.name == slot.name)
                .expect("a constant is declared");
            all.push(drawn(executor, declared, slot.dtype, params, settings.seed)?);
            domains.push(declared.init.clone().unwrap_or_default().domain(slot.dtype, params)?);
        }
        let given = spec.given_weights.iter().map(|(name, values)| given_weight(name, values, signature));
        let weights = match terminal_outputs(spec, signature)? {
            terminal if terminal.is_empty() => {
                Weights::new(settings.seed, settings.weights, given.collect::<Result<_>>()?)
            }
            terminal => Weights::with_terminal(settings.seed, settings.weights, signature.outputs.len(), terminal),
        };
        Ok(Self { settings, weights, point, drawn: all, is_via_host: false, domains, accumulating })
    }
}

impl Job<'_> {
    /// The same point and weights under other settings.
    pub fn under<'b>(&'b self, settings: &'b Settings) -> Job<'b> {
        Job { settings, ..self.clone() }
    }
}

/// The values that a declared tensor starts with.
pub(crate) fn drawn(
    executor: &dyn Executor,
    declaration: &Declaration,
    dtype: Dtype,
    params: &Params,
    seed: u64,
) -> Result<Known> {
    Known::assembled(
        executor,
        dtype,
        element_count(&declaration.shape(params)?),
        declaration.parts(dtype, params, seed)?,
    )
}

fn terminal_outputs(spec: &Spec, signature: &Signature) -> Result<Vec<usize>> {
    let terminal = || spec.with_role(Role::Output).filter(|output| output.is_terminal);
    if let Some(output) = terminal().next().filter(|_| !spec.given_weights.is_empty()) {
        return Err(Error::case(format!(
            "the cotangent of `{}` is 1, so the check takes no weight of your own",
            output.name
        )));
    }
    Ok(terminal().filter_map(|output| signature.outputs.iter().position(|slot| slot.name == output.name)).collect())
}

fn given_weight(name: &str, values: &[f64], signature: &Signature) -> Result<Weight> {
    let len: usize = signature.outputs.iter().map(|slot| slot.len()).sum();
    if values.len() != len {
        return Err(Error::case(format!(
            "the weight `{name}` has {} values, but the outputs have {len}",
            values.len()
        )));
    }
    let mut rest = values.iter();
    // The device keeps weights as f32, and backward gets them in the cotangent's type.
    let of_output = |slot: &Slot| {
        Values::from_fn(slot.grad_dtype, slot.len(), |_| rest.next().map_or(0.0, |&weight| (weight as f32).into()))
    };
    let outputs: Vec<Values> = signature.outputs.iter().map(of_output).collect();
    let entries = || outputs.iter().flat_map(Values::iter);
    if !entries().all(f64::is_finite) || entries().all(|weight| weight == 0.0) {
        return Err(Error::case(format!(
            "the weight `{name}` must be finite in the cotangent's type, and not all zero"
        )));
    }
    Ok(Weight::Given { name: name.into(), outputs })
}
