//! `doctor`, `bench` and `--help`.

use crate::project::Project;

#[test]
fn doctor_shows_the_adapter_and_its_controls() {
    Project::new()
        .run(&["doctor"])
        .expect(0, &["* ", "f16: ", "largest storage buffer", "compensated: passed", "Accumulator: ", "glslc: "]);
}

#[test]
fn bench_times_built_in_ops_and_a_users_case() {
    let project = Project::new();
    project
        .run(&["bench", "--max-elements", "256", "--accumulator", "compensated"])
        .expect(0, &["| layer_norm ", "| exhaustive ", "× floor"]);
    project.run(&["bench", "case.toml", "--param", "rows=1"]).expect(0, &["| case ", " 100 | auto "]);
}

#[test]
fn help_has_examples_and_exit_statuses() {
    Project::new().run(&["--help"]).expect(0, &["Examples:", "Exit status:"]);
}
