//! Puts what an instrumented pass reported into words, with the user's own names and lines.

use naga::AddressSpace;

use super::passes::InstrumentedPass;
use crate::adapters::wgsl::program::{Program, Resource};
use crate::engine::instrumented::{MemoryEvent, Source};
use crate::report::{Finding, Kind};
use crate::shader::files::Language;
use crate::shader::reflect::Element;
use crate::shader::sanitize::{Access, Event, Invocation, Watch};

const LOST_UPDATE: &str = "An atomic read and a later write are two steps, and an update between them is lost: use one atomic operation, or repeat a compare-exchange until it succeeds";
const WHOLE_VECTOR: &str = "In WGSL, writing one component of a vector may write all of it: let one invocation write the whole vector, or declare scalars";

fn remedy(language: Language, is_one_workgroup: bool, is_shared: bool) -> &'static str {
    match (language, is_one_workgroup, is_shared) {
        (Language::Wgsl, false, _) => {
            "Nothing orders two workgroups: use atomics, give each its own elements, or split the pass"
        }
        (_, false, _) => {
            "Only a fence, an atomic and a fence order two workgroups, on a coherent buffer: use atomics, give each its own elements, or split the pass"
        }
        (Language::Wgsl, _, true) => "Put a `workgroupBarrier()` between them, even where invocations run in lockstep",
        (Language::Wgsl, _, false) => {
            "Put a `storageBarrier()` between them, or use atomics. A `workgroupBarrier()` does not order storage"
        }
        (Language::Hlsl, _, true) => {
            "Put a `GroupMemoryBarrierWithGroupSync()` between them, even where threads run in lockstep"
        }
        (Language::Hlsl, _, false) => "Put a `DeviceMemoryBarrierWithGroupSync()` between them, or use atomics",
        (_, _, true) => {
            "Put a `barrier()` between them, even where invocations run in lockstep. A `subgroupBarrier()` orders only one subgroup"
        }
        (_, _, false) => {
            "Put `memoryBarrierBuffer(); barrier();` between them, or use atomics. A `barrier()` alone does not order a buffer"
        }
    }
}

struct Wording<'w> {
    program: &'w Program<'w>,
    pass: &'w InstrumentedPass<'w>,
    /// Among the forward's passes and then the backward's.
    number: usize,
}

pub(super) fn of(
    program: &Program,
    pass: &InstrumentedPass,
    number: usize,
    site: usize,
    event: Event,
) -> Option<MemoryEvent> {
    Wording { program, pass, number }.event(site, event)
}

impl Wording<'_> {
    fn event(&self, site: usize, event: Event) -> Option<MemoryEvent> {
        let (pass, buffer) = (self.pass, self.buffer(site));
        let (title, variable) = (pass.title(), pass.variable(site));
        let value_at = |site| Some(Source::Site { pass: self.number, site });
        let (finding, source) = match (pass.sites()[site].watch, event) {
            (Watch::Statement | Watch::Variable, _) => return None,
            (_, Event::Race { is_harmful, offset, own, other, other_site }) => {
                (self.race(is_harmful, offset, (own, site), (other, other_site))?, None)
            }
            (Watch::Unwritten, _) => {
                let message = format!("{title} reads elements of {variable} that nothing has written");
                (Finding::new(Kind::Uninitialized, message), Some(Source::Blank(buffer?)))
            }
            (Watch::Unset { variable: declared }, _) => (
                Finding::new(Kind::Uninitialized, format!("{title} reads {variable} before it is written")),
                value_at(declared),
            ),
            (Watch::NegativeBase, _) => {
                (Finding::new(Kind::Undefined, format!("{title} calls `pow` with a negative base")), value_at(site))
            }
            (Watch::Barrier, _) => {
                let message =
                    format!("in {title}, the invocations of a workgroup do not all reach this barrier together");
                let advice =
                    "A device may hang or give any result. Let all reach it, and guard only the work around it";
                (Finding::new(Kind::DivergentBarrier, message).advising(advice), None)
            }
            (Watch::ReadIndex, Event::Flagged(bound)) => (self.stray(site, "reads", bound), value_at(site)),
            (watch, Event::Flagged(bound)) => {
                let finding = self.stray(site, if watch == Watch::WriteIndex { "writes" } else { "reads" }, bound);
                (finding.advising("A device may turn that to any other element: guard it, or correct the shape"), None)
            }
        };
        let finding = Finding {
            input: self.input_at_stake(buffer).map(Into::into),
            buffer: buffer.map(|buffer| self.program.layout.buffers[buffer].name.into()),
            pass: Some(pass.name.clone()),
            ..finding.at(pass.location(site))
        };
        Some(MemoryEvent { finding, source })
    }

    fn buffer(&self, site: usize) -> Option<usize> {
        let global = self.pass.sites()[site].global?;
        self.pass.pipeline.step.bindings.iter().find_map(|(variable, resource)| match resource {
            Resource::Buffer(buffer) if variable.handle == global => Some(*buffer),
            _ => None,
        })
    }

    fn stray(&self, site: usize, verb: &str, bound: Option<[u32; 2]>) -> Finding {
        let (title, name) = (self.pass.title(), self.pass.variable(site));
        let place = match bound {
            Some([index, len]) if index.cast_signed() < 0 => {
                format!("at index {} ({index} as a u32) of {len} elements", index.cast_signed())
            }
            Some([index, len]) => format!("at index {index} of {len} elements"),
            None => "out of bounds".into(),
        };
        Finding::new(Kind::OutOfBounds, format!("{title} {verb} {name} {place}"))
    }

    fn race(
        &self,
        is_harmful: bool,
        offset: usize,
        (own, site): (Invocation, usize),
        (other, other_site): (Invocation, Option<usize>),
    ) -> Option<Finding> {
        let (pass, module) = (self.pass, &self.pass.pipeline.step.code.module);
        let global = pass.sites()[site].global.map(|global| &module.global_variables[global]);
        let element = match global.map(|global| Element::of(module, global.ty)) {
            Some(Element { stride: Some(stride), fixed, .. }) if offset >= fixed => {
                format!("[{}]", (offset - fixed) / stride)
            }
            Some(Element { stride: None, fixed, unit, .. }) if unit < fixed => format!("[{}]", offset / unit),
            _ => String::new(),
        };
        let access_at = |site: Option<usize>| match pass.sites().get(site?)?.watch {
            Watch::Access { access, .. } => Some(access),
            _ => None,
        };
        let has = |access| [Some(site), other_site].map(access_at).contains(&Some(access));
        let access = |Invocation { workgroup, index }, site: Option<usize>| {
            let verb = access_at(site).map_or("used", |access| if access == Access::Read { "read" } else { "written" });
            let line = site.and_then(|site| pass.location(site)).map(|at| format!(" in line {}", at.line));
            format!("{verb}{} by invocation {index} of workgroup {workgroup}", line.unwrap_or_default())
        };
        let (first, second) = (access(own, Some(site)), access(other, other_site));
        let message = format!("in {}, {}{element} is {first}, and {second}", pass.title(), pass.variable(site));
        let is_shared = global.is_some_and(|global| global.space == AddressSpace::WorkGroup);
        let finding = match (has(Access::Update), is_harmful) {
            (true, false) => return None,
            (true, true) => Finding::new(Kind::LostUpdate, message).advising(LOST_UPDATE),
            (false, false) => {
                Finding::new(Kind::Race, format!("{message}, which does no harm while both write the same bits"))
                    .noted()
            }
            (false, true) => {
                let finding = Finding::new(Kind::Race, message).advising(remedy(
                    pass.language(),
                    own.workgroup == other.workgroup,
                    is_shared,
                ));
                if has(Access::WriteComponent) { finding.advising(WHOLE_VECTOR) } else { finding }
            }
        };
        Some(Finding { other_location: other_site.and_then(|site| pass.location(site)), ..finding })
    }

    /// The input whose gradient is `buffer`, or else the only one whose gradient this pass leads to.
    fn input_at_stake(&self, buffer: Option<usize>) -> Option<&str> {
        let Program { layout, forward, backward, .. } = self.program;
        let mut spoiled: Vec<usize> = Vec::new();
        for (later, step) in backward.iter().skip(self.number.checked_sub(forward.len())?).enumerate() {
            if later == 0 || step.buffers().any(|(buffer, _)| spoiled.contains(&buffer)) {
                spoiled.extend(step.buffers().filter(|(_, is_written)| *is_written).map(|(buffer, _)| buffer));
            }
        }
        let mut reached = layout.inputs.iter().filter(|port| spoiled.contains(&port.gradient));
        let own = layout.inputs.iter().find(|port| Some(port.gradient) == buffer);
        own.or(reached.next().filter(|_| reached.next().is_none())).map(|port| port.declaration.name.as_str())
    }
}
