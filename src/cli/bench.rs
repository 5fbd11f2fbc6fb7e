//! `gradprobe bench`: how fast checks are, beside the bare forwards that they need.

use std::time::Instant;

use super::arguments::{Cases, Device};
use super::{check, say, status};
use crate::adapters::kind::{self, OpKind};
use crate::check::Check;
use crate::check::sweep::validated_points;
use crate::engine::budget::BATCH_BYTES;
use crate::engine::op::{Moved, Point, Route, Runs};
use crate::engine::verdict::{Expected, judge};
use crate::error::place::Source;
use crate::error::{Error, Result};
use crate::gpu::adapter::Gpu;
use crate::host::params::Params;
use crate::spec::file::parse;
use crate::spec::settings::{Accumulator, Plan};
use crate::spec::wgsl::{Shader, Wgsl};

/// An exhaustive check takes time in the square of this.
const MOST_EXHAUSTIVE: usize = 1 << 12;

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../benches/kernels/", $name, ".toml")))),*] };
}

fn built_in_checks(most_elements: usize) -> Result<Vec<Check<Wgsl>>> {
    let sides = [16, 64, 256, 1024, 4096].into_iter().filter(|side| side * side <= most_elements);
    let check = |(name, text): (&str, &str)| {
        let (spec, mut kind) = parse(Source::new(name, text), name.as_ref())?;
        kind.shader = Some(Shader::source(include_str!("../../benches/kernels/ops.wgsl")));
        Ok(Check { spec, kind }.sweep("side", sides.clone()))
    };
    built_in!("tanh", "softmax", "layer_norm", "matmul").into_iter().map(check).collect()
}

/// Times this many bare forwards, stacked where the op allows it.
fn floor(op: &dyn Runs, point: &Point, forwards: usize) -> Result<f64> {
    let route = if op.stacking(0, Route::Stacked).is_ok() { Route::Stacked } else { Route::Queued };
    let (executor, stacking, x) = (op.executor(), op.stacking(0, route).map_err(Error::device)?, &point[0]);
    let count = (BATCH_BYTES / stacking.bytes_per_replica).min(stacking.max_replicas).min(forwards).max(1);
    let stack = &executor.allocate_stack(x.dtype(), x.len(), stacking.stride, count);
    executor.tile(&executor.buffer(x)?, stack, 0..count);
    let time = |forwards: usize| {
        let started = Instant::now();
        for done in (0..forwards).step_by(count) {
            op.forward_replicas(point, Moved { input: 0, stack, count: count.min(forwards - done), route, side: 0 })?;
            executor.flush()?;
        }
        executor.download(&stack.buffer, 4).wait().map(|_| started.elapsed().as_secs_f64())
    };
    // The first run compiles.
    time(count)?;
    time(forwards)
}

fn measure(check: &mut Check<Wgsl>, point: &Params, plan: Plan, accumulator: Accumulator) -> Result<usize> {
    (check.spec.settings.plan, check.spec.settings.accumulator) = (plan, accumulator);
    let timed = || {
        let started = Instant::now();
        check
            .kind
            .with_op(&check.spec, point, kind::check)
            .map(|(_, evidence)| (judge(&evidence, &Expected::of(&check.spec)), started.elapsed().as_secs_f64()))
    };
    let (_, cold) = timed()?;
    let (case, warm) = timed()?;
    let forwards = case.cost.forwards;
    let floor = check.kind.with_op(&check.spec, point, |op, job, _| floor(op.runs(), &job.point, forwards as usize))?;
    let (elements, plan) = (case.inputs.iter().map(|input| input.components).sum(), format!("{plan:?}").to_lowercase());
    say(format!(
        "| {:<12} | {elements:>9} | {plan:<10} | {:<11} | {:<7} | {forwards:>8} | {cold:>7.3} | {warm:>7.3} | {:>7.3} | {:>10.0} | {floor:>7.3} | {:>7.1} |\n",
        check.spec.name,
        accumulator.key(),
        case.outcome,
        case.cost.host_seconds,
        forwards as f64 / warm,
        warm / floor,
    ));
    Ok(elements)
}

pub(super) fn run(cases: &Cases, device: &Device, most_elements: usize) -> Result<i32> {
    let checks = match cases.paths[..] {
        [] => built_in_checks(most_elements)?,
        _ => check::load(cases, device.adapter.as_deref())?,
    };
    let gpu = Gpu::open(device.adapter.as_deref())?;
    let available = [Accumulator::F64, Accumulator::Compensated]
        .into_iter()
        .filter(|&accumulator| accumulator != Accumulator::F64 || gpu.has_f64());
    let accumulators: Vec<_> =
        if device.accumulator == Accumulator::Auto { available.collect() } else { vec![device.accumulator] };
    say(format!(
        "On {} ({}). Times are seconds to the verdict. Host is the part of warm that no device could save.\nThe floor is as many bare forwards, stacked.\n\n",
        gpu.info.name, gpu.info.backend
    ));
    say(
        "| op           |  elements | plan       | sums        | outcome | forwards |    cold |    warm |    host | forwards/s |   floor | × floor |\n",
    );
    say(
        "|--------------|----------:|------------|-------------|---------|---------:|--------:|--------:|--------:|-----------:|--------:|--------:|\n",
    );
    for mut check in checks {
        check.spec.settings.adapter.clone_from(&device.adapter);
        for point in validated_points(&check)? {
            for &accumulator in &accumulators {
                if measure(&mut check, &point, Plan::Auto, accumulator)? <= MOST_EXHAUSTIVE {
                    measure(&mut check, &point, Plan::Exhaustive, accumulator)?;
                }
            }
        }
    }
    Ok(status::OK)
}
