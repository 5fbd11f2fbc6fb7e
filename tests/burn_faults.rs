//! Confirms each fault in the suite's known list with plain burn and a closed form, without gradprobe.
//! A test fails once its fault is fixed. `--nocapture` prints the values.

use DType::{F16, F32};
use burn::nn::{RmsNormConfig, loss};
use burn::tensor::ops::{ConvOptions, ConvTransposeOptions, DeformConvOptions, InterpolateMode, InterpolateOptions};
use burn::tensor::{DType, Device, IndexingUpdateOp, Int, Tensor, TensorData, activation as act, module};
use burn::{linalg, signal};

fn device() -> Device {
    Device::default().autodiff()
}

fn tensor<const D: usize>(shape: [usize; D], values: &[f32], dtype: DType) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values.to_vec(), shape), (&device(), dtype))
}

fn ones<const D: usize>(shape: [usize; D], dtype: DType) -> Tensor<D> {
    Tensor::ones(shape, (&device(), dtype))
}

fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().iter().collect()
}

/// The gradient of the sum of the op's output.
fn gradient<const D: usize, const E: usize>(x: Tensor<D>, op: impl FnOnce(Tensor<D>) -> Tensor<E>) -> Tensor<D> {
    let x = x.require_grad();
    x.grad(&op(x.clone()).sum().backward()).unwrap()
}

fn slope(x: f32, dtype: DType, op: impl FnOnce(Tensor<1>) -> Tensor<1>) -> Tensor<1> {
    gradient(tensor([1], &[x], dtype), op)
}

#[track_caller]
fn assert_wrong<const D: usize>(got: Tensor<D>, right: &[f64]) {
    let tolerance = if got.dtype() == F16 { 0.05 } else { 0.005 };
    let got = values(got);
    println!("right {right:?}, got {got:?}");
    assert_eq!(got.len(), right.len());
    let close = |(got, right): (&f64, &f64)| (got - right).abs() <= tolerance * right.abs();
    assert!(!got.iter().zip(right).all(close), "burn is right now: remove the fault from src/suite/known.rs");
}

#[test]
fn elu_celu_and_selu_give_nan_where_exp_overflows() {
    assert_wrong(slope(100.0, F32, |x| act::elu(x, 1.0)), &[1.0]);
    assert_wrong(slope(100.0, F32, |x| act::celu(x, 1.0)), &[1.0]);
    assert_wrong(slope(100.0, F32, act::selu), &[1.0507]);
}

#[test]
fn lu_follows_another_pivot_where_all_are_zero() {
    // Moved either way, x[2, 1] becomes the second pivot.
    let pivot = |x| linalg::lu::<3, 2>(x).2.slice([0..1, 1..2, 1..2]);
    assert_wrong(gradient(ones([1, 3, 3], F32), pivot).slice([0..1, 2..3, 1..2]), &[1.0]);
}

#[test]
fn gelu_differentiates_another_formula() {
    // Φ(x) + x·φ(x)
    assert_wrong(slope(-3.5, F32, act::gelu), &[-0.002_821_76]);
}

#[test]
fn both_gelus_give_nan_where_the_cube_overflows() {
    assert_wrong(slope(400.0, F16, act::gelu), &[1.0]);
    assert_wrong(slope(400.0, F16, act::gelu_approximate), &[1.0]);
    assert_wrong(slope(1e20, F32, act::gelu), &[1.0]);
    assert_wrong(slope(1e20, F32, act::gelu_approximate), &[1.0]);
}

#[test]
fn div_squares_its_divisor() {
    for (size, dtype) in [(300.0, F16), (1e20, F32), (1e-24, F32)] {
        assert_wrong(slope(size, dtype, |b| tensor([1], &[size], dtype) / b), &[-1.0 / f64::from(size)]);
    }
}

#[test]
fn atan2_squares_its_operands() {
    for (size, dtype) in [(300.0, F16), (1e20, F32), (1e-24, F32)] {
        assert_wrong(slope(size, dtype, |y| y.atan2(tensor([1], &[size], dtype))), &[0.5 / f64::from(size)]);
    }
}

#[test]
fn powf_gives_nan_for_the_exponent_of_zero() {
    assert_wrong(slope(2.0, F32, |exponent| tensor([1], &[0.0], F32).powf(exponent)), &[0.0]);
}

#[test]
fn mask_fill_does_not_sum_over_a_broadcast() {
    let mask = ones([4, 3], F32).lower_elem(0.0);
    assert_eq!(gradient(ones([1, 3], F32), |x| x.mask_fill(mask, 0.0)).dims(), [4, 3]);
}

#[test]
fn cross_does_not_sum_over_a_broadcast() {
    assert_eq!(gradient(ones([1, 3], F32), |x| x.cross(ones([4, 3], F32), 1)).dims(), [4, 3]);
}

#[test]
fn scatter_nd_loses_updates_and_so_does_the_backward_of_gather_nd() {
    let indices = Tensor::<2, Int>::zeros([4096, 1], &device());
    assert_wrong(
        ones([1], F32).scatter_nd::<2, 1>(indices.clone(), ones([4096], F32), IndexingUpdateOp::Add),
        &[4097.0],
    );
    assert_wrong(gradient(ones([1], F32), |x| x.gather_nd::<2, 1>(indices)), &[4096.0]);
}

#[test]
fn repeated_indices_are_summed_in_f16() {
    let (indices, x) = (Tensor::<1, Int>::zeros([4096], &device()), || ones([1, 1], F16));
    assert_wrong(gradient(x(), |x| x.gather(0, indices.clone().reshape([4096, 1]))), &[4096.0]);
    assert_wrong(gradient(x(), |x| x.select(0, indices.clone())), &[4096.0]);
    assert_wrong(gradient(x(), |x| x.take::<1, 2>(0, indices.clone())), &[4096.0]);
    assert_wrong(gradient(x(), |x| module::embedding(x, indices.reshape([1, 4096]))), &[4096.0]);
}

#[test]
fn topk_picks_wrong_elements_of_a_transposed_input() {
    // Each row ascends, so its last two elements are the largest.
    let x = tensor([3, 5, 4], &(0..60u8).map(f32::from).collect::<Vec<_>>(), F32).swap_dims(1, 2);
    let right: Vec<f64> = (0..60).map(|at| f64::from(at % 5 >= 3)).collect();
    assert_wrong(gradient(x, |x| x.topk(2, 2)), &right);
}

#[test]
fn conv3d_drops_gradients_where_the_stride_exceeds_the_kernel() {
    let options = ConvOptions::new([1, 1, 3], [0; 3], [1; 3], 1);
    let conv = |x| module::conv3d(x, ones([1, 1, 1, 1, 2], F32), None, options);
    assert_wrong(gradient(ones([1, 1, 1, 1, 5], F32), conv), &[1.0, 1.0, 0.0, 1.0, 1.0]);
}

#[test]
fn conv_transpose3d_has_a_wrong_forward_where_the_stride_exceeds_the_kernel() {
    let options = ConvTransposeOptions::new([1, 1, 3], [0; 3], [0; 3], [1; 3], 1);
    let y = module::conv_transpose3d(ones([1, 1, 1, 1, 2], F32), ones([1, 1, 1, 1, 2], F32), None, options);
    assert_wrong(y, &[1.0, 1.0, 0.0, 1.0, 1.0]);
}

#[test]
fn conv2d_reads_past_a_broadcast_bias() {
    let bias = tensor([3], &[7.25, 2.0, 3.0], F32).narrow(0, 0, 1).expand([3]);
    let (x, weight) = (ones([2, 2, 5, 5], F32) * 0.0, ones([3, 2, 3, 3], F32));
    assert_wrong(module::conv2d(x, weight, Some(bias), ConvOptions::new([1; 2], [0; 2], [1; 2], 1)), &[7.25; 54]);
}

#[test]
fn deform_conv2d_gives_every_tap_the_first_weight() {
    let ramp = || tensor([1, 1, 2, 2], &[1.0, 2.0, 3.0, 4.0], F32);
    let conv = |offset, mask| {
        let options = DeformConvOptions::new([1; 2], [0; 2], [1; 2], 1, 1);
        module::deform_conv2d(ramp(), offset, ramp(), Some(mask), None, options)
    };
    let (offset, mask) = (|by: f32| ones([1, 8, 1, 1], F32) * by, || ones([1, 4, 1, 1], F32));
    assert_wrong(gradient(mask(), |mask| conv(offset(0.0), mask)), &[1.0, 4.0, 9.0, 16.0]);
    // The last tap, of weight 4, samples the middle, where the slopes are 2 down and 1 across.
    assert_wrong(gradient(offset(-0.5), |offset| conv(offset, mask())).narrow(1, 6, 2), &[8.0, 4.0]);
}

#[test]
fn deform_conv2d_sums_a_transposed_cotangent_wrongly() {
    let cotangent: Vec<f32> = (0..24u8).map(f32::from).collect();
    let conv = |bias| {
        let options = DeformConvOptions::new([1; 2], [0; 2], [1; 2], 2, 2);
        let (x, offset) = (ones([1, 2, 2, 3], F32), ones([1, 4, 2, 3], F32) * 0.0);
        let y = module::deform_conv2d(x, offset, ones([4, 1, 1, 1], F32), None, Some(bias), options);
        y.swap_dims(2, 3) * tensor([1, 4, 3, 2], &cotangent, F32)
    };
    assert_wrong(gradient(ones([4], F32), conv), &[15.0, 51.0, 87.0, 123.0]);
}

#[test]
fn nearest_interpolate_computes_indices_in_f16() {
    for mode in [InterpolateMode::Nearest, InterpolateMode::NearestExact] {
        let resize = |x| module::interpolate(x, InterpolateOptions::new(mode.clone()).with_output_size([1, 77]));
        // Resizing the positions shows how often the forward copies each element.
        let positions: Vec<f32> = (0..45u8).map(f32::from).collect();
        let sources = values(resize(tensor([1, 1, 1, 45], &positions, F16)));
        let copies: Vec<f64> =
            (0..45).map(|at| sources.iter().filter(|&&from| from == f64::from(at)).count() as f64).collect();
        assert_wrong(gradient(ones([1, 1, 1, 45], F16), resize), &copies);
    }
}

#[test]
fn layer_norm_overflows_in_f16_where_the_variance_is_small() {
    let x = tensor([1, 2], &[-0.002, 0.002], F16);
    let got = gradient(x, |x| module::layer_norm(x, ones([2], F16), None, 1e-5).narrow(1, 1, 1) * 8.0);
    let right = 8.0 * 0.5e-5 / (0.002_f64.powi(2) + 1e-5).powf(1.5);
    assert_wrong(got, &[-right, right]);
}

#[test]
fn attention_gives_nan_for_the_bias_of_a_masked_row() {
    for dtype in [F32, F16] {
        let (two, mask) = (|| ones([1, 1, 2, 1], dtype), ones([1, 1, 1, 2], F32).greater_elem(0.0));
        let attend =
            |bias| module::attention(ones([1; 4], dtype), two(), two(), Some(mask), Some(bias), Default::default());
        assert_wrong(gradient(ones([1, 1, 1, 2], dtype), |bias| attend(bias) * 20.0), &[0.0, 0.0]);
    }
}

#[test]
fn four_axes_are_reduced_wrongly_over_the_first_when_the_last_two_are_transposed() {
    let ramps = || tensor([2; 4], &[1.0, 2.0, 3.0, 4.0].repeat(4), F32);
    let (thin, twice_transposed) = (|| ones([1, 2, 2, 2], F32), [2.0, 6.0, 4.0, 8.0].repeat(2));
    assert_wrong(ramps().swap_dims(2, 3).sum_dim(0), &twice_transposed);
    let ops: [fn(Tensor<4>) -> Tensor<4>; 3] =
        [|x| x + ones([2; 4], F32), |x| x.expand([2; 4]), |x| x.repeat_dim(0, 2)];
    for op in ops {
        assert_wrong(gradient(thin(), |x| op(x).swap_dims(2, 3) * ramps()), &twice_transposed);
    }
    let summed = |x: Tensor<4>| x.sum_dim(0).swap_dims(2, 3) * ramps().narrow(0, 0, 1);
    assert_wrong(gradient(ones([2; 4], F32), summed), &[1.0, 3.0, 2.0, 4.0].repeat(4));
    // Both entries along the first axis are equal.
    assert_wrong(ramps().swap_dims(2, 3).max_dim(0), &[1.0, 3.0, 2.0, 4.0].repeat(2));
    assert_wrong(act::softmax(ramps().swap_dims(2, 3), 0), &[0.5; 16]);
}

#[test]
fn elementwise_kernels_misread_an_unfolded_view() {
    let x = tensor([2, 3], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], F32);
    assert_wrong(gradient(x, |x| x.unfold::<3, _>(1, 2, 2).square()), &[0.0, 2.0, 0.0, 6.0, 8.0, 0.0]);
}

#[test]
fn stft_misreads_its_frames_after_the_first_row() {
    let options = || signal::StftOptions { hop_length: 2, ..signal::StftOptions::new(4) };
    let twice: Vec<f32> = (0..26u8).map(|at| f32::from(at % 13)).collect();
    let spectra = signal::stft(tensor([2, 13], &twice, F32), Some(ones([4], F32)), options());
    // Equal rows have equal spectra.
    assert_wrong(spectra.clone().narrow(0, 1, 1), &values(spectra.narrow(0, 0, 1)));
}

#[test]
fn softmax_and_rms_norm_square_their_divisors_in_f16() {
    // A softmax sums to one whatever its input.
    assert_wrong(gradient(ones([300], F16), |x| act::softmax(x, 0)).narrow(0, 0, 1), &[0.0]);
    let mut norm = RmsNormConfig::new(2).init(&device());
    norm.gamma = burn::module::Param::from_tensor(ones([2], F16));
    // 1/r − x·mean(x)/r³
    let rms = 125_000.0_f64.sqrt();
    let right = [300.0, 400.0].map(|x| 1.0 / rms - x * 350.0 / rms.powi(3));
    assert_wrong(gradient(tensor([1, 2], &[300.0, 400.0], F16), |x| norm.forward(x)), &right);
}

#[test]
fn irfft_differentiates_a_transform_of_another_length() {
    let first = |re: Tensor<1>| signal::irfft(re, ones([4], F32) * 0.0, 0, None).narrow(0, 0, 1);
    // It is linear, so its value at each unit vector is a slope.
    let unit = |bin: usize| tensor([4], &[0, 1, 2, 3].map(|at| f32::from(at == bin)), F32);
    let right: Vec<f64> = (0..4).map(|bin| values(first(unit(bin)))[0]).collect();
    assert_wrong(gradient(ones([4], F32), first), &right);
}

#[test]
fn det_loses_the_gradient_at_a_singular_matrix() {
    let diagonal: Vec<f32> = (0..16).map(|at| f32::from(at % 5 == 0 && at < 15)).collect();
    let got = gradient(tensor([1, 4, 4], &diagonal, F32), linalg::det::<3, 2, 1>);
    assert_wrong(got.reshape([16]).narrow(0, 15, 1), &[1.0]);
}

#[test]
fn qr_gives_nan_where_it_masks_a_column_of_zeros() {
    // The corner of R is minus the first column's length, whatever the second holds.
    let corner = |x| linalg::qr(x, true).1.narrow(0, 0, 1).narrow(1, 0, 1);
    assert_wrong(gradient(tensor([2, 2], &[3.0, 0.0, 4.0, 0.0], F32), corner), &[-0.6, 0.0, -0.8, 0.0]);
}

#[test]
fn qr_builds_q_from_mixed_types_in_f16() {
    let q = linalg::qr(tensor([2, 2], &[3.0, 1.0, 4.0, 2.0], F16), true).0;
    assert_wrong(q.narrow(1, 0, 1), &[-0.6, -0.8]);
}

#[test]
fn a_negative_whole_power_squares_its_divisor_in_f16() {
    assert_wrong(slope(0.05, F16, |x| x.powi_scalar(-2)), &[-16_000.0]);
}

#[test]
fn powf_loses_the_slope_of_zero_to_the_one() {
    assert_wrong(tensor([1], &[0.0], F32).powf(tensor([1], &[0.0], F32)), &[1.0]);
    assert_wrong(slope(0.0, F32, |base| base.powf(tensor([1], &[1.0], F32))), &[1.0]);
}

#[test]
fn full_poisson_loss_gives_nan_for_a_count_of_zero() {
    let loss = loss::PoissonNllLossConfig::new().with_log_input(false).with_full(true).init();
    // Below a count of one the loss is rate − count·log(rate).
    assert_wrong(slope(0.0, F32, |count| loss.forward_no_reduction(tensor([1], &[2.0], F32), count)), &[-2f64.ln()]);
}

#[test]
fn binary_cross_entropy_gives_nan_at_a_certain_right_answer() {
    let loss = loss::BinaryCrossEntropyLossConfig::new().init(&device());
    assert_wrong(slope(1.0, F32, |p| loss.forward(p, Tensor::<1, Int>::ones([1], &device()))), &[-1.0]);
}

#[test]
fn rnnt_loss_gives_one_of_two_equal_paths_the_whole_gradient() {
    let ints = |value| Tensor::<1, Int>::full([1], value, &device());
    let loss = loss::RNNTLossConfig::new().with_logits(false).init();
    // Two steps and one label: a path starts with the blank, or with the label.
    let got = gradient(-ones([1, 2, 2, 2], F32), |x| loss.forward(x, ints(1).reshape([1, 1]), ints(2), ints(1)));
    assert_wrong(got.reshape([8]).narrow(0, 0, 2), &[-0.5, -0.5]);
}

#[test]
fn batch_norm_has_a_forward_of_zeros_where_the_variance_overflows_in_f16() {
    let (x, gamma) = (tensor([1, 1, 2], &[-400.0, 400.0], F16), ones([1], F16));
    assert_wrong(module::batch_norm_train(x, gamma.clone(), gamma * 0.0, 1e-5).output, &[-1.0, 1.0]);
}

/// Not a fault of burn's, but the reason that the suite names these ops' builtins.
#[test]
fn inverse_trigonometric_backwards_are_exact() {
    let x = 0.8_f64;
    let (arcsine, arctangent) = ((1.0 - x * x).sqrt().recip(), (1.0 + x * x).recip());
    let ops: [fn(_) -> _; 4] = [Tensor::asin, Tensor::acos, Tensor::atan, |y: Tensor<1>| y.atan2(ones([1], F32))];
    for (op, right) in ops.into_iter().zip([arcsine, -arcsine, arctangent, arctangent]) {
        assert!((values(slope(x as f32, F32, op))[0] / right - 1.0).abs() < 1e-5);
    }
}
