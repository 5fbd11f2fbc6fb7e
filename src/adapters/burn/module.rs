//! A module's trainable parameters: reading them, and putting others in their place.

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::Tensor;

use super::bridge::{dtype_of, values_of};
use super::runner::exclusive_randomness;
use super::supply::{Returned, Supply};
use crate::engine::signature::Slot;
use crate::error::{Result, catch_panic};
use crate::host::values::Values;

pub(crate) struct Parameter {
    pub slot: Slot,
    pub values: Values,
}

/// A clone shares its running statistics with the original; the way through `valid` does not.
fn detached<M: Module>(module: &M) -> M {
    module.valid().train()
}

/// Numbers trainable parameters in the order of their first visit. Tied ones share a number.
#[derive(Default)]
struct Numbering(Vec<ParamId>);

impl Numbering {
    fn of<const D: usize>(&mut self, param: &Param<Tensor<D>>) -> Option<usize> {
        // Running statistics and frozen parameters are visited too.
        if !param.base().is_require_grad() {
            return None;
        }
        if !self.0.contains(&param.id) {
            self.0.push(param.id);
        }
        self.0.iter().position(|&id| id == param.id)
    }
}

#[derive(Default)]
struct Reader {
    numbering: Numbering,
    path: Vec<String>,
    parameters: Vec<Result<Parameter>>,
}

impl ModuleVisitor for Reader {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if self.numbering.of(param) == Some(self.parameters.len()) {
            let (tensor, path) = (param.base(), self.path.join("."));
            let read = |dtype| Parameter {
                slot: Slot::plain(&path, &tensor.dims(), dtype),
                values: values_of(tensor.flattened(), dtype),
            };
            self.parameters.push(dtype_of(tensor.dtype()).map(read).map_err(|error| error.within(&path)));
        }
    }
}

pub(crate) fn private_copy<M: Module>(module: &M) -> Result<(M, Vec<Parameter>)> {
    // Parameters are drawn when they are first read.
    let _randomness = exclusive_randomness();
    let (copy, reader) = catch_panic("reading the module", || {
        let (copy, mut reader) = (detached(module), Reader::default());
        copy.visit(&mut reader);
        (copy, reader)
    })?;
    Ok((copy, reader.parameters.into_iter().collect::<Result<_>>()?))
}

struct Replacer<'a, 's> {
    numbering: Numbering,
    supply: &'a mut Supply<'s>,
}

impl ModuleMapper for Replacer<'_, '_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        match self.numbering.of(&param) {
            Some(number) => param.map(|_| self.supply.parameter(number)),
            None => param,
        }
    }
}

/// A copy for one run, so that every run sees the same running statistics.
pub(super) fn with_supplied_parameters<M: Module>(module: &M, supply: &mut Supply) -> M {
    detached(module).map(&mut Replacer { numbering: Numbering::default(), supply })
}
