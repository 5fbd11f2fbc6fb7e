//! `gradprobe doctor`: what there is to run on, and whether it can be trusted.

use super::arguments::Device;
use super::{say, status};
use crate::adapters::wgsl::admitted_executor;
use crate::error::Result;
use crate::gpu::adapter::{adapters, choose};
use crate::shader::glsl;
use crate::spec::settings::{Accumulator, Settings};

pub(super) fn run(device: &Device) -> Result<i32> {
    let chosen = choose(device.adapter.as_deref())?;
    for (number, adapter) in adapters().iter().enumerate() {
        let (info, limits) = (adapter.get_info(), adapter.limits());
        let has = |feature| if adapter.features().contains(feature) { "yes" } else { "no" };
        say(format!(
            "{} {} on {} ({:?}; {} {})\n    f64: {}, f16: {}, subgroups: {}\n    largest storage buffer: {} MiB, storage buffers a pass: {}\n    workgroups along an axis: {}, threads in a workgroup: {}\n",
            if number == chosen { "*" } else { " " },
            info.name,
            info.backend,
            info.device_type,
            info.driver,
            info.driver_info,
            has(wgpu::Features::SHADER_F64),
            has(wgpu::Features::SHADER_F16),
            has(wgpu::Features::SUBGROUP),
            limits.max_storage_buffer_binding_size >> 20,
            limits.max_storage_buffers_per_shader_stage,
            limits.max_compute_workgroups_per_dimension,
            limits.max_compute_invocations_per_workgroup,
        ));
    }
    say(
        "\nNegative controls on the chosen adapter (*): an ill-conditioned sum is exact, a right gradient\npasses, and a corrupted one is rejected.\n",
    );
    let admit = |accumulator| {
        admitted_executor(&Settings { accumulator, adapter: device.adapter.clone(), ..Settings::default() })
    };
    for accumulator in [Accumulator::F64, Accumulator::Compensated] {
        say(format!(
            "    {}: {}\n",
            accumulator.key(),
            admit(accumulator).map_or_else(|error| error.to_string(), |_| "passed".into())
        ));
    }
    say(format!("Accumulator: {}\n", admit(device.accumulator)?.accumulator.key()));
    let missing = || format!("not found, so GLSL cannot be checked. {}", glsl::HOW_TO_GET);
    say(format!("glslc: {}\n", glsl::version().unwrap_or_else(missing)));
    Ok(status::OK)
}
