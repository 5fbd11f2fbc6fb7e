//! burn as a [`Backend`] of the classic interface.

use burn::tensor::{Device, Tensor, TensorData};

use super::backend::Backend;
use crate::adapters::burn::Burn;

impl<const D: usize> Backend for Burn<D> {
    type Tensor = Tensor<D>;

    fn name() -> &'static str {
        "burn"
    }

    fn from_slice(data: &[f64], shape: &[usize]) -> Tensor<D> {
        Tensor::from_data(TensorData::new(data.to_vec(), shape.to_vec()), &Device::default())
    }

    fn to_vec(tensor: &Tensor<D>) -> Vec<f64> {
        tensor.to_data().iter().collect()
    }

    fn forward_sum(f: &dyn Fn(Tensor<D>) -> Tensor<D>, x: &Tensor<D>) -> f64 {
        f(x.clone()).sum().into_scalar()
    }

    /// Zeros if the op does not depend on `x`.
    fn analytic_grad(f: &dyn Fn(Tensor<D>) -> Tensor<D>, x: &Tensor<D>) -> Vec<f64> {
        let leaf = x.clone().autodiff().require_grad();
        let total = f(leaf.clone()).sum();
        let gradient = total.is_tracked().then(|| leaf.grad(&total.backward())).flatten();
        gradient.map_or_else(|| vec![0.0; x.shape().num_elements()], |gradient| Self::to_vec(&gradient))
    }
}
