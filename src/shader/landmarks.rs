//! The numbers at which a shader changes its branch.

use naga::{
    Arena, BinaryOperator as Op, Expression as E, Literal, MathFunction as M, Module, Statement, TypeInner,
    UnaryOperator,
};

use super::rebuild::{Expr, statements};

/// Bounds the walk through one expression, which may share its operands many times over.
const DEPTH: usize = 6;

/// What floats are compared with or clamped to, solved for the value that was loaded where the way there is
/// affine. `uniform` gives the value of a field.
pub(crate) fn landmarks(module: &Module, uniform: &dyn Fn(&str) -> Option<f64>) -> Vec<f64> {
    let mut found = Vec::new();
    for function in module
        .functions
        .iter()
        .map(|(_, function)| function)
        .chain(module.entry_points.iter().map(|point| &point.function))
    {
        let scope = Scope { module, expressions: &function.expressions, uniform };
        let mut compared = |value: Expr, bound: Expr| {
            found.extend(scope.constant(bound, DEPTH).map(|bound| scope.solve(value, bound, DEPTH)));
        };
        for (_, expression) in function.expressions.iter() {
            let operands = match *expression {
                E::Binary { op: Op::Less | Op::LessEqual | Op::Greater | Op::GreaterEqual, left, right } => {
                    vec![left, right]
                }
                E::Math { fun: M::Min | M::Max | M::Clamp | M::Step | M::SmoothStep, arg, arg1, arg2, .. } => {
                    [arg].into_iter().chain(arg1).chain(arg2).collect()
                }
                _ => continue,
            };
            operands.iter().for_each(|&value| operands.iter().for_each(|&bound| compared(value, bound)));
        }
        // A helper may do the comparing.
        for statement in statements(&function.body) {
            if let Statement::Call { arguments, .. } = statement {
                arguments.iter().for_each(|&bound| compared(arguments[0], bound));
            }
        }
        let saturated = function.expressions.iter().filter_map(|(_, expression)| match *expression {
            E::Math { fun: M::Saturate, arg, .. } => Some(arg),
            _ => None,
        });
        found.extend(saturated.flat_map(|value| [0.0, 1.0].map(|bound| scope.solve(value, bound, DEPTH))));
    }
    found.retain(|x| x.is_finite());
    // `abs` and squares make a bound hold on both sides.
    found.iter().flat_map(|&x| [x, -x]).collect()
}

struct Scope<'a> {
    module: &'a Module,
    expressions: &'a Arena<E>,
    uniform: &'a dyn Fn(&str) -> Option<f64>,
}

impl Scope<'_> {
    fn constant(&self, handle: Expr, depth: usize) -> Option<f64> {
        let of = |handle| self.constant(handle, depth.checked_sub(1)?);
        match self.expressions[handle] {
            E::Literal(Literal::F32(x)) => Some(x.into()),
            E::Literal(Literal::F16(x)) => Some(x.into()),
            E::Literal(Literal::F64(x)) => Some(x),
            E::Constant(constant) => Self { expressions: &self.module.global_expressions, ..*self }
                .constant(self.module.constants[constant].init, depth),
            E::Splat { value, .. } | E::As { expr: value, convert: Some(_), .. } => of(value),
            E::Compose { ref components, .. } => of(components[0]),
            E::Unary { op: UnaryOperator::Negate, expr } => Some(-of(expr)?),
            E::Binary { op: Op::Add, left, right } => Some(of(left)? + of(right)?),
            E::Binary { op: Op::Subtract, left, right } => Some(of(left)? - of(right)?),
            E::Binary { op: Op::Multiply, left, right } => Some(of(left)? * of(right)?),
            E::Binary { op: Op::Divide, left, right } => Some(of(left)? / of(right)?),
            E::Load { pointer } => (self.uniform)(self.float_field(pointer)?),
            _ => None,
        }
    }

    /// The name of the float, in a variable of the module, that `pointer` points at.
    fn float_field(&self, pointer: Expr) -> Option<&str> {
        let global = |handle| {
            if let E::GlobalVariable(global) = self.expressions[handle] {
                Some(&self.module.global_variables[global])
            } else {
                None
            }
        };
        let (name, ty) = match self.expressions[pointer] {
            E::AccessIndex { base, index } => {
                let TypeInner::Struct { members, .. } = &self.module.types[global(base)?.ty].inner else { return None };
                (&members[index as usize].name, members[index as usize].ty)
            }
            _ => global(pointer).map(|global| (&global.name, global.ty))?,
        };
        name.as_deref().filter(|_| self.module.types[ty].inner.scalar_kind() == Some(naga::ScalarKind::Float))
    }

    /// The value of what `handle` is made from, at which `handle` is `target`.
    fn solve(&self, handle: Expr, target: f64, depth: usize) -> f64 {
        let known = |handle| self.constant(handle, DEPTH);
        let (inner, target) = match self.expressions[handle] {
            _ if depth == 0 => return target,
            E::Binary { op, left, right } => match (op, known(left), known(right)) {
                (Op::Add, None, Some(c)) => (left, target - c),
                (Op::Add, Some(c), None) => (right, target - c),
                (Op::Subtract, None, Some(c)) => (left, target + c),
                (Op::Subtract, Some(c), None) => (right, c - target),
                (Op::Multiply, None, Some(c)) => (left, target / c),
                (Op::Multiply, Some(c), None) => (right, target / c),
                (Op::Divide, None, Some(c)) => (left, target * c),
                _ => return target,
            },
            E::Unary { op: UnaryOperator::Negate, expr } => (expr, -target),
            E::Math { fun: M::Abs, arg, .. } => (arg, target),
            E::Math { fun: M::Exp, arg, .. } => (arg, target.ln()),
            _ => return target,
        };
        self.solve(inner, target, depth - 1)
    }
}
