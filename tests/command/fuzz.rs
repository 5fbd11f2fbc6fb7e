//! Our own parsers answer any text with an error that names its file. `scripts/fuzz` runs these for longer.

use gradprobe::{Check, ErrorKind};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::bad_input::mangled;
use crate::project::{Project, SHADER};

/// A case that uses most keys.
const CASE: &str = r#"
shader = "softplus.wgsl"
prelude = ["head.wgsl"]
replace = [["{{WIDTH}}", "min(cols, 32) * 2"]]
[params]
rows = "EXPRESSION"
cols = [100, "(n + 3) // 4"]
n = 9
flag = true
eps = 1e-5
[inputs.x]
shape = ["rows", "cols"]
grad = "dx"
init = { uniform = [-1, "eps"] }
expect = "fault"
reason = "why"
[constants.c]
shape = [2]
dtype = "f16"
init = { values = [1, 2.5] }
[outputs.y]
shape = ["rows * cols"]
grad = "dy"
[scratch.s]
shape = []
zeroed = true
[[forward]]
entry = "forward"
threads = ["cols", "rows"]
bind = { x = "x" }
params = { rows = "rows", gain = [[1, 2], ["n"]] }
[[backward]]
entry = "backward"
workgroups = [2, "rows"]
unused = ["y"]
[check]
rel_tol = 0.01
max_seconds = 9.5
method = "auto"
"#;
const HEAD: &str = "enable f16;\nconst PAIR = array<f32, 2>(1.0, -2.0); /* é */\n";

const EXPRESSION_WORDS: &str = "n cols rows flag eps true in if else not 0 1 2 7 .5 1e308 1e-400 0x1f 1_0 9223372036854775807 + - * / // % ** ( ) , . min( max( sqrt( é";
const CASE_WORDS: &str = r#"[ ] [[ ]] { } = , . " ' """ # \u0000 0 -1 1e99 nan inf 9223372036854775807 1979-05-27 true [] {} [[]] "" "raw" "n" "dx" "permutation" shape init grad dtype file key range text values normal integers log_uniform params inputs forward surrogate check weights replace defines é"#;
const SHADER_WORDS: &str = "{{WIDTH}} {{ }} {} ; , ( ) [ ] < > = . - /* */ // @ enable subgroups f16 requires diagnostic( const alias struct override fn var array PAIR else if 0 4294967295 #define #if #ifdef #else #endif #{ é \u{2028} \u{feff}";

fn words(list: &'static str, most: usize) -> impl Strategy<Value = String> {
    let word = (select(Vec::from_iter(list.split(' '))), select(&["", " ", " ", "\n", "\r\n"][..]));
    prop::collection::vec(word, 0..most).prop_map(|words| words.into_iter().flat_map(<[_; 2]>::from).collect())
}

/// Puts words from `list` in place of a few of the text's own.
fn reworded(text: String, list: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec((any::<Index>(), 0..3_usize, words(list, 3)), 1..3).prop_map(move |edits| {
        let mut pieces: Vec<&str> = text.split_inclusive([' ', '\n']).collect();
        for (at, dropped, words) in &edits {
            let at = at.index(pieces.len());
            pieces.splice(at..pieces.len().min(at + dropped), [words.as_str()]);
        }
        pieces.concat()
    })
}

/// Gives a few keys other values, which leaves the TOML whole.
fn revalued(case: String) -> impl Strategy<Value = String> {
    let scalars = r#"0 -1 2 0.5 1e99 nan -inf 9223372036854775807 1979-05-27 true "" "raw" "n" "x" "dy" "f64" "é" "{{WIDTH}}" "head.wgsl""#;
    let keys = ["normal", "uniform", "integers", "log_uniform", "values", "file", "key", "range", "text", "x", "cols"];
    let value =
        select(Vec::from_iter(scalars.split(' '))).prop_map(String::from).prop_recursive(3, 8, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(|items| format!("[{}]", items.join(", "))),
                (select(keys.to_vec()), inner).prop_map(|(key, value)| format!("{{ {key} = {value} }}")),
            ]
        });
    prop::collection::vec((any::<Index>(), value), 1..3).prop_map(move |edits| {
        let mut lines: Vec<String> = case.lines().map(String::from).collect();
        for (at, value) in edits {
            let line = at.get_mut(&mut lines);
            *line = line.split_once('=').map_or(line.clone(), |(key, _)| format!("{key}= {value}"));
        }
        lines.join("\n")
    })
}

fn arithmetic() -> impl Strategy<Value = String> {
    let leaves = ["n", "flag", "eps", "0", "3", "-1", "0.5", "1e308", "9223372036854775807", "-9223372036854775808"];
    let forms = ["A + B", "(A - B)", "A * B", "(A) / B", "A // (B)", "A % B", "-A", "min(A, B)", "max(A)", "sqrt(A)"];
    select(leaves.to_vec()).prop_map(String::from).prop_recursive(6, 24, 2, move |inner| {
        (select(forms.to_vec()), inner.clone(), inner).prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
    })
}

fn case() -> String {
    CASE.replace("EXPRESSION", "16")
}

fn shader() -> String {
    format!("enable subgroups;\n{}", SHADER.replace("(64)", "({{WIDTH}})"))
}

/// No adapter has this name, so whatever is read without an error ends there, and nothing runs.
fn read(case: impl AsRef<[u8]>, head: &str, shader: impl AsRef<[u8]>) -> gradprobe::Error {
    let project = Project::new();
    project.write("case.toml", case).write("head.wgsl", head).write("softplus.wgsl", shader);
    let error =
        Check::case_file(project.path("case.toml")).and_then(|check| check.adapter("nonesuch").run()).unwrap_err();
    let is_placed = [".toml", ".wgsl"].iter().any(|file| error.to_string().contains(file));
    assert!(error.kind() == ErrorKind::Adapter || is_placed && error.kind() != ErrorKind::Panic, "{error}");
    error
}

#[test]
fn what_is_mangled_is_right_to_begin_with() {
    let error = read(case(), HEAD, shader());
    assert_eq!(error.kind(), ErrorKind::Adapter, "{error}");
}

fn configuration() -> ProptestConfig {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let rng_seed = prop::test_runner::RngSeed::Fixed(number("GRADPROBE_FUZZ_SEED", 1).into());
    ProptestConfig { rng_seed, ..crate::bad_input::seeded(number("GRADPROBE_FUZZ_CASES", 500)) }
}

proptest! {
    #![proptest_config(configuration())]

    #[test]
    fn expressions(expression in prop_oneof![words(EXPRESSION_WORDS, 9), arithmetic()]) {
        read(CASE.replace("EXPRESSION", &expression.replace(['\r', '\n'], "")), HEAD, shader());
    }

    #[test]
    fn case_files(case in prop_oneof![
        mangled(case().into()),
        reworded(case(), CASE_WORDS).prop_map(String::into_bytes),
        revalued(case()).prop_map(String::into_bytes),
    ]) {
        read(case, HEAD, shader());
    }

    #[test]
    fn templates(
        replaced in prop_oneof![3 => Just("{{WIDTH}}".into()), 1 => words(SHADER_WORDS, 2)],
        head in prop_oneof![2 => Just(HEAD.into()), 1 => reworded(HEAD.into(), SHADER_WORDS), 1 => words(SHADER_WORDS, 12)],
        shader in prop_oneof![mangled(shader().into()), reworded(shader(), SHADER_WORDS).prop_map(String::into_bytes)],
    ) {
        read(case().replace("\"{{WIDTH}}\"", &toml::Value::from(replaced).to_string()), &head, shader);
    }
}
