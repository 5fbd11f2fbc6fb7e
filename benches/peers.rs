//! burn ops on wgpu, checked by gradprobe and by the `gradcheck` crate in the same run.

#[path = "../tests/frameworks/peer.rs"]
mod peer;

use std::time::Instant;

use burn::tensor::Tensor;
use burn::tensor::activation::softmax;
use gradprobe::adapters::burn::{Burn, BurnOp, device};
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

/// The seconds cold, the seconds warm, and the forwards.
fn own_run(check: Check<BurnOp>, side: usize) -> Result<(f64, f64, f64), Error> {
    let check = check.input(Input::normal([side, side]));
    let time = || {
        let started = Instant::now();
        let report = check.clone().run()?;
        report.assert_ok();
        Ok((started.elapsed().as_secs_f64(), report.cases[0].cost.forwards as f64))
    };
    let ((cold, _), (warm, forwards)) = (time()?, time()?);
    Ok((cold, warm, forwards))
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
        "| default check, 128×128 | crate, s | it rejects | cold, s | warm, s | faster |\n|---|---:|---:|---:|---:|---:|"
    );
    for (name, op, weighted) in ops {
        let (cold, warm, _) = own_run(Check::burn(name, op), 128)?;
        let (theirs, rejected) = crate_run(op, 128, weighted);
        println!("| {name} | {theirs:.1} | {rejected} | {cold:.2} | {warm:.3} | {:.0}× |", theirs / warm);
    }
    println!("\n| exhaustive, 64×64, forwards a second | crate | opaque | its floor | `batch_axis` | its floor |");
    println!("|---|---:|---:|---:|---:|---:|");
    for (name, op, weighted) in ops {
        let theirs = (2 * 64 * 64) as f64 / crate_run(op, 64, weighted).0;
        let beside_theirs = |rate: f64| format!("{rate:.0} ({:.1}×)", rate / theirs);
        let rate = |check: Check<BurnOp>| {
            own_run(check.plan(Plan::Exhaustive), 64).map(|(_, warm, forwards)| beside_theirs(forwards / warm))
        };
        println!(
            "| {name} | {theirs:.0} | {} | {} | {} | {} |",
            rate(Check::burn(name, op))?,
            beside_theirs(floor(op, 64, 1)),
            rate(Check::burn(name, op).batch_axis(["x"]))?,
            beside_theirs(floor(op, 64, 256)),
        );
    }
    Ok(())
}
