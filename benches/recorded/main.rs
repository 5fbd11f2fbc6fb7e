//! What recorded burn ops, burn modules and CubeCL kernels cost, and how fine their limits are. Takes the names of the
//! cases, all by default. With `SAVE_TO=FOLDER` it saves their recordings there instead.

#[path = "../../tests/frameworks/custom_op.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod custom_op;
mod half_kernel;
mod networks;

use burn::tensor::activation::softmax;
use burn::tensor::{Int, Tensor};
use gradprobe::adapters::burn::BurnOp;
use gradprobe::report::CaseReport;
use gradprobe::{Check, CheckReport, Error, Input};

const SIDE: usize = 1024;

fn large(name: &str) -> Result<Check<BurnOp>, Error> {
    let x = Input::normal([SIDE, SIDE]);
    Ok(match name {
        "softmax" => Check::burn(name, |x: Tensor<2>| softmax(x, 1)).input(x),
        "layer_norm" => networks::layer_norm(SIDE)?.input(x),
        _ => Check::burn(name, |x: Tensor<2>, labels: Tensor<1, Int>| networks::cross_entropy(x, labels))
            .input(x)
            .constant(Input::integers([SIDE], 0, SIDE as i64).named("labels")),
    })
}

fn run(name: &str) -> Result<Option<CheckReport>, Error> {
    let check = match name {
        "cubecl_f16" => return half_kernel::check()?.run().map(Some),
        "mlp_f16" => networks::half_mlp(false)?,
        "mlp_f16_frozen" => networks::half_mlp(true)?,
        "transformer" => networks::transformer()?,
        "conv_norm" => networks::conv_norm()?,
        "lstm" => networks::lstm()?,
        "gpt" => networks::gpt(1.0)?,
        "gpt_planted" => networks::gpt(1.05)?,
        _ => large(name)?,
    };
    let check = check.causes(false);
    match std::env::var("SAVE_TO") {
        Ok(folder) => check.save(std::path::Path::new(&folder).join(name)).map(|_| None),
        Err(_) => check.run().map(Some),
    }
}

fn row(name: &str, case: &CaseReport) -> String {
    let limits = case.inputs.iter().filter_map(|input| Some(input.detection_limit? / input.gradient_rms));
    format!(
        "| {name} | {} | {} of {} | {} | {:.2}% | {} | {} | {:.1} |",
        case.inputs.iter().map(|input| input.components).sum::<usize>(),
        case.inputs.iter().filter(|input| input.method == "tangents").count(),
        case.inputs.len(),
        case.outcome,
        100.0 * limits.filter(|limit| limit.is_finite()).fold(0.0, f64::max),
        case.cost.forwards,
        case.cost.pipelines,
        case.cost.seconds,
    )
}

fn main() -> Result<(), Error> {
    let mut names = vec![
        "cubecl_f16",
        "mlp_f16",
        "mlp_f16_frozen",
        "softmax",
        "layer_norm",
        "cross_entropy",
        "conv_norm",
        "lstm",
        "transformer",
        "gpt",
        "gpt_planted",
    ];
    let is_named = |name: &&str| std::env::args().any(|argument| argument == *name);
    if names.iter().any(is_named) {
        names.retain(is_named);
    }
    println!(
        "| case | components | inputs by tangents | outcome | coarsest limit over RMS | forwards | pipelines | seconds |"
    );
    println!("|---|---:|---:|---|---:|---:|---:|---:|");
    for name in names {
        if let Some(report) = run(name)? {
            println!("{}", row(name, &report.cases[0]));
            eprintln!("{report}");
        }
    }
    Ok(())
}
