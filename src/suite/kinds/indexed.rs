//! Ops that read or write at indices.

use burn::tensor::IndexingUpdateOp as Update;

use crate::adapters::burn::Outputs;
use crate::suite::table::{Operand, Table, below, listed, normal};
use crate::suite::{Ints, T3};

/// Enough indices on two places to provoke a race, and to take each count past what f16 can add one to.
const CROWD: usize = 6000;

/// How an op's indices are laid out. The op gets them with rank three, and reshapes them as it needs.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::suite) enum Indices {
    /// One for each element that is read or written.
    Elements,
    /// One for each slice across the axis.
    Slices,
    /// One for each slice, along the first axis only.
    Rows,
}

struct Layout {
    variant: &'static str,
    shape: [usize; 3],
    axis: usize,
    count: usize,
}

impl Layout {
    fn repeats(&self) -> bool {
        self.count > self.shape[self.axis]
    }

    /// The shape of what is read or written.
    fn picked(&self) -> [usize; 3] {
        std::array::from_fn(|axis| if axis == self.axis { self.count } else { self.shape[axis] })
    }

    fn indices(&self, indices: Indices) -> Operand {
        let (shape, stride) = match indices {
            Indices::Elements => (self.picked(), self.picked()[self.axis + 1..].iter().product()),
            _ => ([1, 1, self.count], 1),
        };
        let (size, count) = (self.shape[self.axis], self.count);
        if self.repeats() {
            return below("indices", &shape, size);
        }
        // Descending, from a start that differs between lanes.
        listed("indices", &shape, |at| (at % stride + at / (stride * count) + size - 1 - at / stride % count) % size)
    }
}

fn layouts(indices: Indices) -> impl Iterator<Item = Layout> {
    let layouts = [
        ("axis0", [3, 2, 4], 0, 2),
        ("axis1", [2, 4, 3], 1, 3),
        ("axis2", [2, 3, 5], 2, 3),
        ("f16", [5, 2, 4], 0, 3),
        ("repeated", [3, 2, 4], 0, 7),
        ("repeated_axis2", [2, 3, 3], 2, 8),
        ("crowded", [2, 1, 1], 0, CROWD),
        ("crowded_f16", [2, 1, 1], 0, CROWD),
    ];
    let layouts = layouts.into_iter().map(|(variant, shape, axis, count)| Layout { variant, shape, axis, count });
    layouts.filter(move |layout| indices != Indices::Rows || layout.axis == 0)
}

impl Table {
    pub fn reading<O: Outputs + 'static>(&mut self, op: &str, indices: Indices, forward: fn(T3, usize, Ints<3>) -> O) {
        for layout in layouts(indices) {
            let operands = [normal("x", &layout.shape), layout.indices(indices)];
            self.case(op, layout.variant, move |x: T3, at: Ints<3>| forward(x, layout.axis, at), operands);
        }
    }

    pub fn writing(&mut self, op: &str, indices: Indices, forward: fn(T3, usize, Ints<3>, T3, Update) -> T3) {
        use Update::{Add, Assign, Max, Min, Mul};
        for (name, update) in [("add", Add), ("assign", Assign), ("mul", Mul), ("min", Min), ("max", Max)] {
            // burn defines repeated indices only for sums. A crowd would strain the forward, not the backward.
            let applies = |layout: &Layout| layout.count < CROWD && (name == "add" || !layout.repeats());
            for layout in layouts(indices).filter(applies) {
                let operands =
                    [normal("x", &layout.shape), layout.indices(indices), normal("values", &layout.picked())];
                let forward = move |x: T3, at: Ints<3>, values: T3| forward(x, layout.axis, at, values, update);
                self.case(&format!("{op}/{name}"), layout.variant, forward, operands);
            }
        }
    }
}
