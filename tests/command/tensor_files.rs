//! `.npy` and `.safetensors` inputs, in the forms that NumPy and PyTorch save.

use gradprobe::{Check, Error};
use half::{bf16, f16};
use proptest::prelude::*;

use crate::bad_input::{errs_or_runs, mangled, seeded};
use crate::project::{CASE, Project};

const VALUES: [f32; 6] = [1.0, -2.0, 3.0, 0.0, 5.0, -6.0];
const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:00ff\nsize 152\n";

fn npy(descr: &str, fortran: bool, shape: &str, data: Vec<u8>) -> Vec<u8> {
    let header = format!(
        "{{'descr': '{descr}', 'fortran_order': {}, 'shape': {shape}, }}",
        if fortran { "True" } else { "False" }
    );
    [b"\x93NUMPY\x01\x00\x76\x00".to_vec(), format!("{header:117}\n").into(), data].concat()
}

fn safetensors(dtype: &str, data: Vec<u8>) -> Vec<u8> {
    let header = format!(
        r#"{{"__metadata__":{{"format":"pt"}},"w":{{"dtype":"{dtype}","shape":[2,3],"data_offsets":[0,{}]}}}}"#,
        data.len()
    );
    [(header.len() as u64).to_le_bytes().to_vec(), header.into(), data].concat()
}

fn bytes<const N: usize>(encode: impl Fn(f32) -> [u8; N]) -> Vec<u8> {
    VALUES.map(encode).concat()
}

fn project_with(init: &str) -> Project {
    let project = Project::new();
    project.write(
        "case.toml",
        CASE.replace("rows = 16", "rows = 2")
            .replace("cols = 100", "cols = 3")
            .replace("grad = \"dx\"", &format!("grad = \"dx\"\ninit = {init}")),
    );
    project
}

/// Comparing two evaluations fails unless their inputs were the same.
fn reads_as_the_clean_values(name: &str, key: &str, file: Vec<u8>) -> Result<(), Error> {
    let evaluate = |project: &Project| Check::case_file(project.path("case.toml"))?.evaluate();
    let clean = evaluate(&project_with(&format!("{{ values = {VALUES:?} }}")))?;
    evaluate(project_with(&format!("{{ file = {name:?}{key} }}")).write(name, file))?
        .compare(&clean)
        .map(|agreement| agreement.assert_agrees())
}

#[test]
fn every_form_gives_the_same_values() {
    let by_columns = [0, 3, 1, 4, 2, 5].map(|index| VALUES[index].to_le_bytes()).concat();
    let arrays = [
        npy("<f8", false, "(2, 3)", bytes(|x| f64::from(x).to_le_bytes())),
        npy(">f4", false, "(2, 3)", bytes(f32::to_be_bytes)),
        npy("<f2", false, "(6,)", bytes(|x| f16::from_f32(x).to_le_bytes())),
        npy("<i8", false, "(1, 2, 3)", bytes(|x| (x as i64).to_le_bytes())),
        npy("|i1", false, "(2, 3)", bytes(|x| (x as i8).to_le_bytes())),
        npy("<f4", true, "(2, 3)", by_columns),
    ];
    arrays.into_iter().for_each(|file| reads_as_the_clean_values("x.npy", "", file).unwrap());
    reads_as_the_clean_values(
        "x.safetensors",
        ", key = \"w\"",
        safetensors("BF16", bytes(|x| bf16::from_f32(x).to_le_bytes())),
    )
    .unwrap();
    reads_as_the_clean_values("x.safetensors", "", safetensors("I32", bytes(|x| (x as i32).to_le_bytes()))).unwrap();
}

#[test]
fn what_cannot_be_read_is_named() {
    let clean = || bytes(f32::to_le_bytes);
    let files = [
        ("x.npy", "", npy("<f4", false, "(3, 2)", clean()), "holds shape [3, 2], but the case declares [2, 3]"),
        ("x.npy", "", npy("<f4", false, "(2, 3)", vec![0; 9]), "not a whole .npy file"),
        ("x.npy", "", npy("<f4", false, "(99999999999, 99999999999)", clean()), "x.npy"),
        ("x.npy", "", npy("<V2", false, "(2, 3)", vec![0; 12]), "bf16"),
        ("x.npy", "", npy("<c8", false, "(2, 3)", vec![0; 48]), "not a real float"),
        ("x.npy", "", npy("<f4", false, "(2, 3)", bytes(|x| (1.0 / x).to_le_bytes())), "inf at flat index 3"),
        ("x.npy", "", npy("<f8", false, "(2, 3)", bytes(|_| 1e300_f64.to_le_bytes())), "f32 cannot hold"),
        ("x.safetensors", ", key = \"v\"", safetensors("F32", clean()), "no tensor `v`"),
        ("x.npy", ", key = \"w\"", npy("<f4", false, "(2, 3)", clean()), "leave out `key`"),
        ("x.npy", "", LFS_POINTER.into(), "git lfs pull"),
        ("x.safetensors", "", LFS_POINTER.into(), "git lfs pull"),
        ("x.pt", "", clean(), "must be .npy or .safetensors"),
    ];
    for (name, key, file, cause) in files {
        let error = reads_as_the_clean_values(name, key, file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_raw_constant_takes_neither_a_pointer_nor_a_key() {
    let project = Project::new();
    let raw = |key| format!("[constants.c]\ndtype = \"raw\"\ninit = {{ file = \"c.bin\"{key} }}\n[inputs.x]");
    project.write("c.bin", LFS_POINTER).check_edited("[inputs.x]", &raw("")).expect(2, &["case.toml:10:", "LFS"]);
    project.write("c.bin", "1234").check_edited("[inputs.x]", &raw(", key = \"w\"")).expect(2, &["leave out `key`"]);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_mangled_npy_panics(file in mangled(npy("<f4", true, "(2, 3)", bytes(f32::to_le_bytes)))) {
        errs_or_runs(project_with("{ file = \"x.npy\" }").write("x.npy", file))?;
    }

    #[test]
    fn no_mangled_safetensors_panics(file in mangled(safetensors("F32", bytes(f32::to_le_bytes)))) {
        errs_or_runs(project_with("{ file = \"x.safetensors\" }").write("x.safetensors", file))?;
    }
}
