//! burn modules, each with all of its parameters.

use burn::module::{Module, ModuleMapper, Param};
use burn::nn::activation::ActivationConfig;
use burn::nn::attention::generate_autoregressive_mask;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::transformer::{TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput};
use burn::nn::{
    BatchNorm, BatchNormConfig, Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig, Lstm,
    LstmConfig,
};
use burn::tensor::{DType, Device, Int, Tensor};
use gradprobe::adapters::burn::{BurnOp, device};
use gradprobe::{Check, Dtype, Error, Input};

use crate::custom_op::unary;

type Checked = Result<Check<BurnOp>, Error>;

fn seeded_device() -> Result<Device, Error> {
    Ok(device()?.autodiff()).inspect(|device| device.seed(0))
}

pub fn cross_entropy(logits: Tensor<2>, labels: Tensor<1, Int>) -> Tensor<1> {
    CrossEntropyLossConfig::new().init(&logits.device()).forward(logits, labels)
}

pub fn layer_norm(width: usize) -> Checked {
    let norm = LayerNormConfig::new(width).init(&seeded_device()?);
    Ok(Check::burn_module("layer_norm", &norm, |norm: &LayerNorm, x: Tensor<2>| norm.forward(x)))
}

#[derive(Module, Debug)]
struct Mlp {
    hidden: Linear,
    out: Linear,
}

struct ToHalf;

impl ModuleMapper for ToHalf {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|values| values.cast(DType::F16).detach().require_grad())
    }
}

pub fn half_mlp(is_frozen: bool) -> Checked {
    let device = seeded_device()?;
    let [hidden, out] = [(8, 16), (16, 4)].map(|(from, to)| LinearConfig::new(from, to).init(&device).map(&mut ToHalf));
    let mlp = Mlp { hidden: if is_frozen { hidden.no_grad() } else { hidden }, out };
    let forward = |mlp: &Mlp, x: Tensor<2>| mlp.out.forward(mlp.hidden.forward(x).tanh());
    Ok(Check::burn_module("mlp", &mlp, forward).input(Input::normal([6, 8]).dtype(Dtype::F16)))
}

#[derive(Module, Debug)]
struct ConvNorm {
    conv: Conv2d,
    norm: BatchNorm,
}

pub fn conv_norm() -> Checked {
    let device = seeded_device()?;
    let block =
        ConvNorm { conv: Conv2dConfig::new([3, 4], [3, 3]).init(&device), norm: BatchNormConfig::new(4).init(&device) };
    let forward = |block: &ConvNorm, x: Tensor<4>| block.norm.forward(block.conv.forward(x));
    Ok(Check::burn_module("conv_norm", &block, forward).input(Input::normal([4, 3, 6, 6])).expect_zero("conv.bias"))
}

pub fn lstm() -> Checked {
    let lstm = LstmConfig::new(4, 6, true).init(&seeded_device()?);
    let forward = |lstm: &Lstm, x: Tensor<3>| lstm.forward(x, None).0;
    Ok(Check::burn_module("lstm", &lstm, forward).input(Input::normal([2, 3, 4])))
}

/// Not with gelu, whose backward is slightly wrong in burn 0.22.1.
fn encoder(width: usize, hidden: usize, layers: usize, device: &Device) -> TransformerEncoder {
    TransformerEncoderConfig::new(width, hidden, 2, layers).with_activation(ActivationConfig::Relu).init(device)
}

pub fn transformer() -> Checked {
    let loss = |block: &TransformerEncoder, x: Tensor<3>, labels: Tensor<1, Int>| {
        cross_entropy(block.forward(TransformerEncoderInput::new(x)).reshape([8, 8]), labels)
    };
    Ok(Check::burn_module("transformer", &encoder(8, 12, 1, &seeded_device()?), loss)
        .input(Input::normal([2, 4, 8]))
        .constant(Input::integers([8], 0, 8).named("labels"))
        .expect_zero("layers.0.mha.key.bias"))
}

#[derive(Module, Debug)]
struct Gpt {
    tokens: Embedding,
    blocks: TransformerEncoder,
    head: Linear,
}

/// Two layers, and a million parameters. The gradient of the head's weight is `factor` times the right one.
pub fn gpt(factor: f32) -> Checked {
    let (device, [width, words, len]) = (seeded_device()?, [128, 2400, 8]);
    let gpt = Gpt {
        tokens: EmbeddingConfig::new(words, width).init(&device),
        blocks: encoder(width, 4 * width, 2, &device),
        head: LinearConfig::new(width, words).with_bias(false).init(&device),
    };
    let loss = move |gpt: &Gpt, tokens: Tensor<2, Int>, labels: Tensor<1, Int>| {
        let mask = generate_autoregressive_mask(1, len, &tokens.device());
        let hidden = gpt.blocks.forward(TransformerEncoderInput::new(gpt.tokens.forward(tokens)).mask_attn(mask));
        let head = unary(gpt.head.weight.val(), |weight| weight * 1.0, move |_, cotangent| cotangent * factor);
        cross_entropy(hidden.reshape([len, width]).matmul(head), labels)
    };
    Ok(Check::burn_module("gpt", &gpt, loss)
        .constant(Input::integers([1, len], 0, words as i64).named("tokens"))
        .constant(Input::integers([len], 0, words as i64).named("labels"))
        .expect_zero("blocks.layers.0.mha.key.bias")
        .expect_zero("blocks.layers.1.mha.key.bias"))
}
