//! The negative controls. Until they have passed on a device, it gives no verdict.
//!
//! They run the kernels of a real check on the identity: groups and a lone probe, by tangents and by differences. A right
//! gradient must pass, and a wrong component must show. All of it is one batch. The kernels that only large tensors need
//! are tried before the first check that has one.

mod large;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::engine::executor::{Executor, Projection, Shadow, Sides, Stack, Term};
use crate::engine::ticket;
use crate::engine::ticket::Ticket;
use crate::error::{Error, ErrorKind, Result};
use crate::host::batch::{Probe, Sums};
use crate::host::digest::Motion;
use crate::host::dtype::Dtype;
use crate::host::hash::unit;
use crate::host::lanes::Lanes;
use crate::host::rule::Pairing;
use crate::host::twins;
use crate::host::values::Values;
use crate::host::weights::{Recipe, Weights};
use crate::spec::settings::Accumulator;

/// Enough for sums that several threads share.
const LEN: usize = 2048;
const GROUPS: usize = 2;
const CORRUPTED: usize = 29;

/// Far above the identity's rounding, and far below an error of 2% in one of a group's members.
const ALLOWED: f64 = 1e-3;

/// A power of two, so that the moves are nearly exact.
const STEP: f64 = 0.125;

/// Their results on one device, by accumulator and whether they are those for large tensors.
#[derive(Default)]
pub(crate) struct SelfTests(Mutex<HashMap<(Accumulator, bool), Result<()>>>);

impl SelfTests {
    /// The accumulator to use: the one wanted, or for `Auto` the first that passes.
    pub fn admit<E: Executor>(
        &self,
        wanted: Accumulator,
        has_f64: bool,
        executor: impl Fn(Accumulator) -> E,
    ) -> Result<Accumulator> {
        let passes = |accumulator: Accumulator| {
            if accumulator == Accumulator::F64 && !has_f64 {
                return Err(Error::new(ErrorKind::Adapter, "the adapter has no f64; use the compensated accumulator"));
            }
            self.once((accumulator, false), || self_test(&executor(accumulator))).map(|()| accumulator)
        };
        match wanted {
            Accumulator::Auto => passes(Accumulator::F64).or_else(|_| passes(Accumulator::Compensated)),
            _ => passes(wanted),
        }
    }

    /// `executor` must keep all tensors on the device.
    pub fn admit_large(&self, accumulator: Accumulator, executor: &dyn Executor) -> Result<()> {
        self.once((accumulator, true), || large::test(executor))
    }

    fn once(&self, key: (Accumulator, bool), test: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(result) = known.get(&key) {
            return result.clone();
        }
        let _span = tracing::debug_span!("self-test").entered();
        let result = test().map_err(|error| error.within(format!("with the {} accumulator", key.0.key())));
        // A timeout or a lack of memory says nothing about the next attempt.
        if result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Control) {
            known.insert(key, result.clone());
        }
        result
    }
}

fn failed(what: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Control,
        format!("a negative control failed, so no verdict on this device can be trusted: {what}"),
    )
}

pub(crate) fn self_test(executor: &dyn Executor) -> Result<()> {
    // Lengths that are multiples of four are loaded by another shader than the rest.
    let sums = [LEN, LEN + 1].map(|len| ill_conditioned_sum(executor, len));
    let identity = identity(executor);
    ticket::all(sums.into_iter().chain([identity])).wait().map(drop)
}

fn identity(executor: &dyn Executor) -> Ticket<()> {
    let (x, weights) =
        (Values::from_fn(Dtype::F32, LEN, |index| 4.0 * unit(7, index) - 2.0), Weights::new(0, 4, Vec::new()));
    let group = |at: usize| Probe { draw: 5, ..Probe::new(at * LEN / GROUPS..(at + 1) * LEN / GROUPS, STEP) };
    let probes = (0..GROUPS).map(group).chain([Probe::new(CORRUPTED..CORRUPTED + 1, STEP)]);
    let probes: Vec<Probe> = (0..).zip(probes).map(|(replica, probe)| Probe { replica, ..probe }).collect();
    let (lanes, recipe, base) = (Lanes::single(LEN, &[LEN]), weights.recipe(0, 0), executor.upload(x.bytes()));
    let set = executor.probe_set(&lanes, &probes);

    // The output's tangents are the input's, in the same slots.
    let zeros = |len: usize| executor.allocate_zeroed(size_of::<f32>() * len);
    let pool = &Stack::single(zeros(LEN * probes.len()), Dtype::F32, LEN);
    executor.seed(&set, &Stack::single(base.clone(), Dtype::F32, LEN), &Shadow { pool, start: 0 });
    let tangents = executor.project(&set, &[Projection { shadow: Shadow { pool, start: 0 }, recipe, table: None }]);

    let [plus, minus] = &[(); 2].map(|()| executor.allocate_stack(Dtype::F32, LEN, LEN, probes.len()));
    [plus, minus].into_iter().for_each(|stack| executor.tile(&base, stack, 0..probes.len()));
    let sides = Sides { base: &base, plus, minus };
    executor.perturb(&set, &sides, false);
    let differences = executor.reduce(&set, &[Term { sides, noise: &zeros(LEN), recipe, table: None }]);

    ticket::all([executor.sums(&tangents), executor.sums(&differences)]).and_then(move |sums| {
        let right = Values::from_fn(Dtype::F32, LEN, weights.entries(1, 0));
        let wrong = twins::with(&right, &lanes.input, &[(CORRUPTED..CORRUPTED + 1, 1.02 * right.get(CORRUPTED))]);
        let by_both = [(&sums[0], 1.0), (&sums[1], 2.0)].into_iter().flat_map(|(sums, sides)| {
            probes.iter().zip(sums).map(move |(probe, sums): (_, &Sums)| (probe, sums.odd[1] / sides / STEP))
        });
        for (probe, slope) in by_both {
            let claims =
                twins::predict(&x, [&right, &wrong, &right, &right], &lanes.input, probe, Motion::Nominal).sums;
            let [right, wrong] =
                [0, 1].map(|at| Pairing::new([(claims[at], ALLOWED), (slope, 0.0)], 0.0).excess() <= 1.0);
            if !right {
                return Err(failed("the right gradient of the identity came out fault"));
            } else if wrong == probe.positions().contains(&CORRUPTED) {
                return Err(failed("an error of 2% in one component was not found"));
            }
        }
        Ok(())
    })
}

/// Ones between huge terms that cancel. Plain f32 loses the ones, within a thread and between threads.
fn ill_conditioned_sum(executor: &dyn Executor, len: usize) -> Ticket<()> {
    let huge = 2f64.powi(30);
    let terms = Values::from_fn(Dtype::F32, len, |index| match index {
        0..100 => huge,
        _ if index >= len - 100 => -huge,
        _ => 1.0,
    });
    let zeros = executor.upload(Values::zeros(Dtype::F32, len).bytes());
    let [plus, minus] =
        [executor.upload(terms.bytes()), zeros.clone()].map(|buffer| Stack::single(buffer, Dtype::F32, len));
    let (lanes, probes) = (Lanes::single(1, &[len]), [Probe::new(0..1, 1.0)]);
    let term = Term {
        sides: Sides { base: &zeros, plus: &plus, minus: &minus },
        noise: &zeros,
        recipe: Recipe::ONES,
        table: None,
    };
    executor.sums(&executor.reduce(&executor.probe_set(&lanes, &probes), &[term])).and_then(move |sums| {
        let (sum, exact) = (sums[0].odd[0], (len - 200) as f64);
        if sum == exact {
            Ok(())
        } else {
            Err(failed(format!("an ill-conditioned sum came out as {sum} instead of {exact}")))
        }
    })
}
