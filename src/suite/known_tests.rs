//! What is known of burn excuses nothing else.

use burn::tensor::activation::{elu, gelu};

use crate::report::{CaseReport, Kind, Outcome};
use crate::suite::T2;
use crate::suite::domain::REAL;
use crate::suite::table::Table;

type Forward = fn(T2) -> T2;

/// `forward`, in place of the op of that name.
fn plain_case(op: &str, forward: Forward) -> CaseReport {
    let mut table = Table::default();
    table.unary(op, REAL, forward);
    table.cases.remove(0).run(&crate::adapters::burn::device().unwrap(), |_| {}).unwrap().cases.remove(0)
}

/// Zero, with a gradient of `error` where `x` is within `range`.
fn planted(x: T2, range: [f32; 2], error: f32) -> T2 {
    let elsewhere = x.clone().lower_elem(range[0]).bool_or(x.clone().greater_elem(range[1]));
    (x.clone() - x.detach()).mask_fill(elsewhere, 0.0) * error
}

#[test]
fn a_known_fault_excuses_no_other_in_its_input() {
    let known: [(&str, Forward); 2] = [("elu", |x| elu(x, 1.0)), ("gelu", gelu)];
    for (op, forward) in known {
        let case = plain_case(op, forward);
        assert!(case.outcome == Outcome::Ok && case.has(Kind::ExpectedFault), "{case}");
    }
    let with_a_second: [(&str, Forward); 3] = [
        ("elu", |x| elu(x.clone(), 1.0) + planted(x, [-9.0, 0.0], 0.01)),
        // Only special values go this far, as they do for the known one.
        ("elu", |x| elu(x.clone(), 1.0) + planted(x, [-200.0, -6.0], 0.5)),
        ("gelu", |x| gelu(x.clone()) + planted(x, [-9.0, -1.0], 0.01)),
    ];
    for (op, forward) in with_a_second {
        let case = plain_case(op, forward);
        assert_eq!(case.outcome, Outcome::Fault, "{case}");
    }
}

#[test]
fn a_known_fault_that_is_gone_is_a_change_too() {
    let case = plain_case("elu", T2::tanh);
    assert!(case.outcome == Outcome::Fault && case.has(Kind::ExpectedFaultGone), "{case}");
}
