//! The classic interface, side by side with the `gradcheck` crate.

use burn::tensor::Tensor;
use burn::tensor::activation::{log_softmax, quiet_softmax, relu, softmax, softmin};
use gradprobe::adapters::burn::Burn;
use gradprobe::{
    Backend, Config, Precision, UncheckedReason, Verdict, assert_detects_wrong_gradient, gradcheck_corrupted,
    shape_sweep,
};
use proptest::prelude::*;

use crate::peer::{Peer, data};

type Op = fn(Tensor<2>) -> Tensor<2>;

/// Everything in a report that a test could depend on. The two crates' types print alike.
macro_rules! facts {
    ($report:expr) => {{
        let report = $report;
        let components: Vec<_> = report
            .components
            .iter()
            .map(|c| format!("{:?}", (c.a, c.n, c.diff, c.tol_used, &c.outcome, c.signed_zero_discrepancy)))
            .collect();
        let summary = (
            &report.verdict,
            report.passed(),
            report.checked_fraction(),
            report.failing_indices(),
            report.unchecked_indices(),
        );
        format!(
            "{:?} {summary:?} {components:?}",
            (
                &report.name,
                report.backend,
                &report.shape,
                report.worst_index,
                report.worst_rel_error,
                report.nondeterministic
            )
        )
    }};
}

fn value() -> impl Strategy<Value = f64> {
    prop_oneof![6 => -2.0..2.0, 3 => -5e-4..5e-4, 1 => prop::sample::select(&[0.0, -0.0, 2e-4, f64::NAN, f64::INFINITY][..])]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn compare_gives_the_crates_report(
        pairs in prop::collection::vec((value(), prop_oneof![Just(0.0), -3e-3..3e-3], prop::option::weighted(0.15, value())), 0..5),
        extra in prop::option::weighted(0.03, value()),
        step in prop_oneof![20 => Just(1e-2), 1 => value()],
        abs_tol in prop_oneof![20 => Just(1e-4), 1 => value()],
    ) {
        let analytic: Vec<f64> = pairs.iter().map(|pair| pair.0).collect();
        let numeric: Vec<f64> = pairs.iter().map(|&(a, share, other)| other.unwrap_or(a * (1.0 + share))).chain(extra).collect();
        let ours = gradprobe::compare("op", "b", &[4], analytic.clone(), numeric.clone(), &Config::default().with_step(step).with_abs_tol(abs_tol));
        let theirs = gradcheck::compare("op", "b", &[4], analytic, numeric, &gradcheck::Config::default().with_step(step).with_abs_tol(abs_tol));
        prop_assert_eq!(facts!(ours), facts!(theirs));
    }

    #[test]
    fn realized_steps_are_the_crates(x in -1e9..1e9_f64, shrink in 0..12, h in 1e-9..1.0_f64) {
        let x = x / 10f64.powi(shrink);
        prop_assert_eq!(gradprobe::realized_step(x, h), gradcheck::realized_step(x, h));
        prop_assert_eq!(gradprobe::realized_step_with(x, h, Precision::F64), gradcheck::realized_step_with(x, h, gradcheck::Precision::F64));
    }
}

#[test]
fn defaults_are_the_crates() {
    let ours = [Config::default(), Config::f64_defaults()]
        .map(|c| format!("{:?}", (c.step, c.rel_tol, c.abs_tol, c.floor, c.precision)));
    assert_eq!(
        ours,
        [gradcheck::Config::default(), gradcheck::Config::f64_defaults()]
            .map(|c| format!("{:?}", (c.step, c.rel_tol, c.abs_tol, c.floor, c.precision)))
    );
}

#[test]
fn burn_ops_get_the_crates_reports() {
    let ops: [Op; 4] = [|x| x.tanh(), relu, |x| softmax(x, 1), |x| x.log()];
    let unrepresentable = [1e9, 1.0, 2.0, 3.0, 4.0, 5.0];
    for (op, factor, data) in
        ops.into_iter().flat_map(|op| [(op, 1.0, data(6)), (op, 1.5, data(6)), (op, 1.0, unrepresentable.to_vec())])
    {
        let ours = gradcheck_corrupted::<Burn<2>, _>("op", &data, &[2, 3], op, &Config::default(), factor);
        let theirs =
            gradcheck::gradcheck_corrupted::<Peer<Burn<2>>, _>("op", &data, &[2, 3], op, &Default::default(), factor);
        assert_eq!(facts!(ours), facts!(theirs));
    }
    assert_detects_wrong_gradient::<Burn<2>>();
}

#[test]
fn sweeps_get_the_crates_reports() {
    let shapes = [vec![1, 1], vec![2, 3]];
    let ours = shape_sweep::<Burn<2>, _, _>("relu", &shapes, data, relu, &Config::default());
    let theirs = gradcheck::shape_sweep::<Peer<Burn<2>>, _, _>("relu", &shapes, data, relu, &Default::default());
    assert_eq!(
        (ours.len(), ours.all_passed(), ours.failing().len()),
        (theirs.len(), theirs.all_passed(), theirs.failing().len())
    );
    assert_eq!(facts!(ours.failing()[0]), facts!(theirs.failing()[0]));
    assert_eq!(
        shape_sweep::<Burn<2>, _, _>("relu", &[], data, relu, &Config::default()).all_passed(),
        gradcheck::SweepReport { reports: Vec::new() }.all_passed()
    );
}

#[test]
#[should_panic(expected = "do not fill shape")]
fn data_that_does_not_fill_the_shape_panics() {
    gradprobe::gradcheck::<Burn<2>, _>("op", &[1.0], &[2, 3], |x| x, &Config::default());
}

fn positive() -> Vec<f64> {
    data(32).iter().map(|x| 1.0 + x / 4.0).collect()
}

#[test]
fn a_plain_sum_cannot_see_an_op_that_normalises() {
    let blind: [Op; 6] = [
        |x| softmax(x, 0),
        |x| softmax(x, 1),
        |x| softmax(x.transpose(), 1),
        |x| softmax(x.narrow(1, 1, 5), 1),
        |x| softmin(x, 1),
        |x| x.clone() / x.sum_dim(1),
    ];
    for op in blind {
        let report = gradprobe::gradcheck::<Burn<2>, _>("blind", &positive(), &[4, 8], op, &Config::default());
        assert_eq!(
            (report.checked_fraction(), report.verdict),
            ((0, 32), Verdict::Unchecked(UncheckedReason::AmbiguousAtFloor))
        );
    }
    for op in [|x| log_softmax(x, 1), |x| quiet_softmax(x, 1)] as [Op; 2] {
        let data = [-3.0, -1.0, -2.8, -0.9, -3.1, -2.7];
        let report = gradprobe::gradcheck::<Burn<2>, _>("seeing", &data, &[2, 3], op, &Config::default());
        assert_eq!(report.checked_fraction(), (6, 6), "{report}");
        report.assert_pass();
    }
}

#[test]
fn alternating_weights_see_a_softmax_that_ones_do_not() {
    let check = |other_weight: f64, factor| {
        let weights = Burn::<2>::from_slice(&[1.0, other_weight].repeat(16), &[4, 8]);
        let weighted = |x: Tensor<2>| {
            softmax(x.clone(), 1) * if x.is_autodiff() { weights.clone().autodiff() } else { weights.clone() }
        };
        let report =
            gradcheck_corrupted::<Burn<2>, _>("softmax", &positive(), &[4, 8], weighted, &Config::default(), factor);
        (report.checked_fraction().0, report.verdict)
    };
    assert_eq!([check(-1.0, 1.0), check(-1.0, 1.5)], [(32, Verdict::Pass), (32, Verdict::Mismatch)]);
    assert_eq!(check(1.0, 1.5), (0, Verdict::Unchecked(UncheckedReason::AmbiguousAtFloor)));
}
