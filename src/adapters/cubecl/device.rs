//! Setting up CubeCL's wgpu devices, and deciding whether our shaders can run on a client.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cubecl::client::Client;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::wgpu::{
    AutoGraphicsApi, RuntimeOptions, WgpuBackend, WgpuDevice, WgpuDeviceKind, WgpuSetup, try_init_setup,
};

use super::launcher::CubeLauncher;
use super::recorded::{proxied, register_as};
use crate::adapters::record::{Recorder, Refusal};
use crate::engine::slopes::SelfTests;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::gpu::adapter::{Gpu, adapters, choose, is_chosen};
use crate::gpu::executor::DeviceExecutor;
use crate::report::AdapterReport;
use crate::spec::settings::{Accumulator, Settings};

/// The runtime's name where it compiles through WGSL.
pub(super) const TAKES_WGSL: &str = "wgpu<wgsl>";

#[derive(Default)]
struct Known {
    clients: HashMap<WgpuDevice, Client>,
    /// The wgpu device of each client that we were first to set up.
    gpus: HashMap<String, Arc<Gpu>>,
    controls: HashMap<String, Arc<SelfTests>>,
    setups: HashMap<WgpuDevice, WgpuSetup>,
    /// By the name of an adapter: a device on a proxy, for ops whose own device was in use before we came.
    stand_ins: HashMap<String, WgpuDevice>,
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
    Ok(if is_chosen(argument) { device_of(at) } else { WgpuDevice::default() })
}

/// CubeCL's name for one of the [`adapters`].
fn device_of(at: usize) -> WgpuDevice {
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
    WgpuDevice::new(kind).on(match info.backend {
        wgpu::Backend::Vulkan => WgpuBackend::Vulkan,
        wgpu::Backend::Metal => WgpuBackend::Metal,
        wgpu::Backend::Dx12 => WgpuBackend::Dx12,
        wgpu::Backend::Gl => WgpuBackend::Gl,
        _ => WgpuBackend::Auto,
    })
}

/// The adapter that CubeCL would open for a device, where that is plain.
fn adapter_of(device: &WgpuDevice) -> Option<&'static wgpu::Adapter> {
    let is_default =
        device.kind == WgpuDeviceKind::DefaultDevice && std::env::var_os("CUBECL_WGPU_DEFAULT_DEVICE").is_none();
    let fits = |own: WgpuDevice| {
        (is_default || own.kind == device.kind) && [WgpuBackend::Auto, own.backend].contains(&device.backend)
    };
    (0..adapters().len()).find(|&at| fits(device_of(at))).map(|at| &adapters()[at])
}

/// The device's client. Its wgpu device is to be had only before its first use, so this asks for it first.
pub(crate) fn set_up(device: &WgpuDevice) -> Result<Client> {
    let mut known = known();
    if let Some(client) = known.clients.get(device) {
        return Ok(client.clone());
    }
    if let Some((stand_in, model, setup)) = adapter_of(device).and_then(proxied) {
        if let Some(client) = register_as(device, &model, &setup) {
            known.enter(device, &client, Some(setup));
            return Ok(client);
        }
        known.stand_ins.insert(model.properties().identity.name.clone(), stand_in.clone());
        known.enter(&stand_in, &model, Some(setup));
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
    let (sibling, client, setup) = proxied(&known.setups.get(first)?.adapter)?;
    known.enter(&sibling, &client, Some(setup));
    Some(sibling)
}

/// Where an op that runs on a client is recorded.
pub(crate) struct RecordingClient {
    pub client: Client,
    pub recorder: Arc<Recorder>,
    /// The device of `client`, if that is not the op's own but another on the same adapter.
    pub stand_in: Option<WgpuDevice>,
}

pub(crate) fn recording_client(client: &Client) -> std::result::Result<RecordingClient, Refusal> {
    if client.name() != TAKES_WGSL {
        return Err(Refusal::OtherRuntime(client.name()));
    }
    let (mut known, name) = (known(), &client.properties().identity.name);
    let recorder = |known: &Known, client| Recorder::of(&known.gpus.get(&identity(client))?.device);
    if let Some(recorder) = recorder(&known, client) {
        return Ok(RecordingClient { client: client.clone(), recorder, stand_in: None });
    }
    if !known.stand_ins.contains_key(name) {
        let adapter = adapters().iter().find(|adapter| adapter.get_info().name == *name);
        let (device, client, setup) = adapter.and_then(proxied).ok_or(Refusal::DeviceInUse)?;
        known.enter(&device, &client, Some(setup));
        known.stand_ins.insert(name.clone(), device);
    }
    let device = &known.stand_ins[name];
    let client = &known.clients[device];
    let recorder = recorder(&known, client).ok_or(Refusal::DeviceInUse)?;
    Ok(RecordingClient { client: client.clone(), recorder, stand_in: Some(device.clone()) })
}

impl RecordingClient {
    /// An op that holds tensors of its own device fails on a stand-in.
    pub fn explain(&self, refusal: Refusal) -> Refusal {
        if self.stand_in.is_some() && matches!(refusal, Refusal::Failed(_) | Refusal::Idle(_)) {
            Refusal::DeviceInUse
        } else {
            refusal
        }
    }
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
