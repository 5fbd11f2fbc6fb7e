//! A custom burn op, `y = x³`, with a CubeCL forward and a hand-written backward. It is written for
//! burn without its `fusion` feature, where a tensor's primitive is a `CubeTensor`.

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::tensor::Tensor;
use burn_cubecl::CubeBackend;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::{BufferArg, CubeCount, CubeDim};
use gradprobe::{Check, Error, Input};

mod kernel {
    use cubecl::prelude::*;

    #[cube(launch)]
    pub fn cubed(x: &[f32], y: &mut [f32]) {
        if ABSOLUTE_POS < y.len() {
            y[ABSOLUTE_POS] = x[ABSOLUTE_POS] * x[ABSOLUTE_POS] * x[ABSOLUTE_POS];
        }
    }
}

fn launch(x: CubeTensor) -> CubeTensor {
    // The kernel knows nothing of strides.
    let x = into_contiguous(x);
    let len = x.meta.shape().num_elements();
    let y = CubeTensor::new_contiguous(
        x.client.clone(),
        x.device.clone(),
        x.meta.shape().clone(),
        x.client.empty(4 * len),
        x.dtype,
    );
    // SAFETY: both buffers hold `len` elements.
    let [input, output] = [&x, &y].map(|tensor| unsafe { BufferArg::from_raw_parts(tensor.handle.clone(), len) });
    kernel::cubed::launch(
        &x.client,
        CubeCount::Static(len.div_ceil(64) as u32, 1, 1),
        CubeDim::new_1d(64),
        input,
        output,
    );
    y
}

#[derive(Debug)]
struct CubedBackward;

impl Backward<CubeBackend, 1> for CubedBackward {
    type State = CubeTensor;

    fn backward(self, ops: Ops<CubeTensor, 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let [x, dy] =
            [ops.state, grads.consume::<CubeBackend>(&ops.node)].map(Tensor::<2>::from_primitive::<CubeBackend>);
        let dx = dy * x.clone() * x * 3.0;
        if let [Some(parent)] = ops.parents {
            grads.register::<CubeBackend>(parent.id, dx.try_into_primitive::<CubeBackend>().expect("a wgpu tensor"));
        }
    }
}

fn cubed(x: Tensor<2>) -> Tensor<2> {
    let (x, node) = x.try_into_primitive::<Autodiff<CubeBackend>>().expect("a wgpu tensor with autodiff").into_parts();
    let y = launch(x.clone());
    Tensor::from_primitive::<Autodiff<CubeBackend>>(
        match CubedBackward.prepare::<NoCheckpointing>([node]).compute_bound().stateful() {
            OpsKind::Tracked(op) => op.finish(x, y),
            OpsKind::UnTracked(op) => op.finish(y),
        },
    )
}

fn main() -> Result<(), Error> {
    let report = Check::burn("cubed", cubed).input(Input::normal([33, 65])).run()?;
    println!("{report}");
    report.assert_ok();
    Ok(())
}
