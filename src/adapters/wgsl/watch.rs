//! Watches every run of a pass that has loops, on an adapter that ends long ones early.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use naga::{Module, ResourceBinding};

use super::program::{Program, Step};
use crate::error::{Error, Result};
use crate::gpu::alarms::Alarm;
use crate::gpu::launcher::Launcher;
use crate::gpu::session::Session;
use crate::report::{Finding, Kind};
use crate::shader::rolled::with_rolled_loops;
use crate::shader::sentinel::{ALARM_WORDS, first_loop, with_sentinel};

/// The alarm has a bind group of its own, after those of the pass.
pub(super) struct Watch {
    group: u32,
    finding: Finding,
    /// Tells an optional rewrite from all others.
    rewrite: Option<u64>,
    /// Whether its loops are kept from being unrolled. They then run slower, and use up more of the adapter's rounds.
    pub is_rolled: bool,
}

fn has_room(session: &Session, step: &Step) -> bool {
    let limits = session.gpu.device.limits();
    step.groups() < limits.max_bind_groups && step.storage_buffers() < limits.max_storage_buffers_per_shader_stage
}

/// A note for each pass whose loops the adapter might end unseen.
pub(super) fn unwatched(session: &Session, program: &Program) -> Result<Vec<Finding>> {
    let crowded: Vec<_> =
        program.steps().filter(|step| first_loop(&step.code.module).is_some() && !has_room(session, step)).collect();
    let note = |step: &Step| {
        let message = format!(
            "a loop of `{}` that the adapter ends early would not be seen, since the pass leaves no binding free",
            step.pass.entry
        );
        Finding::new(Kind::Unwatched, message)
    };
    Ok(if crowded.is_empty() || session.loop_cap()?.is_none() {
        Vec::new()
    } else {
        crowded.into_iter().map(note).collect()
    })
}

impl Watch {
    /// `None` if there is nothing to watch for, or no binding left for the alarm. `module` is the step's own or a
    /// rewrite of it. The error is for a rewrite that is known to take too many rounds.
    pub fn of(session: &Session, step: &Step, module: &Module) -> Result<Option<Self>> {
        let Some(span) = first_loop(module).filter(|_| has_room(session, step)) else { return Ok(None) };
        let Some(cap) = session.loop_cap()? else { return Ok(None) };
        let message = format!(
            "{} ended a loop of `{}` early: it allows an invocation {cap} rounds, of all its loops together",
            session.gpu.info.name, step.pass.entry
        );
        let number =
            |is_rolled: bool| BuildHasherDefault::<DefaultHasher>::new().hash_one((is_rolled, &step.code.identity));
        let was_cut = |is_rolled| step.is_optional && session.cut_rewrites.borrow().contains(&number(is_rolled));
        if was_cut(false) {
            return Err(Error::shader(format!("with gradprobe's additions, {message}")));
        }
        let is_rolled = step.is_optional && step.is_small && step.is_slow_to_compile() && !was_cut(true);
        let finding = Finding::new(Kind::LoopCap, message).at(step.location(span));
        Ok(Some(Self {
            group: step.groups(),
            finding,
            rewrite: step.is_optional.then(|| number(is_rolled)),
            is_rolled,
        }))
    }

    pub fn rewrite(&self, module: &Module) -> Module {
        let binding = ResourceBinding { group: self.group, binding: 0 };
        let watched = with_sentinel(module, binding);
        let alarm = watched.global_variables.iter().find(|(_, global)| global.binding == Some(binding));
        alarm.filter(|_| self.is_rolled).and_then(|(alarm, _)| with_rolled_loops(&watched, alarm)).unwrap_or(watched)
    }

    pub fn layout(&self, device: &wgpu::Device) -> wgpu::BindGroupLayout {
        let ty = wgpu::BufferBindingType::Storage { read_only: false };
        let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
        let entry = wgpu::BindGroupLayoutEntry { binding: 0, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None };
        device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &[entry] })
    }

    /// The last bind group of every dispatch of `pipeline`.
    pub fn arm(self, session: &Session, pipeline: &wgpu::ComputePipeline) -> wgpu::BindGroup {
        let mut alarms = session.alarms.borrow_mut();
        let is_own = |alarm: &Alarm| alarm.rewrite == self.rewrite && alarm.finding.message == self.finding.message;
        let at = alarms.iter().position(is_own).unwrap_or_else(|| {
            let buffer = session.upload(&[0; 4 * ALARM_WORDS]);
            alarms.push(Alarm { buffer, finding: self.finding, rewrite: self.rewrite, is_raised: false });
            alarms.len() - 1
        });
        session.bind(pipeline, self.group, vec![alarms[at].buffer.binding()])
    }
}
