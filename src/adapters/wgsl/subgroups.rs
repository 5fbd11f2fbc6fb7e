//! The subgroup sizes at which a case runs.

use naga::{AddressSpace, Module};
use rspirv::spirv::Capability;

use super::program::Step;
use crate::error::{Error, Result};
use crate::gpu::adapter::Gpu;
use crate::gpu::session::Session;
use crate::shader::subgroups::{emulate, uses_subgroups};
use crate::spec::settings::Settings;

/// What most GPUs have. A case that declares no sizes must be right at these, and at the device's own.
const COMMON_SIZES: [u32; 2] = [32, 64];

/// `None` if the driver chooses one for each pipeline, or has no subgroups.
fn own_size(gpu: &Gpu) -> Option<u32> {
    let is_fixed = gpu.info.subgroup_min_size == gpu.info.subgroup_max_size;
    (is_fixed && gpu.device.features().contains(wgpu::Features::SUBGROUP)).then_some(gpu.info.subgroup_min_size)
}

/// The size that every run emulates, if the kernel is not written for the device's own.
pub(super) fn base_size(gpu: &Gpu, settings: &Settings) -> Option<u32> {
    let is_native = own_size(gpu).is_some_and(|own| settings.subgroup_sizes.contains(&own));
    settings.subgroup_sizes.iter().copied().min().filter(|_| !is_native)
}

/// The sizes whose results are compared with those of the other runs.
pub(super) fn other_sizes(gpu: &Gpu, settings: &Settings) -> Vec<u32> {
    let wanted = if settings.subgroup_sizes.is_empty() { &COMMON_SIZES[..] } else { &settings.subgroup_sizes };
    let base = base_size(gpu, settings).or(own_size(gpu));
    wanted.iter().copied().filter(|&size| Some(size) != base).collect()
}

/// Of a shader that naga cannot read, only its capabilities say so.
pub(super) fn has_subgroups(step: &Step) -> bool {
    let unread = step.source.native.as_ref().filter(|native| native.opaque.is_some());
    unread.map_or_else(
        || uses_subgroups(&step.code.module),
        |native| native.capabilities.contains(&Capability::GroupNonUniform),
    )
}

/// The step's module with subgroups of `size` lanes, or `None` if that would change nothing.
pub(super) fn emulated(session: &Session, step: &Step, size: Option<u32>) -> Result<Option<Module>> {
    let Some(size) = size.filter(|_| has_subgroups(step)) else { return Ok(None) };
    let refused = |why: String| {
        step.pass.place.locate(Error::shader(format!(
            "subgroups of {size} lanes cannot be emulated in `{}`: {why}",
            step.pass.entry
        )))
    };
    if let Some(why) = step.opaque() {
        return Err(refused(why));
    }
    let module = emulate(&step.code.module, size).map_err(|why| refused(why.to_string()))?;
    let shared = module.global_variables.iter().filter(|(_, global)| global.space == AddressSpace::WorkGroup);
    let bytes: u32 = shared.map(|(_, global)| module.types[global.ty].inner.size(module.to_ctx())).sum();
    if bytes > session.gpu.device.limits().max_compute_workgroup_storage_size {
        return Err(refused(format!("that needs {bytes} bytes of workgroup memory, more than the adapter has")));
    }
    Ok(Some(module))
}
