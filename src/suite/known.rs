//! What burn 0.22.1 gets wrong on wgpu. `tests/burn_faults.rs` confirms each fault without gradprobe.
//!
//! A pattern is a case's name, in which `*` stands for any text.

use super::symptom::Symptom::{Any, Leaves, Race, Under, Values};
use super::symptom::{ZERO_AT_A_POINT, *};
use crate::report::{Circumstance, Finding, InputReport, Kind};
use crate::spec::{KnownFlaw, Spec, Symptoms};

/// A fault, or a doubt with its cause.
#[derive(Debug)]
struct Known {
    reason: &'static str,
    /// The operands whose gradients are wrong.
    inputs: &'static [&'static str],
    symptoms: &'static [Symptom],
    /// Cases that show it under every seed, and so turn red once burn is fixed.
    always: &'static [&'static str],
    /// Cases in which it depends on the values drawn, on a race, or on the kernel that an adapter gets.
    sometimes: &'static [&'static str],
}

const KNOWN: &[Known] = &[
    Known {
        reason: "exp overflows in the branch not taken, and 0·∞ is NaN",
        inputs: &["x"],
        symptoms: &[NAN_FAR_OUT],
        always: &[
            "elu/plain",
            "elu/long",
            "elu/f16",
            "celu/plain",
            "celu/long",
            "celu/f16",
            "selu/plain",
            "selu/long",
            "selu/f16",
        ],
        sometimes: &[],
    },
    Known {
        reason: "exp overflows in the branch not taken, and 0·∞ is NaN",
        inputs: &["x"],
        symptoms: &[NAN],
        always: &["elu/large*", "celu/large*", "selu/large*"],
        sometimes: &[],
    },
    Known {
        reason: "the fourth power of x underflows in f16",
        inputs: &["x"],
        symptoms: &[INFINITE],
        always: &["powi_scalar/inverse_square_scaled-f16"],
        sometimes: &[],
    },
    Known {
        reason: "backward overflows where the true slope is itself near f16's largest value",
        inputs: &["x"],
        symptoms: &[Any(Kind::SpecialPoint), Leaves(Kind::NonSmooth, 5)],
        always: &[],
        sometimes: &["powi_scalar/inverse_square-f16"],
    },
    Known {
        reason: "the forward jumps at 0⁰, which blurs the slopes at a base of zero",
        inputs: &["base"],
        symptoms: &[Leaves(Kind::CoarseLimit, 4)],
        always: &[],
        sometimes: &["powf/whole-*"],
    },
    Known {
        reason: "a step that shows in one output of thousands of elements crosses the kinks of some",
        inputs: &["x"],
        symptoms: &[Leaves(Kind::NonSmooth, 120)],
        always: &[],
        sometimes: &["l1_norm/long"],
    },
    Known {
        reason: "gradients of 1/400 are near what a half backward may lose on outputs of size one",
        inputs: &["x"],
        symptoms: &[Leaves(Kind::CoarseLimit, 64)],
        always: &[],
        sometimes: &["group_norm/large_f16", "instance_norm/large_f16"],
    },
    Known {
        reason: "the forward gives 0 for 0⁰, which backward multiplies by",
        inputs: &["base"],
        symptoms: &[ZERO_AT_A_POINT],
        always: &["powf/whole-*"],
        sometimes: &[],
    },
    Known {
        reason: "the driver changes from one polynomial to another there",
        inputs: &["x"],
        symptoms: &[Leaves(Kind::NonSmooth, 1)],
        always: &[],
        sometimes: &["asin/plain", "acos/plain", "atan/plain"],
    },
    Known {
        reason: "backward differentiates the tanh approximation, and forward uses erf",
        inputs: &["x"],
        symptoms: &[Values(|fault| (fault.analytic - fault.numeric).abs() < 1.2e-3)],
        always: &["gelu/plain", "gelu/long"],
        sometimes: &["gelu/f16"],
    },
    Known {
        reason: "the cube of x overflows in backward",
        inputs: &["x"],
        symptoms: &[NAN],
        always: &["gelu/large*", "gelu_approximate/large*"],
        sometimes: &[],
    },
    Known {
        reason: "the square of the divisor overflows or underflows",
        inputs: &["rhs"],
        symptoms: &[ZERO, INFINITE, Any(Kind::Unconfirmed), Any(Kind::CoarseLimit)],
        always: &["div/large*", "div/tiny"],
        sometimes: &["div/tiny_f16"],
    },
    Known {
        reason: "the squares of the operands overflow or underflow",
        inputs: &["lhs", "rhs"],
        symptoms: &[ZERO, INFINITE],
        always: &["atan2/large*", "atan2/tiny"],
        sometimes: &["atan2/tiny_f16"],
    },
    Known {
        reason: "at a base of zero, 0·log(0) is NaN",
        inputs: &["rhs"],
        symptoms: &[NAN_AT_ZEROS],
        always: &["powf/*"],
        sometimes: &[],
    },
    Known {
        reason: "the gradient is not summed over broadcast axes",
        inputs: &["x"],
        symptoms: &[SHAPE],
        always: &["mask_fill/broadcast_x", "mask_fill/broadcast_all"],
        sometimes: &[],
    },
    Known {
        reason: "the gradient is not summed over broadcast axes",
        inputs: &["lhs"],
        symptoms: &[SHAPE],
        always: &["cross/broadcast_lhs"],
        sometimes: &[],
    },
    Known {
        reason: "the gradient is not summed over broadcast axes",
        inputs: &["rhs"],
        symptoms: &[SHAPE],
        always: &["cross/broadcast_rhs"],
        sometimes: &[],
    },
    Known {
        reason: "updates of one element race",
        inputs: &["x", "values"],
        symptoms: &[Race],
        always: &[],
        sometimes: &["gather_nd/repeated", "gather_nd/crowded*", "scatter_nd/add-repeated"],
    },
    Known {
        reason: "a sum kept in f16 stops growing at 2048",
        inputs: &["x"],
        // The rounding shadow follows the sum, and then only says how coarse it is.
        symptoms: &[Values(|fault| fault.analytic == 2048.0), Any(Kind::CoarseLimit)],
        always: &["gather/crowded_f16", "select/crowded_f16", "take/crowded_f16", "embedding/crowded_f16"],
        sometimes: &[],
    },
    Known {
        reason: "a transposed input gives wrong values and indices",
        inputs: &["x"],
        symptoms: &[TRANSPOSED],
        always: &[],
        sometimes: &["topk/axis2"],
    },
    Known {
        reason: "the gradient is zero along an axis whose stride exceeds the kernel",
        inputs: &["x"],
        symptoms: &[ZERO],
        always: &["conv3d/stride_past_kernel", "conv3d/pointwise_padding"],
        sometimes: &[],
    },
    Known {
        reason: "the forward is zero along an axis whose stride exceeds the kernel",
        inputs: &["x", "weight"],
        symptoms: &[Values(|fault| fault.numeric == 0.0)],
        always: &["conv_transpose3d/stride_past_kernel", "conv_transpose3d/pointwise_padding"],
        sometimes: &[],
    },
    Known {
        reason: "the forward reads past a broadcast bias",
        inputs: &["bias"],
        symptoms: &[Under(Kind::Layout, Circumstance::Broadcast)],
        always: &["conv*d/plain"],
        sometimes: &["conv*d/*"],
    },
    Known {
        reason: "the square of the sum overflows in f16",
        inputs: &["x"],
        // The true slope is zero, and that of the forward in f16 a few percent of the error.
        symptoms: &[Values(|fault| fault.numeric.abs() < 0.05 * fault.analytic.abs())],
        always: &[],
        sometimes: &["softmax/long_f16", "softmin/long_f16", "quiet_softmax/long_f16"],
    },
    Known {
        reason: "the gradient is zero at a singular matrix",
        inputs: &["x"],
        symptoms: &[ZERO_AT_A_POINT, Any(Kind::Ties), Any(Kind::CoarseLimit)],
        always: &[],
        sometimes: &["det/singular4"],
    },
    Known {
        reason: "elementwise kernels misread an unfolded view",
        inputs: &["window"],
        symptoms: &[ANY_VALUES, Any(Kind::Layout)],
        always: &[],
        sometimes: &["stft/awkward"],
    },
    Known {
        reason: "every tap of the kernel gets the first tap's weight",
        inputs: &["offset", "mask"],
        symptoms: &[ANY_VALUES],
        always: &[
            "deform_conv2d/plain",
            "deform_conv2d/stride*",
            "deform_conv2d/padding",
            "deform_conv2d/kernel_past_input",
            "deform_conv2d/eight_channels",
            "deform_conv2d/f16",
            "deform_conv2d/dilation*",
            "deform_conv2d/groups",
            "deform_conv2d/depthwise",
        ],
        sometimes: &[],
    },
    Known {
        reason: "a transposed cotangent is summed wrongly",
        inputs: &["bias"],
        symptoms: &[STRIDED_COTANGENT],
        always: &[],
        sometimes: &["deform_conv2d/groups", "deform_conv2d/depthwise"],
    },
    Known {
        reason: "backward computes its indices in f16",
        inputs: &["x"],
        symptoms: &[ANY_VALUES],
        always: &["interpolate/nearest*-awkward_f16"],
        sometimes: &[],
    },
    Known {
        reason: "an intermediate of the order of 1/variance overflows in f16",
        inputs: &["x"],
        symptoms: &[NAN, Any(Kind::NotLinear)],
        always: &[],
        sometimes: &["layer_norm/narrow_f16"],
    },
    Known {
        reason: "a wholly masked row gives 0·∞",
        inputs: &["bias"],
        symptoms: &[NAN, Any(Kind::NotLinear)],
        always: &[],
        sometimes: &["attention*/masked_row*"],
    },
    Known {
        reason: "four axes are reduced wrongly over a leading one when the last two are transposed",
        inputs: &["x", "lhs"],
        symptoms: &[TRANSPOSED, STRIDED_COTANGENT],
        always: &[],
        sometimes: &[
            "add/rank4_axis0",
            "expand/rank4_axis0",
            "max_dim/rank4_axis0",
            "softmax/rank4_axis0",
            "sum_dim/rank4_axis0",
            "sum_dim/rank4_axis1",
            "repeat_dim/rank4_axis0",
            "repeat_dim/rank4_axis1",
            "repeat_dim/even_axis0",
        ],
    },
    Known {
        reason: "elementwise kernels misread an unfolded view",
        inputs: &["x"],
        symptoms: &[ANY_VALUES, Any(Kind::Layout)],
        always: &["unfold/squared-odd_axis2", "stft/awkward"],
        sometimes: &[],
    },
    Known {
        reason: "elementwise kernels misread an unfolded view",
        inputs: &["x"],
        symptoms: &[TRANSPOSED],
        always: &["unfold/squared-f16"],
        sometimes: &[],
    },
    Known {
        reason: "backward differentiates a transform of another length",
        inputs: &["re", "im"],
        // n/(n − 1), for 4 bins and for 8.
        symptoms: &[Values(|fault| {
            [4.0 / 3.0, 8.0 / 7.0].iter().any(|ratio| (fault.analytic / fault.numeric - ratio).abs() < 1e-3)
        })],
        always: &["irfft/axis0", "irfft/axis2"],
        sometimes: &[],
    },
    Known {
        reason: "0/0 in the reflection that is masked out for a column of zeros",
        inputs: &["x"],
        symptoms: &[NAN, Any(Kind::SpecialPoint)],
        always: &[],
        sometimes: &["qr/side*"],
    },
    Known {
        reason: "Q is built from f32 and f16 without a cast",
        inputs: &["x"],
        symptoms: &[ANY_VALUES, Any(Kind::SpecialPoint), Any(Kind::NotLinear), Any(Kind::CoarseLimit)],
        always: &[],
        sometimes: &["qr/f16"],
    },
    Known {
        reason: "the square of the divisor overflows",
        inputs: &["x"],
        symptoms: &[ANY_VALUES, Any(Kind::SpecialValue)],
        always: &["rms_norm/large_f16"],
        sometimes: &["rms_norm/spread_f16"],
    },
    Known {
        reason: "at a count of zero, the masked Stirling term gives 0·∞",
        inputs: &["target"],
        symptoms: &[NAN_AT_ZEROS],
        always: &["poisson_nll_loss/full-*"],
        sometimes: &[],
    },
    Known {
        reason: "at a probability of one, the clamped logarithm gives 0·∞",
        inputs: &["x"],
        symptoms: &[NAN],
        always: &["binary_cross_entropy_loss/saturated-awkward"],
        sometimes: &["binary_cross_entropy_loss/saturated-*"],
    },
    Known {
        reason: "a probability near one takes so few values that the forward is a staircase",
        inputs: &["x"],
        symptoms: &[Any(Kind::LocallyConstant), Any(Kind::Ripple), Any(Kind::SpecialPoint), Any(Kind::CoarseLimit)],
        always: &[],
        sometimes: &["binary_cross_entropy_loss/saturated-*"],
    },
    Known {
        reason: "the forward's variance overflows in f16, so its output is only the bias",
        inputs: &["x", "gamma"],
        symptoms: &[Any(Kind::Unobservable)],
        always: &["batch_norm_train/large_f16"],
        sometimes: &[],
    },
    Known {
        reason: "of two paths that are equally likely, one gets the whole gradient",
        inputs: &["x"],
        symptoms: &[Any(Kind::WrongAtPoint)],
        always: &[],
        sometimes: &["rnnt_loss/*"],
    },
    Known {
        reason: "where all pivots are zero, backward follows another order of the rows than the forward has on either side",
        inputs: &["x"],
        symptoms: &[Any(Kind::WrongAtPoint)],
        always: &[],
        sometimes: &["lu/side*"],
    },
    Known {
        reason: "backward multiplies 1 − sigmoid by a huge x, and that zero is exact only by luck",
        inputs: &["x"],
        symptoms: &[Leaves(Kind::CoarseLimit, 24)],
        always: &[],
        sometimes: &["silu/large*", "mish/large*"],
    },
    Known {
        reason: "among 300 values in f16, a step that shows crosses a tie",
        inputs: &["x"],
        symptoms: &[Any(Kind::Unconfirmed)],
        always: &[],
        sometimes: &["cummax/long_f16", "cummin/long_f16"],
    },
    Known {
        reason: "the squares of the operands are subnormal",
        inputs: &["lhs", "rhs"],
        symptoms: &[Leaves(Kind::CoarseLimit, 4)],
        always: &[],
        sometimes: &["atan2/tiny_f16"],
    },
    Known {
        reason: "the forward skips an index that is out of range, and backward reads there",
        inputs: &["x", "values"],
        symptoms: &[Any(Kind::BeyondCase)],
        always: &[],
        sometimes: &["select_assign/*"],
    },
];

/// Cases that cannot run, and why.
const PANICS: &[(&str, &str)] = &[
    ("interpolate/bilinear-*", NO_BACKWARD),
    ("interpolate/bicubic-*", NO_BACKWARD),
    ("interpolate/lanczos3-*", NO_BACKWARD),
    ("grid_sample_2d/nearest-*", "burn has no forward for this mode"),
    ("rfft/axis1", POWER_OF_TWO),
    ("cfft/axis1", POWER_OF_TWO),
];
const POWER_OF_TWO: &str = "burn transforms only lengths that are powers of two";
const NO_BACKWARD: &str = "burn has no backward for this mode on wgpu";

/// Ops whose backward is exact, but whose forward is the driver's polynomial. On lavapipe its slope is
/// off by up to 1.2e-3, which is no fault of burn's.
pub(super) const APPROXIMATED: [&str; 4] = ["asin", "acos", "atan", "atan2"];

fn fits(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(head).is_some_and(|tail| (0..=tail.len()).any(|skipped| fits(rest, &tail[skipped..])))
}

impl Symptoms for Known {
    fn fit(&self, finding: &Finding, input: &InputReport) -> bool {
        self.symptoms.iter().any(|symptom| symptom.fits(finding, input))
    }
}

/// What is known of a case.
pub(super) fn flaws(spec: &Spec) -> Vec<KnownFlaw> {
    let among = |patterns: &[&str]| patterns.iter().any(|pattern| fits(pattern, &spec.name));
    let of_inputs = |known: &'static Known| {
        let flaw = move |input: &&str| KnownFlaw {
            reason: known.reason,
            input: (*input).into(),
            must_show: among(known.always),
            symptoms: known,
        };
        known.inputs.iter().map(flaw)
    };
    KNOWN.iter().filter(|known| among(known.always) || among(known.sometimes)).flat_map(of_inputs).collect()
}

pub(super) fn panic(case: &str) -> Option<&'static str> {
    PANICS.iter().find(|(pattern, _)| fits(pattern, case)).map(|&(_, reason)| reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_names_a_case() {
        let cases = crate::suite::cases();
        let of_faults = KNOWN.iter().flat_map(|fault| fault.always.iter().chain(fault.sometimes));
        for pattern in of_faults.chain(PANICS.iter().map(|(pattern, _)| pattern)) {
            assert!(cases.iter().any(|case| fits(pattern, &case.name)), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_is_anchored_at_both_ends() {
        assert!(fits("elu/*", "elu/plain") && fits("*/a*f16", "x/all_f16"));
        assert!(!fits("elu/*", "gelu/plain") && !fits("*/long", "sum/long_f16"));
    }
}
