//! Forwards on which a plain difference is sharp and wrong. Differences may abstain there, but not err.

use gradprobe::{Buffer, Check, CheckReport, Input, Method, Outcome, Pass, Plan, Shader, Wgsl};

use crate::labelled::{kernel, seeds};
use crate::small_op::{case, elementwise, op};

/// Returns what the default method says of the wrong slope.
#[track_caller]
fn never_errs(op: impl Fn(&str) -> Check<Wgsl>, right: &str, wrong: &str) -> CheckReport {
    for (seed, plan) in (0..2 * seeds()).flat_map(|seed| [(seed, Plan::Auto), (seed, Plan::Grouped)]) {
        let run = |slope| case(op(slope).method(Method::Differences).plan(plan).seed(seed));
        let (right, wrong) = (run(right), run(wrong));
        assert!(right.outcome != Outcome::Fault && wrong.outcome != Outcome::Ok, "{right}\n{wrong}");
    }
    op(right).run().unwrap().assert_ok();
    op(wrong).run().unwrap()
}

/// The mean of a term over `n` elements, summed one by one.
fn running_mean(n: usize, term: &str, slope: &str) -> Check<Wgsl> {
    let source = format!(
        "@group(0) @binding(0) var<storage> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: f32;
        @group(0) @binding(2) var<storage> dy: f32;
        @group(0) @binding(3) var<storage, read_write> dx: array<f32>;
        @compute @workgroup_size(1) fn forward() {{
            var sum = 0.0;
            for (var i = 0u; i < {n}u; i++) {{ let v = x[i]; sum += {term}; }}
            y = sum / {n}.0;
        }}
        @compute @workgroup_size(64) fn backward(@builtin(global_invocation_id) id: vec3u) {{
            let v = x[id.x];
            dx[id.x] = dy * ({slope}) / {n}.0;
        }}"
    );
    Check::wgsl("mean", Shader::source(source))
        .input(Input::normal([n]).grad("dx"))
        .output(Buffer::new("y", [1]).grad("dy"))
        .forward(Pass::new("forward").threads([1]))
        .backward(Pass::new("backward").threads([n]))
}

#[test]
fn a_period_that_divides_the_step() {
    let wide = || Input::uniform(["n"], -600, 600);
    never_errs(|slope| elementwise(wide(), "floor(v) + fract(v) * fract(v)", slope), "2.0 * fract(v)", "1.0")
        .assert_fault();
    let ripple = |slope: &str| elementwise(Input::uniform(["n"], 0, 1), "v + 0.0002 * sin(6433.9818 * v)", slope);
    // So fine a ripple may be rounding, whose trend is the right slope.
    assert!(never_errs(ripple, "1.0 + 1.2867964 * cos(6433.9818 * v)", "1.0").cases[0].finding("unstable").is_some());
}

#[test]
fn a_ripple_whose_slope_is_often_slight() {
    let cogged = |slope: &str| elementwise(Input::uniform(["n"], 50, 100), "v + 0.0005 * sin(600.0 * v)", slope);
    never_errs(cogged, "1.0 + 0.3 * cos(600.0 * v)", "2.0 + 0.3 * cos(600.0 * v)").assert_fault();
}

#[test]
fn a_product_that_rounds_the_step() {
    let table = |cells: &str| {
        let value = "mix(sin(floor(v * 1023.0)), sin(floor(v * 1023.0) + 1.0), fract(v * 1023.0))";
        let slope = format!("{cells} * (sin(floor(v * 1023.0) + 1.0) - sin(floor(v * 1023.0)))");
        elementwise(Input::uniform(["n"], 0, 1), value, &slope)
    };
    never_errs(table, "1023.0", "1100.0").assert_fault();
}

#[test]
fn a_running_sum_of_kinked_terms() {
    never_errs(
        |slope| running_mean(1024, "max(0.7 * v, -0.3 * v)", slope),
        "select(-0.3, 0.7, v > 0.0)",
        "select(-0.4, 0.7, v > 0.0)",
    )
    .assert_fault();
}

#[test]
fn many_kinks_in_each_term() {
    let sum = |term: &str| {
        (0..24)
            .map(|k| term.replace('K', &format!("{:?}", f64::from(k * k % 47) / 16.0 - 1.4)))
            .collect::<Vec<_>>()
            .join(" + ")
    };
    let (term, right) = (sum("abs(v - (K))"), sum("sign(v - (K))"));
    never_errs(|slope| running_mean(64, &term, slope), &right, &format!("0.9 * ({right})")).assert_fault();
}

#[test]
fn batch_norm_far_from_zero() {
    for seed in 0..6 * seeds() {
        let case = case(kernel("tricky/one_pass_batchnorm.toml").method(Method::Differences).seed(seed));
        assert_ne!(case.outcome, Outcome::Fault, "{case}");
    }
}

#[test]
fn a_cut_off() {
    let faint = |slope: &str| elementwise(Input::normal(["n"]), "exp(-v * v) * f32(exp(-v * v) > 0.1)", slope);
    never_errs(faint, "-2.0 * v * y[i]", "-2.0 * v * exp(-v * v)").assert_fault();
}

#[test]
fn a_forward_that_rounds_to_a_constant() {
    let faint = |slope: &str| elementwise(Input::uniform(["n"], 0, 1), "1.0 - exp(-0.0005 * v)", slope);
    never_errs(faint, "0.0005 * exp(-0.0005 * v)", "0.001").assert_fault();
}

#[test]
fn a_sum_that_rounding_freezes_excuses_no_backward_that_forgets_it() {
    let shares = |coupling: &str| {
        let sums = "var sum = 0.0; for (var j = 0u; j < n; j++) { sum += 1.0 + x[j]; }";
        let inner = "var inner = 0.0; for (var j = 0u; j < n; j++) { inner += dy[j] * y[j]; }";
        let backward = format!("{sums} {inner} dx[i] = (dy[i] - {coupling} * inner) / sum;");
        let check = op(Input::normal_with(["n"], 0.0, 0.001), &format!("{sums} y[i] = (1.0 + v) / sum;"), &backward);
        check.param("n", 300).method(Method::Differences).run().unwrap()
    };
    assert_ne!(shares("1.0").outcome(), Outcome::Fault);
    shares("0.0").assert_fault();
}

#[test]
fn a_fine_ripple_beside_a_large_output_is_not_accused() {
    // The odd outputs are so large that they stand still at every step within one tooth.
    let tooth = "fract(x[i & ~1u] * 4096.0) - 0.5";
    let forward = format!("y[i] = select(v + abs({tooth}) / 8192.0, 1000.0 + x[i & ~1u] + v, i % 2u == 1u);");
    let backward = format!("dx[i] = dy[i | 1u] + select(dy[i] * (1.0 + 0.5 * sign({tooth})), 0.0, i % 2u == 1u);");
    for seed in 0..2 * seeds() {
        let case = case(op(Input::uniform(["n"], 0, 1), &forward, &backward).param("n", 96).seed(seed));
        assert_ne!(case.outcome, Outcome::Fault, "{case}");
    }
}

#[test]
fn a_step_is_found_between_the_kinks_of_a_sort() {
    // `slip` scales the gradient of the element that comes in the middle.
    let sort = |slip: &str| {
        let rank = "var rank = 0u; for (var j = 0u; j < n; j++) { rank += u32(x[j] < v || (x[j] == v && j < i)); }";
        let backward = format!("{rank} dx[i] = dy[rank] * select(1.0, {slip}, rank == n / 2u);");
        let check = op(Input::permutation(["n"]), &format!("{rank} y[rank] = v;"), &backward);
        case(check.param("n", 700).method(Method::Differences).plan(Plan::Grouped))
    };
    let right = sort("1.0");
    let x = &right.inputs[0];
    assert!(right.outcome == Outcome::Ok && x.unchecked == 0, "{right}");
    assert!(x.detection_limit.unwrap() < 0.01 * x.gradient_rms && right.cost.forwards < 2000, "{right}");
    assert_eq!(sort("1.1").outcome, Outcome::Fault);
}

#[test]
fn whole_numbers_too_large_to_step_between_keep_their_rounding() {
    let root = |slope: &str| elementwise(Input::uniform(["n"], 3e19, 3e20), "pow(v, 0.3)", slope);
    for seed in 0..2 * seeds() {
        root("0.3 * pow(v, -0.7)").method(Method::Differences).seed(seed).run().unwrap().assert_ok();
    }
}

#[test]
fn short_steps_excuse_no_backward_that_drops_a_rounded_path() {
    for (x, seed) in
        [Input::permutation(["n"]), Input::normal(["n"])].iter().flat_map(|x| [0, 1, 2].map(|seed| (x, seed)))
    {
        let residual = |slope| case(elementwise(x.clone(), "v + quantizeToF16(0.1 * v)", slope).seed(seed));
        let (right, wrong) = (residual("1.1"), residual("1.0"));
        assert!(right.outcome == Outcome::Ok && wrong.outcome != Outcome::Ok, "{right}\n{wrong}");
    }
}
