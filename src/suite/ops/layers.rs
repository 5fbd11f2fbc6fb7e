//! Norms, attention and the other building blocks of networks.

use burn::module::{Param, ParamId};
use burn::nn;
use burn::tensor::{activation as act, module};

use crate::suite::domain::{POSITIVE, REAL};
use crate::suite::kinds::LONG;
use crate::suite::table::{Table, normal};
use crate::suite::{T1, T2, T3, T4};

const EPSILON: f64 = 1e-5;

pub(super) fn list(t: &mut Table) {
    t.normalizing("layer_norm", 2, |x, gamma, beta| module::layer_norm(x, gamma, Some(beta), EPSILON));
    t.normalizing("batch_norm_train", 1, |x, gamma, beta| module::batch_norm_train(x, gamma, beta, EPSILON).output);
    t.normalizing("rms_norm", 2, |x, gamma, beta| {
        nn::RmsNorm { gamma: param(gamma), epsilon: EPSILON }.forward(x) + beta.unsqueeze()
    });
    t.normalizing("group_norm", 1, |x, gamma, beta| {
        let norm = nn::GroupNormConfig::new(2, x.dims()[1]).init(&x.device());
        nn::GroupNorm { gamma: Some(param(gamma)), beta: Some(param(beta)), ..norm }.forward(x)
    });
    t.normalizing("instance_norm", 1, |x, gamma, beta| {
        let norm = nn::InstanceNormConfig::new(x.dims()[1]).init(&x.device());
        nn::InstanceNorm { gamma: Some(param(gamma)), beta: Some(param(beta)), ..norm }.forward(x)
    });
    let [gamma, beta, mean] = ["gamma", "beta", "mean"].map(|name| normal(name, &[3]));
    t.single(
        "batch_norm",
        |x: T3, gamma: T1, beta: T1, mean: T1, variance: T1| {
            module::batch_norm(x, gamma, beta, mean, variance, EPSILON)
        },
        &[normal("x", &[2, 3, 4]), gamma, beta, mean, POSITIVE.operand("variance", &[3])],
    );
    t.whole("local_response_norm", REAL, |x| nn::LocalResponseNormConfig::new(2).with_alpha(0.5).init().forward(x));

    t.attending("attention", module::attention);
    t.attending("attention_fallback", module::attention_fallback);

    let linear = |x: T3, weight: T2, bias: T1| module::linear(x, weight, Some(bias));
    for (variant, x) in [("plain", [2, 3, 5]), ("one_row", [1, 1, 8]), ("long", [1, LONG, 1]), ("f16", [2, 3, 4])] {
        t.case("linear", variant, linear, [normal("x", &x), normal("weight", &[x[2], 3]), normal("bias", &[3])]);
    }
    let vector = |x: T1, weight: T2| module::linear(x, weight, None);
    t.single("linear/vector", vector, &[normal("x", &[5]), normal("weight", &[5, 3])]);

    let prelu = |x: T3, alpha: T1| act::prelu(x, alpha);
    t.single("prelu", prelu, &[normal("x", &[3, 2, 8]), normal("alpha", &[2])]);
    t.single("prelu/shared", prelu, &[normal("x", &[2, 3, 5]), normal("alpha", &[1])]);
    t.unary("dropout", REAL, |x| nn::DropoutConfig::new(0.3).init().forward(x));
    // Reseeding gives every forward the same weights.
    let steps = [normal("x", &[2, 3, 2])];
    t.case("gru", "plain", |x: T3| nn::GruConfig::new(2, 3, true).init(&x.device()).forward(x, None), steps.clone());
    t.case("lstm", "plain", |x: T3| nn::LstmConfig::new(2, 3, true).init(&x.device()).forward(x, None).0, steps);
    let image = [normal("x", &[1, 4, 2, 4])];
    t.single("pixel_shuffle", |x: T4| nn::PixelShuffleConfig::new(2).init().forward(x), &image);
    t.single("pixel_unshuffle", |x: T4| nn::PixelUnshuffleConfig::new(2).init().forward(x), &image);
    let rotary = |x: T4| nn::RotaryEncodingConfig::new(6, 4).init(&x.device()).apply(x, 1);
    t.case("rotary_encoding", "plain", rotary, image);
}

/// A parameter that stays in the tensor's graph, which `Param::from_tensor` would leave.
fn param(tensor: T1) -> Param<T1> {
    Param::initialized(ParamId::new(), tensor)
}
