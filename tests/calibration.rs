//! A quick slice of `examples/calibrate`, held to the same targets.

#[path = "../examples/calibrate"]
mod calibrate {
    pub mod catalog;
    pub mod cost;
    pub mod op;
    pub mod promise;
    pub mod run;
    pub mod scale;
    pub mod section;
    pub mod verdicts;
}

use std::sync::LazyLock;

use calibrate::op::Op;
use calibrate::run::{Run, run_correct};
use calibrate::section::Section;
use calibrate::{catalog, cost, promise, scale, verdicts};
use gradprobe::Method;

/// One op for each kind of difficulty. Compiling their shaders is most of the time.
const SLICE: [&str; 14] = [
    "tanh_saturated",
    "gelu_rounded",
    "sin_200x",
    "log_decades",
    "expm1_tiny",
    "log1p_tiny",
    "square_near_1e-3",
    "gradient_1e6",
    "x_floor_x",
    "logistic_loss",
    "softmax_large_logits",
    "row_max",
    "layer_norm_offset",
    "relu_mlp",
];
const SEEDS: [u64; 2] = [0, 1];

static OPS: LazyLock<Vec<Op>> =
    LazyLock::new(|| catalog::ops().into_iter().filter(|op| SLICE.contains(&op.name)).collect());
static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| run_correct(&OPS, &SEEDS, Method::Auto).unwrap());

#[track_caller]
fn assert_met(section: &Section) {
    assert!(section.meets_targets(), "{section}");
}

#[test]
fn correct_ops_are_no_faults_and_have_sharp_limits() {
    assert_eq!(OPS.len(), SLICE.len(), "the slice names an op that the catalog lacks");
    let by_type = verdicts::by_type(&RUNS, false);
    assert!(by_type.meets_targets(), "{by_type}\n{}", verdicts::by_op(&RUNS));
}

#[test]
fn differences_accuse_no_correct_op_either() {
    assert_met(&verdicts::by_type(&run_correct(&OPS, &SEEDS[..1], Method::Differences).unwrap(), false));
}

#[test]
fn an_error_of_twice_the_limit_is_found() {
    assert_met(&promise::study(&RUNS, 100, SEEDS[0]).unwrap());
}

#[test]
fn a_small_scale_error_is_a_fault() {
    assert_met(&scale::study(&RUNS, SEEDS[0]).unwrap());
}

#[test]
fn the_exhaustive_plan_takes_few_forwards() {
    assert_met(&cost::study(&OPS, SEEDS[0]).unwrap());
}
