//! What is said of a search.

use std::collections::BTreeSet;

use super::paths::MissingPath;
use super::search::{Blame, Search};
use crate::adapters::wgsl::program::Resource;
use crate::report::{Finding, Kind, PassName};
use crate::shader::edits::stores;

impl Search<'_, '_> {
    /// The last store of backward to a buffer that has a fault.
    fn store(&self) -> Option<Blame> {
        let (mut buffers, layout) = (self.spoiled(), &self.program.layout);
        for (number, step) in self.program.backward.iter().enumerate().rev() {
            let spoiled = step.bindings.iter().find_map(|(variable, resource)| match resource {
                Resource::Buffer(buffer) if variable.written && buffers.contains(buffer) => {
                    Some((variable.handle, *buffer))
                }
                _ => None,
            });
            let Some((variable, buffer)) = spoiled else { continue };
            if step.pass.is_generated {
                buffers.extend(step.buffers().map(|(buffer, _)| buffer));
                continue;
            }
            let spans: Vec<_> = stores(&step.code.module)
                .into_iter()
                .filter(|(global, _)| *global == variable)
                .map(|(_, span)| span)
                .collect();
            let lines: BTreeSet<usize> = spans.iter().filter_map(|&span| Some(step.location(span)?.line)).collect();
            let (name, entry) = (layout.buffers[buffer].name, &step.pass.entry);
            let place = match lines.len() {
                0 => String::new(),
                1 => " here".into(),
                count => format!(" on {count} lines, of which this is the last"),
            };

            let message = format!("{}; `{entry}` writes {name}{place}", self.ending);
            return Some(Blame {
                message,
                step: number,
                location: spans.last().and_then(|&span| step.location(span)),
                fix: None,
            });
        }
        None
    }

    /// None where the fault is the forward's, or names its own line.
    pub fn findings(mut self) -> Vec<Finding> {
        let is_placed = self.faults().all(|fault| fault.location.is_some());
        let (has_lead, store) = (self.fixed.is_some() || self.nearest.is_some(), self.store().filter(|_| !is_placed));
        let Some(blame) = self.fixed.take().or(self.nearest.take()).or(store) else { return Vec::new() };
        let (own, wgsl) = (self.program.backward[blame.step].pass, self.case.wgsl);
        let index = [&wgsl.backward, &wgsl.double_backward]
            .into_iter()
            .find_map(|side| side.iter().position(|pass| std::ptr::eq(pass, own)));
        let pass = PassName { side: "backward", index: index.unwrap_or(blame.step), name: own.entry.clone() };
        let cause = |message: String| Finding {
            pass: Some(pass.clone()),
            ..Finding::new(Kind::Cause, message).at(blame.location.clone())
        };
        let Some((first, further)) = self.paths.split_first() else {
            return vec![Finding { fix: blame.fix.clone(), ..cause(blame.message.clone()) }];
        };
        let message = match has_lead {
            true => format!("backward {}: {}", first.claim, blame.message),
            false => format!("backward {}", first.claim),
        };
        let also = |path: &MissingPath| Finding {
            other_location: path.location.clone(),
            ..cause(format!("backward also {}", path.claim))
        };
        let first = Finding { fix: blame.fix.clone(), other_location: first.location.clone(), ..cause(message) };
        [first].into_iter().chain(further.iter().map(also)).collect()
    }
}
