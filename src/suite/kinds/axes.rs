//! Ops that reduce, scan or rearrange.

use super::{IMAGES, LONG};
use crate::adapters::burn::Outputs;
use crate::suite::domain::Domain;
use crate::suite::table::{Table, normal};
use crate::suite::{T1, T3, T4};

const PLAIN: [usize; 3] = [3, 4, 5];

impl Table {
    /// An op along one axis, which has at least three elements.
    pub fn along<O: Outputs + 'static>(&mut self, op: &str, domain: Domain, forward: fn(T3, usize) -> O) {
        let mut add = |variant: &str, shape: [usize; 3], axis: usize, scale: f64| {
            self.case(op, variant, move |x: T3| forward(x, axis), [domain.scaled("x", &shape, scale)]);
        };
        (0..3).for_each(|axis| add(&format!("axis{axis}"), PLAIN, axis, 1.0));
        add("long", [1, LONG, 1], 1, 1.0);
        add("f16", [2, 5, 4], 1, 1.0);
        add("long_f16", [1, 300, 1], 1, 0.02);
        domain.scales().for_each(|(variant, scale)| add(variant, PLAIN, 2, scale));
        if let Some(x) = domain.with_zero_lane("x", &PLAIN) {
            self.case(op, "zero_lane", move |x: T3| forward(x, 2), [x]);
        }
    }

    /// An op along one axis of an image batch, which kernels index with other code than fewer axes.
    pub fn along_four(&mut self, op: &str, forward: fn(T4, usize) -> T4) {
        for axis in 0..4 {
            self.case(op, format!("rank4_axis{axis}"), move |x: T4| forward(x, axis), [normal("x", &IMAGES)]);
        }
    }

    /// An op that moves elements along one axis. They cost little, so sizes of one are tried as well.
    pub fn moving<O: Outputs + 'static>(&mut self, op: &str, forward: fn(T3, usize) -> O) {
        let shapes = [
            ("axis0", PLAIN, 0),
            ("axis1", PLAIN, 1),
            ("axis2", [2, 3, 8], 2),
            ("even_axis0", [4, 3, 5], 0),
            ("odd_axis2", [2, 3, 7], 2),
            ("unit_axes", [1, 33, 1], 1),
            ("f16", [2, 5, 4], 1),
        ];
        for (variant, shape, axis) in shapes {
            self.case(op, variant, move |x: T3| forward(x, axis), [normal("x", &shape)]);
        }
    }

    /// An op of two tensors of one shape, along one axis.
    pub fn joining<O: Outputs + 'static>(&mut self, op: &str, forward: fn(T3, T3, usize) -> O) {
        for (variant, axis) in [("axis0", 0), ("axis1", 1), ("axis2", 2), ("f16", 2)] {
            let operands = [normal("lhs", &[3, 4, 4]), normal("rhs", &[3, 4, 4])];
            self.case(op, variant, move |lhs: T3, rhs: T3| forward(lhs, rhs, axis), operands);
        }
    }

    /// An op of a whole tensor.
    pub fn whole<O: Outputs + 'static>(&mut self, op: &str, domain: Domain, forward: fn(T3) -> O) {
        for (variant, shape) in [("plain", [2, 3, 2]), ("long", [1, LONG, 1]), ("f16", [1, 2, 4])] {
            self.case(op, variant, forward, [domain.operand("x", &shape)]);
        }
    }

    /// An op with a gain and a bias for each entry of `axis`.
    pub fn normalizing(&mut self, op: &str, axis: usize, forward: fn(T3, T1, T1) -> T3) {
        let shapes = [
            ("plain", [3, 4, 5], 1.0),
            ("one_sample", [1, 6, 8], 1.0),
            ("long", [1, 2, LONG], 1.0),
            ("spread", [3, 4, 5], 1e4),
            ("narrow", [3, 4, 5], 1e-3),
            ("f16", [2, 4, 8], 1.0),
            ("spread_f16", [2, 4, 8], 30.0),
            ("large_f16", [2, 4, 8], 400.0),
            ("narrow_f16", [2, 4, 8], 1e-2),
        ];
        for (variant, shape, scale) in shapes {
            let x = crate::suite::domain::REAL.scaled("x", &shape, scale);
            self.case(op, variant, forward, [x, normal("gamma", &[shape[axis]]), normal("beta", &[shape[axis]])]);
        }
    }
}
