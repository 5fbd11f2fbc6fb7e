//! Holds the kernels that work on whole tensors against their twins on the host.

use super::failed;
use crate::engine::executor::{Executor, Pair, Projection, Shadow, Stack};
use crate::engine::host_executor::HostExecutor;
use crate::engine::ticket::{self, Ticket};
use crate::error::Result;
use crate::host::batch::Probe;
use crate::host::blend::Blend;
use crate::host::digest::{Likeness, Motion};
use crate::host::dtype::Dtype;
use crate::host::lanes::{Digit, Lanes, Order, Slicing};
use crate::host::values::POISON;
use crate::host::weights::Weights;

const ROWS: usize = 16;
const LEN: usize = ROWS * 64;
const CORRUPTED: usize = 29;

pub(super) fn test(executor: &dyn Executor) -> Result<()> {
    let (found, wanted) = (readings(executor)?, readings(&HostExecutor::default())?);
    for ((what, found), (_, wanted)) in found.into_iter().zip(wanted) {
        let (found, wanted) = (found.wait()?, wanted.wait()?);
        if !found.iter().zip(&wanted).all(|(found, wanted)| (found - wanted).abs() <= 1e-4 * wanted.abs().max(1.0)) {
            return Err(failed(format!("{what} of a large tensor came out as {found:?} instead of {wanted:?}")));
        }
    }
    Ok(())
}

type Reading = (&'static str, Ticket<Vec<f64>>);

/// Of a gradient that is wrong in one component, in lanes that are not contiguous.
fn readings(executor: &dyn Executor) -> Result<Vec<Reading>> {
    let (weights, lane) = (Weights::new(0, 4, Vec::new()), Digit { count: ROWS, stride: 1 });
    let right = executor.cotangent(Dtype::F32, LEN, weights.ingredient(1, 0, 1.0).as_slice());
    let wrong = right.with([(CORRUPTED, 7.0)]);
    let scaled = wrong.blended(&[], Blend::Scaled { factor: -4.0 }, Dtype::F32);
    let likeness = Likeness { factors: [1.0, 1.0], share: 0.01, typical: 1.0, ceiling: 40.0 };
    let poisoned = Stack::single(executor.filled(Dtype::F32, LEN, POISON), Dtype::F32, LEN);
    let compare = |subject| Ok(executor.compare(&Pair { subject, reference: executor.buffer(&right)? }));
    let comparisons =
        ticket::all([compare(executor.stack_of(&wrong)?), compare(poisoned)].into_iter().collect::<Result<Vec<_>>>()?);

    let lanes = Lanes::cut(LEN, &[LEN], &[Slicing { input: lane, outputs: vec![lane] }]).expect("the lanes divide it");
    let probes = [Probe { draw: 5, ..Probe::new(0..LEN / 2, 1.0) }];
    let (set, pool) = (
        executor.probe_set(&lanes, &probes),
        &Stack::single(executor.allocate_zeroed(size_of::<f32>() * LEN), Dtype::F32, LEN),
    );
    executor.seed(&set, &executor.stack_of(&right)?, &Shadow { pool, start: 0 });
    let term = Projection { shadow: Shadow { pool, start: 0 }, recipe: weights.recipe(0, 0), table: None };
    let predicted = right.predict(&[right.clone(), wrong.clone()], &Order::flat(LEN), &probes, Motion::Nominal);
    Ok(vec![
        ("some elements", scaled.pick(vec![0, CORRUPTED, LEN - 1])),
        ("the size", scaled.summary().map(|summary| vec![summary.rms(), summary.largest()])),
        (
            "the differing elements",
            wrong.contrast([&right, &right], likeness).map(|contrast| vec![contrast.differing as f64]),
        ),
        ("the changes", comparisons.map(|both| vec![both[0].largest_change, both[1].poisoned.count as f64])),
        ("a group's claims", predicted.map(|predicted| predicted[0].sums[..2].to_vec())),
        ("a group's slopes", executor.sums(&executor.project(&set, &[term])).map(|sums| sums[0].odd.to_vec())),
    ])
}
