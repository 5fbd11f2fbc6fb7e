//! Arithmetic, elementary functions and activations.

use burn::tensor::{FloatDType, activation as act};

use crate::spec::declaration::Input;
use crate::suite::domain::{POSITIVE, REAL, within};
use crate::suite::table::{Table, listed, tracked};
use crate::suite::{T2, T3, T4};

pub(super) fn list(t: &mut Table) {
    functions(t);
    activations(t);
    arithmetic(t);
}

fn functions(t: &mut Table) {
    t.unary("abs", REAL.any_scale(), T2::abs);
    t.unary("neg", REAL, T2::neg);
    t.unary("square", REAL, T2::square);
    t.unary("sqrt", POSITIVE.any_scale(), T2::sqrt);
    t.unary("recip", POSITIVE, T2::recip);
    t.unary("exp", REAL, T2::exp);
    t.unary("log", POSITIVE.any_scale(), T2::log);
    t.unary("log1p", within(-0.7, 3.0), T2::log1p);
    t.unary("erf", REAL, T2::erf);
    t.unary("sin", REAL, T2::sin);
    t.unary("cos", REAL, T2::cos);
    t.unary("tan", within(-1.3, 1.3), T2::tan);
    t.unary("sinh", REAL, T2::sinh);
    t.unary("cosh", REAL, T2::cosh);
    t.unary("tanh", REAL, T2::tanh);
    t.unary("asin", within(-0.95, 0.95), T2::asin);
    t.unary("acos", within(-0.95, 0.95), T2::acos);
    t.unary("atan", REAL, T2::atan);
    t.unary("asinh", REAL, T2::asinh);
    t.unary("acosh", within(1.1, 4.0), T2::acosh);
    t.unary("atanh", within(-0.95, 0.95), T2::atanh);
    t.unary("deg2rad", REAL, T2::deg2rad);
    t.unary("rad2deg", REAL, T2::rad2deg);
    t.unary("round", REAL.flat(), T2::round);
    t.unary("floor", REAL.flat(), T2::floor);
    t.unary("ceil", REAL.flat(), T2::ceil);
    t.unary("trunc", REAL.flat(), T2::trunc);
    t.unary("sign", REAL.flat(), T2::sign);
    t.unary("cast", REAL, |x| x.cast(FloatDType::F32));
    t.unary("clamp", REAL, |x| x.clamp(-0.6, 0.9));
    t.unary("clamp_min", REAL, |x| x.clamp_min(-0.6));
    t.unary("clamp_max", REAL, |x| x.clamp_max(0.9));
}

fn activations(t: &mut Table) {
    let ramp = REAL.large();
    t.unary("relu", ramp, act::relu);
    t.unary("relu6", within(-3.0, 9.0), act::relu6);
    t.unary("leaky_relu", ramp, |x| act::leaky_relu(x, 0.2));
    t.unary("elu", ramp, |x| act::elu(x, 1.0));
    t.unary("celu", ramp, |x| act::celu(x, 0.7));
    t.unary("selu", ramp, act::selu);
    t.unary("gelu", ramp, act::gelu);
    t.unary("gelu_approximate", ramp, act::gelu_approximate);
    t.unary("silu", ramp, act::silu);
    t.unary("mish", ramp, act::mish);
    t.unary("softplus", ramp, |x| act::softplus(x, 1.5));
    t.unary("sigmoid", REAL, act::sigmoid);
    t.unary("log_sigmoid", ramp, act::log_sigmoid);
    t.unary("hard_sigmoid", REAL, |x| act::hard_sigmoid(x, 0.4, 0.5));
    t.unary("hard_swish", ramp, act::hard_swish);
    t.unary("hardtanh", REAL, |x| act::hardtanh(x, -0.8, 1.1));
    t.unary("softsign", REAL, act::softsign);
    t.unary("tanhshrink", REAL, act::tanhshrink);
    t.unary("hard_shrink", REAL, |x| act::hard_shrink(x, 0.4));
    t.unary("soft_shrink", REAL, |x| act::soft_shrink(x, 0.4));
    t.unary("shrink", REAL, |x| act::shrink(x, 0.4, 0.1));
    t.unary("threshold", REAL, |x| act::threshold(x, 0.3, -1.0));
    t.unary("thresholded_relu", REAL, |x| act::thresholded_relu(x, 0.3));
}

fn arithmetic(t: &mut Table) {
    t.unary("add_scalar", REAL, |x| x.add_scalar(1.5));
    t.unary("sub_scalar", REAL, |x| x.sub_scalar(1.5));
    t.unary("mul_scalar", REAL, |x| x.mul_scalar(-2.5));
    t.unary("div_scalar", REAL, |x| x.div_scalar(-2.5));
    t.unary("remainder_scalar", REAL, |x| x.remainder_scalar(-1.3));
    t.unary("fmod_scalar", REAL, |x| x.fmod_scalar(1.3));
    t.unary("powi_scalar/cube", REAL, |x| x.powi_scalar(3));
    t.unary("powi_scalar/negative", within(-3.0, -0.5), |x| x.powi_scalar(-3));
    t.unary("powi_scalar/inverse_square", within(0.04, 0.3), |x| x.powi_scalar(-2));
    // The divisor keeps the slopes so far below f16's largest value that an infinite one is plainly wrong.
    t.unary("powi_scalar/inverse_square_scaled", within(0.04, 0.3), |x| x.powi_scalar(-2) / 64.0);
    t.unary("powi_scalar/inverse", within(0.01, 0.3), |x| x.powi_scalar(-1));
    t.unary("powf_scalar/whole", REAL, |x| x.powf_scalar(4.0));
    t.unary("powf_scalar/fraction", POSITIVE.any_scale(), |x| x.powf_scalar(0.3));

    t.binary("add", [REAL; 2], T3::add);
    t.binary("sub", [REAL; 2], T3::sub);
    t.binary("mul", [REAL; 2], T3::mul);
    t.binary("div", [within(-3.0, 3.0).any_scale(), POSITIVE], T3::div);
    t.binary("remainder", [REAL, within(0.7, 2.0)], T3::remainder);
    t.binary("fmod", [REAL, within(0.7, 2.0)], T3::fmod);
    t.binary("powf", [within(0.0, 3.0), within(1.5, 3.0)], T3::powf);
    t.binary("atan2", [POSITIVE.any_scale(), within(-3.0, 3.0)], T3::atan2);
    t.binary("hypot", [POSITIVE.any_scale(), within(-3.0, 3.0)], T3::hypot);
    t.binary("max_pair", [REAL; 2], T3::max_pair);
    t.binary("min_pair", [REAL; 2], T3::min_pair);

    t.binary_four("add", T4::add);
    t.binary_four("mul", T4::mul);
    // Each of the bases 0, 0.5, 1 and 1.5 meets each of the exponents 0, 1 and 2.
    let bases = tracked("base", Input::values([3, 4], (0..12).map(|at| f64::from(at % 4) / 2.0)));
    t.single("powf/whole", T2::powf, &[bases, listed("exponent", &[3, 4], |at| at / 4)]);

    t.masked("mask_fill", |x, mask| x.mask_fill(mask, 0.5));
    t.blended("mask_where", T3::mask_where);
}
