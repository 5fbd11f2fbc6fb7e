//! Holds the stages that work on whole tensors against their twins.

use proptest::prelude::*;

use super::session;
use crate::engine::executor::{Executor, Groups, Sides, Stack, Term};
use crate::engine::host_executor::HostExecutor;
use crate::engine::tensor::Tensor;
use crate::engine::ticket::Ticket;
use crate::gpu::executor::DeviceExecutor;
use crate::gpu::session::Session;
use crate::host::batch::Probe;
use crate::host::blend::Blend;
use crate::host::digest::{Likeness, Motion};
use crate::host::dtype::Dtype;
use crate::host::hash::unit;
use crate::host::lanes::{Digit, Lanes, Order, Slicing};
use crate::host::screening::{Gauge, GroupResult, Harmless, Screening};
use crate::host::stencil::NoiseLaw;
use crate::host::tests::seeded;
use crate::host::values::{POISON, Values};
use crate::host::weights::Weights;
use crate::spec::settings::Accumulator;

fn on_device() -> DeviceExecutor<Session> {
    DeviceExecutor::new(session(), Accumulator::Compensated).keeping_on_host(0)
}

fn drawn(dtype: Dtype, len: usize, seed: u32) -> Values {
    let value = |index| (unit(seed, index) - 0.5) * 10f64.powf(5.0 * unit(seed + 1, index) - 3.0);
    Values::from_fn(dtype, len, |index| if index % 17 == 5 { 0.0 } else { value(index) })
}

fn held(executor: &impl Executor, values: &Values) -> Tensor {
    executor.assemble(values.dtype(), values.len(), &mut [Ok(values.clone())].into_iter()).unwrap()
}

fn read<T: 'static>(ticket: Ticket<T>) -> T {
    ticket.wait().unwrap()
}

fn close(a: f64, b: f64, scale: f64) -> bool {
    a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= 1e-4 * scale.max(a.abs())
}

/// The identity's groups, one a row, against a gradient that is wrong in one element and NaN in another.
fn screened<E: Executor>(executor: &E, x: &Values, rows: usize) -> Vec<GroupResult> {
    let (dtype, len, row) = (x.dtype(), x.len(), Digit { count: rows, stride: x.len() / rows });
    let lanes = Lanes::cut(len, &[len], &[Slicing { input: row, outputs: vec![row] }]).unwrap();
    let weights = Weights::new(3, 4, Vec::new());
    let gradient = |weight| {
        let right = executor.cotangent(dtype, len, &[weights.ingredient(weight, 0, 1.0).unwrap()]);
        executor.stack_of(&right.with([(1, 300.0), (len - 1, f64::NAN)])).unwrap()
    };
    let (gradients, base) = ([0, 1, 2, 3].map(gradient), executor.upload(x.bytes()));
    let groups = |step| -> Vec<Probe> {
        (0..rows).map(|at| Probe { draw: 5, ..Probe::new(at * row.stride..(at + 1) * row.stride, step) }).collect()
    };
    let rung = |step: f64| {
        let [plus, minus] = [(); 2].map(|()| Stack::single(executor.upload(x.bytes()), dtype, len));
        let (probes, sides, noise) =
            (groups(step), Sides { base: &base, plus: &plus, minus: &minus }, executor.allocate_zeroed(4 * len));
        let batch = executor.probe_set(&lanes, &probes);
        executor.perturb(&batch, &sides, false);
        executor.reduce(&batch, &[Term { sides, noise: &noise, recipe: weights.recipe(0, 0), table: None }])
    };
    let (rungs, probes) = ([1.0, 2.0, 4.0].map(rung), groups(1.0));
    let laws = [true, true, true, false].map(|in_squares| NoiseLaw {
        in_squares,
        amplitude: 1.0,
        output_epsilon: dtype.epsilon(),
    });
    let harmless = Harmless { factor: 1.0, scatter: 1e-3, backward_noise: 1e-6 };
    let screening = Screening { gauge: Gauge { width: 3, idle_noise: 1e-7 }, laws: &laws, lead: Some(1), harmless };
    let (batch, x) = (&executor.probe_set(&lanes, &probes), &Stack::single(base.clone(), dtype, len));
    let groups = Groups { set: batch, x, gradients: gradients.each_ref(), rungs: rungs.iter().collect() };
    executor.group_results(&executor.screen(groups, &screening, None)).wait().unwrap()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn digests_match_their_twins(
        dtype in prop::sample::select(&[Dtype::F32, Dtype::F16, Dtype::Bf16][..]),
        (rows, cols, by_row) in (3..200_usize, 3..200_usize, any::<bool>()),
    ) {
        let (executor, len) = (on_device(), rows * cols);
        let order = Order::along(len, if by_row { Digit { count: rows, stride: cols } } else { Digit { count: cols, stride: 1 } });
        let spoil = |x: &Tensor| x.with([(2, f64::NAN), (len - 1, f64::INFINITY), (len / 2, 77.0)]);
        let both = |seed| { let values = drawn(dtype, len, seed); [held(&executor, &values), values.into()] };
        let ([x, twin], [other, other_twin]) = (both(1), both(3));
        let (spoiled, spoiled_twin) = (spoil(&x), spoil(&twin));

        let (a, b) = (read(spoiled.summary()), read(spoiled_twin.summary()));
        prop_assert!(close(a.squares, b.squares, 0.0) && crate::host::digest::Summary { squares: b.squares, ..a } == b, "{a:?} {b:?}");
        prop_assert_eq!(read(spoiled.non_finite()), [2, len - 1]);
        prop_assert_eq!(read(x.known()).sample().to_vec(), read(twin.known()).sample().to_vec());
        let likeness = Likeness { factors: [1.0, 1.0 / 1024.0], share: 0.01, typical: 0.013, ceiling: 40.0 };
        prop_assert_eq!(read(spoiled.contrast([&x, &other], likeness)), read(spoiled_twin.contrast([&twin, &other_twin], likeness)));
        let (runs, edges) = ([0..len / 3, len / 2..len], [1e-3, 0.5, 20.0]);
        prop_assert_eq!(read(spoiled.histogram(&order, runs.to_vec(), &edges)), read(spoiled_twin.histogram(&order, runs.to_vec(), &edges)));

        let probes = [Probe { draw: 3, least_magnitude: 1.0 / 64.0, ..Probe::new(3..len - 1, 0.125) }, Probe::new(0..len, 0.25)];
        for motion in [Motion::Nominal, Motion::Realized] {
            let device = read(x.predict(&[other.clone(), spoiled.clone()], &order, &probes, motion));
            for (a, b) in device.iter().zip(read(twin.predict(&[other_twin.clone(), spoiled_twin.clone()], &order, &probes, motion))) {
                prop_assert!(close(a.sums[0], b.sums[0], b.squares[0].sqrt() / 100.0) && close(a.squares[0], b.squares[0], 0.0), "{a:?} {b:?}");
                prop_assert!(close(a.reach.least, b.reach.least, 0.0) && close(a.reach.squares, b.reach.squares, 0.0), "{a:?} {b:?}");
                prop_assert_eq!(a.sums[1].is_finite(), b.sums[1].is_finite());
            }
        }

    }

    #[test]
    fn derived_tensors_match_their_twins(
        dtype in prop::sample::select(&[Dtype::F32, Dtype::F16, Dtype::Bf16][..]),
        (rows, cols) in (3..100_usize, 3..100_usize),
    ) {
        let (executor, len) = (on_device(), rows * cols);
        let (x, twin) = (held(&executor, &drawn(dtype, len, 1)), Tensor::from(drawn(dtype, len, 1)));
        let order = Order::along(len, Digit { count: cols, stride: 1 });
        let derived = |x: &Tensor| [x.with_runs(&order, &[(order.lane_of(1), 0.375)]), x.repeating(cols)];
        prop_assert!(derived(&x).iter().zip(derived(&twin)).all(|(a, b)| read(a.values()) == read(b.values())));

        let weights = Weights::new(5, 4, Vec::new());
        let mix = [(1, -12.0), (3, 8.0)].map(|(weight, factor)| weights.ingredient(weight, 0, factor).unwrap());
        for mix in [&mix[..], &mix[..1], &[]] {
            prop_assert!(read(executor.cotangent(dtype, len, mix).values()) == read(HostExecutor::default().cotangent(dtype, len, mix).values()));
        }
        let poison = read(executor.download(&executor.filled(dtype, len, POISON), dtype.padded_size(len)));
        prop_assert!(poison == Values::poisoned(dtype, len).bytes());
    }

    #[test]
    fn screening_matches_its_twin(dtype in prop::sample::select(&[Dtype::F32, Dtype::F16][..]), (rows, cols) in (3..90_usize, 2..30_usize)) {
        let x = drawn(dtype, rows * cols, 1);
        let (device, host) = (screened(&on_device(), &x, rows), screened(&HostExecutor::default(), &x, rows));
        prop_assert!(device[0].alarm > 1.0 && device[1].alarm < 1.0 && device[rows - 1].broken, "{device:?}");
        for (a, b) in device.iter().zip(host) {
            prop_assert!((a.moved, a.broken, a.rough) == (b.moved, b.broken, b.rough), "{a:?} {b:?}");
            prop_assert!(close(a.alarm, b.alarm, 10.0 * b.alarm.max(1.0)) && close(a.limit, b.limit, 10.0 * b.limit), "{a:?} {b:?}");
        }
    }
}

#[test]
fn a_read_after_a_failure_gives_that_failure() {
    let executor = on_device();
    let x = held(&executor, &drawn(Dtype::F32, 8, 1));
    executor.launcher.fail(crate::error::Error::device("gone"));
    assert_eq!(x.pick(vec![3]).wait().unwrap_err().to_string(), "gone");
}

proptest! {
    #![proptest_config(seeded(12))]
    #[test]
    fn blends_match_their_twins(len in 1..300_usize, seed in 1..1000_u32, is_half: bool, flag: bool) {
        let (device, dtype) = (on_device(), if is_half { Dtype::Bf16 } else { Dtype::F32 });
        let sources = [seed, seed + 7].map(|seed| drawn(dtype, len, seed));
        let blends = [
            Blend::Largest { factors: [1.0, 0.25, 0.0, 0.0], least: 0.125, unknown: 9.0 },
            Blend::Inverse { numerator: 2.0, bounds: [0.25, 64.0], seed: if flag { seed } else { 0 } },
            Blend::Scaled { factor: -4.0 },
            Blend::Moved { bounds: [-1.0, 2.0] },
            Blend::Nudged { seed, ulps: 4.0, reach: 1.0 / 64.0, is_mirrored: flag },
            Blend::Masked { seed, run: 3, is_complement: flag },
            Blend::Interleaved,
        ];
        for blend in blends {
            let stored = if matches!(blend, Blend::Interleaved) { Dtype::F32 } else { dtype };
            let got = held(&device, &sources[0]).blended(&[held(&device, &sources[1])], blend, stored);
            let wanted = blend.apply(stored, &sources.each_ref());
            let is_near = |(a, b): (f64, f64)| (a - b).abs() <= stored.ulp(b);
            prop_assert!(got.len() == wanted.len() && read(got.values()).iter().zip(wanted.iter()).all(is_near), "{blend:?}");
        }
    }
}
