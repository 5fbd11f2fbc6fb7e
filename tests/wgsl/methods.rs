//! The choice between tangents and differences.

use gradprobe::{Buffer, Check, ErrorKind, Input, Method, Outcome, Pass, Shader};
use insta::assert_snapshot;

use crate::labelled::{kernel, run};
use crate::small_op::{case, elementwise, message, normal};

/// Doubles a float by adding to its exponent's bits.
const BY_BITS: &str = "bitcast<f32>(bitcast<u32>(v) + (1u << 23u))";

#[test]
fn the_report_names_the_method() {
    for (method, name) in
        [(Method::Auto, "tangents"), (Method::Tangents, "tangents"), (Method::Differences, "differences")]
    {
        let case = case(elementwise(normal(), "sin(v)", "cos(v)").method(method));
        assert!(case.inputs[0].method == name && case.finding("no_tangents").is_none(), "{case}");
    }
}

#[test]
fn a_tangent_lost_in_integers_falls_back_or_is_refused() {
    let doubled = |slope| elementwise(Input::uniform(["n"], 1, 2), BY_BITS, slope);
    let right = case(doubled("2.0"));
    assert_eq!((right.outcome, right.inputs[0].method), (Outcome::Ok, "differences"));
    assert_snapshot!(message(&right, "no_tangents"), @"x was checked by differences, not tangents: differences do not confirm them at any step");
    doubled("0.0").run().unwrap().assert_fault();
    let refusal = doubled("2.0").method(Method::Tangents).run().unwrap_err();
    assert!(refusal.kind() == ErrorKind::Case && refusal.to_string().contains("`x`"), "{refusal}");
}

#[test]
fn a_path_that_tangents_miss_excuses_no_backward_that_misses_it_too() {
    let both = |slope| elementwise(Input::uniform(["n"], 1, 2), &format!("sin(v) + {BY_BITS}"), slope);
    both("cos(v) + 2.0").run().unwrap().assert_ok();
    both("cos(v)").run().unwrap().assert_fault();
}

#[test]
fn a_forward_with_ten_buffers_in_two_passes_has_tangents() {
    let names = ["x", "middle", "a", "b", "c", "d", "e", "f", "g", "h", "y", "dy", "dx"];
    let buffer = |(at, name)| format!("@group(0) @binding({at}) var<storage, read_write> {name}: array<f32>;");
    let source = names.iter().enumerate().map(buffer).collect::<String>()
        + "fn gain(i: u32) -> f32 { return a[i] + b[i] + c[i] + d[i] + e[i] + f[i] + g[i] + h[i]; }
        @compute @workgroup_size(64) fn first(@builtin(local_invocation_index) i: u32) { middle[i] = gain(i) * x[i]; }
        @compute @workgroup_size(64) fn second(@builtin(local_invocation_index) i: u32) { y[i] = sin(middle[i]); }
        @compute @workgroup_size(64) fn backward(@builtin(local_invocation_index) i: u32) {
            dx[i] = dy[i] * cos(middle[i]) * gain(i);
        }";
    let check = Check::wgsl("wide", Shader::source(source))
        .input(Input::normal([64]).grad("dx"))
        .output(Buffer::new("y", [64]).grad("dy"))
        .scratch(Buffer::new("middle", [64]))
        .forward(Pass::new("first").workgroups([1]))
        .forward(Pass::new("second").workgroups([1]))
        .backward(Pass::new("backward").workgroups([1]));
    let check = names[2..10].iter().fold(check, |check, name| check.constant(Input::normal([64]).named(*name)));
    check.method(Method::Tangents).run().unwrap().assert_ok();
}

#[test]
fn lanes_are_not_mistaken_where_columns_couple() {
    let case = case(kernel("tricky/column_standardize.toml"));
    assert_eq!((case.inputs[0].method, case.inputs[0].lanes), ("tangents", 12), "{case}");
}

#[test]
fn half_precision_has_a_fine_limit() {
    for (name, most) in [("silu_f16", 0.02), ("glu_bf16", 0.1)] {
        let Some(report) = run(kernel(&format!("correct/{name}.toml"))) else { continue };
        let mut inputs = report.cases.iter().flat_map(|case| &case.inputs);
        assert!(inputs.all(|input| input.detection_limit.unwrap() <= most * input.gradient_rms), "{report}");
    }
}
