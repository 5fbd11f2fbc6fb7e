//! Finding an adapter and opening it, once for the whole process.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use super::quirks::Quirks;
use crate::engine::slopes::SelfTests;
use crate::error::{Error, ErrorKind, Result};
use crate::report::AdapterReport;

const WHAT_TO_INSTALL: &str = "Install a GPU driver, or a software adapter: on Debian and Ubuntu, \
    `sudo apt-get install mesa-vulkan-drivers libvulkan1`; on Fedora, `sudo dnf install mesa-vulkan-drivers`. \
    macOS has Metal and Windows has WARP already.";

/// An open device, with what is cached on it.
pub(crate) struct Gpu {
    pub info: wgpu::AdapterInfo,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub self_tests: SelfTests,
    pub(super) quirks: Quirks,
    /// Why the device was lost, once it is.
    pub lost: Arc<OnceLock<String>>,
    pub(super) pipelines: Mutex<HashMap<String, wgpu::ComputePipeline>>,
}

/// The environment, read in this one place. An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The part of an adapter's name that the user asked for, by an argument or else by the environment.
pub(crate) fn wanted_name(argument: Option<&str>) -> Option<String> {
    argument.map(str::to_owned).or_else(|| variable("WGPU_ADAPTER_NAME"))
}

/// Whether the user has said anything about which adapter to use.
#[cfg(feature = "cubecl")]
pub(crate) fn is_chosen(argument: Option<&str>) -> bool {
    wanted_name(argument).or(variable("WGPU_BACKEND")).is_some()
}

/// The adapters that can run compute shaders, best first.
pub(crate) fn adapters() -> &'static [wgpu::Adapter] {
    static ADAPTERS: LazyLock<Vec<wgpu::Adapter>> = LazyLock::new(|| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty().with_env();
        descriptor.backend_options = descriptor.backend_options.with_env();
        descriptor.backends =
            variable("WGPU_BACKEND").map_or(wgpu::Backends::PRIMARY, |list| wgpu::Backends::from_comma_list(&list));
        let backends = descriptor.backends;
        let mut adapters = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
        adapters.retain(|adapter| {
            adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
        });
        adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
            wgpu::DeviceType::DiscreteGpu => 0,
            wgpu::DeviceType::IntegratedGpu => 1,
            wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
            wgpu::DeviceType::Cpu => 3,
        });
        adapters
    });
    &ADAPTERS
}

pub(crate) fn label(info: &wgpu::AdapterInfo) -> String {
    format!("{} on {}", info.name, info.backend)
}

/// The place in [`adapters`] of the best adapter whose name holds the wanted text.
pub(crate) fn choose(argument: Option<&str>) -> Result<usize> {
    let labels: Vec<String> = adapters().iter().map(|adapter| label(&adapter.get_info())).collect();
    if labels.is_empty() {
        let scope = variable("WGPU_BACKEND").map(|list| format!(" for WGPU_BACKEND={list}")).unwrap_or_default();
        return Err(Error::new(ErrorKind::Adapter, format!("no GPU adapter was found{scope}. {WHAT_TO_INSTALL}")));
    }
    let wanted = wanted_name(argument).unwrap_or_default();
    labels.iter().position(|label| label.to_lowercase().contains(&wanted.to_lowercase())).ok_or_else(|| {
        Error::new(ErrorKind::Adapter, format!("no adapter matches {wanted:?}. There are: {}", labels.join("; ")))
    })
}

impl Gpu {
    /// The shared device on the chosen adapter. A lost one is replaced.
    pub fn open(argument: Option<&str>) -> Result<Arc<Self>> {
        static OPEN: LazyLock<Mutex<HashMap<usize, Arc<Gpu>>>> = LazyLock::new(Mutex::default);
        #[cfg(test)]
        if let Some(own) = super::tests::mishaps::own_gpu() {
            return Ok(own);
        }
        let chosen = choose(argument)?;
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if open.get(&chosen).is_none_or(|gpu| gpu.lost.get().is_some()) {
            open.insert(chosen, Arc::new(Self::request(&adapters()[chosen])?));
        }
        Ok(open[&chosen].clone())
    }

    pub fn request(adapter: &wgpu::Adapter) -> Result<Self> {
        use wgpu::Features as F;
        let useful = F::SHADER_F64
            | F::SHADER_F16
            | F::SHADER_INT64
            | F::SHADER_FLOAT32_ATOMIC
            | F::SUBGROUP
            | F::SUBGROUP_BARRIER;
        let for_spirv = F::PASSTHROUGH_SHADERS
            | F::SHADER_I16
            | F::SHADER_INT64_ATOMIC_ALL_OPS
            | F::MEMORY_DECORATION_COHERENT
            | F::MEMORY_DECORATION_VOLATILE;
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("gradprobe"),
            required_features: adapter.features() & (useful | for_spirv),
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let info = adapter.get_info();
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).map_err(|error| {
            Error::new(ErrorKind::Adapter, format!("cannot open {}: {error}", label(&info))).caused_by(error)
        })?;
        let gpu = Self::on(info, device, queue);
        let lost = gpu.lost.clone();
        gpu.device.set_device_lost_callback(move |reason, message| drop(lost.set(format!("{reason:?} {message}"))));
        Ok(gpu)
    }

    pub fn on(info: wgpu::AdapterInfo, device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self {
            info,
            device,
            queue,
            self_tests: SelfTests::default(),
            quirks: Quirks::default(),
            lost: Arc::default(),
            pipelines: Mutex::default(),
        }
    }

    pub fn has_f64(&self) -> bool {
        self.device.features().contains(wgpu::Features::SHADER_F64)
    }

    pub fn largest_buffer(&self) -> usize {
        let limits = self.device.limits();
        // Our shaders index with 32 bits.
        limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(u32::MAX.into()) as usize
    }

    pub fn report(&self, accumulator: &str) -> AdapterReport {
        AdapterReport {
            name: self.info.name.clone(),
            backend: self.info.backend.to_string(),
            accumulator: accumulator.into(),
        }
    }
}
