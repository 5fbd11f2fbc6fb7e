//! `init`, `doctor`, `bench` and `--help`.

use crate::project::{Project, kernel};

#[test]
fn init_drafts_a_case_that_runs_and_overwrites_nothing() {
    let project = Project::new();
    for name in ["softmax", "gelu"] {
        let (shader, case) = (format!("{name}.wgsl"), format!("{name}.toml"));
        project
            .write(&shader, std::fs::read(kernel(&format!("correct/{shader}"))).unwrap())
            .run(&["init", &shader])
            .expect(0, &["GUESS"]);
        project.run(&["check", &case]).expect(0, &["1 ok"]);
    }
    project.write("gelu.toml", "mine").run(&["init", "gelu.wgsl"]).expect(2, &["Nothing was overwritten"]);
    assert_eq!(project.read("gelu.toml"), "mine");
}

#[test]
fn init_marks_its_guesses() {
    let project = Project::new();
    project
        .write("embedding.wgsl", std::fs::read(kernel("correct/embedding.wgsl")).unwrap())
        .run(&["init", "embedding.wgsl"])
        .expect(0, &[]);
    let draft = project.read("embedding.toml");
    let expected = [
        "[inputs.table]",
        "grad = \"dtable\" # GUESS",
        "grad_dtype = \"f32\" # GUESS",
        "zeroed = true # GUESS",
        "[constants.ids]",
        "[outputs.y]",
        "tokens = 33 # GUESS",
    ];
    assert!(expected.iter().all(|line| draft.contains(line)), "{draft}");
}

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
