//! Custom burn ops whose backward is any closure.

use std::sync::Arc;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::{Autodiff, Backend};
use burn::tensor::Tensor;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{Cube, CubeBackend};
use burn_fusion::{Fusion, FusionBackend};

/// From the cotangent, and which inputs are tracked, to the gradients.
type Pullback<const N: usize> = Arc<dyn Fn(Tensor<2>, [bool; N]) -> [Tensor<2>; N] + Send + Sync>;

struct Custom<const N: usize>(Pullback<N>);

impl<const N: usize> std::fmt::Debug for Custom<N> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Custom")
    }
}

impl<const N: usize> Backward<Cube, N> for Custom<N> {
    type State = ();

    fn backward(self, ops: Ops<(), N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let cotangent = Tensor::from_primitive::<Cube>(grads.consume::<Cube>(&ops.node));
        let gradients = (self.0)(cotangent, ops.parents.each_ref().map(Option::is_some));
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            if let Some(parent) = parent {
                grads.register::<Cube>(parent.id, gradient.try_into_primitive::<Cube>().unwrap());
            }
        }
    }
}

pub fn custom<const N: usize>(
    inputs: [Tensor<2>; N],
    forward: impl Fn([Tensor<2>; N]) -> Tensor<2>,
    backward: impl Fn([Tensor<2>; N], Tensor<2>, [bool; N]) -> [Tensor<2>; N] + Send + Sync + 'static,
) -> Tensor<2> {
    let values = inputs.clone().map(Tensor::without_autodiff);
    let output = forward(values.clone()).try_into_primitive::<Cube>().unwrap();
    let tracked = inputs.map(|input| input.try_into_primitive::<Autodiff<Cube>>().unwrap());
    let op = Custom(Arc::new(move |cotangent, tracked| backward(values.clone(), cotangent, tracked)));
    Tensor::from_primitive::<Autodiff<Cube>>(
        match op.prepare::<NoCheckpointing>(tracked.each_ref().map(|input| input.node())).compute_bound().stateful() {
            OpsKind::Tracked(op) => op.finish((), output),
            OpsKind::UnTracked(op) => op.finish(output),
        },
    )
}

/// `backward` gets the input and the cotangent.
pub fn unary(
    x: Tensor<2>,
    forward: impl Fn(Tensor<2>) -> Tensor<2>,
    backward: impl Fn(Tensor<2>, Tensor<2>) -> Tensor<2> + Send + Sync + 'static,
) -> Tensor<2> {
    custom([x], |[x]| forward(x), move |[x], cotangent, _| [backward(x, cotangent)])
}

/// A backend's tensor as its kernels get it, whether or not the backend fuses.
trait Resolve: Backend {
    fn resolve(tensor: Self::FloatTensorPrimitive) -> CubeTensor;
}

impl Resolve for CubeBackend {
    fn resolve(tensor: CubeTensor) -> CubeTensor {
        tensor
    }
}

impl<B: FusionBackend<FloatTensorPrimitive = CubeTensor>> Resolve for Fusion<B> {
    fn resolve(tensor: Self::FloatTensorPrimitive) -> CubeTensor {
        tensor.client.clone().resolve_tensor_float::<B>(tensor)
    }
}

pub fn strides(tensor: Tensor<2>) -> Vec<usize> {
    Cube::resolve(tensor.try_into_primitive::<Cube>().unwrap()).meta.strides().to_vec()
}
