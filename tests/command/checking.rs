//! `gradprobe check`: flags, exit statuses and the JSON contract.

use serde_json::json;

use crate::project::{CASE, Project, SHADER, finish, kernel};

#[test]
fn exhaustive_checks_of_a_right_and_a_wrong_softmax() {
    let project = Project::new();
    let has_f64 = project.run(&["doctor"]).text.contains("f64: passed");
    for accumulator in ["compensated"].into_iter().chain(has_f64.then_some("f64")) {
        let check = |path| {
            project.run(&[
                "check",
                &kernel(path),
                "--plan",
                "exhaustive",
                "--accumulator",
                accumulator,
                "--json",
                "report.json",
            ])
        };
        check("correct/softmax.toml").expect(0, &["3 ok"]);
        let ran = check("faulty/softmax_missing_dot.toml")
            .expect(1, &["dx is wrong", "x[", "backward ", "forward ", "replay: gradprobe check"]);
        assert!(ran.text.lines().count() <= 24 && !ran.text.contains('\x1b'), "{}", ran.text);

        let report = project.json("report.json");
        let (case, x) = (&report["cases"][0], &report["cases"][0]["inputs"][0]);
        assert_eq!((&report["schema"], &report["adapter"]["accumulator"]), (&json!(1), &json!(accumulator)));
        assert_eq!(
            [&case["outcome"], &case["verdict"], &case["executor"], &x["name"], &x["plan"]],
            ["fault", "mismatch", "device", "x", "exhaustive"]
        );
        assert_eq!(case["weights"], json!(["signs:0", "signs:1", "signs:2", "ones"]));
        assert_eq!(
            x["components"],
            ["certified", "cleared", "mismatched", "unchecked"]
                .iter()
                .map(|count| x[count].as_u64().unwrap())
                .sum::<u64>()
        );
        assert!(["index", "analytic", "numeric", "uncertainty"].iter().all(|key| x["faults"][0][key].is_number()));
        assert!(
            ["forwards", "backwards", "dispatches", "submits", "readback_bytes", "seconds", "host_seconds"]
                .iter()
                .all(|key| case["cost"][key].as_f64() > Some(0.0))
        );
    }
}

#[test]
fn the_check_table_and_exit_status_3() {
    let project = Project::new();
    project
        .check_edited("[params]", "[check]\nmax_forwards = 10\nseed = 5\nweights = 2\n[params]")
        .expect(3, &["budget"]);
    let case = &project.json("report.json")["cases"][0];
    assert_eq!((&case["seed"], &case["weights"]), (&json!(5), &json!(["signs:0", "ones"])));
}

#[test]
fn params_come_in_any_order_and_may_be_replaced() {
    let project = Project::new();
    project
        .check_edited(
            "rows = 16\ncols = 100",
            "rows = \"max(in // 2, sqrt(9)) % 5 + flag\"\nin = [4, 8]\ncols = \"min(rows, 9) * 3\"\nflag = true",
        )
        .expect(0, &["x [4, 12]", "x [5, 15]"]);
    project.run(&["check", "case.toml", "--param", "in=4", "--param", "cols=7"]).expect(0, &["x [4, 7]", "1 ok"]);
    project.run(&["check", "case.toml", "--param", "col=7"]).expect(2, &["Did you mean `cols`?"]);
}

#[test]
fn a_folder_stands_for_its_cases_and_a_bad_one_loses_no_other() {
    let project = Project::new();
    project.write("Cargo.toml", "[package]").write("deep/bad.toml", "shader = 1");
    project.run(&["check", ".", "--json", "report.json"]).expect(2, &["1 ok, 1 not checked"]);
    assert_eq!(project.json("report.json")["cases"].as_array().unwrap().len(), 1);
}

#[test]
fn a_byte_order_mark_crlf_and_odd_paths_change_nothing() {
    let project = Project::new();
    let windows = |text: &str| format!("\u{feff}{}", text.replace("\r\n", "\n").replace('\n', "\r\n"));
    project.write("mes noyaux/été.toml", windows(CASE)).write("mes noyaux/softplus.wgsl", windows(SHADER));
    project.run(&["check", "case.toml", "mes noyaux/été.toml", "--json", "report.json"]).expect(0, &[]);
    let cases = &project.json("report.json")["cases"];
    assert_eq!(cases[0]["inputs"], cases[1]["inputs"]);
}

#[test]
fn the_replay_command_replays() {
    let project = Project::new();
    let name = "it's $(odd) & wrong.toml";
    project.write(name, CASE.replace("\"backward\"", "\"backward_off_by_one\"").replace("cols = 100", "cols = [5, 9]"));
    project.run(&["check", name, "--seed", "3", "--json", "first.json"]).expect(1, &[]);
    let first = &project.json("first.json")["cases"][1];
    let words = shlex::split(first["replay"].as_str().unwrap()).unwrap();
    project
        .run(&words[1..].iter().map(String::as_str).chain(["--json", "again.json"]).collect::<Vec<_>>())
        .expect(1, &[]);
    assert_eq!(project.json("again.json")["cases"][0]["inputs"], first["inputs"]);
}

#[test]
fn adapters_are_chosen_by_name_and_a_missing_one_is_explained() {
    let project = Project::new();
    project.run(&["check", "case.toml", "--adapter", "no such card"]).expect(2, &["no adapter matches", "There are:"]);
    finish(project.command(&["check", "case.toml"]).env("WGPU_ADAPTER_NAME", "no such card"))
        .expect(2, &["There are:"]);
    for command in [&["doctor"][..], &["check", "case.toml"]] {
        finish(project.command(command).env("WGPU_BACKEND", "webgpu"))
            .expect(2, &["no GPU adapter", "mesa-vulkan-drivers"]);
    }
}

#[test]
fn colour_is_for_terminals_and_no_color_wins() {
    let project = Project::new();
    let coloured = |no_color| {
        finish(project.command(&["check", "case.toml"]).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color))
            .text
            .contains('\x1b')
    };
    assert_eq!((coloured(""), coloured("1")), (true, false));
}

#[cfg(unix)]
#[test]
fn a_dangling_link_matters_only_if_it_is_named_like_a_case() {
    let project = Project::new();
    let link = |name| std::os::unix::fs::symlink("nowhere", project.path(name)).unwrap();
    [".#case.toml", "notes.txt"].into_iter().for_each(link);
    project.run(&["check", "."]).expect(0, &["1 ok"]);
    link("moved.toml");
    project.run(&["check", "."]).expect(2, &["moved.toml: it links to nowhere", "1 ok, 1 not checked"]);
}

#[cfg(unix)]
#[test]
fn links_that_loop_or_meet_stop_nothing_and_repeat_nothing() {
    let project = Project::new();
    project.write("deep/er/case.toml", CASE).write("deep/er/softplus.wgsl", SHADER);
    let links =
        [("..", "deep/up"), (".", "here"), ("deep/er", "short"), ("a", "b"), ("b", "a"), ("me.toml", "me.toml")];
    links.iter().for_each(|(target, name)| std::os::unix::fs::symlink(target, project.path(name)).unwrap());
    project.run(&["check", "."]).expect(2, &["me.toml", "2 ok, 1 not checked"]);
}

#[test]
fn the_method_is_chosen_by_the_key_and_then_by_the_flag() {
    let project = Project::new();
    let method = || project.json("report.json")["cases"][0]["inputs"][0]["method"].clone();
    project.check_edited("[params]", "[check]\nmethod = \"differences\"\n[params]").expect(0, &["ok"]);
    assert_eq!(method(), "differences");
    project.run(&["check", "case.toml", "--method", "tangents", "--json", "report.json"]).expect(0, &["ok"]);
    assert_eq!(method(), "tangents");
}
