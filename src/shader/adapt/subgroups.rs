//! Subgroup ids in a workgroup of several axes, which naga refuses. The workgroup is laid out along x in the order
//! of `local_invocation_index`, which is how drivers form subgroups, and its ids are folded back into shape.

use std::borrow::Cow;

use naga::back::PipelineConstants;
use naga::back::pipeline_constants::process_overrides;
use naga::valid::ModuleInfo;
use naga::{Binding, BuiltIn, EntryPoint, Expression as E, Function, Module, TypeInner};

use crate::error::with_causes;
use crate::shader::rebuild::{Builder, Expr, Original, Rebuilt, Rewrite, Value, rebuild};
use crate::shader::source::validate;

fn has_subgroup_ids(module: &Module, point: &EntryPoint) -> bool {
    let is_id = |binding: &Option<Binding>| {
        matches!(binding, Some(Binding::BuiltIn(BuiltIn::SubgroupId | BuiltIn::SubgroupInvocationId)))
    };
    point.function.arguments.iter().any(|argument| match &module.types[argument.ty].inner {
        TypeInner::Struct { members, .. } => members.iter().any(|member| is_id(&member.binding)),
        _ => is_id(&argument.binding),
    })
}

fn is_refused(module: &Module, point: &EntryPoint) -> bool {
    point.workgroup_size[1..] != [1, 1] && has_subgroup_ids(module, point)
}

/// The module with sizes that naga accepts, to validate the rest of it.
pub(crate) fn with_flat_sizes(module: &Module) -> Cow<'_, Module> {
    let mut flat = Cow::Borrowed(module);
    for (at, _) in module.entry_points.iter().enumerate().filter(|(_, point)| is_refused(module, point)) {
        flat.to_mut().entry_points[at].workgroup_size[1..].fill(1);
    }
    flat
}

/// Gives a module of one entry point its overrides. Also returns the workgroup size that its author means.
pub(crate) fn resolve(
    mut module: Module,
    constants: &PipelineConstants,
) -> Result<(Module, ModuleInfo, [u32; 3]), String> {
    // naga validates as it resolves, so an entry point without arguments carries the size through.
    if has_subgroup_ids(&module, &module.entry_points[0]) {
        let point = &mut module.entry_points[0];
        let carrier =
            EntryPoint { name: format!("{} size", point.name), function: Function::default(), ..point.clone() };
        (point.workgroup_size, point.workgroup_size_overrides) = ([1; 3], None);
        module.entry_points.push(carrier);
    }
    let info = validate(&module).map_err(|error| with_causes(&error))?;
    let (module, info) = process_overrides(&module, &info, None, constants).map_err(|error| with_causes(&error))?;
    let (mut module, info) = (module.into_owned(), info.into_owned());
    let Some(shape) = module.entry_points.drain(1..).next().map(|carrier| carrier.workgroup_size) else {
        let size = module.entry_points[0].workgroup_size;
        return Ok((module, info, size));
    };
    module.entry_points[0].workgroup_size[0] = shape.into_iter().fold(1, u32::saturating_mul);
    if shape[1..] != [1, 1] {
        let builder = Builder::new(module.clone());
        for original in Original::all(&module, &info).filter(|original| original.handle.is_none()) {
            rebuild(&builder, original, || Ok(Fold { original, shape })).map_err(|why| why.to_string())?;
        }
        module = builder.into_module();
    }
    let info = validate(&module).map_err(|error| with_causes(&error))?;
    Ok((module, info, shape))
}

struct Fold<'a> {
    original: Original<'a>,
    shape: [u32; 3],
}

impl Fold<'_> {
    fn folded<'b>(&self, id: Value<'b>, binding: &Option<Binding>) -> Value<'b> {
        let Some(Binding::BuiltIn(builtin @ (BuiltIn::LocalInvocationId | BuiltIn::GlobalInvocationId))) = binding
        else {
            return id;
        };
        let [width, height, depth] = self.shape;
        let threads = width.saturating_mul(height).saturating_mul(depth);
        let index = id.member(0) % threads;
        let mut axes = [index % width, index / width % height, index / width / height];
        if *builtin == BuiltIn::GlobalInvocationId {
            let workgroup = [id.member(0) / threads, id.member(1), id.member(2)];
            axes = [0, 1, 2].map(|axis| workgroup[axis] * self.shape[axis] + axes[axis]);
        }
        id.builder.compose(id.ty(), &axes)
    }
}

impl Rewrite for Fold<'_> {
    fn expression(&mut self, builder: &Builder, _: Expr, copy: E) -> Rebuilt<Expr> {
        let E::FunctionArgument(at) = copy else { return Ok(builder.add(copy).handle) };
        let (argument, value) = (&self.original.function.arguments[at as usize], builder.add(copy));
        let TypeInner::Struct { members, .. } = &self.original.module.types[argument.ty].inner else {
            return Ok(self.folded(value, &argument.binding).handle);
        };
        let parts = (0..).zip(members).map(|(at, member)| self.folded(value.member(at), &member.binding).handle);
        Ok(builder.add(E::Compose { ty: argument.ty, components: parts.collect() }).handle)
    }
}
