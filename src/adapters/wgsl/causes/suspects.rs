//! The passes and statements that a fault may come from.

use std::collections::BTreeSet;
use std::ops::Range;

use super::search::Search;
use super::sources::Unit;
use super::trials::Target;
use crate::report::{Finding, Kind, Location, Outcome};
use crate::shader::edits::{Editor, code_lines};

impl<'a> Search<'a, '_> {
    pub fn faults(&self) -> impl Iterator<Item = &'a Finding> + use<'a> {
        self.case.report.findings.iter().filter(|finding| finding.effect == Outcome::Fault)
    }

    /// The buffers that the faults are in.
    pub fn spoiled(&self) -> BTreeSet<usize> {
        let layout = &self.program.layout;
        let gradient =
            |fault: &Finding| Some(layout.inputs.iter().find(|port| fault.is_about(&port.declaration.name))?.gradient);
        self.faults()
            .filter_map(|fault| fault.buffer.as_ref().and_then(|name| layout.find(name)).or_else(|| gradient(fault)))
            .collect()
    }

    /// The passes of backward that lead to a fault. All of them, if it is in no one buffer.
    pub fn suspects(&self) -> BTreeSet<usize> {
        let (mut buffers, mut steps) = (self.spoiled(), BTreeSet::new());
        for (number, step) in self.program.backward.iter().enumerate().rev() {
            if step.buffers().any(|(buffer, is_written)| is_written && buffers.contains(&buffer)) {
                steps.insert(number);
                buffers.extend(step.buffers().map(|(buffer, _)| buffer));
            }
        }
        let is_known = !steps.is_empty() && self.faults().all(|fault| fault.location.is_none());
        if is_known { steps } else { (0..self.program.backward.len()).collect() }
    }

    /// The statements of backward at the lines that a finding names.
    pub fn statements_at(unit: &Unit, finding: &Finding) -> Vec<usize> {
        let functions = unit.functions();
        let is_named = |range: Range<usize>| {
            let lines = unit.source.text[range.clone()].matches('\n').count();
            let covers = |own: Location, named: &Location| {
                own.file == named.file && (own.line..=own.line + lines).contains(&named.line)
            };
            finding
                .location
                .iter()
                .chain(&finding.other_location)
                .any(|named| unit.location(range.clone()).is_some_and(|own| covers(own, named)))
        };
        let statements = unit.outline.statements().enumerate();
        statements
            .filter(|(_, (function, range))| functions.contains(function) && is_named(range.clone()))
            .map(|(number, _)| number)
            .collect()
    }

    pub fn target<'u>(&self, number: usize, unit: &'u Unit) -> Target<'u> {
        let buffers: Vec<&str> = self.program.layout.buffers.iter().map(|buffer| buffer.name).collect();
        let cotangents: Vec<&str> = self.program.layout.outputs.iter().map(|port| buffers[port.gradient]).collect();
        let at = |kinds: &[Kind]| -> BTreeSet<usize> {
            let faults = self.faults().filter(|fault| kinds.contains(&fault.of));
            faults.flat_map(|fault| Self::statements_at(unit, fault)).collect()
        };
        let watched = at(&[Kind::OutOfBounds, Kind::Race, Kind::Uninitialized]).into_iter().collect();
        let editor = Editor::new(&unit.outline, &unit.functions(), &buffers, &cotangents);
        Target { number, unit, editor, watched, has_strays: !at(&[Kind::OutOfBounds]).is_empty() }
    }

    /// Those that may be edited, by unit. A function that leads only to faults comes before one that serves others too.
    pub fn statements(&self, targets: &[Target], is_free: &dyn Fn(&Unit, Range<usize>) -> bool) -> Vec<(usize, usize)> {
        let (suspects, mut found) = (self.suspects(), Vec::new());
        for Target { number, unit, watched, .. } in targets {
            // GLSL's text still has the branches of `#if` that are not taken.
            let modules = unit
                .steps
                .iter()
                .map(|(step, _)| &self.program.backward[*step])
                .filter(|step| step.source.native.is_some());
            let compiled: Vec<_> = modules.map(|step| code_lines(&step.code.module, &step.source)).collect();
            let is_compiled = |own: Location| {
                compiled.is_empty() || compiled.iter().any(|lines| lines.contains(&(own.file.clone(), own.line)))
            };
            let watched: Vec<usize> =
                watched.iter().flat_map(|&own| unit.callers(unit.outline.function_of(own))).collect();
            for (statement, (function, range)) in unit.outline.statements().enumerate() {
                let callers = unit.callers(function);
                if callers.iter().any(|step| suspects.contains(step))
                    && is_free(unit, range.clone())
                    && unit.location(range).is_some_and(is_compiled)
                {
                    let is_unwatched = !callers.iter().any(|step| watched.contains(step));
                    found.push((
                        (is_unwatched, callers.iter().any(|step| !suspects.contains(step))),
                        (*number, statement),
                    ));
                }
            }
        }
        found.sort_unstable();
        found.into_iter().map(|(_, key)| key).collect()
    }
}
