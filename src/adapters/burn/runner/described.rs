//! A burn closure with its arguments, and what a first run shows of its outputs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::tensor::kind::Basic;
use burn::tensor::{Device, Tensor};

use crate::adapters::burn::BurnOp;
use crate::adapters::burn::arguments::{Call, Sort};
use crate::adapters::burn::bridge::{burn_dtype, data_of, dtype_of, tensor_of};
use crate::adapters::burn::supply::{Entry, Flat, Returned, Supply};
use crate::engine::op::Variant;
use crate::engine::signature::{Signature, Slot};
use crate::engine::tensor::Tensor as Contents;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::host::dtype::Dtype;
use crate::host::params::Params;
use crate::host::values::Values;
use crate::spec::Spec;
use crate::spec::declaration::Role;

/// burn has one random generator for all threads, so a seeded run must have it to itself.
pub(in crate::adapters::burn) fn exclusive_randomness() -> MutexGuard<'static, ()> {
    static RANDOMNESS: Mutex<()> = Mutex::new(());
    RANDOMNESS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn joined<K: Basic>(
    parts: impl Iterator<Item = Result<Values>>,
    tensor: impl Fn(Values) -> Tensor<1, K>,
) -> Result<Tensor<1, K>> {
    let mut parts: Vec<_> = parts.map(|part| part.map(&tensor)).collect::<Result<_>>()?;
    Ok(if parts.len() == 1 { parts.remove(0) } else { Tensor::cat(parts, 0) })
}

/// An argument or a parameter.
pub(super) struct Held {
    pub(super) name: String,
    pub(super) entry: Entry,
    /// `None` for whole numbers and flags.
    pub(super) dtype: Option<Dtype>,
    /// A float constant's values, once the executor holds them.
    pub(super) values: Option<Contents>,
    pub(super) guarded: bool,
}

/// An op whose outputs are known from a first run.
pub(in crate::adapters::burn) struct Described<'a> {
    pub(super) op: &'a BurnOp,
    params: &'a Params,
    device: Device,
    seed: u64,
    pub(super) held: Vec<Held>,
    /// The place in `held` of each differentiated input.
    pub(super) inputs: Vec<usize>,
    pub signature: Signature,
}

impl<'a> Described<'a> {
    pub fn new(op: &'a BurnOp, spec: &Spec, params: &'a Params, device: &Device) -> Result<Self> {
        let (mut held, mut slots) = (Vec::new(), Vec::new());
        let mut hold = |name: &str,
                        shape: Vec<usize>,
                        sort: Sort,
                        dtype: Dtype,
                        parts: &mut dyn Iterator<Item = Result<Values>>,
                        is_input: bool,
                        guarded: bool| {
            if sort == Sort::Float && !device.supports_dtype(burn_dtype(dtype)) {
                return Err(Error::new(
                    ErrorKind::Adapter,
                    format!("`{name}` is {dtype}, which {device:?} does not have"),
                ));
            }
            let flat = catch_panic("creating a tensor", || {
                let whole = |part: Values| Tensor::from_data(data_of(dtype, part.bytes(), part.len()), device);
                Ok::<_, Error>(match sort {
                    Sort::Float => Flat::Float(joined(parts, |part| tensor_of(&part, device))?),
                    Sort::Int => Flat::Int(joined(parts, whole)?),
                    Sort::Bool => Flat::Bool(joined(parts, whole)?.not_equal_elem(0)),
                })
            })??;
            slots.extend(is_input.then(|| Slot::plain(name, &shape, dtype)));
            held.push(Held {
                name: name.into(),
                entry: Entry { flat, shape, is_input, tracked: false, arranged: true },
                dtype: (sort == Sort::Float).then_some(dtype),
                values: None,
                guarded,
            });
            Ok(())
        };
        for (tensor, &(sort, _)) in spec.read().zip(&op.op.arguments) {
            let dtype = if sort == Sort::Float { tensor.dtype.unwrap_or(Dtype::F32) } else { Dtype::I32 };
            let shape = Some(tensor.shape(params)?).filter(|shape| !shape.is_empty()).unwrap_or(vec![1]);
            hold(
                &tensor.name,
                shape,
                sort,
                dtype,
                &mut tensor.parts(dtype, params, spec.settings.seed)?,
                tensor.role == Role::Input,
                !tensor.in_place,
            )?;
        }
        for parameter in op.parameters.clone()?.iter() {
            hold(
                &parameter.slot.name,
                parameter.slot.shape.clone(),
                Sort::Float,
                parameter.slot.dtype,
                &mut [Ok(parameter.values.clone())].into_iter(),
                true,
                true,
            )?;
        }
        let zeroing_advice =
            "The op uses memory from `empty` that it has not filled; write every element, or start from `zeros`";
        let inputs = (0..held.len()).filter(|&at| held[at].entry.is_input).collect();
        let signature = Signature { inputs: slots, zeroing_advice, ..Signature::default() };
        let mut described =
            Self { op, params, device: device.clone(), seed: spec.settings.seed, held, inputs, signature };

        let _randomness = described.randomness();
        // On copies, in case the op overwrites one.
        let copy = |entry: Entry| match entry.flat {
            Flat::Float(flat) => Entry { flat: Flat::Float(flat.mul_scalar(1)), ..entry },
            _ => entry,
        };
        let entries = catch_panic("creating a tensor", || described.entries().into_iter().map(copy).collect())?;
        let outputs = described.call(op.probed(), &mut described.supply(entries, Variant::Plain))?;
        let slot = |(number, output): (usize, &dyn Returned)| {
            let name = if number == 0 { "y".into() } else { format!("y{number}") };
            Ok(Slot::plain(&name, &output.sizes(), dtype_of(output.element_type())?))
        };
        described.signature.outputs = outputs.iter().map(AsRef::as_ref).enumerate().map(slot).collect::<Result<_>>()?;
        if outputs.is_empty() || described.signature.outputs.iter().any(|slot| slot.len() == 0) {
            return Err(Error::case("the closure returns no output, or an empty one"));
        }
        Ok(described)
    }

    pub(super) fn entries(&self) -> Vec<Entry> {
        self.held.iter().map(|held| held.entry.clone()).collect()
    }

    pub(super) fn supply(&self, entries: Vec<Entry>, variant: Variant) -> Supply<'a> {
        Supply::new(entries, self.op.op.arguments.len(), self.params, variant)
    }

    pub(super) fn randomness(&self) -> Option<MutexGuard<'static, ()>> {
        self.op.may_draw.then(exclusive_randomness)
    }

    /// Reseeds first, so that dropout drops the same elements every time.
    pub(super) fn call(&self, call: &Call, supply: &mut Supply) -> Result<Vec<Box<dyn Returned>>> {
        supply.rewind();
        catch_panic("the forward", || {
            if self.op.may_draw {
                self.device.seed(self.seed);
            }
            call(supply)
        })
    }
}
