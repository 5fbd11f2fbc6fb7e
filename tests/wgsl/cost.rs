//! What a check may cost, by its own counters.

use gradprobe::{Buffer, Check, Input, Method, Pass, Plan, Shader};

use crate::labelled::kernel;
use crate::small_op::case;

#[test]
fn readback_does_not_grow_with_the_output() {
    let source = "
        @group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<storage, read> dy: array<f32>;
        @group(0) @binding(3) var<storage, read_write> dx: array<f32>;
        @compute @workgroup_size(64) fn repeat(@builtin(global_invocation_id) id: vec3<u32>) { y[id.x] = x[id.x % 256u]; }
        @compute @workgroup_size(64) fn sum(@builtin(global_invocation_id) id: vec3<u32>) {
            var total = 0.0;
            for (var i = id.x; i < arrayLength(&dy); i += 256u) { total += dy[i]; }
            dx[id.x] = total;
        }";
    let check = Check::wgsl("repeat", Shader::source(source))
        .sweep("m", [256, 1 << 17])
        .input(Input::normal([256]).grad("dx"))
        .output(Buffer::new("y", ["m"]).grad("dy"))
        .forward(Pass::new("repeat").threads(["m"]))
        .backward(Pass::new("sum").threads([256]));
    let report = check.plan(Plan::Exhaustive).run().unwrap();
    report.assert_ok();
    assert!(
        report.cases.iter().all(|case| case.cost.readback_bytes <= 256 * case.cost.forwards),
        "{}",
        report.to_json()
    );
}

#[test]
fn an_exhaustive_check_shares_submits_and_dispatches() {
    let softmax = || kernel("correct/softmax.toml").param("cols", 100).plan(Plan::Exhaustive);
    let (batched, queued) = (case(softmax()).cost, case(softmax().batched(false)).cost);
    assert!(
        20 * batched.submits <= batched.forwards && 20 * queued.submits <= queued.forwards,
        "{batched:?} {queued:?}"
    );
    assert!(
        10 * batched.dispatches <= batched.forwards && queued.dispatches >= queued.forwards,
        "{batched:?} {queued:?}"
    );
}

#[test]
fn smooth_ops_take_at_most_six_forwards_a_component_under_any_number_of_weights() {
    for (name, weights) in
        [("gelu", 1), ("gelu", 16), ("attention", 4), ("conv2d", 4), ("cross_entropy", 4), ("matmul", 4)]
    {
        let check = kernel(&format!("correct/{name}.toml")).plan(Plan::Exhaustive).weights(weights);
        let [drawn, tangents] = [false, true].map(|tried| case(check.clone().special_values(tried)));
        let case = case(check.method(Method::Differences));
        let components: usize = case.inputs.iter().map(|input| input.components).sum();
        assert!(
            case.cost.forwards <= 6 * components as u64 && case.cost.readback_bytes <= 256 * case.cost.forwards,
            "{case}"
        );
        assert!(drawn.cost.forwards <= 3 * components as u64, "{drawn}");
        assert!(tangents.cost.forwards <= 6 * components as u64, "{tangents}");
    }
}

#[test]
fn the_smallest_check_shares_its_round_trips() {
    let cost = case(Check::case_file("benches/kernels/tanh.toml").unwrap().param("side", 16)).cost;
    assert!(cost.submits <= 26 && cost.backwards >= 12, "{cost:?}");
}

#[test]
fn a_right_kernel_takes_few_waits_and_pipelines() {
    for (name, steering) in [("tanh", 3), ("layer_norm", 3), ("matmul", 0)] {
        for (side, waits) in [(16, 4), (1024, 6)] {
            let case = case(Check::case_file(format!("benches/kernels/{name}.toml")).unwrap().param("side", side));
            assert!(
                case.outcome == gradprobe::Outcome::Ok && case.cost.waits <= waits + steering,
                "{case} {:?}",
                case.cost
            );
            assert!(case.cost.pipelines <= 12, "{:?}", case.cost);
            assert!(side < 1024 || case.cost.forwards <= 80, "{case}");
        }
    }
}

#[test]
fn batches_shrink_to_the_memory_budget() {
    let gelu = || kernel("correct/gelu.toml").param("n", 100).plan(Plan::Exhaustive);
    let (roomy, tight) = (case(gelu()), case(gelu().memory_budget(1)));
    assert_eq!((tight.outcome, tight.inputs[0].certified), (roomy.outcome, roomy.inputs[0].certified));
    assert!(tight.cost.dispatches > 2 * roomy.cost.dispatches);
}

#[test]
fn checks_on_parallel_threads_do_not_disturb_each_other() {
    let run = |path: &str| {
        let case = case(kernel(path));
        (case.outcome, serde_json::to_string(&case.inputs).unwrap())
    };
    let paths =
        ["correct/gelu.toml", "faulty/tanh_sign.toml", "correct/matmul.toml", "faulty/softmax_missing_dot.toml"];
    let together = std::thread::scope(|scope| {
        scope.spawn(|| kernel("correct/gelu.toml").prelude(Shader::source("not WGSL")).run().unwrap_err());
        paths.map(|path| scope.spawn(move || run(path))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(together, paths.map(run));
}

#[test]
fn an_ok_check_of_four_million_elements_reads_back_under_a_byte_each() {
    let case = case(Check::case_file("benches/kernels/tanh.toml").unwrap().param("side", 2048));
    assert!(case.outcome == gradprobe::Outcome::Ok && case.cost.readback_bytes < 1 << 22, "{case} {:?}", case.cost);
}
