//! Checks a transformer block with a cross-entropy loss: its input and all of its parameters.

use burn::nn::activation::ActivationConfig;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::transformer::{TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput};
use burn::tensor::{Int, Tensor};
use gradprobe::adapters::burn::{BurnOp, device};
use gradprobe::{Check, Error, Input};

fn check() -> Result<Check<BurnOp>, Error> {
    // Not the default, gelu, whose backward is slightly wrong in burn 0.22.1.
    let config = TransformerEncoderConfig::new(8, 12, 2, 1).with_activation(ActivationConfig::Relu);
    let block = config.init(&device()?.autodiff());
    let loss = |block: &TransformerEncoder, x: Tensor<3>, labels: Tensor<1, Int>| {
        let logits = block.forward(TransformerEncoderInput::new(x)).reshape([8, 8]);
        CrossEntropyLossConfig::new().init(&logits.device()).forward(logits, labels)
    };
    Ok(Check::burn_module("transformer", &block, loss)
        .input(Input::normal([2, 4, 8]))
        .constant(Input::integers([8], 0, 8).named("labels"))
        // A bias on the keys shifts all of a query's scores alike, which the softmax undoes.
        .expect_zero("layers.0.mha.key.bias"))
}

fn main() -> Result<(), Error> {
    let report = check()?.run()?;
    println!("{report}");
    report.assert_ok();
    Ok(())
}
