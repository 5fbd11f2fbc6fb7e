//! Ops of many inputs and passes, whose groups span all inputs.

use gradprobe::report::CaseReport;
use gradprobe::{Outcome, Plan};

use crate::labelled::kernel;
use crate::small_op::case;

fn layered(name: &str) -> CaseReport {
    case(kernel(&format!("layered/{name}.toml")))
}

#[test]
fn right_ops_are_ok_and_an_input_too_weak_for_differences_is_checked() {
    for name in ["mlp", "gate", "gate_weak"] {
        let case = layered(name);
        assert_eq!(case.outcome, Outcome::Ok, "{case}");
    }
}

#[test]
fn only_the_wrong_inputs_are_blamed() {
    let wrong: [(&str, &[&str]); 5] = [
        ("mlp_one_weight", &["w"]),
        ("mlp_bias_mask", &["b"]),
        ("gate_cancelling", &["c", "p"]),
        ("gate_idle_input", &["p"]),
        ("gate_weak_shifted", &["p"]),
    ];
    for (name, inputs) in wrong {
        let case = layered(name);
        let blamed =
            case.inputs.iter().filter(|input| input.outcome == Outcome::Fault).map(|input| input.name.as_str());
        assert!(blamed.eq(inputs.iter().copied()), "{case}");
    }
}

#[test]
fn inputs_share_the_forwards_of_their_groups() {
    let case = case(kernel("layered/mlp.toml").plan(Plan::Grouped).special_values(false));
    // Validation takes five forwards an input. Four groups of its own would take sixteen more.
    assert!(case.outcome == Outcome::Ok && case.cost.forwards < (5 + 16) * case.inputs.len() as u64, "{case}");
}
