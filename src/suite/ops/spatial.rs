//! Convolutions, pooling and resampling.

use burn::tensor::ops::{
    AvgPoolOptions, ConvOptions, ConvTransposeOptions, DeformConvOptions, GridSampleOptions, GridSamplePaddingMode,
    InterpolateMode, InterpolateOptions, MaxPoolOptions, UnfoldOptions,
};
use burn::tensor::{Tensor, grid, module};

use crate::suite::domain::{ORDERED, REAL, within};
use crate::suite::kinds::Takes::{CeilMode, Dilation, Groups, UnevenPadding};
use crate::suite::kinds::Window;
use crate::suite::table::{Table, normal};
use crate::suite::{T1, T3, T4, T5};

type Convolution<const D: usize, Options> = fn(Tensor<D>, Tensor<D>, Option<T1>, Options) -> Tensor<D>;
type Pooling<const D: usize, Options> = fn(Tensor<D>, Options) -> Tensor<D>;

pub(super) fn list(t: &mut Table) {
    convolution::<3, 1>(t, "conv1d", module::conv1d);
    convolution::<4, 2>(t, "conv2d", module::conv2d);
    convolution::<5, 3>(t, "conv3d", module::conv3d);
    transposed(t, "conv_transpose1d", module::conv_transpose1d);
    transposed(t, "conv_transpose2d", module::conv_transpose2d);
    transposed(t, "conv_transpose3d", module::conv_transpose3d);
    deformable(t);
    folding(t);
    max_pooling(t, "max_pool1d", module::max_pool1d);
    max_pooling(t, "max_pool2d", module::max_pool2d);
    max_pooling(t, "max_pool1d_with_indices", |x, options| module::max_pool1d_with_indices(x, options).0);
    max_pooling(t, "max_pool2d_with_indices", |x, options| module::max_pool2d_with_indices(x, options).0);
    average_pooling(t, "avg_pool1d", module::avg_pool1d);
    average_pooling(t, "avg_pool2d", module::avg_pool2d);
    resizing(t, "adaptive_avg_pool1d", |x: T3, [width]| module::adaptive_avg_pool1d(x, width));
    resizing(t, "adaptive_avg_pool2d", module::adaptive_avg_pool2d);
    resizing(t, "adaptive_avg_pool3d", |x: T5, size| module::adaptive_avg_pool3d(x, size));
    resizing(t, "interpolate/nearest", |x, size| resize(x, size, InterpolateMode::Nearest));
    resizing(t, "interpolate/nearest_exact", |x, size| resize(x, size, InterpolateMode::NearestExact));
    let x = [normal("x", &[1, 2, 3, 4])];
    t.single("interpolate/bilinear", |x: T4| resize(x, [5, 3], InterpolateMode::Bilinear), &x);
    t.single("interpolate/bicubic", |x: T4| resize(x, [5, 3], InterpolateMode::Bicubic), &x);
    t.single("interpolate/lanczos3", |x: T4| resize(x, [5, 3], InterpolateMode::Lanczos3), &x);
    sampling(t);
    t.single("affine_grid_2d", |x: T3| grid::affine_grid_2d(x, [2, 1, 3, 4]), &[normal("transform", &[2, 2, 3])]);
}

fn convolution<const D: usize, const N: usize>(t: &mut Table, op: &str, conv: Convolution<D, ConvOptions<N>>) {
    // burn pads evenly in three dimensions.
    let takes: &[_] = if N < 3 { &[Groups, Dilation, UnevenPadding] } else { &[Groups, Dilation] };
    for (variant, w) in Window::<N>::variants(takes) {
        let forward = move |x: Tensor<D>, weight: Tensor<D>, bias: T1| {
            conv(x, weight, Some(bias), ConvOptions::new_with_padding(w.stride, w.padding, w.dilation, w.groups))
        };
        let operands = [normal("x", &w.input()), normal("weight", &w.weight()), normal("bias", &[w.channels_out])];
        t.case(op, variant, forward, operands);
    }
}

/// Each variant maps a convolution's output back to the shape of its input.
fn transposed<const D: usize, const N: usize>(t: &mut Table, op: &str, conv: Convolution<D, ConvTransposeOptions<N>>) {
    for (variant, w) in Window::<N>::variants(&[Groups, Dilation]) {
        let forward = move |x: Tensor<D>, weight: Tensor<D>, bias: T1| {
            let options = ConvTransposeOptions::new(w.stride, w.even_padding(), w.remainder(), w.dilation, w.groups);
            conv(x, weight, Some(bias), options)
        };
        let x = [&[w.batch, w.channels_out][..], &w.places()].concat();
        t.case(
            op,
            variant,
            forward,
            [normal("x", &x), normal("weight", &w.weight()), normal("bias", &[w.channels_in])],
        );
    }
}

fn deformable(t: &mut Table) {
    // The offsets of a long input would take longer than all the other variants together.
    for (variant, w) in Window::<2>::variants(&[Groups, Dilation]).into_iter().filter(|(name, _)| *name != "long") {
        let convolve = move |x: T4, offset: T4, weight: T4, mask: T4, bias: T1| {
            let options = DeformConvOptions::new(w.stride, w.even_padding(), w.dilation, w.groups, w.groups);
            module::deform_conv2d(x, offset, weight, Some(mask), Some(bias), options)
        };
        let ([rows, columns], taps) = (w.places(), w.groups * w.kernel[0] * w.kernel[1]);
        let mut operands = [
            normal("x", &w.input()),
            within(-1.5, 1.5).operand("offset", &[w.batch, 2 * taps, rows, columns]),
            normal("weight", &w.weight()),
            normal("mask", &[w.batch, taps, rows, columns]),
            normal("bias", &[w.channels_out]),
        ];
        t.case("deform_conv2d", variant, convolve, operands.clone());
        // Where all taps have one weight, taking the wrong tap's does no harm, and so hides no other fault.
        if variant == "dilation_stride_padding" {
            operands[2] = normal("weight", &[w.channels_out, w.channels_in, 1, 1]);
            let level = move |x: T4, offset: T4, weight: T4, mask: T4, bias: T1| {
                convolve(x, offset, weight.repeat(&[1, 1, w.kernel[0], w.kernel[1]]), mask, bias)
            };
            t.case("deform_conv2d", "level_taps", level, operands);
        }
    }
}

fn folding(t: &mut Table) {
    for (variant, w) in Window::<2>::variants(&[Dilation]) {
        let options = move || UnfoldOptions::new(w.stride, w.even_padding(), w.dilation);
        t.case("unfold4d", variant, move |x: T4| module::unfold4d(x, w.kernel, options()), [normal("x", &w.input())]);
        let columns = [w.batch, w.channels_in * w.kernel[0] * w.kernel[1], w.places().iter().product()];
        t.case("fold4d", variant, move |x: T3| module::fold4d(x, w.size, w.kernel, options()), [normal("x", &columns)]);
    }
}

fn max_pooling<const D: usize, const N: usize>(t: &mut Table, op: &str, pool: Pooling<D, MaxPoolOptions<N>>) {
    for (variant, w) in Window::<N>::variants(&[Dilation, UnevenPadding, CeilMode]) {
        let options = MaxPoolOptions::new(w.kernel).with_stride(w.stride).with_padding_pairs(w.padding);
        let options = options.with_dilation(w.dilation).with_ceil_mode(w.ceil_mode);
        t.case(op, variant, move |x: Tensor<D>| pool(x, options.clone()), [ORDERED.operand("x", &w.input())]);
    }
}

fn average_pooling<const D: usize, const N: usize>(t: &mut Table, op: &str, pool: Pooling<D, AvgPoolOptions<N>>) {
    for (variant, w) in Window::<N>::variants(&[UnevenPadding, CeilMode]) {
        let options = AvgPoolOptions::new(w.kernel).with_stride(w.stride).with_padding_pairs(w.padding);
        let mut add = |op: &str, counts_padding: bool| {
            let options = options.clone().with_ceil_mode(w.ceil_mode).with_count_include_pad(counts_padding);
            t.case(op, variant, move |x: Tensor<D>| pool(x, options.clone()), [normal("x", &w.input())]);
        };
        add(op, true);
        if w.ceil_mode || w.padding != [(0, 0); N] {
            add(&format!("{op}/exclude_pad"), false);
        }
    }
}

fn resize(x: T4, size: [usize; 2], mode: InterpolateMode) -> T4 {
    module::interpolate(x, InterpolateOptions::new(mode).with_output_size(size))
}

/// An op that is given the size of its output. One with fewer than three axes takes the last ones.
fn resizing<const D: usize, const N: usize>(t: &mut Table, op: &str, forward: Pooling<D, [usize; N]>) {
    let sizes = [
        ("double", 2, [1, 2, 3], [2, 4, 6]),
        ("halve", 4, [2, 4, 6], [1, 2, 3]),
        ("grow", 3, [2, 3, 5], [3, 7, 8]),
        ("shrink", 1, [3, 5, 7], [2, 3, 4]),
        ("mixed", 2, [2, 5, 3], [3, 2, 10]),
        ("to_one", 2, [2, 3, 5], [1, 1, 1]),
        ("awkward", 1, [1, 14, 26], [1, 46, 22]),
        ("long", 1, [1, 1, 1230], [1, 1, 2050]),
        // In f16, nearest interpolation to much larger sides may never end.
        ("f16", 4, [2, 3, 5], [3, 7, 8]),
        ("awkward_f16", 1, [1, 2, 45], [1, 3, 77]),
    ];
    for (variant, channels, from, to) in sizes {
        let to: [usize; N] = std::array::from_fn(|axis| to[3 - N + axis]);
        let x = normal("x", &[&[2, channels][..], &from[3 - N..]].concat());
        t.case(op, variant, move |x: Tensor<D>| forward(x, to), [x]);
    }
}

fn sampling(t: &mut Table) {
    use GridSamplePaddingMode::{Border, Reflection, Zeros};
    for (name, padding) in [("zeros", Zeros), ("border", Border), ("reflection", Reflection)] {
        let variants = [
            ("inside", false, [3, 4], 0.7),
            ("outside", false, [3, 4], 1.8),
            ("aligned", true, [3, 4], 1.8),
            ("one_row", true, [1, 5], 1.8),
            ("f16", false, [3, 4], 1.2),
        ];
        for (variant, aligned, [rows, columns], reach) in variants {
            let options = GridSampleOptions::default().with_padding_mode(padding).with_align_corners(aligned);
            let operands =
                [REAL.operand("x", &[2, 2, rows, columns]), within(-reach, reach).operand("grid", &[2, 2, 5, 2])];
            let forward = move |x: T4, grid: T4| x.grid_sample_2d(grid, options.clone());
            t.case(&format!("grid_sample_2d/{name}"), variant, forward, operands);
        }
    }
    let operands = [normal("x", &[1, 2, 3, 4]), within(-1.2, 1.2).flat().operand("grid", &[1, 2, 5, 2])];
    t.single("grid_sample_2d/nearest", |x: T4, grid: T4| x.grid_sample_2d(grid, InterpolateMode::Nearest), &operands);
}
