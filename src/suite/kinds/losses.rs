//! Losses and distances.

use crate::adapters::burn::Outputs;
use crate::spec::declaration::Input;
use crate::suite::domain::Domain;
use crate::suite::table::{Table, listed, tracked};
use crate::suite::{Ints, T1, T2};

const SHAPES: [(&str, [usize; 2]); 3] = [("plain", [4, 5]), ("one_row", [1, 33]), ("f16", [3, 4])];

impl Table {
    /// An op of predictions and float thresholds.
    pub fn comparing<O: Outputs + 'static>(&mut self, op: &str, [left, right]: [Domain; 2], forward: fn(T2, T2) -> O) {
        for (variant, shape) in SHAPES {
            self.case(op, variant, forward, [left.operand("x", &shape), right.operand("target", &shape)]);
        }
        for (variant, scale) in left.scales() {
            self.case(op, variant, forward, [left.scaled("x", &[3, 4], scale), right.scaled("target", &[3, 4], scale)]);
        }
        if let Some(x) = left.with_zero_lane("x", &[3, 4]) {
            self.case(op, "zero_lane", forward, [x, right.operand("target", &[3, 4])]);
        }
    }

    /// The same, for an op that is smooth where a prediction equals its target, which is tried too.
    pub fn residual<O: Outputs + 'static>(&mut self, op: &str, domains: [Domain; 2], forward: fn(T2, T2) -> O) {
        self.comparing(op, domains, forward);
        let values = |miss: f64| (0..20).map(move |at| 0.5 + 0.13 * f64::from(at) + miss * f64::from(at % 3));
        let operands =
            [("x", 0.0), ("target", 0.37)].map(|(name, miss)| tracked(name, Input::values([4, 5], values(miss))));
        self.case(op, "exact_hits", forward, operands);
    }

    /// An op of scores for four classes, and a class for each row.
    pub fn classifying(&mut self, op: &str, domain: Domain, forward: fn(T2, Ints<1>) -> T1) {
        for (variant, rows) in [("plain", 7), ("one_row", 1), ("awkward", 33), ("f16", 3)] {
            let operands = [domain.operand("x", &[rows, 4]), listed("target", &[rows], |row| (3 * row + 2) % 4)];
            self.case(op, variant, forward, operands);
        }
    }
}
