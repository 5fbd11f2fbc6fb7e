//! What burn 0.22.1 gets wrong on wgpu. `tests/burn_faults.rs` confirms each entry without gradprobe.
//!
//! A pattern is a case's name, in which `*` stands for any text.

pub(super) struct KnownFault {
    pub reason: &'static str,
    /// The operands whose gradients are wrong.
    inputs: &'static [&'static str],
    /// Cases that show it under every seed, and so turn red once burn is fixed.
    always: &'static [&'static str],
    /// Cases in which it depends on the values drawn, on a race, or on the kernel that an adapter gets.
    sometimes: &'static [&'static str],
}

const FAULTS: &[KnownFault] = &[
    KnownFault {
        reason: "exp overflows in the branch not taken, and 0·∞ is NaN",
        inputs: &["x"],
        always: &["elu/*", "celu/*", "selu/*"],
        sometimes: &[],
    },
    KnownFault {
        reason: "backward differentiates the tanh approximation, and forward uses erf",
        inputs: &["x"],
        always: &["gelu/plain", "gelu/long"],
        sometimes: &["gelu/f16"],
    },
    KnownFault {
        reason: "the cube of x overflows in backward",
        inputs: &["x"],
        always: &["gelu/large*", "gelu_approximate/large*"],
        sometimes: &[],
    },
    KnownFault {
        reason: "the square of the divisor overflows or underflows",
        inputs: &["rhs"],
        always: &["div/large*", "div/tiny"],
        sometimes: &["div/tiny_f16"],
    },
    KnownFault {
        reason: "the squares of the operands overflow or underflow",
        inputs: &["lhs", "rhs"],
        always: &["atan2/large*", "atan2/tiny"],
        sometimes: &["atan2/tiny_f16"],
    },
    KnownFault { reason: "at a base of zero, 0·log(0) is NaN", inputs: &["rhs"], always: &["powf/*"], sometimes: &[] },
    KnownFault {
        reason: "the gradient is not summed over broadcast axes",
        inputs: &["x"],
        always: &["mask_fill/broadcast_x", "mask_fill/broadcast_all"],
        sometimes: &[],
    },
    KnownFault {
        reason: "the gradient is not summed over broadcast axes",
        inputs: &["lhs"],
        always: &["cross/broadcast_lhs"],
        sometimes: &[],
    },
    KnownFault {
        reason: "the gradient is not summed over broadcast axes",
        inputs: &["rhs"],
        always: &["cross/broadcast_rhs"],
        sometimes: &[],
    },
    KnownFault {
        reason: "updates of one element race",
        inputs: &["x"],
        always: &[],
        sometimes: &["gather_nd/repeated", "gather_nd/crowded*"],
    },
    KnownFault {
        reason: "a sum kept in f16 stops growing at 2048",
        inputs: &["x"],
        always: &["gather/crowded_f16", "select/crowded_f16", "take/crowded_f16", "embedding/crowded_f16"],
        sometimes: &[],
    },
    KnownFault {
        reason: "a transposed input gives wrong values and indices",
        inputs: &["x"],
        always: &[],
        sometimes: &["topk/axis2"],
    },
    KnownFault {
        reason: "the gradient is zero along an axis whose stride exceeds the kernel",
        inputs: &["x"],
        always: &["conv3d/stride_past_kernel", "conv3d/pointwise_padding"],
        sometimes: &[],
    },
    KnownFault {
        reason: "the forward is zero along an axis whose stride exceeds the kernel",
        inputs: &["x", "weight"],
        always: &["conv_transpose3d/stride_past_kernel", "conv_transpose3d/pointwise_padding"],
        sometimes: &[],
    },
    KnownFault {
        reason: "the forward reads past a broadcast bias",
        inputs: &["bias"],
        always: &["conv*d/plain"],
        sometimes: &["conv*d/*"],
    },
    KnownFault {
        reason: "the square of the sum overflows in f16",
        inputs: &["x"],
        always: &[],
        sometimes: &["softmax/long_f16", "softmin/long_f16", "quiet_softmax/long_f16"],
    },
    KnownFault {
        reason: "the gradient is zero at a singular matrix",
        inputs: &["x"],
        always: &[],
        sometimes: &["det/singular4"],
    },
    KnownFault {
        reason: "elementwise kernels misread an unfolded view",
        inputs: &["window"],
        always: &[],
        sometimes: &["stft/awkward"],
    },
    KnownFault {
        reason: "every tap of the kernel gets the first tap's weight",
        inputs: &["offset", "mask"],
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
    KnownFault {
        reason: "a transposed cotangent is summed wrongly",
        inputs: &["bias"],
        always: &[],
        sometimes: &["deform_conv2d/groups", "deform_conv2d/depthwise"],
    },
    KnownFault {
        reason: "backward computes its indices in f16",
        inputs: &["x"],
        always: &["interpolate/nearest*-awkward_f16"],
        sometimes: &[],
    },
    KnownFault {
        reason: "an intermediate of the order of 1/variance overflows in f16",
        inputs: &["x"],
        always: &[],
        sometimes: &["layer_norm/narrow_f16"],
    },
    KnownFault {
        reason: "a wholly masked row gives 0·∞",
        inputs: &["bias"],
        always: &[],
        sometimes: &["attention*/masked_row*"],
    },
    KnownFault {
        reason: "four axes are reduced wrongly over a leading one when the last two are transposed",
        inputs: &["x", "lhs"],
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
    KnownFault {
        reason: "elementwise kernels misread an unfolded view",
        inputs: &["x"],
        always: &["unfold/squared-odd_axis2", "unfold/squared-f16", "stft/awkward"],
        sometimes: &[],
    },
    KnownFault {
        reason: "backward differentiates a transform of another length",
        inputs: &["re", "im"],
        always: &["irfft/axis0", "irfft/axis2"],
        sometimes: &[],
    },
    KnownFault {
        reason: "0/0 in the reflection that is masked out for a column of zeros",
        inputs: &["x"],
        always: &[],
        sometimes: &["qr/side*"],
    },
    KnownFault {
        reason: "Q is built from f32 and f16 without a cast",
        inputs: &["x"],
        always: &[],
        sometimes: &["qr/f16"],
    },
    KnownFault {
        reason: "the square of the divisor overflows",
        inputs: &["x"],
        always: &["rms_norm/large_f16"],
        sometimes: &[],
    },
    KnownFault {
        reason: "at a count of zero, the masked Stirling term gives 0·∞",
        inputs: &["target"],
        always: &["poisson_nll_loss/full-*"],
        sometimes: &[],
    },
    KnownFault {
        reason: "at a probability of one, the clamped logarithm gives 0·∞",
        inputs: &["x"],
        always: &["binary_cross_entropy_loss/saturated-awkward"],
        sometimes: &["binary_cross_entropy_loss/saturated-*"],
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

/// The fault in this operand's gradient, and whether it must show.
pub(super) fn fault(case: &str, input: &str) -> Option<(&'static KnownFault, bool)> {
    let among = |patterns: &[&str]| patterns.iter().any(|pattern| fits(pattern, case));
    let mut faults = FAULTS.iter().filter(|fault| fault.inputs.contains(&input));
    let certain = faults.clone().find(|fault| among(fault.always)).map(|fault| (fault, true));
    certain.or_else(|| faults.find(|fault| among(fault.sometimes)).map(|fault| (fault, false)))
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
        let of_faults = FAULTS.iter().flat_map(|fault| fault.always.iter().chain(fault.sometimes));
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
