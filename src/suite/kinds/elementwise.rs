//! Ops that work element by element.

use super::{IMAGES, LONG};
use crate::suite::domain::Domain;
use crate::suite::table::{Table, listed, normal};
use crate::suite::{Mask, T2, T3, T4};

const FULL: [usize; 3] = [2, 3, 5];

impl Table {
    pub fn unary(&mut self, op: &str, domain: Domain, forward: fn(T2) -> T2) {
        // An odd width takes a kernel's scalar path, and a multiple of four its vector path.
        for (variant, shape) in [("plain", [5, 7]), ("long", [1, LONG - 1]), ("f16", [5, 8])] {
            self.case(op, variant, forward, [domain.operand("x", &shape)]);
        }
        for (variant, scale) in domain.scales() {
            self.case(op, variant, forward, [domain.scaled("x", &[5, 8], scale)]);
        }
    }

    /// Variants of magnitude follow `left`, and scale both operands.
    pub fn binary(&mut self, op: &str, [left, right]: [Domain; 2], forward: fn(T3, T3) -> T3) {
        let shapes = [
            ("plain", FULL, FULL),
            ("broadcast_lhs", [1, 3, 1], FULL),
            ("broadcast_rhs", [2, 3, 4], [1, 1, 4]),
            ("broadcast_both", [2, 1, 5], [1, 3, 1]),
            ("long", [1, LONG, 1], [1, 1, 2]),
            ("f16", [2, 3, 4], [2, 1, 4]),
        ];
        for (variant, lhs, rhs) in shapes {
            self.case(op, variant, forward, [left.operand("lhs", &lhs), right.operand("rhs", &rhs)]);
        }
        for (variant, scale) in left.scales() {
            self.case(op, variant, forward, [left.scaled("lhs", &FULL, scale), right.scaled("rhs", &FULL, scale)]);
        }
    }

    /// The left operand is broadcast along each axis of an image batch in turn.
    pub fn binary_four(&mut self, op: &str, forward: fn(T4, T4) -> T4) {
        for axis in 0..4 {
            let thin: [usize; 4] = std::array::from_fn(|other| if other == axis { 1 } else { IMAGES[other] });
            self.case(op, format!("rank4_axis{axis}"), forward, [normal("lhs", &thin), normal("rhs", &IMAGES)]);
        }
    }

    /// An op of a tensor and a mask.
    pub fn masked(&mut self, op: &str, forward: fn(T3, Mask<3>) -> T3) {
        for (variant, [x, mask, _]) in mask_shapes().filter(|(variant, _)| *variant != "broadcast_value") {
            self.case(op, variant, forward, [normal("x", &x), listed("mask", &mask, scattered)]);
        }
    }

    /// An op of a tensor, a mask and the values that the mask lets in.
    pub fn blended(&mut self, op: &str, forward: fn(T3, Mask<3>, T3) -> T3) {
        for (variant, [x, mask, value]) in mask_shapes() {
            let operands = [normal("x", &x), listed("mask", &mask, scattered), normal("value", &value)];
            self.case(op, variant, forward, operands);
        }
    }
}

/// A mask that has both values however short it is, with a period that no axis shares.
fn scattered(at: usize) -> usize {
    at % 7 % 2
}

fn mask_shapes() -> impl Iterator<Item = (&'static str, [[usize; 3]; 3])> {
    let thin = [1, 3, 1];
    [
        ("plain", [FULL; 3]),
        ("broadcast_x", [thin, FULL, FULL]),
        ("broadcast_mask", [FULL, thin, FULL]),
        ("broadcast_value", [FULL, FULL, thin]),
        ("broadcast_all", [[2, 1, 1], thin, [1, 1, 5]]),
        ("long", [[1, 1, LONG]; 3]),
        ("f16", [[2, 3, 4]; 3]),
    ]
    .into_iter()
}
