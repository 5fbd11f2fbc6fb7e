//! Params and fields that missed each other, so that a case checks less than its author thinks.

use std::collections::BTreeSet;

use super::program::{Program, Step};
use crate::error::place::suggestion;
use crate::report::{Finding, Kind};
use crate::shader::reflect::reached_names;
use crate::spec::Spec;
use crate::spec::expr::Expr;
use crate::spec::wgsl::{Insert, Wgsl};

pub(super) fn findings(wgsl: &Wgsl, spec: &Spec, program: &Program) -> Vec<Finding> {
    let zeroed: BTreeSet<&str> = program.steps().flat_map(zeroed_fields).collect();
    let kept = program.steps().flat_map(|step| &step.filled.kept).map(String::as_str);
    let defaults: BTreeSet<&str> = kept.chain(zeroed.iter().copied()).collect();
    let read = read_params(wgsl, spec, program);

    let unused = |name: &String| {
        let message = format!("nothing reads the param `{name}`");
        if defaults.is_empty() {
            return Finding::new(Kind::UnusedParam, message).noted();
        }
        let message = format!("{message}, while an override or a field took its default");
        Finding::new(Kind::UnusedParam, message).advising(&suggestion(name, defaults.iter().copied()))
    };
    let defaulted = |name| {
        Finding::new(
            Kind::Defaulted,
            format!("the shader reads the field `{name}`, which was taken for padding and set to zero"),
        )
    };
    let unread = spec.params.0.iter().filter(|(name, _)| !read.contains(name.as_str()));
    unread.map(|(name, _)| unused(name)).chain(zeroed.iter().map(defaulted)).collect()
}

fn zeroed_fields<'a>(step: &'a Step) -> Vec<&'a str> {
    let reached = reached_names(&step.code.module, &step.code.info);
    step.filled
        .padded
        .iter()
        .map(String::as_str)
        .filter(|name| reached.contains(name) || step.opaque().is_some())
        .collect()
}

impl Step<'_> {
    /// The names that it has looked up, among its pass's params and then the case's.
    pub(super) fn wanted_names<'a>(&'a self, wgsl: &'a Wgsl) -> Vec<&'a str> {
        let counts = self.pass.threads.iter().chain(&self.pass.workgroups).flatten().flat_map(Expr::names);
        let inserts =
            wgsl.replacements_of(self.pass).map(|(_, insert)| insert).chain(wgsl.defines_of(self.pass).into_values());
        counts
            .chain(inserts.flat_map(Insert::names))
            .chain(self.filled.given.iter().map(|(name, _)| name.as_str()))
            .collect()
    }
}

/// The params that reach a shader, a shape, an `init` or a dispatch, be it through other params.
fn read_params<'a>(wgsl: &'a Wgsl, spec: &'a Spec, program: &'a Program) -> BTreeSet<&'a str> {
    let of_tensors = spec
        .tensors
        .iter()
        .flat_map(|tensor| tensor.shape.iter().chain(tensor.init.iter().flat_map(|init| init.expressions())));
    let mut open: Vec<&str> = of_tensors
        .flat_map(Expr::names)
        .chain(spec.tensors.iter().flat_map(|tensor| tensor.names_in_conventions()))
        .collect();
    for step @ Step { pass, .. } in program.steps() {
        for name in step.wanted_names(wgsl) {
            open.extend(pass.params.get(name).map_or(vec![name], |own| own.iter().flat_map(Expr::names).collect()));
        }
    }
    let mut read = BTreeSet::new();
    while let Some(name) = open.pop() {
        if read.insert(name) {
            open.extend(spec.params.0.get(name).into_iter().flat_map(|param| &param.values).flat_map(Expr::names));
        }
    }
    read
}
