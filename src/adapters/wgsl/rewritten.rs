//! Steps that run a rewrite of their module, which may take one further buffer.

use std::rc::Rc;

use naga::{AddressSpace, ResourceBinding};

use super::code::Code;
use super::program::{Resource, Step};
use super::uniforms::Filled;
use crate::gpu::adapter::Gpu;
use crate::shader::dials;
use crate::shader::reflect::{Variable, variables};
use crate::shader::tangent::NEAREST;

/// The number that stands for a rewrite's dials among the buffers.
pub(super) const DIALS: usize = usize::MAX;

impl<'a> Step<'a> {
    pub fn free_binding(&self) -> ResourceBinding {
        let is_taken =
            |binding| self.bindings.iter().any(|(variable, _)| (variable.group, variable.binding) == (0, binding));
        ResourceBinding { group: 0, binding: (0..).find(|&binding| !is_taken(binding)).unwrap_or(0) }
    }

    /// The step with a rewrite of its code. `further` is the number of the buffer that this adds, and reports of decisions
    /// go to the one after that.
    pub fn with_code(&self, code: Rc<Code>, further: usize) -> Result<Step<'a>, String> {
        let bindings = variables(&code.module, &code.info, 0)?.into_iter().map(|variable| {
            match self.bindings.iter().find(|(known, _)| known.handle == variable.handle) {
                Some((known, resource)) => (Variable { window: known.window.clone(), ..variable }, resource.clone()),
                None if variable.name == dials::NAME => (variable, Resource::Buffer(DIALS)),
                None if variable.name == NEAREST => (variable, Resource::Buffer(further + 1)),
                None => (variable, Resource::Buffer(further)),
            }
        });
        Ok(Step {
            bindings: bindings.collect(),
            code,
            source: self.source.clone(),
            filled: Filled::default(),
            is_optional: true,
            ..*self
        })
    }

    /// The error says which limit a rewritten step is past.
    pub fn fits(&self, gpu: &Gpu) -> Result<(), String> {
        let (limits, module, entry) = (gpu.device.limits(), &self.code.module, &self.pass.entry);
        let shared = module.global_variables.iter().filter(|(_, global)| global.space == AddressSpace::WorkGroup);
        let bytes: u32 = shared.map(|(_, global)| module.types[global.ty].inner.size(module.to_ctx())).sum();

        if bytes > limits.max_compute_workgroup_storage_size {
            Err(format!("`{entry}` would need {bytes} bytes of workgroup memory, more than the adapter has"))
        } else if self.storage_buffers() > limits.max_storage_buffers_per_shader_stage {
            Err(format!("`{entry}` has all the storage buffers that the adapter allows, and one more is needed"))
        } else {
            Ok(())
        }
    }
}
