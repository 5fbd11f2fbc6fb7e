//! A driver neither fails a right kernel nor passes a wrong one. These hold on every adapter.

use std::sync::LazyLock;

use gradprobe::report::CaseReport;
use gradprobe::{Arithmetic, Buffer, Check, Dtype, ErrorKind, Input, Method, Outcome, Pass, Shader, Wgsl};

use crate::small_op::{case, elementwise, normal, op};

/// Statements that make `gain` a 1024th of `rounds`, if `count` counts that far in `total`.
fn counting(rounds: u32, count: &str) -> String {
    format!("var total = 0u; let rounds = n / 200u * {rounds}u;\n{count}\nlet gain = f32(total) / 1024.0;")
}

/// The sum depends on the rounds that really ran, in a way that no compiler works out.
const ONE_LOOP: &str = "for (var k = 0u; k < rounds; k++) { total += u32(x[k % n] < 1e30); }";

/// Told from the outputs alone. Older lavapipes do, and newer ones do not.
fn caps_loops() -> bool {
    static CAPS: LazyLock<bool> = LazyLock::new(|| {
        let [looped, direct] =
            [ONE_LOOP, "total = rounds;"].map(|count| looping_forward(70_000, count, 1.0).evaluate().unwrap());
        !looped.compare(&direct).unwrap().agrees()
    });
    *CAPS
}

#[track_caller]
fn assert_capped(case: &CaseReport, entry: &str) {
    if !caps_loops() {
        return assert_eq!(case.outcome, Outcome::Ok, "{case}");
    }
    let finding = case.finding("loop_cap").unwrap_or_else(|| panic!("{case}"));
    assert!(case.outcome == Outcome::Inconclusive && case.inputs[0].faults.is_empty(), "{case}");
    assert!(finding.message.contains(&format!("`{entry}`")) && finding.message.contains("65535 rounds"), "{case}");
    assert!(finding.location.as_ref().is_some_and(|location| location.column == 1), "{finding:?}");
}

fn looping_forward(rounds: u32, count: &str, slope: f64) -> Check<Wgsl> {
    let forward = format!(
        "if (i >= 4u) {{ y[i] = v * {rounds}.0 / 1024.0; return; }} {} y[i] = v * gain;",
        counting(rounds, count)
    );
    op(normal(), &forward, &format!("dx[i] = dy[i] * {slope:?} * {rounds}.0 / 1024.0;")).special_values(false)
}

#[test]
fn a_pole_that_the_driver_keeps_finite_is_no_fault() {
    let finite_log = "select(log(abs(v)), -88.0, v == 0.0)";
    let right = case(elementwise(Input::uniform(["n"], 0, 1), finite_log, "1.0 / v"));
    assert_eq!(right.outcome, Outcome::Ok, "{right}");
    let kinked = case(elementwise(normal(), "abs(v)", "v / sqrt(v * v)"));
    assert!(kinked.finding("non_finite").is_some(), "{kinked}");
}

#[test]
fn a_rewrite_that_alone_takes_too_many_rounds_is_made_again() {
    // Unrolled, the short loops cost no rounds. There are enough of them for the rewrites to keep them rolled.
    let short = "for (var j = 0u; j < 2u; j++) { total += u32(x[(k + j) % n] < 1e30); }".repeat(32);
    let count = format!("for (var k = 0u; k < rounds / 64u; k++) {{ {short} }}");
    let [right, wrong] = [1.0, 1.1].map(|slope| case(looping_forward(64_000, &count, slope)));
    assert_eq!((right.outcome, right.inputs[0].method), (Outcome::Ok, "tangents"), "{right}");
    assert_eq!(wrong.outcome, Outcome::Fault, "{wrong}");
}

#[test]
fn a_loop_that_cannot_be_watched_is_noted() {
    // The adapter that caps loops has eight bind groups.
    let group = if caps_loops() { 7 } else { 1 };
    let check = op(
        normal(),
        "var sum = 0.0; for (var k = 0u; k < terms; k++) { sum += v; } y[i] = sum;",
        "dx[i] = 3.0 * dy[i];",
    );
    let case = case(
        check
            .prelude(Shader::source(format!("@group({group}) @binding(0) var<uniform> terms: u32;")))
            .param("terms", 3),
    );
    let is_noted = case
        .findings
        .iter()
        .any(|finding| finding.kind == "unwatched" && finding.message.contains("a loop of `forward`"));
    assert_eq!((case.outcome, is_noted), (Outcome::Ok, caps_loops()), "{case}");
}

#[test]
fn loops_past_the_cap_are_no_fault() {
    let nested = "for (var a = 0u; a < rounds / 250u; a++) { for (var k = 0u; k < 250u; k++) { total += u32(x[k % n] < 1e30); } }";
    let in_turn = format!("{0} {0}", ONE_LOOP.replace("k < rounds", "k < rounds / 2u"));
    // No invocation goes past the cap here, but those that share its budget do together.
    let divergent = format!("if (i % 2u == 0u) {{\n{ONE_LOOP} }} else {{\n{} }}", ONE_LOOP.replace("1e30", "2e30"));
    for (rounds, count) in [(70_000, ONE_LOOP), (70_000, nested), (70_000, &in_turn), (40_000, &divergent)] {
        assert_capped(&case(looping_forward(rounds, count, 1.0)), "forward");
    }
    let backward = format!(
        "if (i >= 4u) {{ dx[i] = dy[i]; return; }} {} dx[i] = dy[i] * gain / 128.0;",
        counting(1 << 17, ONE_LOOP)
    );
    assert_capped(&case(op(normal(), "y[i] = v;", &backward)), "backward");
}

#[test]
fn loops_just_below_the_cap_are_judged() {
    for (slope, outcome) in [(1.0, Outcome::Ok), (1.01, Outcome::Fault)] {
        let case = case(looping_forward(65_000, ONE_LOOP, slope));
        assert_eq!(case.outcome, outcome, "{case}");
    }
}

/// An adapter without a cap would hang on these, until the check's timeout.
#[test]
fn a_loop_that_never_ends_is_not_ok_even_if_only_at_a_special_value() {
    for endless in ["i == 0u", "v == 0.0"].into_iter().filter(|_| caps_loops()) {
        let forward = format!("y[i] = v;\nwhile ({endless}) {{ y[i] = x[i]; }}");
        assert_capped(&case(op(normal(), &forward, "dx[i] = dy[i];")), "forward");
    }
}

#[test]
fn approximate_builtins_are_no_fault_and_hide_no_percent() {
    let unit = || Input::uniform(["n"], -0.9, 0.9);
    let rules = [
        (unit(), "asin(v)", "inverseSqrt(1.0 - v * v)"),
        (unit(), "acos(v)", "-inverseSqrt(1.0 - v * v)"),
        (normal(), "sin(v)", "cos(v)"),
        (normal(), "cos(v)", "-sin(v)"),
    ];
    for (x, value, slope) in rules {
        for method in [Method::Tangents, Method::Differences] {
            // SwiftShader's `cos` has a slope that is off by 0.3%, so differences show 1% only if many components share it.
            let in_a_few = if (value, method) == ("cos(v)", Method::Differences) { 1.03 } else { 1.01 };
            let in_a_few = format!("select(1.0, {in_a_few}, i % 16u == 0u)");
            for (factor, outcome) in [("1.0", Outcome::Ok), (&in_a_few, Outcome::Fault), ("1.01", Outcome::Fault)] {
                let case = case(elementwise(x.clone(), value, &format!("{factor} * ({slope})")).method(method));
                assert_eq!(case.outcome, outcome, "{value} by {method:?}, times {factor}\n{case}");
            }
        }
    }
}

#[test]
fn only_a_named_or_called_builtin_is_allowed_for() {
    // Every software driver approximates one of these.
    let slight = || elementwise(normal(), "v * v", "2.003 * v").method(Method::Differences);
    assert_eq!(case(slight()).outcome, Outcome::Fault);
    let report = slight().builtins(["asin", "acos", "sin", "cos"]).run().unwrap();
    let hinted = &report.cases[0];
    if ["llvmpipe", "SwiftShader"].iter().any(|name| report.adapter.name.contains(name)) {
        assert!(hinted.outcome == Outcome::Ok && hinted.finding("approximate_builtin").is_some(), "{hinted}");
        assert!(hinted.inputs[0].rel_tol > 3e-3, "the report states the wider tolerance");
    }
    let error = slight().builtins(["arcsin"]).run().unwrap_err();
    assert!(error.kind() == ErrorKind::Case && error.to_string().contains("`arcsin`"), "{error}");
}

const ROUNDINGS: &str = "
    fn exact(v: f32) -> f32 { return v; }
    fn tf32(v: f32) -> f32 { return bitcast<f32>((bitcast<u32>(v) + 0x1000u) & 0xffffe000u); }
    fn truncated(v: f32) -> f32 { return bitcast<f32>(bitcast<u32>(v) & 0xffffe000u); }
    fn bf16(v: f32) -> f32 { return bitcast<f32>((bitcast<u32>(v) + 0x8000u) & 0xffff0000u); }";

/// `y = relu(x w + 0.5)` with `cols` columns, whose passes round their operands as named.
fn layer([forward, backward]: [&str; 2], factor: f64, cols: u32) -> Check<Wgsl> {
    let source = format!(
        "{ROUNDINGS}
        @group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read> w: array<f32>;
        @group(0) @binding(2) var<storage, read_write> y: array<f32>;
        @group(0) @binding(3) var<storage, read> dy: array<f32>;
        @group(0) @binding(4) var<storage, read_write> dx: array<f32>;
        @compute @workgroup_size(1, 4) fn forward(@builtin(global_invocation_id) id: vec3<u32>) {{
            var sum = 0.5;
            for (var k = 0u; k < 16u; k++) {{ sum += {forward}(x[id.y * 16u + k]) * {forward}(w[k * {cols}u + id.x]); }}
            y[id.y * {cols}u + id.x] = max(sum, 0.0);
        }}
        @compute @workgroup_size(16) fn backward(@builtin(global_invocation_id) id: vec3<u32>) {{
            var sum = 0.0;
            for (var k = 0u; k < {cols}u; k++) {{
                let at = id.y * {cols}u + k;
                sum += {backward}(dy[at] * f32(y[at] > 0.0)) * {backward}(w[id.x * {cols}u + k]);
            }}
            dx[id.y * 16u + id.x] = {factor:?} * sum;
        }}"
    );
    Check::wgsl("layer", Shader::source(source))
        .input(Input::normal([4, 16]).grad("dx"))
        .constant(Input::normal([16, cols]).named("w"))
        .output(Buffer::new("y", [4, cols]).grad("dy"))
        .forward(Pass::new("forward").threads([cols, 4]))
        .backward(Pass::new("backward").threads([16, 4]))
}

#[track_caller]
fn assert_advises(check: Check<Wgsl>, precision: Arithmetic) {
    let (undeclared, declared) = (case(check.clone()), case(check.precision(precision)));
    let advice = format!("`precision = \"{precision:?}\"`").to_lowercase();
    let advises = undeclared.finding("coarse_arithmetic").is_some_and(|finding| finding.message.contains(&advice));
    assert!(undeclared.outcome == Outcome::Inconclusive && advises, "{undeclared}");
    assert_eq!(declared.outcome, Outcome::Ok, "{declared}");
}

#[test]
fn coarse_arithmetic_is_inconclusive_until_it_is_declared() {
    for roundings in [["exact", "tf32"], ["tf32", "exact"], ["exact", "truncated"]] {
        assert_advises(layer(roundings, 1.0, 20), Arithmetic::Tf32);
    }
    assert_advises(layer(["exact", "bf16"], 1.0, 20), Arithmetic::Bf16);
    let saved_coarsely = elementwise(normal(), "exp(v)", "bf16(y[i])").prelude(Shader::source(ROUNDINGS));
    assert_advises(saved_coarsely, Arithmetic::Bf16);
}

#[test]
fn coarse_arithmetic_excuses_no_real_error() {
    let checks = [
        layer(["tf32", "tf32"], 1.05, 20),
        layer(["tf32", "tf32"], 1.05, 20).precision(Arithmetic::Tf32),
        layer(["bf16", "bf16"], 1.3, 20),
        // Errors as slight as rounding, where kinks or curvature scatter the results as rounding does.
        layer(["exact", "exact"], 1.004, 1000),
        elementwise(
            normal(),
            "v * v * cos(100.0 * v)",
            "1.005 * (2.0 * v * cos(100.0 * v) - 100.0 * v * v * sin(100.0 * v))",
        ),
    ];
    for case in checks.map(case) {
        assert!(case.outcome == Outcome::Fault && case.finding("coarse_arithmetic").is_none(), "{case}");
    }
}

#[test]
fn a_half_precision_input_does_not_make_the_others_arithmetic_coarse() {
    let source = "
        @group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read> h: array<u32>;
        @group(0) @binding(2) var<storage, read_write> y: array<f32>;
        @group(0) @binding(3) var<storage, read> dy: array<f32>;
        @group(0) @binding(4) var<storage, read_write> dx: array<f32>;
        @group(0) @binding(5) var<storage, read_write> dh: array<f32>;
        fn half(i: u32) -> f32 { return unpack2x16float(h[i / 2u])[i % 2u]; }
        @compute @workgroup_size(64) fn forward(@builtin(local_invocation_index) i: u32) { y[i] = x[i] * half(i); }
        @compute @workgroup_size(64) fn backward(@builtin(local_invocation_index) i: u32) {
            dx[i] = dy[i] * (half(i) + select(0.0, 0.004, i == 7u));
            dh[i] = dy[i] * x[i];
        }";
    let check = Check::wgsl("mixed", Shader::source(source))
        .input(Input::normal([64]).grad("dx"))
        .input(Input::uniform([64], 0.5, 1.0).named("h").grad("dh").dtype(Dtype::F16).grad_dtype(Dtype::F32))
        .output(Buffer::new("y", [64]).grad("dy"))
        .forward(Pass::new("forward").workgroups([1]))
        .backward(Pass::new("backward").workgroups([1]));
    check.run().unwrap().assert_fault();
}
