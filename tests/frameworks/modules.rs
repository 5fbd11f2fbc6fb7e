//! Checks of whole burn modules.

use burn::module::Module;
use burn::nn::activation::ActivationConfig;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::transformer::{TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput};
use burn::nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig};
use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use gradprobe::adapters::burn::device;
use gradprobe::{Check, CheckReport, Input, Outcome};

fn names(report: &CheckReport) -> Vec<&str> {
    report.cases[0].inputs.iter().map(|input| input.name.as_str()).collect()
}

#[derive(Module, Debug)]
struct Mlp {
    hidden: Linear,
    dropout: Dropout,
    out: Linear,
}

#[test]
fn a_two_layer_mlp_with_dropout() {
    let device = device().unwrap().autodiff();
    let mlp = Mlp {
        hidden: LinearConfig::new(5, 16).init(&device),
        dropout: DropoutConfig::new(0.5).init(),
        out: LinearConfig::new(16, 3).init(&device),
    };
    let forward = |mlp: &Mlp, x: Tensor<2>| {
        let dropped = mlp.dropout.forward(x.ones_like());
        assert_eq!(dropped.max().into_scalar::<f32>(), 2.0, "dropout must be in training mode");
        mlp.out.forward(mlp.dropout.forward(relu(mlp.hidden.forward(x))))
    };
    let report = Check::burn_module("mlp", &mlp, forward).input(Input::normal([6, 5])).run().unwrap();
    report.assert_ok();
    assert_eq!(names(&report), ["x", "hidden.weight", "hidden.bias", "out.weight", "out.bias"]);
}

#[derive(Module, Debug)]
struct Block {
    conv: Conv2d,
    norm: BatchNorm,
}

#[test]
fn a_convolution_with_batch_norm_keeps_its_running_statistics() {
    let device = device().unwrap().autodiff();
    let block =
        Block { conv: Conv2dConfig::new([2, 4], [3, 3]).init(&device), norm: BatchNormConfig::new(4).init(&device) };
    let check =
        Check::burn_module("block", &block, |block: &Block, x: Tensor<4>| block.norm.forward(block.conv.forward(x)))
            .input(Input::normal([2, 2, 5, 5]));
    let report = check.clone().expect_zero("conv.bias").run().unwrap();
    report.assert_ok();
    assert_eq!(names(&report), ["x", "conv.weight", "conv.bias", "norm.gamma", "norm.beta"]);
    assert_eq!(block.norm.running_mean.value_sync().abs().sum().into_scalar::<f32>(), 0.0);
    assert_eq!(check.clone().run().unwrap().cases[0].inputs[2].outcome, Outcome::Inconclusive);
    assert!(check.expect_zero("conv.bais").run().unwrap_err().to_string().contains("Did you mean `conv.bias`?"));
}

#[test]
fn a_transformer_encoder_layer() {
    // Not the default, gelu, whose backward is slightly wrong in burn 0.22.1.
    let encoder = TransformerEncoderConfig::new(8, 12, 2, 1)
        .with_activation(ActivationConfig::Relu)
        .init(&device().unwrap().autodiff());
    let forward = |encoder: &TransformerEncoder, x: Tensor<3>| encoder.forward(TransformerEncoderInput::new(x));
    let check = Check::burn_module("encoder", &encoder, forward).input(Input::normal([2, 4, 8]));
    // A bias on the keys shifts all of a query's scores alike, which the softmax undoes.
    let report = check.expect_zero("layers.0.mha.key.bias").run().unwrap();
    report.assert_ok();
    assert_eq!(names(&report).len(), 17);
    let case = &report.cases[0];
    assert!(case.inputs.iter().all(|input| input.method == "tangents") && case.cost.forwards <= 600, "{report}");
}
