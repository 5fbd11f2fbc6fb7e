//! Hands a closure its tensors, in the rank that it asks for and the layout under test.

use std::any::Any;

use burn::tensor::kind::{Autodiff, Basic};
use burn::tensor::{Bool, DType, GradientCheckpointingStrategy, Gradients, Int, Tensor};

use crate::engine::op::Variant;
use crate::host::params::Params;

/// Elements of padding after each row of a sliced input. Backends keep a slice as a view only if its
/// offsets are aligned, which this is for every element type.
pub(super) const SLICE_PADDING: usize = 128;

/// A contiguous tensor without autodiff, with its rank erased.
#[derive(Clone)]
pub enum Flat {
    Float(Tensor<1>),
    Int(Tensor<1, Int>),
    Bool(Tensor<1, Bool>),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub flat: Flat,
    pub shape: Vec<usize>,
    pub is_input: bool,
    pub tracked: bool,
    /// Whether a variant lays it out.
    pub arranged: bool,
}

/// The arguments and then the parameters of one run.
pub struct Supply<'a> {
    entries: Vec<Entry>,
    params: &'a Params,
    variant: Variant,
    first_parameter: usize,
    next_argument: usize,
    /// Each tracked tensor once it is made, so that a second call gets the same leaf.
    leaves: Vec<Option<Box<dyn Returned>>>,
}

/// The last two axes that have several elements.
pub(super) fn swappable(shape: &[usize]) -> Option<(usize, usize)> {
    let mut axes = (0..shape.len()).rev().filter(|&axis| shape[axis] > 1);
    axes.next().zip(axes.next())
}

fn dims<const D: usize>(shape: &[usize]) -> [usize; D] {
    shape.try_into().expect("ranks were validated")
}

pub(super) fn transposed<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Tensor<D, K> {
    let Some((a, b)) = swappable(&tensor.dims()) else { return tensor };
    let swapped = tensor.swap_dims(a, b);
    let dims = swapped.dims();
    // Flattening lays the elements out in their new order.
    swapped.reshape([dims.iter().product::<usize>()]).reshape(dims).swap_dims(a, b)
}

pub(super) fn sliced<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Tensor<D, K> {
    let mut dims = tensor.dims();
    let width = std::mem::replace(&mut dims[D - 1], SLICE_PADDING);
    let padding = Tensor::ones(dims, (&tensor.device(), tensor.dtype()));
    Tensor::cat(vec![tensor, padding], D - 1).narrow(D - 1, 0, width)
}

/// Other values follow the slice in memory, so that a read past its end shows.
fn broadcast<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Tensor<D, K> {
    let dims = tensor.dims();
    let Some(axis) = dims.iter().position(|&size| size > 1) else { return tensor };
    let others = Tensor::ones(dims, (&tensor.device(), tensor.dtype()));
    Tensor::cat(vec![tensor.narrow(axis, 0, 1), others], axis).narrow(axis, 0, 1).expand(dims)
}

fn with_autodiff<const D: usize, K: Autodiff>(tensor: Tensor<D, K>, variant: Variant) -> Tensor<D, K> {
    match variant {
        Variant::Checkpointed => {
            tensor.autodiff().with_gradient_checkpointing_strategy(GradientCheckpointingStrategy::Balanced)
        }
        _ => tensor.autodiff(),
    }
}

/// A cotangent as a factor of the objective. Under checkpointing it is tracked: its gradient is the output, which
/// burn then has to recompute.
pub(super) fn factor(cotangent: Tensor<1>, variant: Variant) -> Tensor<1> {
    with_autodiff(cotangent, variant).set_require_grad(variant == Variant::Checkpointed)
}

impl<'a> Supply<'a> {
    pub(super) fn new(entries: Vec<Entry>, first_parameter: usize, params: &'a Params, variant: Variant) -> Self {
        Self {
            leaves: entries.iter().map(|_| None).collect(),
            entries,
            params,
            variant,
            first_parameter,
            next_argument: 0,
        }
    }

    pub(super) fn rewind(&mut self) {
        self.next_argument = 0;
    }

    pub(super) fn params(&self) -> &Params {
        self.params
    }

    pub(super) fn next_argument(&mut self) -> usize {
        self.next_argument += 1;
        self.next_argument - 1
    }

    pub(super) fn parameter<const D: usize>(&mut self, number: usize) -> Tensor<D> {
        self.float(self.first_parameter + number)
    }

    pub(super) fn flat(&self, at: usize) -> Flat {
        self.entries[at].flat.clone()
    }

    pub(super) fn leaf(&self, at: usize) -> Option<&dyn Returned> {
        self.leaves[at].as_deref()
    }

    /// Always with autodiff: dropout and batch norm take their mode from that, not from tracking.
    pub(super) fn arranged<const D: usize, K: Autodiff>(&self, at: usize, flat: Tensor<1, K>) -> Tensor<D, K> {
        let entry = &self.entries[at];
        let tensor = flat.reshape(dims::<D>(&entry.shape));
        let tensor = match self.variant {
            _ if !entry.arranged => tensor,
            Variant::Transposed => transposed(tensor),
            Variant::Sliced => sliced(tensor),
            // A module's parameter has memory of its own for each element.
            Variant::Broadcast if entry.is_input && at < self.first_parameter => broadcast(tensor),
            _ => tensor,
        };
        with_autodiff(tensor, self.variant)
    }

    pub(super) fn float<const D: usize>(&mut self, at: usize) -> Tensor<D> {
        if let Some(leaf) = self.leaf(at).and_then(|leaf| (leaf as &dyn Any).downcast_ref::<Tensor<D>>()) {
            return leaf.clone();
        }
        let Flat::Float(flat) = self.flat(at) else {
            panic!("the closures of one check disagree on an argument's kind")
        };
        let tensor = self.arranged(at, flat);
        if !self.entries[at].tracked {
            return tensor;
        }
        let leaf = tensor.require_grad();
        self.leaves[at] = Some(Box::new(leaf.clone()));
        leaf
    }
}

/// A float tensor of any rank.
pub trait Returned: Any {
    fn sizes(&self) -> Vec<usize>;
    fn element_type(&self) -> DType;
    fn flattened(&self) -> Tensor<1>;
    /// The terms of `⟨cotangent, self + twin⟩`, unless nothing tracked reaches it.
    fn objective(&self, twin: Option<&dyn Returned>, cotangent: Tensor<1>, strided: bool) -> Option<Tensor<1>>;
    fn gradient(&self, gradients: &Gradients) -> Option<Box<dyn Returned>>;
}

impl<const D: usize> Returned for Tensor<D> {
    fn sizes(&self) -> Vec<usize> {
        self.shape().to_vec()
    }

    fn element_type(&self) -> DType {
        self.dtype()
    }

    fn flattened(&self) -> Tensor<1> {
        self.clone().without_autodiff().reshape([self.shape().num_elements()])
    }

    fn objective(&self, twin: Option<&dyn Returned>, cotangent: Tensor<1>, strided: bool) -> Option<Tensor<1>> {
        let mut output = self.is_tracked().then(|| self.clone())?;
        if let Some(twin) = twin.and_then(|twin| (twin as &dyn Any).downcast_ref::<Self>()) {
            // The sum hands both uses one and the same cotangent tensor.
            output = output + twin.clone();
        }
        let cotangent = cotangent.reshape(self.dims());
        let products = match swappable(&self.dims()).filter(|_| strided) {
            Some((a, b)) => output.swap_dims(a, b) * transposed(cotangent).swap_dims(a, b),
            None => output * cotangent,
        };
        Some(products.reshape([self.shape().num_elements()]))
    }

    fn gradient(&self, gradients: &Gradients) -> Option<Box<dyn Returned>> {
        self.grad(gradients).map(|gradient| Box::new(gradient) as Box<dyn Returned>)
    }
}
