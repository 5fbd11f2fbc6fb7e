//! Where reports go: none is lost, none is stale, and none takes the place of something else.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::Value;

use crate::project::{CASE, Project, SHADER};

const FLAGS: [&str; 4] = ["--json", "--html", "--junit", "--sarif"];
const ALL: &str = "--json r.json --html r.html --junit r.xml --sarif r.sarif";
const NAMES: [&str; 4] = ["r.json", "r.html", "r.xml", "r.sarif"];

fn with_a_wrong_case() -> Project {
    let project = Project::new();
    project.write("wrong.toml", CASE.replace("\"backward\"", "\"backward_off_by_one\""));
    project
}

#[test]
fn a_report_on_standard_output_is_alone_there() {
    let project = with_a_wrong_case();
    project.shell("gradprobe check wrong.toml --json - 2>text | cat >piped").expect(0, &[]);
    assert_eq!(project.json("piped")["cases"][0]["outcome"], "fault");
    assert!(project.read("text").contains("1 fault") && !project.path("-").exists());
    project.shell("gradprobe check absent.toml --sarif - >out").expect(2, &["absent.toml"]);
    assert_eq!(project.json("out")["runs"][0]["results"][0]["ruleId"], "unchecked");
}

#[test]
fn what_the_shell_opened_is_added_to() {
    let project = Project::new();
    symlink("/dev/stdout", project.path("link")).unwrap();
    for target in ["/dev/stdout >>log", "link >>log", "log >>log", "/dev/fd/3 3>>log"] {
        project.write("log", "earlier\n").shell(&format!("gradprobe check absent.toml --json {target}")).expect(2, &[]);
        let report: Value = serde_json::from_str(project.read("log").strip_prefix("earlier\n").unwrap()).unwrap();
        assert_eq!(report["schema"], 1);
    }
    project.write("log", "earlier\n").shell("gradprobe check absent.toml --json /dev/stderr 2>>log").expect(2, &[]);
    assert!(project.read("log").starts_with("earlier\nerror: ") && project.read("log").contains("\"schema\": 1"));
}

#[test]
fn two_reports_never_share_a_file() {
    let project = Project::new();
    symlink(".", project.path("here")).unwrap();
    symlink("later", project.path("link")).unwrap();
    fs::hard_link(project.write("old", "").path("old"), project.path("twin")).unwrap();
    let whole = project.path("c").display().to_string();
    let spellings =
        [("a", "./a"), ("new/b", "new/../new/b"), ("c", &whole), ("d", "here/d"), ("link", "later"), ("old", "twin")];
    for (first, second) in spellings.into_iter().chain([("-", "/dev/stdout")]) {
        project.run(&["check", "case.toml", "--json", first, "--sarif", second]).expect(2, &["another report"]);
    }
}

#[test]
fn no_report_replaces_what_the_run_reads() {
    let project = Project::new();
    let case = format!("prelude = ['head.inc']\n{}", CASE.replace("softplus.wgsl", "k.txt"))
        + "shader = 'back.txt'\n[constants.c]\ndtype = 'raw'\ninit = { file = 'c.bin' }\n";
    let broken = case.replace("rows = 16", "rows = = 16");
    let files = [
        ("in/CASE", &*case),
        ("in/k.txt", SHADER),
        ("in/back.txt", SHADER),
        ("in/head.inc", "// a"),
        ("in/c.bin", "1234"),
    ];
    files.iter().for_each(|(name, text)| _ = project.write(name, text));
    project.write("in/broken", broken).write("OTHER.TOML", CASE);
    symlink("in/k.txt", project.path("link")).unwrap();
    fs::hard_link(project.path("in/c.bin"), project.path("twin")).unwrap();
    let targets = files.iter().map(|(name, _)| *name).chain(["link", "twin", "in/../in/k.txt", "OTHER.TOML"]);
    for (target, flag) in targets.zip(FLAGS.iter().cycle()) {
        project.run(&["check", "in/CASE", flag, target]).expect(2, &["a file of its own"]);
    }
    project.run(&["check", "in/broken", "--json", "in/k.txt"]).expect(2, &["a file of its own"]);
    assert!(files.iter().all(|(name, text)| project.read(name) == *text) && project.read("OTHER.TOML") == CASE);
}

#[test]
fn no_report_replaces_what_a_shader_includes() {
    let project = Project::new();
    project
        .write("case.toml", format!("include = ['lib']\n{CASE}"))
        .write("softplus.wgsl", format!("#include <deep/first.h>\n{SHADER}"))
        .write("lib/deep/first.h", "#include \"second.h\"")
        .write("lib/deep/second.h", "#include \"first.h\"")
        .run(&["check", "case.toml", "--html", "lib/deep/second.h"])
        .expect(2, &["the run reads this one"]);
    assert_eq!(project.read("lib/deep/second.h"), "#include \"first.h\"");
}

#[test]
fn a_replaced_report_keeps_its_permissions_and_its_links() {
    let project = Project::new();
    let set_mode = |mode| fs::set_permissions(project.path("old"), Permissions::from_mode(mode)).unwrap();
    symlink(project.write("old", "mine").path("old"), project.path("link")).unwrap();
    set_mode(0o444);
    project.run(&["check", "case.toml", "--json", "old"]).expect(2, &["cannot write old: it is read-only"]);
    assert_eq!(project.read("old"), "mine");
    set_mode(0o640);
    project.run(&["check", "case.toml", "--json", "link"]).expect(0, &[]);
    assert_eq!(project.json("old")["cases"][0]["outcome"], "ok");
    assert_eq!(fs::metadata(project.path("link")).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(project.path("link").is_symlink());
}

#[test]
fn a_report_that_fails_costs_neither_the_others_nor_a_faults_status() {
    let project = with_a_wrong_case();
    // That a socket cannot be opened shows only when the report is written.
    std::os::unix::net::UnixListener::bind(project.path("socket")).unwrap();
    for (case, status, outcome) in [("wrong.toml", 1, "type=\"fault\""), ("case.toml", 2, "failures=\"0\"")] {
        project
            .run(&["check", case, "--json", "socket", "--html", "-", "--junit", "r.xml"])
            .expect(status, &["cannot write socket", "</html>"]);
        assert!(project.read("r.xml").contains(outcome));
    }
}

#[test]
fn an_early_error_takes_the_place_of_the_last_runs_result() {
    let project = Project::new();
    fs::create_dir(project.path("empty")).unwrap();
    let failures = [
        ("check case.toml --adapter nonesuch", "no adapter matches"),
        ("check case.toml --param nonesuch=1", "no case has a param"),
        ("check empty", "no case files"),
        ("burn nonesuch", "error"),
    ];
    for (arguments, cause) in failures {
        NAMES.iter().for_each(|name| _ = project.write(name, "green"));
        project.shell(&format!("gradprobe {arguments} {ALL}")).expect(2, &[cause]);
        assert!(NAMES.iter().all(|name| project.read(name) != "green"), "{arguments}");
        assert!(project.read("r.xml").contains("errors=\"1\"") && project.read("r.xml").contains(cause));
        assert_eq!(project.json("r.sarif")["runs"][0]["invocations"][0]["executionSuccessful"], false);
    }
    project.write("r.xml", "green").run(&["check", "case.toml", "--json", "empty", "--junit", "r.xml"]).expect(2, &[]);
    assert!(project.read("r.xml").contains("it is a folder"));
}

#[test]
fn sarif_points_a_fault_at_its_case_within_the_working_folder() {
    let project = with_a_wrong_case();
    project.run(&["check", project.path("wrong.toml").to_str().unwrap(), "--sarif", "r.sarif"]).expect(1, &[]);
    let log = project.json("r.sarif");
    let mismatch = log["runs"][0]["results"].as_array().unwrap().iter().find(|result| result["ruleId"] == "mismatch");
    assert_eq!(mismatch.unwrap()["level"], "error");
    assert_eq!(mismatch.unwrap()["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "wrong.toml");
}
