//! burn ops on wgpu, checked by gradprobe and by the `gradcheck` crate in the same run.

#[path = "../tests/frameworks/peer.rs"]
mod peer;

use std::time::Instant;

use burn::tensor::Tensor;
use burn::tensor::activation::softmax;
use gradprobe::adapters::burn::{Burn, BurnOp, device};
use gradprobe::report::Cost;
use gradprobe::{Backend, Check, Error, Input, Plan};

type Op = fn(Tensor<2>) -> Tensor<2>;

/// The seconds that the crate takes, and how many right components it rejects.
fn crate_run(op: Op, side: usize, weighted: bool) -> (f64, usize) {
    let weights = Burn::<2>::from_slice(&peer::data(side * side + 7)[7..], &[side, side]);
    let objective = |x: Tensor<2>| {
        let weights = if x.is_autodiff() { weights.clone().autodiff() } else { weights.clone() };
        if weighted { op(x) * weights } else { op(x) }
    };
    let x = Burn::<2>::from_slice(&peer::data(side * side), &[side, side]);
    // Compiles its kernels, so that both sides are timed warm.
    std::hint::black_box((Burn::<2>::forward_sum(&objective, &x), Burn::<2>::analytic_grad(&objective, &x)));
    let started = Instant::now();
    let report = gradcheck::gradcheck::<peer::Peer<Burn<2>>, _>(
        "op",
        &peer::data(side * side),
        &[side, side],
        objective,
        &Default::default(),
    );
    (started.elapsed().as_secs_f64(), report.failing_indices().len())
}

/// The seconds cold, the median seconds of `runs` warm checks, and what that one cost.
fn own_run(check: Check<BurnOp>, side: usize, runs: usize) -> Result<(f64, f64, Cost), Error> {
    let check = check.input(Input::normal([side, side]));
    let time = |_| {
        let started = Instant::now();
        let mut report = check.clone().run()?;
        report.assert_ok();
        Ok((started.elapsed().as_secs_f64(), report.cases.remove(0).cost))
    };
    let mut timed = (0..=runs).map(time).collect::<Result<Vec<_>, Error>>()?;
    let (cold, _) = timed.remove(0);
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (warm, cost) = timed.swap_remove(runs / 2);
    Ok((cold, warm, cost))
}

/// Forwards a second with nothing perturbed or reduced, when `copies` of the input go into each call.
fn floor(op: Op, side: usize, copies: usize) -> f64 {
    let x = Burn::<2>::from_slice(&peer::data(side * side), &[side, side]).repeat_dim(0, copies);
    let time = |calls: usize| {
        let started = Instant::now();
        (1..calls).for_each(|_| drop(op(x.clone())));
        // `into_data` is lazy: only reading a value waits for the queue.
        std::hint::black_box(op(x.clone()).sum().into_data().iter::<f32>().next());
        started.elapsed().as_secs_f64()
    };
    // The first run compiles.
    time(2);
    let calls = 2 * side * side / copies;
    (calls * copies) as f64 / time(calls)
}

fn main() -> Result<(), Error> {
    println!("On {}.\n", device()?.identity().map_or("burn's default device".into(), |identity| identity.name));
    let ops: [(&str, Op, bool); 2] = [("tanh", |x| x.tanh(), false), ("softmax", |x| softmax(x, 1), true)];
    println!(
        "| default check, 128×128 | crate, s | it rejects | forwards | cold, s | warm, s | host, s | faster |\n|---|---:|---:|---:|---:|---:|---:|---:|"
    );
    for (name, op, weighted) in ops {
        let (cold, warm, Cost { forwards, host_seconds, .. }) = own_run(Check::burn(name, op), 128, 15)?;
        let (theirs, rejected) = crate_run(op, 128, weighted);
        println!(
            "| {name} | {theirs:.1} | {rejected} | {forwards} | {cold:.2} | {warm:.3} | {host_seconds:.3} | {:.0}× |",
            theirs / warm
        );
    }
    println!(
        "\n| exhaustive, 64×64, forwards a second | crate | recorded | from outside | its floor | with `batch_axis` | its floor |"
    );
    println!("|---|---:|---:|---:|---:|---:|---:|");
    for (name, op, weighted) in ops {
        let theirs = (2 * 64 * 64) as f64 / crate_run(op, 64, weighted).0;
        let beside_theirs = |rate: f64| format!("{rate:.0} ({:.1}×)", rate / theirs);
        let rate = |check: Check<BurnOp>| {
            own_run(check.plan(Plan::Exhaustive), 64, 1)
                .map(|(_, warm, cost)| beside_theirs(cost.forwards as f64 / warm))
        };
        println!(
            "| {name} | {theirs:.0} | {} | {} | {} | {} | {} |",
            rate(Check::burn(name, op))?,
            rate(Check::burn(name, op).record(false))?,
            beside_theirs(floor(op, 64, 1)),
            rate(Check::burn(name, op).record(false).batch_axis(["x"]))?,
            beside_theirs(floor(op, 64, 256)),
        );
    }
    Ok(())
}
