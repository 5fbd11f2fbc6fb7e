//! Compiles a step and binds buffers to it.

use std::borrow::Cow;
use std::num::NonZeroU64;
use std::ops::Range;
use std::rc::Rc;

use super::program::{Resource, Step};
use super::watch::Watch;
use crate::engine::executor::Buffer;
use crate::error::{Error, Result, catch_panic};
use crate::gpu::launcher::Launcher;
use crate::gpu::session::Session;
use crate::shader::reflect::Variable;
use crate::shader::settled::with_settled_branches;

pub(super) struct Pipeline<'a> {
    pub step: Rc<Step<'a>>,
    pub compiled: wgpu::ComputePipeline,
    layouts: Vec<wgpu::BindGroupLayout>,
    /// For each binding that params fill.
    filled: Vec<Option<Buffer>>,
    alarm: Option<wgpu::BindGroup>,
}

impl<'a> Pipeline<'a> {
    pub fn new(session: &Session, step: &Rc<Step<'a>>) -> Result<Self> {
        Self::at_subgroup_size(session, step, session.emulated_subgroup_size.get())
    }

    /// With `size`, subgroups of that many lanes are emulated.
    pub fn at_subgroup_size(session: &Session, step: &Rc<Step<'a>>, size: Option<u32>) -> Result<Self> {
        let emulated = super::subgroups::emulated(session, step, size)?;
        let (module, size) = (emulated.as_ref().unwrap_or(&step.code.module), size.filter(|_| emulated.is_some()));
        let is_unchanged = step.code.is_original && emulated.is_none();
        let settled =
            (!is_unchanged && step.is_slow_to_compile()).then(|| with_settled_branches(module, &step.given()));
        let (module, branches) = settled.as_ref().map_or((module, &[][..]), |(module, branches)| (module, branches));
        session.status()?;
        let groups = step.groups();
        let watch = Watch::of(session, step, module)?;
        let is_rolled = watch.as_ref().is_some_and(|watch| watch.is_rolled);
        let compile = || {
            let _compiling =
                crate::error::activity::Activity::begin(|| format!("compiling {}", title(step, is_unchanged)));
            let layout = session.guarded(|device| {
                let mut layouts: Vec<_> = (0..groups).map(|group| group_layout(device, step, group)).collect();
                layouts.extend(watch.as_ref().map(|watch| watch.layout(device)));
                let bind_group_layouts = &layouts.iter().map(Some).collect::<Vec<_>>();
                device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    label: None,
                    bind_group_layouts,
                    immediate_size: 0,
                })
            });

            is_unchanged
                .then(|| super::native::compile(session, step, &layout, watch.is_some()))
                .flatten()
                .unwrap_or_else(|| {
                    let module = watch.as_ref().map_or_else(|| module.clone(), |watch| watch.rewrite(module));
                    session.compile(&step.pass.entry, wgpu::ShaderSource::Naga(Cow::Owned(module)), Some(&layout))
                })
        };
        // naga panics on some valid shaders, such as one that passes a pointer to an element of a local array.
        let compiled = catch_panic("the shader compiler", || {
            session.cached_pipeline(format!("{} {size:?} {is_rolled} {branches:?}", step.code.identity), compile)
        })
        .map_err(|error| step.pass.place.locate(Error::shader(&error).caused_by(error)))?;
        session.status().map_err(|error| step.pass.place.locate(Error::shader(&error).caused_by(error)))?;
        crate::gpu::stepwise::name(&compiled, || title(step, is_unchanged));
        let fill = |(_, resource): &(_, Resource)| {
            if let Resource::Bytes(bytes) = resource { Some(session.upload(bytes)) } else { None }
        };
        let layouts = (0..groups).map(|group| compiled.get_bind_group_layout(group)).collect();
        let alarm = watch.map(|watch| watch.arm(session, &compiled));
        Ok(Self { step: step.clone(), compiled, layouts, alarm, filled: step.bindings.iter().map(fill).collect() })
    }

    /// `region` says which part of which device buffer stands for each of the case's buffers.
    pub fn bind<'b>(
        &'b self,
        session: &Session,
        region: impl Fn(usize) -> wgpu::BufferBinding<'b>,
    ) -> Vec<wgpu::BindGroup> {
        self.bind_each(session, |variable, buffer| within(region(buffer), variable.window.as_ref()))
    }

    pub fn bind_each<'b>(
        &'b self,
        session: &Session,
        region: impl Fn(&Variable, usize) -> wgpu::BufferBinding<'b>,
    ) -> Vec<wgpu::BindGroup> {
        let group = |(group, layout)| {
            let in_group =
                self.step.bindings.iter().zip(&self.filled).filter(|((variable, _), _)| variable.group == group);
            let entries: Vec<_> = in_group
                .filter_map(|((variable, resource), filled)| {
                    let binding = match resource {
                        Resource::Buffer(buffer) => region(variable, *buffer),
                        Resource::Bytes(_) => filled.as_ref()?.binding(),
                    };
                    Some(wgpu::BindGroupEntry {
                        binding: variable.binding,
                        resource: wgpu::BindingResource::Buffer(binding),
                    })
                })
                .collect();
            session.guarded(|device| {
                device.create_bind_group(&wgpu::BindGroupDescriptor {
                    label: Some(&self.step.pass.entry),
                    layout,
                    entries: &entries,
                })
            })
        };
        (0..).zip(&self.layouts).map(group).chain(self.alarm.clone()).collect()
    }
}

fn title(step: &Step, is_unchanged: bool) -> String {
    let rewrite = if is_unchanged { "" } else { "a rewrite of " };
    format!("{rewrite}the pass `{}` of {}", step.pass.entry, step.source.name())
}

fn group_layout(device: &wgpu::Device, step: &Step, group: u32) -> wgpu::BindGroupLayout {
    let in_group = step.bindings.iter().map(|(variable, _)| variable).filter(|variable| variable.group == group);
    let entries: Vec<_> = in_group
        .map(|variable| {
            let ty = variable.access.map_or(wgpu::BufferBindingType::Uniform, |_| wgpu::BufferBindingType::Storage {
                read_only: variable.is_read_only(),
            });
            let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
            wgpu::BindGroupLayoutEntry {
                binding: variable.binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty,
                count: None,
            }
        })
        .collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}

pub(super) fn within<'b>(region: wgpu::BufferBinding<'b>, window: Option<&Range<usize>>) -> wgpu::BufferBinding<'b> {
    let Some(window) = window else { return region };
    wgpu::BufferBinding {
        offset: region.offset + window.start as u64,
        size: NonZeroU64::new(window.len() as u64),
        ..region
    }
}
