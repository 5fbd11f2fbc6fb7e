//! Losses and distances.

use burn::nn::loss::Reduction::{Mean, Sum};
use burn::nn::{self, loss};
use burn::tensor::activation::{log_softmax, sigmoid};
use burn::tensor::module;

use crate::spec::declaration::Input;
use crate::suite::domain::{POSITIVE, REAL, within};
use crate::suite::table::{Table, listed, normal, tracked};
use crate::suite::{Ints, T1, T2, T3, T4};

pub(super) fn list(t: &mut Table) {
    regression(t);
    classification(t);
    alignment(t);
}

/// A label of 1 or -1 for each element.
fn signs<const D: usize>(like: &burn::Tensor<D>) -> burn::Tensor<D> {
    let count = like.shape().num_elements() as i64;
    let alternating = Ints::<1>::arange(0..count, &like.device()).remainder_scalar(2) * -2 + 1;
    alternating.float().cast(like.dtype()).reshape(like.dims())
}

fn regression(t: &mut Table) {
    let (reals, shares) = ([REAL; 2], within(0.05, 1.0));
    t.residual("mse_loss", reals, |x, y| loss::MseLoss::new().forward(x, y, Mean));
    t.residual("huber_loss", [REAL.large(), REAL], |x, y| {
        loss::HuberLossConfig::new(0.8).init().forward_no_reduction(x, y)
    });
    t.residual("smooth_l1_loss", [REAL.large(), REAL], |x, y| loss::SmoothL1LossConfig::new().init().forward(x, y));
    t.comparing("lp_loss/l1", reals, |x, y| loss::LpLossConfig::l1().forward(x, y, Sum));
    t.residual("lp_loss/fraction", reals, |x, y| loss::LpLossConfig::new(2.5).init().forward_no_reduction(x, y));
    t.comparing("kl_div_loss", [REAL, shares], |x, y| loss::KLDivLossConfig::new().init().forward(x, y, Sum));
    t.comparing("kl_div_loss/log_target", reals, |x, y| {
        loss::KLDivLossConfig::new().with_log_target(true).init().forward_no_reduction(x, y)
    });
    // It panics on a negative count, which a large step would reach.
    t.comparing("poisson_nll_loss", [REAL, POSITIVE], |x, y| {
        loss::PoissonNllLossConfig::new().init().forward(x, y.abs(), Mean)
    });
    t.comparing("poisson_nll_loss/full", [POSITIVE, within(0.0, 3.0)], |x, y| {
        loss::PoissonNllLossConfig::new()
            .with_log_input(false)
            .with_full(true)
            .init()
            .forward_no_reduction(x.abs(), y.abs())
    });
    t.comparing("soft_margin_loss", reals, |x, y| loss::SoftMarginLoss::new().forward_no_reduction(x, y));
    t.comparing("margin_ranking_loss", reals, |x, y| {
        loss::MarginRankingLossConfig::new().with_margin(1.5).init().forward_no_reduction(x.clone(), y, signs(&x))
    });
    t.unary("hinge_embedding_loss", REAL, |x| {
        loss::HingeEmbeddingLossConfig::new().init().forward_no_reduction(x.clone(), signs(&x))
    });
    t.comparing("cosine_embedding_loss", reals, |x, y| {
        let labels = signs(&x.clone().detach().sum_dim(1)).int().reshape([-1]);
        loss::CosineEmbeddingLossConfig::new().with_margin(-0.5).init().forward(x, y, labels)
    });
    t.comparing("cosine_similarity", [REAL.blank(), REAL], |x, y| burn::linalg::cosine_similarity(x, y, 1, Some(0.25)));
    t.residual("pairwise_distance", reals, |x, y| nn::PairwiseDistanceConfig::new().init().forward(x, y));
    t.residual("pairwise_distance/p3", reals, |x, y| {
        nn::PairwiseDistanceConfig::new().with_p(3.0).init().forward(x, y)
    });
    t.comparing("cross_entropy_with_logits", [REAL, shares], burn::tensor::loss::cross_entropy_with_logits);

    let [x, y, z] = ["x", "target", "negative"].map(|name| normal(name, &[4, 3]));
    let gaussian = |x: T2, y: T2, variance: T2| loss::GaussianNLLLossConfig::new().init().forward(x, y, variance, Mean);
    t.single("gaussian_nll_loss", gaussian, &[x.clone(), y.clone(), POSITIVE.operand("variance", &[4, 3])]);
    let triplet =
        |x: T2, y: T2, z: T2| loss::TripletMarginLossConfig::new().with_margin(2.0).init().forward(x, y, z, Sum);
    t.single("triplet_margin_loss", triplet, &[x, y, z]);
    // A row far inside the margin adds nothing, so the loss is smooth there even where its pair coincides.
    let rows = |name, values: [f64; 4]| tracked(name, Input::values([2, 2], values));
    let hits = [
        rows("x", [0.3, 0.7, 1.1, -0.4]),
        rows("target", [0.3, 0.7, 0.2, 0.5]),
        rows("negative", [9.0, 8.0, 0.6, -0.7]),
    ];
    t.case("triplet_margin_loss", "exact_hits", triplet, hits);
}

fn cross_entropy(config: loss::CrossEntropyLossConfig, x: T2, classes: Ints<1>) -> T1 {
    let mut loss = config.init(&x.device());
    loss.weights = loss.weights.map(|weights| weights.cast(x.dtype()));
    loss.forward(x, classes)
}

fn binary_cross_entropy(config: loss::BinaryCrossEntropyLossConfig, x: T2, classes: Ints<1>) -> T1 {
    // The thresholds are made f32 whatever the scores are.
    config.init(&x.device()).forward(x.cast(burn::tensor::FloatDType::F32), classes.one_hot(4))
}

fn classification(t: &mut Table) {
    use loss::{BinaryCrossEntropyLossConfig as Binary, CrossEntropyLossConfig as Entropy, MultiMarginLossConfig};
    let shares = within(0.05, 0.95);
    t.classifying("cross_entropy_loss", REAL, |x, y| cross_entropy(Entropy::new(), x, y));
    t.classifying("cross_entropy_loss/shares", shares, |x, y| cross_entropy(Entropy::new().with_logits(false), x, y));
    t.classifying("cross_entropy_loss/weights_padding", REAL, |x, y| {
        cross_entropy(Entropy::new().with_weights(Some(vec![0.5, 1.0, 2.0, 3.0])).with_pad_tokens(Some(vec![1])), x, y)
    });
    t.classifying("cross_entropy_loss/smoothing", REAL, |x, y| {
        cross_entropy(Entropy::new().with_smoothing(Some(0.2)), x.cast(burn::tensor::FloatDType::F32), y)
    });
    t.classifying("binary_cross_entropy_loss", shares, |x, y| binary_cross_entropy(Binary::new(), x, y));
    t.classifying("binary_cross_entropy_loss/logits", REAL, |x, y| {
        binary_cross_entropy(Binary::new().with_logits(true).with_smoothing(Some(0.2)), x, y)
    });
    t.classifying("binary_cross_entropy_loss/saturated", within(-30.0, 30.0), |x, y| {
        binary_cross_entropy(Binary::new(), sigmoid(x), y)
    });
    t.classifying("multi_margin_loss", REAL, |x, y| {
        MultiMarginLossConfig::new().with_margin(3.0).with_p(2).init().forward(x, y, Mean)
    });
}

fn alignment(t: &mut Table) {
    let variants = [
        ("plain", [1, 2, 2, 1], [5, 5], [2, 2]),
        ("repeated_labels", [1, 1, 2, 2], [5, 5], [2, 2]),
        ("unequal_lengths", [1, 2, 2, 1], [3, 5], [2, 1]),
        ("empty_target", [1, 2, 2, 1], [5, 4], [2, 0]),
    ];
    for (variant, labels, steps, lengths) in variants {
        let with = |x| {
            let labels = listed("labels", &[2, 2], |at| labels[at]);
            [x, labels, listed("steps", &[2], |at| steps[at]), listed("lengths", &[2], |at| lengths[at])]
        };
        // CTC takes normalized scores, and its gradient need only be right among those.
        let ctc = |x: T3, labels: Ints<2>, steps: Ints<1>, lengths: Ints<1>| {
            module::ctc_loss(log_softmax(x, 2), labels, steps, lengths, 0)
        };
        t.case("ctc_loss", variant, ctc, with(normal("x", &[5, 2, 3])));
        let rnnt = |x: T4, labels: Ints<2>, steps: Ints<1>, lengths: Ints<1>| {
            loss::RNNTLossConfig::new().init().forward(x, labels, steps, lengths)
        };
        t.case("rnnt_loss", variant, rnnt, with(normal("x", &[2, 5, 3, 3])));
    }
}
