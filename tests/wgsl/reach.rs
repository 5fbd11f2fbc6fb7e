//! Each form in which projects ship shaders is ok when right, and a fault with one slip.

use gradprobe::{Check, Outcome};

use crate::folder::{Folder, expect, has_tangents};

/// The case, and the edit to one of its files that makes it wrong.
const TWINS: [(&str, &str, &str, &str); 12] = [
    ("glsl", "glsl_backward.comp", "cfg.gain * cos", "cos"),
    ("ifdef", "ifdef.wgsl", "#define CUBE", ""),
    ("immediates", "immediates.wgsl", "cfg.gain * cos", "cos"),
    ("import", "curves.wgsl", "-v * v", "-0.5 * v * v"),
    ("loss_without_cotangent", "loss_without_cotangent.wgsl", "sinh(x[i])", "1.02 * sinh(x[i])"),
    ("loss_without_cotangent", "loss_without_cotangent.toml", "cotangent = 1", "grad = \"dy\""),
    ("positional_placeholders", "positional_placeholders.wgsl", "2.0 * x[i]", "select(2.0, 1.0, i > 16u) * x[i]"),
    ("positional_placeholders", "positional_placeholders.toml", "\"cols\"", "\"rows\""),
    ("replace_with_text", "replace_with_text.wgsl", "2.0 * x[i]", "x[i]"),
    ("storage_pointer_argument", "storage_pointer_argument.wgsl", "&dx[i]", "&dx[i & ~1u]"),
    ("subgroup_in_2d_workgroup", "subgroup_in_2d_workgroup.wgsl", "2.0 * x[i]", "select(2.0, 1.0, i > 32u) * x[i]"),
    ("writable_settings_struct", "writable_settings_struct.wgsl", "cfg.gain * cos", "cos"),
];

#[test]
fn each_form_is_ok_and_its_twin_a_fault() {
    for (name, edited, old, new) in TWINS {
        let (folder, file) = (Folder::new(), format!("{name}.toml"));
        for entry in std::fs::read_dir("tests/kernels/reach").unwrap().map(Result::unwrap) {
            std::fs::copy(entry.path(), folder.path(entry.file_name().to_str().unwrap())).unwrap();
        }
        let right = expect(Check::case_file(folder.path(&file)).unwrap(), Outcome::Ok);
        assert!(has_tangents(&right) && right.finding("shader").is_none(), "{right}");

        let text = std::fs::read_to_string(folder.path(edited)).unwrap();
        assert!(text.contains(old), "{edited}");
        let wrong =
            expect(Check::case_file(folder.write(edited, text.replace(old, new)).path(&file)).unwrap(), Outcome::Fault);
        let advice = wrong.finding("ignores_cotangent").map(|finding| finding.message.contains("`cotangent = 1`"));
        assert_eq!(advice, (old == "cotangent = 1").then_some(true), "{wrong}");
    }
}
