//! Checks of burn closures.

use burn::tensor::activation::{gelu_approximate, relu, softmax};
use burn::tensor::{Bool, Device, Int, Tensor};
use gradprobe::adapters::burn::device;
use gradprobe::{Accumulator, Check, Dtype, Error, ErrorKind, Input, Outcome, Params, Plan};

use crate::custom_op::unary;

#[test]
fn softmax_is_ok() -> Result<(), Error> {
    Check::burn("softmax", |x: Tensor<2>| softmax(x, 1))
        .input(Input::normal([12, 33]))
        .require_device()
        .run()?
        .assert_ok();
    Ok(())
}

#[test]
fn a_custom_op_with_a_wrong_backward_is_caught() -> Result<(), Error> {
    let square = |x: Tensor<2>| unary(x, |x| x.clone() * x, |x, dy| x * dy);
    Check::burn("square", square).input(Input::normal([12, 33])).run()?.assert_fault();
    Ok(())
}

#[test]
fn tanh_of_16384_elements_has_no_mismatch_under_either_accumulator() {
    for accumulator in [Accumulator::Auto, Accumulator::Compensated] {
        let report = Check::burn("tanh", |x: Tensor<2>| x.tanh())
            .input(Input::normal([128, 128]))
            .accumulator(accumulator)
            .run()
            .unwrap();
        report.assert_ok();
        let x = &report.cases[0].inputs[0];
        assert_eq!((x.mismatched, x.certified + x.cleared), (0, 16_384));
        assert_eq!(report.cases[0].executor, "device");
    }
}

#[test]
fn mixed_ranks_constants_params_and_several_outputs() {
    let op = |x: Tensor<3>, ids: Tensor<1, Int>, gain: Tensor<1>, keep: Tensor<3, Bool>, params: Params| {
        let scaled = x.mask_fill(keep.bool_not(), 0.0) * gain.reshape([1, 1, params.size("cols")]);
        (scaled.clone().select(1, ids).sin(), scaled.sum())
    };
    let report = Check::burn("mixed", op)
        .sweep("cols", [3, 8])
        .input(Input::normal(["2", "4", "cols"]))
        .constant(Input::values([3], [3, 0, 3]).named("ids"))
        .input(Input::uniform(["cols"], 0.5, 1.5).named("gain"))
        .constant(Input::integers(["2", "4", "cols"], 0, 2).named("keep"))
        .run()
        .unwrap();
    report.assert_ok();
    assert_eq!(
        report.cases[1].inputs.iter().map(|input| (input.name.as_str(), input.components)).collect::<Vec<_>>(),
        [("x", 64), ("gain", 8)]
    );
}

#[test]
fn eight_inputs() {
    type T = Tensor<1>;
    let check = Check::burn("sum", |a: T, b: T, c: T, d: T, e: T, f: T, g: T, h: T| a * b + c * d + e * f + g * h);
    let report = (0..8).fold(check, |check, _| check.input(Input::normal([5]))).run().unwrap();
    report.assert_ok();
    assert_eq!(report.cases[0].inputs[7].name, "x7");
}

#[test]
fn half_precision_of_odd_length() {
    Check::burn("sin", |x: Tensor<2>| x.sin() * 2.0)
        .input(Input::normal([7, 9]).dtype(Dtype::F16))
        .run()
        .unwrap()
        .assert_ok();
}

#[test]
fn a_device_in_use_keeps_its_tensors() {
    let device = device().unwrap();
    let gain = Tensor::<2>::ones([4, 5], &device) * 3.0;
    let captured = gain.clone();
    let check = Check::burn("scale", move |x: Tensor<2>| x * captured.clone().autodiff()).input(Input::normal([4, 5]));
    check.device(&device.autodiff()).require_device().run().unwrap().assert_ok();
    assert_eq!(gain.sum().into_scalar::<f32>(), 60.0);
}

#[test]
fn flex_runs_on_the_host_and_says_so() {
    let check = Check::burn("softmax", |x: Tensor<2>| softmax(x, 1))
        .input(Input::normal([6, 9]).dtype(Dtype::F64))
        .device(&Device::flex());
    let report = check.clone().run().unwrap();
    report.assert_ok();
    let (case, x) = (&report.cases[0], &report.cases[0].inputs[0]);
    assert_eq!((case.executor, case.finding("host_executor").is_some()), ("host", true));
    assert!(x.detection_limit.unwrap() < 1e-5 * x.gradient_rms, "f64 resolves far more than f32: {report}");
    assert_eq!(check.require_device().run().unwrap_err().kind(), ErrorKind::Adapter);
}

#[test]
fn a_panic_in_the_closure_is_an_error() {
    let error = Check::burn("boom", |x: Tensor<1>| x.reshape([7])).input(Input::normal([4])).run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Panic);
    assert!(error.to_string().starts_with("the forward panicked"), "{error}");
    let in_backward = |x: Tensor<2>| unary(x, |x| x.sin(), |_, _| panic!("no backward yet"));
    assert_eq!(
        Check::burn("boom", in_backward).input(Input::normal([2, 2])).run().unwrap_err().to_string(),
        "the backward panicked: no backward yet"
    );
}

#[test]
fn arguments_that_do_not_fit_are_errors() {
    let check = || Check::burn("tanh", |x: Tensor<2>| x.tanh());
    let message = |check: Check<_>| Check::<gradprobe::adapters::burn::BurnOp>::run(check).unwrap_err().to_string();
    assert_eq!(message(check()), "the closure takes 1 tensors, but the check has 0 inputs and constants");
    assert_eq!(
        message(check().input(Input::normal([4]))),
        "`x` needs an argument of rank 1, but the closure takes rank 2 there"
    );
    assert!(message(check().input(Input::normal([2, 2])).adapter("no such card")).contains("There are:"));
}

#[test]
fn a_detached_input_has_no_gradient_unless_it_has_no_effect() {
    let run = |op: fn(Tensor<1>, Tensor<1>) -> Tensor<1>, b: Input| {
        Check::burn("op", op).input(Input::normal([5])).input(b).run().unwrap()
    };
    assert!(run(|a, b| a * b.detach(), Input::normal([5])).cases[0].finding("missing_gradient").is_some());
    assert_eq!(run(|a, _| a.sin(), Input::normal([5])).outcome(), Outcome::Inconclusive);
    run(|a, _| a.sin(), Input::normal([5]).expect_zero()).assert_ok();
}

#[test]
fn a_gradient_of_the_wrong_shape_is_a_fault() {
    let op = |x: Tensor<2>| unary(x, |x| x.repeat_dim(0, 4), |_, dy| dy);
    let report = Check::burn("broadcast", op).input(Input::normal([1, 3])).run().unwrap();
    insta::assert_snapshot!(report.cases[0].finding("wrong_shape").unwrap().message, @"grad(x) has shape [4, 3], but x has [1, 3]. Sum the gradient over the axes that the forward broadcasts");
}

#[test]
fn a_forward_that_depends_on_tracking_is_inconclusive() {
    let op = |x: Tensor<1>| if x.is_tracked() { x * 2.0 } else { x * 3.0 };
    let report = Check::burn("two-faced", op).input(Input::normal([8])).run().unwrap();
    assert_eq!((report.outcome(), report.cases[0].finding("forward_differs").is_some()), (Outcome::Inconclusive, true));
}

#[test]
fn a_straight_through_estimator_is_ok_with_its_surrogate() {
    let check = Check::burn("round", |x: Tensor<2>| unary(x, Tensor::round, |_, dy| dy)).input(Input::normal([4, 8]));
    assert!(check.clone().run().unwrap().cases[0].finding("locally_constant").is_some());
    check.surrogate(|x: Tensor<2>| x).run().unwrap().assert_ok();
}

#[test]
fn batched_forwards_are_used_only_where_they_match() {
    let run = |check: Check<gradprobe::adapters::burn::BurnOp>| {
        let report = check.input(Input::normal([8, 16])).plan(Plan::Exhaustive).record(false).run().unwrap();
        report.assert_ok();
        let case = &report.cases[0];
        (case.inputs[0].batched, case.cost.dispatches < case.cost.forwards / 2)
    };
    assert_eq!(run(Check::burn("rows", |x: Tensor<2>| softmax(x, 1)).batch_axis(["x"])), (true, true));
    assert_eq!(
        run(Check::burn("columns", |x: Tensor<2>| softmax(x, 0)).stacked(|x: Tensor<3>| softmax(x, 1))),
        (true, true)
    );
    assert_eq!(run(Check::burn("columns", |x: Tensor<2>| softmax(x, 0)).batch_axis(["x"])), (false, false));
    assert_eq!(run(Check::burn("fixed", |x: Tensor<2>| x.reshape([128]).sin()).batch_axis(["x"])), (false, false));
}

#[test]
fn two_backends_agree_and_two_ops_do_not() {
    let check = Check::burn("relu", |x: Tensor<2>| relu(x).sin()).input(Input::normal([9, 9]));
    let on_wgpu = check.clone().evaluate().unwrap();
    let agreement = on_wgpu.compare(&check.device(&Device::flex()).evaluate().unwrap()).unwrap();
    agreement.assert_agrees();
    assert!(agreement.to_string().contains("agrees with") && agreement.comparisons.len() == 5);
    let other = Check::burn("sin", |x: Tensor<2>| x.sin()).input(Input::normal([9, 9])).evaluate_forward().unwrap();
    assert!(!on_wgpu.compare(&other).unwrap().agrees());
}

fn layer_norm(x: Tensor<2>) -> Tensor<2> {
    let centred = x.clone() - x.mean_dim(1);
    centred.clone() / ((centred.clone() * centred).mean_dim(1) + 1e-5).sqrt()
}

#[test]
fn one_wrong_element_in_a_million_is_placed() {
    let right = Check::burn("layer_norm", layer_norm).input(Input::normal([1024, 1024])).run().unwrap();
    right.assert_ok();
    let x = &right.cases[0].inputs[0];
    assert!(
        100 * (x.certified + x.cleared) >= 99 * x.components && x.detection_limit.unwrap() <= 0.01 * x.gradient_rms,
        "{right}"
    );
    assert!(right.cases[0].cost.forwards <= 1000, "{right}");

    // An identity whose backward adds 5% of the cotangent at one element.
    let spot = |like: &Tensor<2>| like.zeros_like().slice_fill([700..701, 333..334], 0.05);
    let wrong = move |x: Tensor<2>| layer_norm(x.clone()) + unary(x, |x| x.zeros_like(), move |_, dy| spot(&dy) * dy);
    let report = Check::burn("layer_norm", wrong).causes(false).input(Input::normal([1024, 1024])).run().unwrap();
    assert_eq!(
        report.cases[0].inputs[0].faults.iter().map(|fault| fault.index).collect::<Vec<_>>(),
        [700 * 1024 + 333],
        "{report}"
    );
}

#[test]
fn kinks_and_rounding_steps_a_few_ulps_apart_are_no_fault_in_f16() {
    let ranks = || Input::permutation([1, 300]).named("x").dtype(Dtype::F16);
    let checks = [
        Check::burn("median", |x: Tensor<2>| x.median(1)).input(ranks()),
        Check::burn("sort", |x: Tensor<2>| x.sort_descending(1)).input(ranks()),
        Check::burn("gelu", |x: Tensor<2>| gelu_approximate(x))
            .input(Input::normal([5, 8]).named("x").dtype(Dtype::F16)),
    ];
    for check in checks {
        let report = check.special_values(false).run().unwrap();
        assert_ne!(report.outcome(), Outcome::Fault, "{report}");
    }
}

#[test]
fn a_close_runner_up_does_not_hide_the_slope_of_a_maximum() {
    // The two largest values drawn are six ulps apart, which is less than any group's step.
    let x = || Input::normal_with([1, 300], 0.0, 0.02).named("x").dtype(Dtype::F16);
    Check::burn("max", |x: Tensor<2>| x.max_dim(1)).input(x()).run().unwrap().assert_ok();
    let doubled = |x: Tensor<2>| (x.clone() + (x.clone() - x.detach())).max_dim(1);
    // The nudge that must confirm a fault makes another element the largest.
    let wrong = Check::burn("max", doubled).input(x()).run().unwrap();
    assert!(wrong.outcome() != Outcome::Ok && wrong.to_string().contains("[0, 286] is 2.000"), "{wrong}");
}
