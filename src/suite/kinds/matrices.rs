//! Ops of square matrices, and transforms of signals.

use crate::adapters::burn::Outputs;
use crate::spec::declaration::Input;
use crate::suite::T3;
use crate::suite::table::{Table, normal, tracked};

impl Table {
    /// An op of a batch of square matrices. Small sides have closed forms, and larger ones a factorisation.
    pub fn square<O: Outputs + 'static>(&mut self, op: &str, forward: fn(T3) -> O) {
        for (variant, side) in [("side2", 2), ("side3", 3), ("side4", 4), ("f16", 3)] {
            self.case(op, variant, forward, [normal("x", &[2, side, side])]);
        }
    }

    /// The same, for an op that is smooth at singular matrices, which are tried too.
    pub fn polynomial<O: Outputs + 'static>(&mut self, op: &str, forward: fn(T3) -> O) {
        self.square(op, forward);
        for side in [3, 4] {
            let value = move |at: usize| if at / side == side - 1 { 0.0 } else { ((at * at + 1) as f64).sin() };
            let x = tracked("x", Input::values([1, side, side], (0..side * side).map(value)));
            self.case(op, format!("singular{side}"), forward, [x]);
        }
    }

    /// A transform along one axis of a complex signal, to a length that is given or implied.
    pub fn transforming<O: Outputs + 'static>(&mut self, op: &str, forward: fn(T3, T3, usize, Option<usize>) -> O) {
        let variants = [
            ("axis0", [4, 2, 3], 0, None),
            ("axis1", [2, 5, 3], 1, None),
            ("axis2", [1, 3, 8], 2, None),
            ("padded", [1, 3, 3], 2, Some(8)),
            ("truncated", [2, 7, 1], 1, Some(4)),
        ];
        for (variant, shape, axis, length) in variants {
            let forward = move |re: T3, im: T3| forward(re, im, axis, length);
            self.case(op, variant, forward, [normal("re", &shape), normal("im", &shape)]);
        }
    }
}
