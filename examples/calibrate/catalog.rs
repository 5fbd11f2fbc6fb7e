//! The ops. Every backward is correct, so that any fault is a false one.

use super::op::Draw::{self, LogUniform, Normal, Uniform};
use super::op::Op;
use super::op::Storage::{InputOnly, Intermediates, OutputOnly};

const UNIT: Draw = Normal(0.0, 1.0);

const GELU: &str = "0.5 * x * kept(1.0 + kept(safe_tanh(gelu_argument(x))))";
const GELU_SLOPE: &str =
    "sigmoid(2.0 * gelu_argument(x)) + 0.3989423 * x * sech_squared(gelu_argument(x)) * (1.0 + 0.134145 * x * x)";
const SILU_SLOPE: &str = "sigmoid(x) * (1.0 + x * sigmoid(-x))";
const HARD_SWISH_SLOPE: &str = "select(step(0.0, x), x / 3.0 + 0.5, abs(x) < 3.0)";
const HUBER: &str = "select(abs(x) - 0.5, 0.5 * x * x, abs(x) < 1.0)";
const SOFTPLUS: &str = "max(x, 0.0) + log(1.0 + exp(-abs(x)))";

pub fn ops() -> Vec<Op> {
    [smooth_elementwise(), kinked_elementwise(), losses(), row_ops(), layers()].concat()
}

fn smooth_elementwise() -> Vec<Op> {
    let op = Op::elementwise;
    vec![
        op("tanh", "safe_tanh(x)", "sech_squared(x)", UNIT),
        op("tanh_saturated", "safe_tanh(x)", "sech_squared(x)", Normal(0.0, 6.0)),
        op("tanh_half_output", "safe_tanh(x)", "sech_squared(x)", UNIT).storing(OutputOnly),
        op("sigmoid_saturated", "sigmoid(x)", "sigmoid(x) * sigmoid(-x)", Normal(0.0, 12.0)),
        op("softplus", SOFTPLUS, "sigmoid(x)", Normal(0.0, 3.0)),
        op("gelu_rounded", GELU, GELU_SLOPE, UNIT).storing(Intermediates),
        op("silu_rounded", "x * kept(1.0 / kept(1.0 + kept(exp(-x))))", SILU_SLOPE, UNIT).storing(Intermediates),
        op("sin_200x", "sin(200.0 * x)", "200.0 * cos(200.0 * x)", UNIT),
        op("sin_offset", "sin(x)", "cos(x)", Normal(100.0, 1.0)),
        op("exp_5x", "exp(5.0 * x)", "5.0 * exp(5.0 * x)", Uniform(-3.0, 1.7)),
        op("exp_5x_tails", "exp(5.0 * x)", "5.0 * exp(5.0 * x)", UNIT),
        op("log_near_0", "log(x)", "1.0 / x", Uniform(1e-4, 1.0)),
        op("log_decades", "log(x)", "1.0 / x", LogUniform(1e-4, 1e4)),
        op("sqrt_near_0", "sqrt(x)", "0.5 / sqrt(x)", Uniform(1e-6, 1.0)),
        op("sqrt_decades", "sqrt(x)", "0.5 / sqrt(x)", LogUniform(1e-4, 1e4)),
        op("reciprocal_near_0", "1.0 / x", "-1.0 / (x * x)", UNIT),
        op("reciprocal_decades", "1.0 / x", "-1.0 / (x * x)", LogUniform(1e-2, 1e2)),
        op("log1p_tiny", "log(1.0 + x)", "1.0 / (1.0 + x)", Normal(0.0, 1e-5)),
        op("expm1_tiny", "exp(x) - 1.0", "exp(x)", Normal(0.0, 1e-5)),
        op("square_near_1e-3", "x * x", "2.0 * x", Normal(1e-3, 2e-4)),
        op("rsqrt_near_1e-3", "inverseSqrt(x)", "-0.5 * inverseSqrt(x) / x", Uniform(5e-4, 2e-3)),
        op("x_log_x_near_1e4", "0.25 * x * log(x)", "0.25 * (log(x) + 1.0)", Uniform(9e3, 1.1e4)),
        op("gradient_1e-6", "1e-6 * sin(x)", "1e-6 * cos(x)", UNIT),
        op("gradient_1e6", "1e3 * sin(1e3 * x)", "1e6 * cos(1e3 * x)", Normal(0.0, 1e-3)),
        op("output_offset", "100.0 + x * sigmoid(x)", SILU_SLOPE, UNIT),
    ]
}

fn kinked_elementwise() -> Vec<Op> {
    let op = |name, f, df, x| Op::elementwise(name, f, df, x).kinked();
    vec![
        op("abs", "abs(x)", "sign(x)", UNIT),
        op("clamp", "clamp(x, -0.5, 1.0)", "f32(-0.5 < x && x < 1.0)", UNIT),
        op("leaky_relu", "max(x, 0.01 * x)", "select(0.01, 1.0, x > 0.0)", UNIT),
        op("hard_swish", "x * clamp(x + 3.0, 0.0, 6.0) / 6.0", HARD_SWISH_SLOPE, Normal(0.0, 3.0)),
        op("huber", HUBER, "clamp(x, -1.0, 1.0)", UNIT),
        op("sawtooth", "3.0 * x - floor(3.0 * x)", "3.0", UNIT),
        op("x_floor_x", "x * floor(x)", "floor(x)", Normal(0.0, 3.0)),
        op("hard_shrink", "select(0.0, x, abs(x) > 0.5)", "f32(abs(x) > 0.5)", UNIT),
    ]
}

fn losses() -> Vec<Op> {
    vec![
        Op::mean("mean_square", "x * x", "2.0 * x", UNIT),
        Op::mean("logistic_loss", SOFTPLUS, "sigmoid(x)", Normal(0.0, 2.0)).storing(InputOnly),
        Op::mean("l1_loss", "abs(x - 0.25)", "sign(x - 0.25)", UNIT).kinked(),
    ]
}

fn row_ops() -> Vec<Op> {
    let (softmax, rms_norm) = (include_str!("rows/softmax.wgsl"), include_str!("rows/rms_norm.wgsl"));
    vec![
        Op::rows("softmax", softmax, [16, 24, 24], UNIT),
        Op::rows("softmax_large_logits", softmax, [16, 24, 24], Normal(0.0, 10.0)),
        Op::rows("softmax_rounded", softmax, [16, 24, 24], Normal(0.0, 2.0)).storing(Intermediates),
        Op::rows("log_softmax", include_str!("rows/log_softmax.wgsl"), [16, 24, 24], Normal(0.0, 3.0)),
        Op::rows("logsumexp", include_str!("rows/logsumexp.wgsl"), [16, 24, 1], Normal(0.0, 3.0)),
        Op::rows("cross_entropy", include_str!("rows/cross_entropy.wgsl"), [32, 10, 1], UNIT).storing(InputOnly),
        Op::rows("rms_norm", rms_norm, [64, 32, 32], UNIT),
        Op::rows("rms_norm_offset", rms_norm, [16, 24, 24], Normal(100.0, 1.0)),
        Op::rows("variance_offset", include_str!("rows/variance.wgsl"), [16, 16, 1], Normal(10.0, 1.0)),
        Op::rows("row_max", include_str!("rows/max.wgsl"), [32, 16, 1], UNIT).kinked(),
        Op::rows("sort", include_str!("rows/sort.wgsl"), [32, 8, 8], UNIT).kinked(),
        Op::rows("cumsum_rounded", include_str!("rows/cumsum.wgsl"), [16, 24, 24], UNIT).storing(Intermediates),
        Op::rows("cumprod", include_str!("rows/cumprod.wgsl"), [32, 12, 12], UNIT),
        Op::rows("product", include_str!("rows/product.wgsl"), [32, 8, 1], UNIT),
    ]
}

/// Ops with a second input.
fn layers() -> Vec<Op> {
    let layer_norm = |name, x| {
        Op::rows(name, include_str!("rows/layer_norm.wgsl"), [16, 24, 24], x).with_parameters(24, Uniform(0.5, 1.5))
    };
    let linear = |name| Op::rows(name, include_str!("rows/linear.wgsl"), [16, 16, 6], UNIT).with_parameters(96, UNIT);
    vec![
        layer_norm("layer_norm_rounded", UNIT).storing(Intermediates),
        layer_norm("layer_norm_offset", Normal(100.0, 1.0)),
        Op::rows("cosine_similarity", include_str!("rows/cosine.wgsl"), [16, 16, 1], UNIT).with_parameters(16, UNIT),
        linear("linear_rounded").storing(Intermediates),
        linear("linear_half_input").storing(InputOnly),
        Op::rows("relu_mlp", include_str!("rows/mlp.wgsl"), [16, 12, 4], UNIT)
            .with_parameters(128, Normal(0.0, 0.4))
            .kinked(),
    ]
}
