//! Setting up CubeCL's wgpu devices, and deciding whether our shaders can run on a client.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cubecl::client::Client;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::wgpu::{
    AutoGraphicsApi, RuntimeOptions, WgpuBackend, WgpuDevice, WgpuDeviceKind, WgpuSetup, try_init_setup,
};

use super::launcher::CubeLauncher;
use crate::engine::control::Controls;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::gpu::adapter::{Gpu, adapters, choose, is_chosen};
use crate::gpu::executor::DeviceExecutor;
use crate::report::AdapterReport;
use crate::spec::settings::{Accumulator, Settings};

/// The runtime's name where it compiles through WGSL.
const TAKES_WGSL: &str = "wgpu<wgsl>";

#[derive(Default)]
struct Known {
    clients: HashMap<WgpuDevice, Client>,
    /// The wgpu device of each client that we were first to set up.
    gpus: HashMap<String, Arc<Gpu>>,
    controls: HashMap<String, Arc<Controls>>,
    setups: HashMap<WgpuDevice, WgpuSetup>,
}

/// CubeCL does not export the type of a client's id.
fn identity(client: &Client) -> String {
    format!("{:?}", client.service_id())
}

fn known() -> std::sync::MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// CubeCL's name for the adapter that the user chose, or its default if they chose none.
pub(crate) fn chosen_device(argument: Option<&str>) -> Result<WgpuDevice> {
    let at = choose(argument)?;
    if !is_chosen(argument) {
        return Ok(WgpuDevice::default());
    }
    let info = adapters()[at].get_info();
    let alike = |adapter: &&wgpu::Adapter| {
        (adapter.get_info().backend, adapter.get_info().device_type) == (info.backend, info.device_type)
    };
    let number = adapters()[..at].iter().filter(alike).count();
    let kind = match info.device_type {
        wgpu::DeviceType::DiscreteGpu => WgpuDeviceKind::DiscreteGpu(number),
        wgpu::DeviceType::IntegratedGpu => WgpuDeviceKind::IntegratedGpu(number),
        wgpu::DeviceType::VirtualGpu => WgpuDeviceKind::VirtualGpu(number),
        wgpu::DeviceType::Other => WgpuDeviceKind::Other(number),
        wgpu::DeviceType::Cpu => WgpuDeviceKind::Cpu,
    };
    Ok(WgpuDevice::new(kind).on(match info.backend {
        wgpu::Backend::Vulkan => WgpuBackend::Vulkan,
        wgpu::Backend::Metal => WgpuBackend::Metal,
        wgpu::Backend::Dx12 => WgpuBackend::Dx12,
        wgpu::Backend::Gl => WgpuBackend::Gl,
        _ => WgpuBackend::Auto,
    }))
}

/// The device's client. Its wgpu device is to be had only before its first use, so this asks for it first.
pub(crate) fn set_up(device: &WgpuDevice) -> Result<Client> {
    let mut known = known();
    if let Some(client) = known.clients.get(device) {
        return Ok(client.clone());
    }
    let setup = try_init_setup::<AutoGraphicsApi>(device, RuntimeOptions::default());
    let client = catch_panic("opening the wgpu device", || cubecl::Device::Wgpu(device.clone()).client());
    let client = client.map_err(|error| choose(None).err().unwrap_or(Error::new(ErrorKind::Adapter, error)))?;
    known.enter(device, &client, setup.ok());
    Ok(client)
}

impl Known {
    fn enter(&mut self, device: &WgpuDevice, client: &Client, setup: Option<WgpuSetup>) {
        self.clients.insert(device.clone(), client.clone());
        let Some(setup) = setup else { return };
        self.setups.insert(device.clone(), setup.clone());
        self.gpus.insert(identity(client), Arc::new(Gpu::on(setup.adapter.get_info(), setup.device, setup.queue)));
    }
}

/// A further device on the same adapter, with a queue and a thread of its own. `None` under a native compiler, whose
/// devices only CubeCL can open.
#[cfg(all(feature = "burn-wgpu", feature = "cli"))]
pub(crate) fn sibling(first: &WgpuDevice) -> Option<WgpuDevice> {
    let mut known = known();
    let setup = known.setups.get(first).filter(|_| known.clients[first].name() == TAKES_WGSL)?.clone();
    let descriptor = wgpu::DeviceDescriptor {
        required_features: setup.device.features() - wgpu::Features::all_experimental_mask(),
        required_limits: setup.device.limits(),
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(setup.adapter.request_device(&descriptor)).ok()?;
    let setup = WgpuSetup { device, queue, ..setup };
    let sibling = cubecl::wgpu::try_init_device(setup.clone(), RuntimeOptions::default()).ok()?;
    known.enter(&sibling, &cubecl::Device::Wgpu(sibling.clone()).client(), Some(setup));
    Some(sibling)
}

/// An executor on a client, and where it runs.
pub(crate) struct Admission {
    /// If `host_reason` is set, it may only copy.
    pub executor: DeviceExecutor<CubeLauncher>,
    pub adapter: AdapterReport,
    pub host_reason: Option<String>,
}

pub(crate) fn admit(client: &Client, settings: &Settings) -> Result<Admission> {
    let (gpu, controls) = {
        let mut known = known();
        (known.gpus.get(&identity(client)).cloned(), known.controls.entry(identity(client)).or_default().clone())
    };
    let (runtime, takes_wgsl) = (client.name(), client.name() == TAKES_WGSL);
    let host_reason = match (takes_wgsl || gpu.is_some(), runtime.starts_with("wgpu")) {
        (true, _) => None,
        (false, true) => Some(format!(
            "{runtime} refuses WGSL, and its device was in use before gradprobe could share it; get the device from gradprobe first"
        )),
        (false, false) => Some(format!("gradprobe's shaders do not run on {runtime}")),
    };
    let executor = |accumulator| {
        DeviceExecutor::new(CubeLauncher::new(client.clone(), gpu.clone().filter(|_| !takes_wgsl)), accumulator)
    };
    let has_f64 = gpu
        .as_ref()
        .map_or_else(|| client.properties().supports_type(ElemType::Float(FloatKind::F64)), |gpu| gpu.has_f64());
    let accumulator =
        if host_reason.is_none() { controls.admit(settings.accumulator, has_f64, executor)? } else { Accumulator::F64 };
    let backend = gpu.as_ref().map_or_else(|| runtime.into(), |gpu| gpu.info.backend.to_string());
    let adapter = AdapterReport {
        name: client.properties().identity.name.clone(),
        backend,
        accumulator: accumulator.key().into(),
    };
    Ok(Admission { executor: executor(accumulator), adapter, host_reason })
}
