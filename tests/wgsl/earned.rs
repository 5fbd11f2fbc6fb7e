//! Mistakes of which no ordinary probe complains. Each has a right twin, which must stay ok.

use gradprobe::report::CaseReport;
use gradprobe::{Buffer, Check, Input, Method, Outcome, Pass, Shader, Wgsl};
use insta::assert_snapshot;

use crate::small_op::{case, elementwise, message, normal, op};

const METHODS: [Method; 2] = [Method::Auto, Method::Differences];

/// An op on `n` elements with the buffers `names`, and what else `declarations` holds.
fn over(names: &[&str], declarations: &str, forward: &str, backward: &str) -> Check<Wgsl> {
    let buffer = |(at, name)| format!("@group(0) @binding({at}) var<storage, read_write> {name}: array<f32>;\n");
    let entry = |name, body| {
        format!(
            "@compute @workgroup_size(64) fn {name}(@builtin(global_invocation_id) id: vec3u) {{ let i = id.x; {body} }}"
        )
    };
    let buffers: String = names.iter().enumerate().map(buffer).collect();
    let source = format!("{buffers}{declarations}\n{}\n{}", entry("forward", forward), entry("backward", backward));
    Check::wgsl("op", Shader::source(source))
        .causes(false)
        .param("n", 128)
        .input(normal().grad("dx"))
        .output(Buffer::new("y", ["n"]).grad("dy"))
        .forward(Pass::new("forward").threads(["n"]))
        .backward(Pass::new("backward").threads(["n"]))
}

/// The reports of the wrong op, under each method.
#[track_caller]
fn told_apart(right: Check<Wgsl>, wrong: Check<Wgsl>) -> [CaseReport; 2] {
    METHODS.map(|method| {
        right.clone().method(method).run().unwrap().assert_ok();
        let report = wrong.clone().method(method).run().unwrap();
        report.assert_fault();
        report.cases[0].clone()
    })
}

/// `factor` scales the path through a second output that is a millionth of the first.
fn with_penalty(factor: &str) -> Check<Wgsl> {
    let forward = "y[i] = sin(x[i]); penalty[i] = 1e-6 * x[i] * x[i];";
    let backward = format!("dx[i] = dy[i] * cos(x[i]) + {factor} * dpenalty[i] * 2e-6 * x[i];");
    over(&["x", "dx", "y", "dy", "penalty", "dpenalty"], "", forward, &backward)
        .output(Buffer::new("penalty", ["n"]).grad("dpenalty"))
}

#[test]
fn a_small_output_is_judged_by_its_own_size() {
    for factor in ["0.0", "0.5", "-1.0"] {
        for case in told_apart(with_penalty("1.0"), with_penalty(factor)) {
            let weight = &case.inputs[0].faults[0].weight;
            assert!(weight == "balanced" || weight.ends_with("on penalty"), "{case}");
        }
    }
}

#[test]
fn a_small_output_gets_special_values_of_its_own() {
    told_apart(with_penalty("1.0"), with_penalty("f32(abs(x[i]) < 6.0)"));
}

#[test]
fn lanes_may_leak_at_special_values_only() {
    let overflow = |carried: &str| {
        let backward = format!("dx[i] = select(dy[i], {carried}, v > 6.0);");
        op(normal(), "y[i] = min(v, 6.0) + max(x[(i + n - 1u) % n] - 6.0, 0.0);", &backward)
    };
    told_apart(overflow("dy[(i + 1u) % n]"), overflow("0.0"));
}

#[test]
fn one_huge_component_excuses_no_other() {
    let spike = |slope: &str| {
        let backward = format!("dx[i] = dy[i] * select({slope}, 1e9, i == 7u);");
        op(normal(), "y[i] = select(sin(v), 1e9 * v, i == 7u);", &backward).param("n", 100_000)
    };
    for method in METHODS {
        assert_ne!(case(spike("cos(v)").method(method)).outcome, Outcome::Fault);
        assert_ne!(case(spike("0.5 * cos(v)").method(method)).outcome, Outcome::Ok);
    }
}

#[test]
fn tiny_components_that_are_far_off_are_never_ok() {
    for (method, outcome) in [(Method::Tangents, Outcome::Fault), (Method::Differences, Outcome::Inconclusive)] {
        let decay = |slope| {
            case(elementwise(Input::uniform(["n"], -40, 2), "exp(v)", slope).special_values(false).method(method))
        };
        let (right, floored) = (decay("exp(v)"), decay("exp(max(v, -35.0))"));
        assert!(right.outcome != Outcome::Fault && right.finding("tiny_components").is_none(), "{right}");
        assert_eq!(floored.outcome, outcome, "{floored}");
    }
}

#[test]
fn ranges_that_no_drawn_value_visits() {
    let capped = |bound: &str| {
        elementwise(normal(), "select(v * v, 25.0, v > 5.0)", &format!("select(2.0 * v, 0.0, v > {bound})"))
    };
    told_apart(capped("5.0"), capped("5.5"));
    let clamped = |slope| elementwise(normal(), "clamp(v, -40.0, 7.0)", slope);
    told_apart(clamped("f32(v > -40.0 && v < 7.0)"), clamped("f32(v < 7.0)"));
}

#[test]
fn level_rows_show_a_missing_eps() {
    let rows = |centre: &str, eps: &str| {
        let helpers = format!(
            "fn own(i: u32) -> vec2f {{ let pair = vec2(x[i], x[i ^ 1u]); return pair - {centre} * (pair.x + pair.y); }}"
        );
        let backward = format!(
            "let p = own(i); let r = inverseSqrt(dot(p, p) + {eps}); let g = vec2(dy[i], dy[i ^ 1u]);
            let d = r * (g - p * r * r * dot(p, g)); dx[i] = d.x - {centre} * (d.x + d.y);"
        );
        let forward = "let p = own(i); y[i] = p.x * inverseSqrt(dot(p, p) + 0.01);";
        over(&["x", "dx", "y", "dy"], &helpers, forward, &backward)
    };
    // The eps is dropped only where no drawn value would show it.
    for (centre, row) in [("0.0", "zeros"), ("0.5", "")] {
        for case in told_apart(rows(centre, "0.01"), rows(centre, "0.01 * sign(dot(p, p))")) {
            assert!(message(&case, "non_finite").contains(row), "{case}");
        }
    }
}

#[test]
fn a_true_singularity_excuses_no_other_input() {
    let pair = |slope: &str| {
        let backward = format!("dx[i] = dy[i] * {slope}; droot[i] = dy[i] * 0.5 / sqrt(root[i]);");
        over(&["x", "dx", "y", "dy", "root", "droot"], "", "y[i] = abs(x[i]) + sqrt(root[i]);", &backward)
            .input(Input::uniform(["n"], 0, 4).named("root").grad("droot"))
    };
    for case in told_apart(pair("sign(x[i])"), pair("x[i] / abs(x[i])")) {
        assert_eq!(case.finding("non_finite").unwrap().input.as_deref(), Some("x"), "{case}");
    }
}

#[test]
fn a_misspelt_param_is_not_a_sweep() {
    let leaky = || {
        over(
            &["x", "dx", "y", "dy"],
            "override leak = 0.25;",
            "y[i] = max(x[i], leak * x[i]);",
            "dx[i] = dy[i] * select(0.25, 1.0, x[i] > 0.0);",
        )
    };
    leaky().sweep("leak", [0.25, 0.5]).run().unwrap().assert_fault();
    let swept = case(leaky().sweep("laek", [0.25, 0.5]));
    assert_eq!(swept.outcome, Outcome::Inconclusive);
    assert!(message(&swept, "unused_param").contains("`leak`"), "{swept}");
    let fixed = case(leaky().param("laek", 0.5));
    assert!(fixed.outcome == Outcome::Inconclusive && fixed.finding("unused_param").is_some(), "{fixed}");
    assert!(case(leaky()).finding("unused_param").is_none());
}

#[test]
fn a_field_taken_for_padding_is_a_doubt_if_it_is_read() {
    let settings = "struct Settings { n: u32, pad_value: f32 } @group(1) @binding(0) var<uniform> settings: Settings;";
    let run = |added: &str| {
        let forward = format!("if (i < settings.n) {{ y[i] = x[i] + {added}; }}");
        case(over(&["x", "dx", "y", "dy"], settings, &forward, "dx[i] = dy[i];"))
    };
    assert_snapshot!(message(&run("settings.pad_value"), "defaulted"), @"the shader reads the field `pad_value`, which was taken for padding and set to zero. Give it a param, even if that is zero");
    assert!(run("1.0").finding("defaulted").is_none());
}

#[test]
fn a_forward_that_overflows_at_a_special_value_is_noted() {
    let naive = case(elementwise(normal(), "log(1.0 + exp(v))", "1.0 / (1.0 + exp(-v))"));
    assert!(naive.outcome == Outcome::Ok && naive.finding("forward_non_finite").is_some(), "{naive}");
    assert!(case(elementwise(normal(), "sin(v)", "cos(v)")).finding("forward_non_finite").is_none());
}

#[test]
fn no_budget_short_of_the_whole_gives_ok() {
    for method in METHODS {
        let check = || elementwise(normal(), "sin(v)", "cos(v)").method(method);
        let whole = case(check()).cost.forwards;
        for budget in (0..whole - 1).step_by(whole.div_ceil(16) as usize) {
            assert_eq!(case(check().max_forwards(budget)).outcome, Outcome::Inconclusive, "{budget} of {whole}");
        }
    }
}

#[test]
fn the_advice_for_ties_says_what_they_get() {
    let advice = |share: &str| {
        let backward = format!("dx[i] = (dy[i] + dy[i ^ 1u]) * select(f32(v == y[i]), {share}, v == x[i ^ 1u]);");
        message(&case(op(normal(), "y[i] = max(v, x[i ^ 1u]);", &backward)), "ties")
            .split_once(". ")
            .unwrap()
            .1
            .to_owned()
    };
    assert_eq!(advice("0.0"), "Tied elements must share one gradient, but here they get nothing");
    assert_eq!(advice("0.25"), "Tied elements must share one gradient");
}

#[test]
fn near_misses_get_no_hint() {
    for backward in [
        // Under plain signs, half of these have exactly the wrong sign.
        "dx[i] = dy[0] * cos(v);",
        "dx[i] = -dy[i] * cos(1.05 * v);",
        "dx[i] = (3.0 + 0.1 * v) * dy[i] * cos(v);",
        "dx[(i + 1u) % n] = dy[i] * cos(1.05 * v);",
    ] {
        let case = case(op(normal(), "y[i] = sin(v);", backward));
        let hints = ["sign", "scaled", "shifted", "zero", "transposed", "unwritten"];
        assert!(case.outcome == Outcome::Fault && hints.iter().all(|hint| case.finding(hint).is_none()), "{case}");
    }
}

#[test]
fn a_forward_that_is_mostly_rounding_does_not_fail_an_exact_backward() {
    let cases = [
        (
            Input::uniform(["n"], -4.0, 15.0),
            "y[i] = log(1.0 - 1.0 / (1.0 + exp(-v)));",
            "dx[i] = -dy[i] / (1.0 + exp(-v));",
        ),
        (
            Input::log_uniform(["n"], 1e-6, 0.01),
            "y[i] = (exp(v) - 1.0) / v;",
            "dx[i] = dy[i] * (0.5 + v / 3.0 + v * v / 8.0);",
        ),
    ];
    for (x, forward, backward) in cases {
        let report = op(x, forward, backward).run().unwrap();
        assert_ne!(report.outcome(), Outcome::Fault, "{report}");
    }
    let cut = "dx[i] = select(-dy[i] / (1.0 + exp(-v)), 0.0, v > 12.0);";
    op(Input::uniform(["n"], -4.0, 15.0), "y[i] = log(1.0 - 1.0 / (1.0 + exp(-v)));", cut)
        .run()
        .unwrap()
        .assert_fault();
}

#[test]
fn the_band_between_two_thresholds_of_a_computed_value_is_tried() {
    let masked = |threshold: &str| {
        let backward = format!("dx[i] = select(0.0, 3.0 * dy[i], 3.0 * v - 0.7 > {threshold});");
        op(normal(), "y[i] = max(3.0 * v - 0.7, 0.0);", &backward).run().unwrap()
    };
    masked("0.0").assert_ok();
    masked("0.001").assert_fault();
    masked("-0.001").assert_fault();
}

#[test]
fn the_tail_of_an_approximate_forward_may_keep_the_error_of_its_middle() {
    // Abramowitz and Stegun's erf, 7.1.26, whose slope is off by a percent far out.
    let forward = "let t = 1.0 / (1.0 + 0.3275911 * v);
        y[i] = 1.0 - t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * exp(-v * v);";
    let check = |backward| op(Input::uniform(["n"], 0.1, 4.5), forward, backward).run().unwrap();
    let right = check("dx[i] = dy[i] * 1.1283792 * exp(-v * v);");
    assert_ne!(right.outcome(), Outcome::Fault, "{right}");
    check("dx[i] = dy[i] * 1.1283792 * exp(-v * v) * select(1.0, 1.2, v > 3.5);").assert_fault();
}

#[test]
fn a_value_is_nudged_by_its_own_ulps_among_huge_ones() {
    let (forward, backward) = (
        "y[i] = v * clamp(v / 6.0 + 0.5, 0.0, 1.0);",
        "dx[i] = dy[i] * select(select(v / 3.0 + 0.5, 0.0, v < -3.0), 1.0, v > 3.0);",
    );
    let report = op(Input::normal_with(["n"], 0.0, 1e20), forward, backward).run().unwrap();
    assert_ne!(report.outcome(), Outcome::Fault, "{report}");
}
