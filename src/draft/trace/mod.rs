//! Follows a pass's indices on the host, with its data unknown, to see what it touches.
//!
//! Each value is a range of numbers, and data is the widest range. An invocation is run on those, and leaves a footprint:
//! the elements that it may read and write. The grid of a pass is the least one whose footprint no further workgroup grows.

mod footprint;
mod grid;
mod machine;
mod memory;
mod number;
mod operators;
mod value;

use naga::valid::ModuleInfo;
use naga::{AddressSpace, Binding, BuiltIn, Handle, Module, ScalarKind, Type, TypeInner};

pub(super) use self::footprint::{Footprint, Trace, Uses};
pub(super) use self::grid::{Axis, Grid};
use self::machine::Machine;
pub(super) use self::number::Number;
use self::number::Origin;
use self::operators::Operators;
use self::value::{Path, Value};
use super::fields::{Shape, shape_of};

/// A bit for each slot.
pub(super) type SlotSet = u128;

/// The subgroup size that a trace assumes.
const SUBGROUP: u32 = 32;

/// Gives the value of a param, and whether it is a size.
type Lookup<'a> = &'a dyn Fn(&str) -> (f64, bool);

/// What a trace needs to know of a storage buffer.
#[derive(Debug, Clone)]
pub(super) struct Storage {
    pub scalar_bytes: usize,
    pub holds_floats: bool,
    /// What `arrayLength` gives.
    pub length: f64,
    /// The values that it holds, if they are integers.
    pub integers: Number,
}

pub(super) struct Tracer<'a> {
    machine: Machine<'a>,
    initial_cells: Vec<Value>,
    /// Along each axis, how many invocations it takes to include all that read, and all that write.
    reach: [[u32; 3]; 2],
}

fn filled(module: &Module, name: &str, ty: Handle<Type>, param: Lookup) -> Value {
    let number = |name: &str, kind| {
        let (value, is_size) = param(name);
        Value::Number(Number {
            origin: if is_size { Origin::Size } else { Origin::Computed },
            ..Number::exact(kind, value)
        })
    };
    match shape_of(module, name, ty) {
        Shape::Members(members) => Value::parts(members.into_iter().map(|(name, ty)| filled(module, name, ty, param))),
        Shape::Scalar(kind) => number(name, kind),
        Shape::List { names, kind, lanes } => {
            let element = |names: &[String]| Value::parts(names.iter().map(|name| number(name, kind)));
            lanes.map_or_else(|| element(&names), |lanes| Value::parts(names.chunks(lanes).map(element)))
        }
        Shape::Table(_) => Value::Number(Number::unknown(ScalarKind::Float, 0)),
    }
}

impl<'a> Tracer<'a> {
    /// `module` has one entry point and no overrides. A variable without a slot is filled from params.
    pub fn new(
        (module, info): (&'a Module, &'a ModuleInfo),
        slots: &'a [Storage],
        slot_of: &dyn Fn(&str) -> Option<usize>,
        param: Lookup,
        fuel: u64,
    ) -> Self {
        let mut constants: Vec<Value> = Vec::new();
        for (_, expression) in module.global_expressions.iter() {
            let value = match expression {
                naga::Expression::Constant(constant) => constants[module.constants[*constant].init.index()].clone(),
                _ => Operators { module, slots: &[], trace: &mut Trace::default() }
                    .apply(expression, &|operand| constants[operand.index()].clone()),
            };
            constants.push(value);
        }
        let (mut globals, mut initial_cells) = (Vec::new(), Vec::new());
        for (handle, global) in module.global_variables.iter() {
            let name = global.name.as_deref().unwrap_or("_");
            let mut cell = |value| {
                initial_cells.push(value);
                Value::Cell(initial_cells.len() - 1, Path::default())
            };
            globals.push(match (global.space, slot_of(name)) {
                (AddressSpace::WorkGroup, _) => Value::Shared(handle.index()),
                (AddressSpace::Private, _) => cell(
                    global.init.map_or_else(|| Value::zero(module, global.ty), |init| constants[init.index()].clone()),
                ),
                (_, Some(slot)) => Value::Buffer(slot, Number::exact(ScalarKind::Uint, 0.0)),
                _ => cell(filled(module, name, global.ty, param)),
            });
        }
        let (cells, shared, trace) = Default::default();
        let machine = Machine {
            module,
            info,
            slots,
            constants,
            globals,
            cells,
            shared,
            trace,
            invocation: 0,
            is_sure: true,
            fuel,
        };
        Self { machine, initial_cells, reach: [[0; 3]; 2] }
    }

    pub fn fuel(&self) -> u64 {
        self.machine.fuel
    }

    fn restart(&mut self, is_glance: bool) {
        let footprints = vec![Footprint::default(); self.machine.slots.len()];
        self.machine.trace = Trace { footprints, is_glance, periods: [1; 3], ..Trace::default() }.into();
        self.reach = [[0; 3]; 2];
    }

    fn run_workgroup(&mut self, group: [u32; 3], groups: [u32; 3]) {
        let (module, info) = (self.machine.module, self.machine.info);
        let point = &module.entry_points[0];
        let size = point.workgroup_size.map(|size| size.clamp(1, 1024));
        let count = size.iter().product::<u32>();
        self.machine.shared = vec![None; module.global_variables.len()];
        for index in 0..count {
            if self.machine.fuel == 0 {
                return;
            }
            let local = [index % size[0], index / size[0] % size[1], index / (size[0] * size[1])];
            let global = [0, 1, 2].map(|axis| group[axis] * size[axis] + local[axis]);
            let whole = |value: u32| Number::exact(ScalarKind::Uint, value.into());
            let vector = |values: [u32; 3]| Value::parts(values.map(whole).map(Value::Number));
            let id = |values: [u32; 3]| {
                let lane =
                    |axis: u8| Number { origin: Origin::Id { axis, divisor: 1 }, ..whole(values[usize::from(axis)]) };
                Value::parts([0, 1, 2].map(lane).map(Value::Number))
            };
            let builtin = |binding: &Option<Binding>| match binding {
                Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)) => id(global),
                Some(Binding::BuiltIn(BuiltIn::WorkGroupId)) => id(group),
                Some(Binding::BuiltIn(BuiltIn::LocalInvocationId)) => vector(local),
                Some(Binding::BuiltIn(BuiltIn::NumWorkGroups)) => vector(groups),
                Some(Binding::BuiltIn(BuiltIn::WorkGroupSize)) => vector(size),
                Some(Binding::BuiltIn(BuiltIn::SubgroupSize)) => Value::Number(whole(SUBGROUP)),
                Some(Binding::BuiltIn(BuiltIn::NumSubgroups)) => Value::Number(whole(count.div_ceil(SUBGROUP))),
                Some(Binding::BuiltIn(BuiltIn::SubgroupId)) => Value::Number(whole(index / SUBGROUP)),
                Some(Binding::BuiltIn(BuiltIn::SubgroupInvocationId)) => Value::Number(whole(index % SUBGROUP)),
                _ => Value::Number(whole(index)),
            };
            let argument = |argument: &naga::FunctionArgument| match &module.types[argument.ty].inner {
                TypeInner::Struct { members, .. } => {
                    Value::parts(members.iter().map(|member| builtin(&member.binding)))
                }
                _ => builtin(&argument.binding),
            };
            let before = self.machine.trace.get_mut().activity.accesses;
            self.machine.trace.get_mut().barriers = 0;
            self.machine.cells.clone_from(&self.initial_cells);
            self.machine.invocation = self.machine.invocation.wrapping_add(1);
            self.machine.call(
                &point.function,
                info.get_entry_point(0),
                point.function.arguments.iter().map(argument).collect(),
            );
            let after = self.machine.trace.get_mut().activity.accesses;
            for way in (0..2).filter(|&way| after[way] > before[way]) {
                self.reach[way] = [0, 1, 2].map(|axis| self.reach[way][axis].max(global[axis] + 1));
            }
        }
    }
}
