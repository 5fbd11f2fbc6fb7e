//! Properties of the pure numerics.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::batch::{Probe, pack};
use super::lanes::{Digit, Lanes, Slicing};
use super::params::{ParamValue, Params};
use super::pattern::shared_by;
use super::rule::{Fits, Tolerance};
use super::shape::{coordinates, stride};
use super::stencil::{Estimate, Rung};

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn estimate(f: impl Fn(f64) -> f64, step: f64, width: usize) -> Estimate {
    let rung = |step: f64| Rung {
        step,
        odd: f(step) - f(-step),
        even: f(step) + f(-step) - 2.0 * f(0.0),
        finite: true,
        ..Rung::default()
    };
    Estimate::from_rungs(&[step, 2.0 * step, 4.0 * step].map(rung)[..width])
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn roughness_bounds_the_error_of_a_kink_anywhere(at in -4.5..4.5_f64, jump in -3.0..3.0_f64, width in 2..=3_usize) {
        let found = estimate(|t| 0.7 * t + jump * (at.signum() * (t - at)).max(0.0), 1.0, width);
        prop_assert!((found.slope - 0.7).abs() <= found.roughness + 1e-12, "{found:?}");
    }

    #[test]
    fn roughness_bounds_the_error_of_a_jump_anywhere(at in -4.5..4.5_f64, width in 2..=3_usize) {
        let found = estimate(|t| f64::from(t > at), 1.0, width);
        prop_assert!(found.slope.abs() <= found.roughness + 1e-12, "{found:?}");
    }

    #[test]
    fn roughness_bounds_the_error_of_curvature(x in -3.0..3.0_f64, width in 2..=3_usize) {
        let found = estimate(|t| (x + t).exp(), 0.25, width);
        prop_assert!((found.slope - x.exp()).abs() <= found.roughness);
    }

    #[test]
    fn uncertainty_excuses_but_never_certifies(a in -2.0..2.0_f64, share in -0.01..0.01_f64, uncertainty in 0.0..0.01_f64) {
        let (tolerance, n) = (Tolerance::scaled(1e-3, 1.0), a * (1.0 + share));
        let (sharp, blurred) = (tolerance.rule(a, n, 0.0), tolerance.rule(a, n, uncertainty));
        prop_assert!(blurred == sharp || blurred == Fits::Unsure);
    }

    #[test]
    fn the_rule_is_free_of_scale(a in -2.0..2.0_f64, share in -0.01..0.01_f64, exponent in -40..40) {
        let ruled = |scale: f64| Tolerance::scaled(1e-3, scale).rule(scale * a, scale * a * (1.0 + share), scale * 1e-4);
        prop_assert_eq!(ruled(2f64.powi(exponent)), ruled(1.0));
    }

    #[test]
    fn lanes_renumber_every_element_into_its_own_lane(shape in prop::collection::vec(1..5_usize, 1..5), chosen in 0..16_usize) {
        let axes: Vec<usize> = (0..shape.len()).filter(|axis| chosen >> axis & 1 == 1).collect();
        let digit = |&axis: &usize| Digit { count: shape[axis], stride: stride(&shape, axis) };
        let slicings: Vec<_> = axes.iter().map(|axis| Slicing { input: digit(axis), outputs: Vec::new() }).collect();
        let len = shape.iter().product();
        let Some(lanes) = Lanes::cut(len, &[], &slicings) else {
            prop_assert!(axes.iter().any(|&axis| shape[axis] == 1), "only an axis of one slice may be refused");
            return Ok(());
        };
        let mut indices: Vec<usize> = (0..len).map(|position| lanes.input.index(position)).collect();
        for (position, &index) in indices.iter().enumerate() {
            let lane = axes.iter().fold(0, |lane, &axis| lane * shape[axis] + coordinates(&shape, index)[axis]);
            prop_assert_eq!((lane, lanes.input.position(index)), (position / lanes.input.lane_size, position));
        }
        indices.sort_unstable();
        prop_assert!(indices.into_iter().eq(0..len));
    }

    #[test]
    fn packing_keeps_lanes_apart_in_the_fewest_replicas(runs in prop::collection::vec((0..60_usize, 1..12_usize), 1..30)) {
        let lanes = Lanes::cut(72, &[], &[Slicing { input: Digit { count: 18, stride: 4 }, outputs: Vec::new() }]).unwrap();
        let mut probes: Vec<Probe> = runs.iter().map(|&(start, len)| Probe::new(start..start + len, 1.0)).collect();
        pack(&lanes, &mut probes);
        let mut most = 0;
        for lane in 0..lanes.count {
            let mut replicas: Vec<u32> = probes.iter().filter(|probe| lanes.touched(probe.positions()).contains(&lane)).map(|probe| probe.replica).collect();
            replicas.sort_unstable();
            prop_assert!(replicas.windows(2).all(|pair| pair[0] != pair[1]));
            most = most.max(replicas.len());
        }
        prop_assert_eq!(probes.iter().map(|probe| probe.replica as usize + 1).max(), Some(most));
    }
}

#[test]
fn a_sweep_says_what_its_failures_share() {
    let points = |list: &[(i64, i64)]| -> Vec<Params> {
        list.iter()
            .map(|&(m, n)| Params([("m".into(), ParamValue::Int(m)), ("n".into(), ParamValue::Int(n))].into()))
            .collect()
    };
    let shared = |failing: &[_], passing: &[_]| shared_by(&points(failing), &points(passing));
    assert_eq!(shared(&[(1, 129), (1, 200)], &[(1, 64), (1, 128)]).unwrap(), "n > 128");
    assert_eq!(shared(&[(1, 5), (1, 6), (1, 65)], &[(1, 4), (1, 64)]).unwrap(), "n % 4 != 0");
    assert_eq!(shared(&[(9, 9)], &[(1, 1), (1, 9), (9, 1)]).unwrap(), "m > 1 and n > 1");
    assert_eq!(shared(&[(1, 5), (1, 35)], &[(1, 7), (1, 11)]), None);
}
