//! Outcomes, their causes, and what a user may declare.

use gradprobe::{Input, Method, Outcome, Pass, Plan};
use insta::assert_snapshot;

use crate::labelled::kernel;
use crate::small_op::{case, elementwise, fault_indices, message, normal, op};

#[test]
fn a_mismatch_names_the_element_and_both_values() {
    let x = Input::values([4], [1, 2, 3, 4]);
    let case = case(
        elementwise(x, "v * v", "select(2.0, 3.0, i == 2u) * v")
            .param("n", 4)
            .seed(7)
            .weights(0)
            .weight("mine", [1; 4]),
    );
    assert_snapshot!(message(&case, "mismatch"), @"dx is wrong in 1 of 4 components: dx[2] is #, and the forward gives #");
    let fault = &case.inputs[0].faults[0];
    assert!(fault.analytic == 9.0 && (fault.numeric - 6.0).abs() <= fault.uncertainty, "{case}");
    assert_eq!(
        (case.replay.as_str(), case.weights.as_slice()),
        (r#".param("n", 4).seed(7)"#, &["mine".to_owned()][..])
    );
}

#[test]
fn tanh_of_16384_elements_has_no_mismatch() {
    let x = case(kernel("correct/tanh.toml").param("n", 16_384)).inputs.remove(0);
    assert_eq!((x.mismatched, x.unchecked), (0, 0));
}

#[test]
fn one_wrong_cotangent_index_is_seen_on_every_seed() {
    for seed in 0..32 {
        let report = op(normal(), "y[i] = v;", "dx[i] = dy[i + u32(i == 50u)];").seed(seed).run().unwrap();
        assert_eq!(fault_indices(&report), [50], "{report}");
    }
}

#[test]
fn a_tiny_component_is_judged_beside_huge_ones() {
    let flips_small_ones = elementwise(normal(), "exp(5.0 * v)", "5.0 * y[i] * select(1.0, -1.0, abs(v + 1.0) < 0.1)");
    flips_small_ones.plan(Plan::Exhaustive).run().unwrap().assert_fault();
}

#[test]
fn a_harmless_factor_is_ok_and_half_a_percent_is_not() {
    for plan in [Plan::Auto, Plan::Grouped] {
        elementwise(normal(), "sin(v)", "1.0002 * cos(v)").plan(plan).run().unwrap().assert_ok();
        assert!(case(elementwise(normal(), "sin(v)", "1.005 * cos(v)").plan(plan)).finding("scaled").is_some());
    }
}

#[test]
fn an_objective_that_cannot_see_the_op_is_inconclusive() {
    let summed = case(kernel("correct/softmax.toml").param("cols", 8).weights(0).weight("ones", [1; 96]));
    assert_eq!((summed.outcome, summed.inputs[0].unchecked), (Outcome::Inconclusive, 96));
    assert_snapshot!(message(&summed, "unobservable"), @"the objective cannot see the op: outputs move with x, but cancel under these weights, as a softmax does under ones. Add the default weights");
    assert_snapshot!(message(&case(kernel("correct/softmax.toml").param("cols", 1)), "unobservable"), @r#"the objective cannot see the op: no output moves when x does. Choose an `init` at which one does, or declare `expect = "zero"` if none should"#);
}

#[test]
fn other_causes_of_an_inconclusive_outcome() {
    assert_snapshot!(message(&case(elementwise(normal(), "v * bitcast<f32>(0x7f7fffffu + n / 200u)", "1.0")), "forward_non_finite"), @"forward gives NaN or infinity in 200 elements of y (the first is y[0]). Choose an `init` inside the op's domain");
    let on_kinks = case(elementwise(Input::integers(["n"], -1, 2), "max(v, 0.0)", "step(0.5, v)"));
    assert_snapshot!(message(&on_kinks, "non_smooth"), @"74 of 200 components are unchecked, more than the #% allowed: they lie on kinks, jumps, ties or an edge of the domain. Choose an `init` that keeps clear of those");
    assert_eq!(
        on_kinks.inputs[0].abstentions.iter().map(|decade| decade.count).sum::<usize>(),
        on_kinks.inputs[0].unchecked
    );
    assert_snapshot!(message(&case(kernel("correct/glu_bf16.toml").method(Method::Differences).detection_limit(1e-3)), "coarse_limit"), @"126 of 512 components are unchecked, more than the #% allowed: the bf16 forward resolves errors of #% of the gradient's RMS, not #%. Check the op in f32");
}

#[test]
fn a_straight_through_estimator_needs_its_surrogate() {
    let check = elementwise(normal(), "floor(v)", "1.0");
    assert!(message(&case(check.clone()), "locally_constant").contains("surrogate"));
    let identity = "@group(0) @binding(0) var<storage> x: array<f32>; @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn identity(@builtin(workgroup_id) id: vec3<u32>) { y[id.x] = x[id.x]; }";
    check
        .surrogate(Pass::new("identity").shader(gradprobe::Shader::source(identity)).threads(["n"]))
        .run()
        .unwrap()
        .assert_ok();
}

#[test]
fn an_expected_fault_is_ok_until_it_is_gone() {
    let known = |slope| case(elementwise(normal().expect_fault("the factor is missing"), "2.0 * v", slope));
    let shows = known("1.0");
    assert!(shows.outcome == Outcome::Ok && !shows.inputs[0].faults.is_empty());
    assert_eq!(known("2.0").outcome, Outcome::Fault);
    assert_snapshot!(message(&known("2.0"), "expected_fault_gone"), @"x is expected to be wrong (the factor is missing), but is right. Remove the expectation");
}

#[test]
fn an_input_without_effect_may_be_declared_but_its_gradient_must_be_zero() {
    elementwise(normal().expect_zero(), "1.0", "0.0").run().unwrap().assert_ok();
    elementwise(normal().expect_zero(), "1.0", "1.0").run().unwrap().assert_fault();
}

#[test]
fn two_kernels_agree_or_differ() {
    let evaluate = |path: &str| kernel(path).param("n", 1024).evaluate().unwrap();
    let right = evaluate("correct/tanh.toml");
    right
        .compare(&elementwise(normal(), "tanh(v)", "1.0 / (cosh(v) * cosh(v))").param("n", 1024).evaluate().unwrap())
        .unwrap()
        .assert_agrees();
    let agreement = right.compare(&evaluate("faulty/tanh_sign.toml")).unwrap();
    assert!(!agreement.agrees() && agreement.comparisons[0].differing == 0, "{agreement}");
    assert!(right.compare(&kernel("correct/tanh.toml").param("n", 1024).seed(1).evaluate().unwrap()).is_err());
}

#[test]
fn large_outputs_do_not_excuse_a_gradient_that_should_be_zero() {
    let declared = case(elementwise(normal().expect_zero(), "1000.0", "1.0"));
    assert!(declared.outcome != Outcome::Ok, "{declared}");
    let swept = elementwise(normal(), "1000.0 + f32(n - 200u) * v", "1.0").sweep("n", [200, 201]).run().unwrap();
    assert!(swept.cases[0].outcome != Outcome::Ok && swept.cases[0].finding("constant").is_none(), "{swept}");
}

#[test]
fn an_input_that_lies_wholly_on_kinks_is_not_taken_for_constant() {
    let on_kinks = case(elementwise(Input::normal_with(["n"], 0, 0), "max(v, 0.2 * v)", "1.0"));
    assert_eq!(on_kinks.outcome, Outcome::Inconclusive, "{on_kinks}");
}

#[test]
fn no_budget_turns_a_wrong_point_into_an_ok() {
    let x = || Input::values(["n"], (0..200).map(|at| if at % 16 == 3 { 0.0 } else { 1.0 + f64::from(at) / 200.0 }));
    let check = || elementwise(x(), "v", "select(1.0, 0.0, v == 0.0)").plan(Plan::Grouped);
    let whole = case(check());
    assert!(whole.finding("special_value").is_some(), "{whole}");
    for budget in (0..whole.cost.forwards).step_by(whole.cost.forwards as usize / 24) {
        let cut = case(check().max_forwards(budget));
        assert!(cut.outcome != Outcome::Ok && cut.finding("mismatch").is_none(), "{cut}");
    }
}

#[test]
fn long_steps_over_a_staircase_do_not_fail_a_point_beside_a_jump() {
    let values = (0..200).map(|at| if at == 77 { 4.000_002 } else { 0.0613 * f64::from(at) - 6.01 });
    let beside = case(elementwise(Input::values(["n"], values), "v * floor(v)", "floor(v)"));
    assert_ne!(beside.outcome, Outcome::Fault, "{beside}");
}

#[test]
fn signs_that_cancel_in_every_component_do_not_blind_a_check() {
    let both = |backward| op(normal(), "y[i] = sin(x[0] + x[1]);", backward).param("n", 2);
    for seed in 0..8 {
        both("dx[i] = (dy[0] + dy[1]) * cos(x[0] + x[1]);").seed(seed).run().unwrap().assert_ok();
        both("dx[i] = 1.1 * (dy[0] + dy[1]) * cos(x[0] + x[1]);").seed(seed).run().unwrap().assert_fault();
    }
}

#[test]
fn a_fault_at_zero_hides_none_at_large_values() {
    let check = |far: &str| {
        elementwise(normal(), "2.0 * v", &format!("select(select(2.0, {far}, abs(v) > 9.0), 0.0, v == 0.0)"))
    };
    let [once, twice] = ["2.0", "1.0"].map(|far| case(check(far)));
    let count = |case: &gradprobe::report::CaseReport| {
        case.findings.iter().filter(|finding| finding.kind == "special_value").count()
    };
    assert_eq!((count(&once), count(&twice)), (1, 2), "{once}{twice}");
}
