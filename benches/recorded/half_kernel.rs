//! A small CubeCL op whose buffers and arithmetic are f16.

use cubecl::prelude::*;
use gradprobe::adapters::cubecl::{Kernels, Launch, client};
use gradprobe::{Buffer, Check, Dtype, Error, Input};
use half::f16;

const LEN: usize = 64;

#[cube(launch)]
fn forward(x: &[f16], y: &mut [f16]) {
    y[ABSOLUTE_POS] = x[ABSOLUTE_POS] * f16::sin(x[ABSOLUTE_POS]);
}

#[cube(launch)]
fn backward(x: &[f16], dy: &[f16], dx: &mut [f16]) {
    let v = x[ABSOLUTE_POS];
    dx[ABSOLUTE_POS] = dy[ABSOLUTE_POS] * (v * f16::cos(v) + f16::sin(v));
}

fn whole(handle: cubecl::server::Handle) -> BufferArg {
    // SAFETY: every buffer of this op holds `LEN` elements.
    unsafe { BufferArg::from_raw_parts(handle, LEN) }
}

pub fn check() -> Result<Check<Kernels>, Error> {
    let grid = || (CubeCount::Static(1, 1, 1), CubeDim::new_1d(LEN as u32));
    let run_forward = move |launch: &Launch| {
        let (count, dim) = grid();
        forward::launch(launch.client(), count, dim, whole(launch.buffer("x")), whole(launch.buffer("y")));
    };
    let run_backward = move |launch: &Launch| {
        let ((count, dim), [x, dy, dx]) = (grid(), [launch.buffer("x"), launch.grad("y"), launch.grad("x")].map(whole));
        backward::launch(launch.client(), count, dim, x, dy, dx);
    };
    Ok(Check::cubecl("x_sin_x", &client()?, run_forward, run_backward)
        .input(Input::normal([LEN]).dtype(Dtype::F16))
        .output(Buffer::new("y", [LEN]).dtype(Dtype::F16)))
}
