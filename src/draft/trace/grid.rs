//! Finds the dispatch of a pass: the workgroups past which more would add nothing.

use naga::valid::FunctionInfo;
use naga::{Binding, BuiltIn, Expression, Function, GlobalVariable, Handle, Statement, TypeInner};

use super::{Trace, Tracer};

/// The most workgroups along an axis on every adapter.
const MOST_GROUPS: u32 = 65_535;
/// A workgroup that any guard should turn away.
const FAR_GROUP: u32 = 60_000;
const GLANCE_FUEL: u64 = 200_000;

/// What ends the dispatch along an axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::draft) enum Axis {
    /// The pass does not read its id.
    Unused,
    Guarded,
    /// Every workgroup writes, as in a reduction, but only some have anything to read.
    ReadsGuarded,
    /// Nothing in the shader does, so the count is a size of its own.
    Open,
}

#[derive(Debug, Clone)]
pub(in crate::draft) struct Grid {
    pub axes: [Axis; 3],
    pub workgroups: [u32; 3],
    pub workgroup_size: [u32; 3],
    /// Whether the pass reads `global_invocation_id` along the axis.
    pub by_thread: [bool; 3],
    /// How many invocations it takes to include all that read, and all that write.
    pub reach: [[u32; 3]; 2],
    /// Whether rounding up to whole workgroups adds invocations that nothing turns away.
    pub overshoots: bool,
}

/// Marks the components of a vector that a function reads, be it through a load of the whole.
fn mark_components(function: &Function, info: &FunctionInfo, vector: Handle<Expression>, read: &mut [bool; 3]) {
    let mut known_uses = 0;
    for (handle, expression) in function.expressions.iter() {
        match *expression {
            Expression::AccessIndex { base, index } if base == vector => read[index as usize] = true,
            Expression::Load { pointer } if pointer == vector => mark_components(function, info, handle, read),
            _ => continue,
        }
        known_uses += 1;
    }
    if known_uses < info[vector].ref_count {
        *read = [true; 3];
    }
}

/// An entry point that comes from SPIR-V only stores its arguments in variables, for the function that it calls.
fn global_copy(function: &Function, argument: Handle<Expression>) -> Option<Handle<GlobalVariable>> {
    let is_unread_here = |pointer| {
        function.expressions.iter().all(|(_, other)| match *other {
            Expression::Load { pointer: used }
            | Expression::AccessIndex { base: used, .. }
            | Expression::Access { base: used, .. } => function.expressions[used] != function.expressions[pointer],
            _ => true,
        })
    };
    function.body.iter().find_map(|statement| match *statement {
        Statement::Store { pointer, value } if value == argument && is_unread_here(pointer) => {
            if let Expression::GlobalVariable(global) = function.expressions[pointer] {
                Some(global)
            } else {
                None
            }
        }
        _ => None,
    })
}

impl Tracer<'_> {
    /// The components of a builtin that the entry point reads.
    fn components(&self, builtin: BuiltIn) -> [bool; 3] {
        let (module, info) = (self.machine.module, self.machine.info.get_entry_point(0));
        let (function, wanted) = (&module.entry_points[0].function, Some(Binding::BuiltIn(builtin)));
        let mut read = [false; 3];
        for (handle, expression) in function.expressions.iter() {
            let Expression::FunctionArgument(at) = *expression else { continue };
            let argument = &function.arguments[at as usize];
            if let TypeInner::Struct { members, .. } = &module.types[argument.ty].inner
                && members.iter().any(|member| member.binding == wanted)
            {
                return [true; 3];
            }
            if argument.binding == wanted {
                match global_copy(function, handle).filter(|_| info[handle].ref_count == 1) {
                    Some(global) => self.mark_components_of(global, &mut read),
                    None => mark_components(function, info, handle, &mut read),
                }
            }
        }
        read
    }

    fn mark_components_of(&self, global: Handle<GlobalVariable>, read: &mut [bool; 3]) {
        for (at, function) in self.machine.module.functions.iter() {
            let uses = function.expressions.iter().filter(|(_, used)| **used == Expression::GlobalVariable(global));
            uses.for_each(|(handle, _)| mark_components(function, &self.machine.info[at], handle, read));
        }
    }

    fn glance(&mut self, group: [u32; 3]) -> Trace {
        let spare = self.machine.fuel.saturating_sub(GLANCE_FUEL);
        self.machine.fuel -= spare;
        self.restart(true);
        self.run_workgroup(group, [MOST_GROUPS; 3]);
        let is_partial = self.machine.fuel == 0;
        self.machine.fuel += spare;
        Trace { is_partial, ..self.machine.trace.take() }
    }

    fn axis(&mut self, axis: usize, near: &Trace) -> Axis {
        let far = self.glance([0, 1, 2].map(|other| if other == axis { FAR_GROUP } else { 0 }));
        let follows = |way: usize| far.activity.farthest[way] > near.activity.farthest[way] + f64::from(FAR_GROUP / 64);
        match (far.activity.accesses[1] > 0 || far.is_partial, near.activity.accesses[0] > 0) {
            (false, _) => Axis::Guarded,
            (true, reads) if follows(usize::from(!reads)) => Axis::Open,
            (true, true) => Axis::ReadsGuarded,
            (true, false) => Axis::Guarded,
        }
    }

    fn run_box(&mut self, from: [u32; 3], to: [u32; 3], groups: [u32; 3]) {
        let layers = (from[2]..to[2]).flat_map(|z| (from[1]..to[1]).map(move |y| (y, z)));
        for group in layers.flat_map(|(y, z)| (from[0]..to[0]).map(move |x| [x, y, z])) {
            if self.machine.fuel == 0 {
                return;
            }
            self.run_workgroup(group, groups);
        }
    }

    /// Adds a layer of workgroups along `axis`, and tells whether it did anything new.
    fn grows(&mut self, grid: &Grid, axis: usize) -> bool {
        let (mut from, mut to) = ([0; 3], grid.workgroups);
        (from[axis], to[axis]) = (to[axis], to[axis] + 1);
        let before = self.machine.trace.get_mut().activity;
        self.run_box(from, to, [MOST_GROUPS; 3]);
        let after = self.machine.trace.get_mut().activity;
        let is_new = |way: usize| after.first_accesses[way] > before.first_accesses[way];
        to[axis] <= MOST_GROUPS
            && after.accesses[1] > before.accesses[1]
            && (is_new(0) || (is_new(1) && grid.axes[axis] == Axis::Guarded))
    }

    /// Runs a whole dispatch afresh, and counts the places that it writes.
    fn run_grid(&mut self, groups: [u32; 3]) -> u64 {
        self.restart(false);
        self.run_box([0; 3], groups, groups);
        self.machine.trace.get_mut().activity.first_accesses[1]
    }

    /// A pass that spreads a long row of workgroups over two axes is dispatched along the second, which
    /// it would otherwise reach only at millions of elements.
    fn fold(&mut self, grid: &mut Grid) {
        if let [count @ (2..), 1, 1] = grid.workgroups
            && grid.axes[1] == Axis::Guarded
            && grid.workgroup_size[1] == 1
            && self.components(BuiltIn::NumWorkGroups)[0]
            && self.run_grid([1, count, 1]) == self.run_grid(grid.workgroups)
        {
            grid.workgroups = [1, count, 1];
        }
    }

    /// The dispatch and its trace. `open` gives the outermost size along an open axis.
    pub fn dispatch(&mut self, open: &dyn Fn(usize) -> f64) -> (Grid, Trace) {
        let (by_thread, by_group) =
            (self.components(BuiltIn::GlobalInvocationId), self.components(BuiltIn::WorkGroupId));
        let near = self.glance([0; 3]);
        let axes =
            [0, 1, 2].map(|axis| if by_thread[axis] || by_group[axis] { self.axis(axis, &near) } else { Axis::Unused });
        let workgroup_size = self.machine.module.entry_points[0].workgroup_size;
        let mut grid =
            Grid { axes, workgroups: [1; 3], workgroup_size, by_thread, reach: [[0; 3]; 2], overshoots: false };
        let guarded: Vec<usize> =
            (0..3).filter(|&axis| matches!(axes[axis], Axis::Guarded | Axis::ReadsGuarded)).collect();
        if !guarded.is_empty() {
            self.restart(false);
            self.run_workgroup([0; 3], [MOST_GROUPS; 3]);
        }
        // Growth along one axis may open another, as in a triangle.
        let mut before = [0; 3];
        while before != grid.workgroups {
            before = grid.workgroups;
            for &axis in &guarded {
                while self.grows(&grid, axis) {
                    grid.workgroups[axis] += 1;
                }
            }
        }
        for axis in (0..3).filter(|&axis| axes[axis] == Axis::Open) {
            let count = (open(axis) * f64::from(near.periods[axis])) as u32;
            let per_group = if by_thread[axis] { workgroup_size[axis].max(1) } else { 1 };
            grid.workgroups[axis] = count.div_ceil(per_group).clamp(1, MOST_GROUPS);
            grid.overshoots |= !count.is_multiple_of(per_group);
        }
        self.fold(&mut grid);
        self.run_grid(grid.workgroups);
        grid.reach = self.reach;
        (grid, Trace { is_partial: self.machine.fuel == 0, ..self.machine.trace.take() })
    }
}
