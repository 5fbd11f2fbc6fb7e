//! The builtins of a shader that a driver may approximate.

use naga::{Expression, Module};

use crate::host::builtins::{Builtin, named};

pub(crate) fn approximable(module: &Module) -> impl Iterator<Item = &'static Builtin> {
    let helpers = module.functions.iter().map(|(_, function)| function);
    let functions = helpers.chain(module.entry_points.iter().map(|point| &point.function));
    functions.flat_map(|function| function.expressions.iter()).filter_map(|(_, expression)| match expression {
        Expression::Math { fun, .. } => named(&format!("{fun:?}")),
        _ => None,
    })
}
