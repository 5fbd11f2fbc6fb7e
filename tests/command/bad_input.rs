//! Bad case files and shaders end in an error that says where, and never in a panic.

use gradprobe::Check;
use proptest::prelude::*;

use crate::project::{CASE, Project, SHADER};

#[test]
fn errors_in_a_case_file_point_at_their_line() {
    let deep = format!("rows = \"{}1{}\"", "(".repeat(40), ")".repeat(40));
    let wide = format!("rows = {0:?}\nother = {0:?}", (1..100).collect::<Vec<_>>());
    let edits = [
        ("grad = \"dx\"", "gard = \"dx\"", ["case.toml:10:", "unknown key `gard`. Did you mean `grad`?"]),
        ("rows = 16", "rows = \"col + 1\"", ["case.toml:5:", "Did you mean `cols`?"]),
        ("rows = 16", "rows = \"rows + 1\"", ["case.toml:5:", "cycle"]),
        ("rows = 16", "rows = \"1 // 0\"", ["case.toml:5:", "cannot evaluate"]),
        ("rows = 16", "rows = []", ["case.toml:5:", "empty"]),
        ("rows = 16", "rows = 0", ["case.toml:9:", "at least 1"]),
        ("rows = 16", "rows = 16000000000", ["case.toml:8:", "the limits are"]),
        ("rows = 16", &deep, ["case.toml:5:", "deeper than the limit"]),
        ("rows = 16", &wide, ["case.toml:6:", "limit of 4096 points"]),
        ("grad = \"dx\"", "grad = \"dx\"\ninit = { uniform = [2, 1] }", ["case.toml:11:", "lower bound first"]),
        ("grad = \"dx\"", "grad = \"dx\"\ninit = { values = [1] }", ["case.toml:11:", "has 1 values"]),
        ("grad = \"dx\"", "grad = \"dx\"\ndtype = \"f16\"", ["case.toml:8:", "a shader declares it as f32"]),
        ("grad = \"dy\"", "grad = \"dz\"", ["case.toml:21:", "there is no buffer `dy`"]),
        ("entry = \"forward\"", "entry = \"froward\"", ["case.toml:17:", "Did you mean `forward`?"]),
        ("softplus.wgsl", "absent.wgsl", ["case.toml:2:", "cannot read absent.wgsl"]),
        ("[params]", "[check]\nrel_tol = -1\n[params]", ["case.toml:5:", "`rel_tol` must be"]),
    ];
    let project = Project::new();
    edits.into_iter().for_each(|(old, new, parts)| drop(project.check_edited(old, new).expect(2, &parts)));
    project.write("huge.toml", vec![b' '; 17 << 20]).run(&["check", "huge.toml"]).expect(2, &["the limit is"]);
}

#[test]
fn errors_in_a_shader_point_at_the_users_own_line() {
    let project = Project::new();
    project.write("common.wgsl", "const ONE = 1.0;\n\n\nconst TWO = 2.0;");
    let templated = "prelude = [\"common.wgsl\"]\nreplace = [[\"{{WIDTH}}\", 64]]\n[params]";
    let shader = SHADER.replace("(64)", "({{WIDTH}})");
    project.write("softplus.wgsl", &shader).check_edited("[params]", templated).expect(0, &[]);
    project
        .write("softplus.wgsl", shader.replace("max(x[i]", "max(z[i]"))
        .check_edited("[params]", templated)
        .expect(2, &["softplus.wgsl:23:", "`z`"]);
    project
        .write("softplus.wgsl", &shader)
        .write("common.wgsl", "\nconst = 1;")
        .check_edited("[params]", templated)
        .expect(2, &["common.wgsl:2:"]);
}

/// Overwrites, drops or repeats short runs of bytes.
pub fn mangled(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"0199-.,\"[](){}=\n "[..])];
    prop::collection::vec(
        (any::<prop::sample::Index>(), 0..4_usize, byte, prop_oneof![4 => 0..3_usize, 1 => 0..25_usize]),
        1..4,
    )
    .prop_map(move |edits| {
        edits.into_iter().fold(original.clone(), |mut bytes, (at, dropped, byte, repeats)| {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + dropped), vec![byte; repeats]);
            bytes
        })
    })
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// A budget of nothing keeps it quick, and lets no mangled case come out ok.
pub fn errs_or_runs(project: &Project) -> Result<(), TestCaseError> {
    match Check::case_file(project.path("case.toml")).and_then(|check| check.max_forwards(0).shrink(false).run()) {
        Ok(report) => prop_assert!(report.outcome() != gradprobe::Outcome::Ok),
        Err(error) => prop_assert!(
            error.to_string().contains(".toml") || error.to_string().contains(".wgsl"),
            "it names no file: {error}"
        ),
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_mangled_case_file_panics(case in mangled(CASE.replace("cols = 100", "cols = [\"min(rows // 2, 9)\", 3]").into())) {
        errs_or_runs(Project::new().write("case.toml", case))?;
    }
}
