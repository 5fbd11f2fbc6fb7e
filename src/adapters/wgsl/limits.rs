//! Holds a program against what the adapter allows.

use super::program::Program;
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::adapter::Gpu;
use crate::host::limits::LARGEST_BUFFERS;
use crate::shader::limits::workgroup_bytes;

impl Program<'_> {
    pub fn check_limits(&self, gpu: &Gpu) -> Result<()> {
        let (limits, adapter) = (gpu.device.limits(), &gpu.info.name);
        let exceeded = |what: String, limit: &str, most: usize| {
            Error::limit(format!("{what}, but {limit} is {most} on {adapter}"))
        };
        if let Some(buffer) = self.layout.buffers.iter().find(|buffer| buffer.size > gpu.largest_buffer()) {
            let what = format!("`{}` needs {} bytes", buffer.name, buffer.size);
            return Err(buffer.owner.place.locate(exceeded(
                what,
                "max_storage_buffer_binding_size",
                gpu.largest_buffer(),
            )));
        }
        let total: usize = self.layout.buffers.iter().map(|buffer| buffer.size).sum();
        let most = gpu.largest_buffer().saturating_mul(LARGEST_BUFFERS);
        if let Some(buffer) = self.layout.buffers.iter().max_by_key(|buffer| buffer.size).filter(|_| total > most) {
            let what = format!("the buffers need {total} bytes together, and `{}` is the largest", buffer.name);
            return Err(buffer.owner.place.locate(exceeded(what, "the limit", most)));
        }
        // A software adapter stands in for the user's GPU, and runs more than it declares.
        let is_software = gpu.info.device_type == wgpu::DeviceType::Cpu;
        for step in self.steps() {
            let (entry, size) = (&step.pass.entry, step.code.module.entry_points[0].workgroup_size);
            let demands = [
                (
                    "workgroups along one axis",
                    step.workgroups.into_iter().max().unwrap_or(1) as usize,
                    "max_compute_workgroups_per_dimension",
                    limits.max_compute_workgroups_per_dimension,
                ),
                (
                    "threads in a workgroup",
                    size.into_iter().fold(1, |all: usize, size| all.saturating_mul(size as usize)),
                    "max_compute_invocations_per_workgroup",
                    limits.max_compute_invocations_per_workgroup,
                ),
                (
                    "bytes of workgroup memory",
                    if is_software { 0 } else { workgroup_bytes(&step.code.module) },
                    "max_compute_workgroup_storage_size",
                    limits.max_compute_workgroup_storage_size,
                ),
                (
                    "storage buffers",
                    step.storage_buffers() as usize,
                    "max_storage_buffers_per_shader_stage",
                    limits.max_storage_buffers_per_shader_stage,
                ),
                ("bind groups", step.groups() as usize, "max_bind_groups", limits.max_bind_groups),
            ];
            if let Some((what, count, limit, most)) =
                demands.into_iter().find(|&(_, count, _, most)| count > most as usize)
            {
                return Err(step.pass.place.locate(exceeded(
                    format!("`{entry}` needs {count} {what}"),
                    limit,
                    most as usize,
                )));
            }
            for (scalar, feature, name) in [
                (naga::Scalar::F16, wgpu::Features::SHADER_F16, "f16"),
                (naga::Scalar::F64, wgpu::Features::SHADER_F64, "f64"),
            ] {
                if !gpu.device.features().contains(feature)
                    && step.code.module.types.iter().any(|(_, ty)| ty.inner.scalar() == Some(scalar))
                {
                    return Err(step.pass.place.locate(Error::new(
                        ErrorKind::Adapter,
                        format!("`{entry}` uses {name}, which {adapter} does not have"),
                    )));
                }
            }
        }
        Ok(())
    }
}
