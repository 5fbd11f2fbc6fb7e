//! Lets the `gradcheck` crate run on any of our classic backends.

use std::marker::PhantomData;

pub struct Peer<B>(PhantomData<B>);

impl<B: gradprobe::Backend> gradcheck::Backend for Peer<B> {
    type Tensor = B::Tensor;

    fn name() -> &'static str {
        B::name()
    }

    fn from_slice(data: &[f64], shape: &[usize]) -> B::Tensor {
        B::from_slice(data, shape)
    }

    fn to_vec(tensor: &B::Tensor) -> Vec<f64> {
        B::to_vec(tensor)
    }

    fn forward_sum(f: &dyn Fn(B::Tensor) -> B::Tensor, x: &B::Tensor) -> f64 {
        B::forward_sum(f, x)
    }

    fn analytic_grad(f: &dyn Fn(B::Tensor) -> B::Tensor, x: &B::Tensor) -> Vec<f64> {
        B::analytic_grad(f, x)
    }
}

/// Irregular values between -2 and 2.
pub fn data(len: usize) -> Vec<f64> {
    (0..len).map(|index| 2.0 * (1.7 * index as f64 + 0.3).sin()).collect()
}
