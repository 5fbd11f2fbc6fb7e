//! Bugs that need a certain size, or two buffers in one place.

use gradprobe::{Buffer, Check, CheckReport, Input, Outcome, Pass, Shader, Wgsl};

use crate::labelled::kernel;
use crate::small_op::{case, elementwise, message, normal, op};

fn sizes(report: &CheckReport, name: &str) -> Vec<usize> {
    report.cases.iter().map(|case| case.params.size(name)).collect()
}

#[test]
fn a_range_finds_the_size_past_a_constant_and_shrinks_to_it() {
    let slope = "select(1.0, 0.5, n > 3u * 100u && i == n - 1u)";
    let report = elementwise(normal(), "v", slope).range("n", 5..=1000).special_values(false).run().unwrap();
    let tried = sizes(&report, "n");
    assert!([5, 63, 64, 65, 129, 300, 301, 1000].iter().all(|size| tried.contains(size)), "{tried:?}");
    assert_eq!((report.sweeps[0].smallest.size("n"), &*report.sweeps[0].replay), (301, ".param(\"n\", 301).seed(0)"));

    let report = elementwise(normal(), "v", "0.5").range("n", 5..=8).run().unwrap();
    assert_eq!((sizes(&report, "n"), report.sweeps[0].smallest.size("n")), (vec![5, 6, 7, 8], 5));
}

#[test]
fn a_range_passes_the_grid_limit() {
    let check = |name| kernel(name).param("width", 1).range("n", 65_533..=65_537).special_values(false);
    check("triggers/take_rows.toml").run().unwrap().assert_ok();
    assert_eq!(check("triggers/take_rows_b.toml").run().unwrap().sweeps[0].smallest.size("n"), 65_536);
}

#[test]
fn ranges_meet_in_pairs_and_leave_out_sizes_that_cannot_go_together() {
    kernel("triggers/maxpool_dilated_b.toml").run().unwrap().assert_fault();

    let check = kernel("triggers/maxpool_dilated.toml").range("k", 2..=5).param("ch", 1).special_values(false);
    let report = check.run().unwrap();
    report.assert_ok();
    let [k, down, across] = ["k", "dil_h", "dil_w"].map(|name| sizes(&report, name));
    let pairs = |a: &[usize], b: &[usize]| a.iter().zip(b).collect::<std::collections::BTreeSet<_>>().len();
    // Of twelve pairs, two make a window taller than the input.
    assert!(k.len() < 20 && pairs(&down, &across) == 9 && pairs(&k, &down) == 10, "{k:?} {down:?} {across:?}");
}

#[test]
fn bad_ranges_and_pairs_are_refused_by_name() {
    let refusal = |check: Check<Wgsl>| check.run().unwrap_err().to_string();
    let identity = || elementwise(normal(), "v", "1.0");
    let (low, high) = (9, 3);
    assert!(refusal(identity().range("n", low..=high)).contains("the range of `n` is empty"));
    assert!(refusal(identity().range("n", 0..=3)).contains("with n=0"));
    assert!(refusal(identity().may_alias("dx", "dz")).contains("`dz`, which is no buffer"));
    assert!(refusal(identity().may_alias("dx", "dx")).contains("the same buffer already"));
}

#[test]
fn a_gradient_over_its_cotangent_must_not_change() {
    kernel("triggers/rmsnorm_steps.toml").run().unwrap().assert_ok();
    for sanitize in [true, false] {
        let case = case(kernel("triggers/rmsnorm_steps_b.toml").sanitize(sanitize).shrink(false));
        assert!(case.outcome == Outcome::Fault && message(&case, "aliased").starts_with("with dx and dy"), "{case}");
    }
}

#[test]
fn a_gradient_over_a_read_only_output_must_not_change() {
    let outcome = |backward: &str| {
        let source = format!(
            "@group(0) @binding(0) var<storage, read> x: array<f32>;
            @group(0) @binding(1) var<storage, read_write> y: array<f32>;
            @group(0) @binding(1) var<storage, read> saved: array<f32>;
            @group(0) @binding(2) var<storage, read> dy: array<f32>;
            @group(0) @binding(3) var<storage, read_write> dx: array<f32>;
            @compute @workgroup_size(8) fn forward(@builtin(local_invocation_index) i: u32) {{ y[i] = exp(x[i] / 8.0); }}
            @compute @workgroup_size(8) fn backward(@builtin(local_invocation_index) i: u32) {{ {backward} }}"
        );
        let check = Check::wgsl("exp", Shader::source(source))
            .input(Input::normal([8]).grad("dx"))
            .output(Buffer::new("y", [8]).grad("dy"))
            .forward(Pass::new("forward").workgroups([1]))
            .backward(Pass::new("backward").workgroups([1]).bind("saved", "y"));
        [check.clone(), check.may_alias("dx", "y")].map(|check| case(check).outcome)
    };
    assert_eq!(outcome("dx[i] = dy[i] * saved[i] / 8.0;"), [Outcome::Ok; 2]);
    assert_eq!(outcome("dx[i] = dy[i] / 8.0; dx[i] *= saved[i];"), [Outcome::Ok, Outcome::Fault]);
}

#[test]
fn a_race_that_only_aliasing_makes_is_found_although_lockstep_hides_it() {
    let swap = op(normal(), "y[i] = x[i ^ 1u];", "dx[i] = dy[i ^ 1u];");
    swap.clone().run().unwrap().assert_ok();
    let case = case(swap.may_alias("dx", "dy"));
    assert!(case.finding("aliased").is_some_and(|finding| finding.other_location.is_some()), "{case}");
}
