//! Shares buffers between burn's wgpu tensors and our shaders, without copying.

use burn::backend::{Backend, DispatchDevice};
use burn::tensor::{Device, Int, Tensor};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{Cube, CubeBackend, CubeDevice};
use burn_fusion::stream::StreamId;
use burn_fusion::{Fusion, FusionBackend, NoOp, get_client};
use burn_ir::{InitOperationIr, OperationIr, OperationOutput};
use cubecl::server::Handle;

use super::BurnOp;
use super::bridge::{Bridge, burn_dtype};
use super::runner::{BurnRunner, Described};
use super::supply::{sliced, transposed};
use crate::adapters::cubecl::device::{self, Admission, RecordingClient};
use crate::adapters::cubecl::launcher::{CubeLauncher, view};
use crate::adapters::kind::{NO_F64_TENSORS, Setting};
use crate::adapters::record::{RecordedCase, Refusal, case_of};
use crate::engine::executor::{Buffer, Executor, Stack};
use crate::engine::op::Variant;
use crate::engine::signature::Signature;
use crate::error::{Error, Result, catch_panic};
use crate::gpu::adapter::is_chosen;
use crate::gpu::executor::DeviceExecutor;
use crate::gpu::launcher::Launcher;
use crate::host::dtype::Dtype;
use crate::host::params::Params;
use crate::spec::Spec;

/// The user's features decide whether `Cube` fuses, and no `cfg` of ours can see them; a trait can.
trait Unfused: Backend {
    const FUSES: bool;
    fn resolve(tensor: Self::FloatTensorPrimitive) -> CubeTensor;
    fn resolve_ints(tensor: Self::IntTensorPrimitive) -> CubeTensor;
    fn adopt(tensor: CubeTensor, device: &Self::Device) -> Self::FloatTensorPrimitive;
}

impl Unfused for CubeBackend {
    const FUSES: bool = false;

    fn resolve(tensor: CubeTensor) -> CubeTensor {
        tensor
    }

    fn resolve_ints(tensor: CubeTensor) -> CubeTensor {
        tensor
    }

    fn adopt(tensor: CubeTensor, _: &Self::Device) -> CubeTensor {
        tensor
    }
}

impl<B: FusionBackend<FloatTensorPrimitive = CubeTensor, IntTensorPrimitive = CubeTensor>> Unfused for Fusion<B> {
    const FUSES: bool = true;

    fn resolve(tensor: Self::FloatTensorPrimitive) -> CubeTensor {
        tensor.client.clone().resolve_tensor_float::<B>(tensor)
    }

    fn resolve_ints(tensor: Self::IntTensorPrimitive) -> CubeTensor {
        tensor.client.clone().resolve_tensor_int::<B>(tensor)
    }

    fn adopt(tensor: CubeTensor, device: &Self::Device) -> Self::FloatTensorPrimitive {
        let client = get_client::<B>(device);
        let (shape, dtype) = (tensor.meta.shape().clone(), tensor.dtype);
        let init =
            InitOperationIr::create(shape, dtype, || client.register_tensor_handle(B::float_tensor_handle(tensor)));
        client.register(StreamId::current(), OperationIr::Init(init), NoOp::<B>::new()).output()
    }
}

fn primitive<const D: usize>(tensor: Tensor<D>) -> CubeTensor {
    Cube::resolve(tensor.try_into_primitive::<Cube>().expect("the op's outputs are on the check's device"))
}

pub(super) fn handle_of_ints(tensor: Tensor<1, Int>) -> Handle {
    into_contiguous(Cube::resolve_ints(tensor.try_into_primitive::<Cube>().expect("it was made on the check's device")))
        .handle
}

/// Puts a proxy behind a wgpu device, if nothing has used that yet. A device that cannot be opened fails its check later.
pub(crate) fn set_up_early(device: &Device) {
    if let DispatchDevice::Cube(CubeDevice::Wgpu(wgpu)) = device.clone().without_autodiff().as_dispatch() {
        drop(device::set_up(wgpu));
    }
}

/// `None` for a device that is not wgpu's.
pub(super) fn record(
    op: &BurnOp,
    own: &Device,
    spec: &Spec,
    params: &Params,
) -> Option<std::result::Result<RecordedCase, Refusal>> {
    let DispatchDevice::Cube(CubeDevice::Wgpu(wgpu)) = own.as_dispatch() else { return None };
    let record = |on: &RecordingClient| {
        // Under fusion, a tensor of another device would fail on a thread that the op's own device needs.
        if on.stand_in.is_some() && Cube::FUSES {
            return Err(Refusal::DeviceInUse);
        }
        let device = on.stand_in.clone().map_or_else(|| own.clone(), Device::new);
        let admitted = admit(&device, spec, params)?.ok_or(Refusal::ForeignBuffer)?;
        let described = Described::new(op, spec, params, &device)?;
        let bridge = admitted.bridge(&described.signature).0.ok_or_else(|| Error::case(NO_F64_TENSORS))?;
        catch_panic("burn", || case_of(&BurnRunner::new(described, bridge), &on.recorder, spec, params))?
    };
    let on = device::set_up(wgpu).map_err(Refusal::from).and_then(|client| device::recording_client(&client));
    Some(on.and_then(|on| record(&on).map_err(|why| on.explain(why))))
}

/// The wgpu device that the user chose, or that is burn's default. `None` if that is another backend's.
pub(super) fn chosen_device(adapter: Option<&str>) -> Result<Option<Device>> {
    let chosen = device::chosen_device(adapter);
    let default = catch_panic("`Device::default()`", Device::default);
    let wgpu = match default.as_ref().map(Device::as_dispatch) {
        _ if is_chosen(adapter) => chosen?,
        Ok(DispatchDevice::Cube(CubeDevice::Wgpu(wgpu))) => chosen.map(|_| wgpu.clone())?,
        Ok(_) => return Ok(None),
        Err(error) => return Err(chosen.err().unwrap_or_else(|| error.clone())),
    };
    device::set_up(&wgpu)?;
    Ok(Some(Device::new(wgpu)))
}

/// Does `work` on the thread that serves the device, where a launch is a plain call. From any other it goes through
/// a queue, at both ends of which CubeCL spins, and that takes the cores that a software adapter needs.
#[cfg(any(feature = "cli", feature = "harness"))]
pub(crate) fn on_device_thread<T: Send + 'static>(device: &Device, work: impl FnOnce() -> T + Send) -> Result<T> {
    match device.as_dispatch() {
        // Fusion has a thread of its own, which would wait for that one.
        DispatchDevice::Cube(device) if !Cube::FUSES => {
            device.client().exclusive(work).map_err(crate::error::Error::device)
        }
        _ => Ok(work()),
    }
}

/// Up to `count` devices on the chosen adapter, which can work side by side.
#[cfg(feature = "cli")]
pub(crate) fn devices(adapter: Option<&str>, count: usize) -> Result<Vec<Device>> {
    let first = super::default_device(adapter)?;
    let sibling = |_| match first.as_dispatch() {
        DispatchDevice::Cube(CubeDevice::Wgpu(first)) => device::sibling(first).map(Device::new),
        _ => None,
    };
    Ok([first.clone()].into_iter().chain((1..count).map_while(sibling)).collect())
}

pub(super) struct CubeBridge {
    executor: DeviceExecutor<CubeLauncher>,
    device: CubeDevice,
}

/// A CubeCL device whose controls have passed.
pub(super) struct Admitted {
    admission: Admission,
    device: CubeDevice,
}

/// `None` for a device that is not CubeCL's.
pub(super) fn admit(device: &Device, spec: &Spec, params: &Params) -> Result<Option<Admitted>> {
    let DispatchDevice::Cube(device) = device.as_dispatch() else { return Ok(None) };
    let client = if let CubeDevice::Wgpu(wgpu) = device { device::set_up(wgpu)? } else { device.client() };
    let admission = device::admit(&client, &spec.settings)?;
    spec.validate_tensors(params, admission.executor.launcher.largest_buffer())?;
    Ok(Some(Admitted { admission, device: device.clone() }))
}

impl Admitted {
    /// The bridge, unless the setting has a reason to use the host.
    pub fn bridge(self, signature: &Signature) -> (Option<CubeBridge>, Setting) {
        let Admission { executor, adapter, host_reason } = self.admission;
        let has_f64 = signature.inputs.iter().chain(&signature.outputs).any(|slot| slot.dtype == Dtype::F64);
        let host_reason = host_reason.or(has_f64.then(|| NO_F64_TENSORS.into()));
        (
            host_reason.is_none().then_some(CubeBridge { executor, device: self.device }),
            Setting { adapter, host_reason, notes: Vec::new() },
        )
    }
}

impl CubeBridge {
    pub fn client(&self) -> &cubecl::client::Client {
        &self.executor.launcher.client
    }
}

impl Bridge for CubeBridge {
    fn executor(&self) -> &dyn Executor {
        &self.executor
    }

    fn aligned_stride(&self, len: usize, dtype: Dtype) -> usize {
        self.executor.launcher.aligned_stride(len, dtype.size())
    }

    /// The stack keeps its own handle, so burn never takes the tensor for one that it may change in place.
    fn tensor(&self, stack: &Stack, start: usize, len: usize) -> Tensor<1> {
        let handle = view(stack.buffer.handle(), start * stack.dtype.size(), len * stack.dtype.size());
        let tensor = CubeTensor::new_contiguous(
            self.executor.launcher.client.clone(),
            self.device.clone(),
            [len].into(),
            handle,
            burn_dtype(stack.dtype),
        );
        Tensor::from_primitive::<Cube>(Cube::adopt(tensor, &self.device))
    }

    fn buffer(&self, tensor: Tensor<1>, _: Dtype) -> Buffer {
        into_contiguous(primitive(tensor)).handle.into()
    }

    fn keeps(&self, variant: Variant) -> bool {
        let sample = || Tensor::<2>::ones([2, 4], &Device::new(self.device.clone()));
        match variant {
            Variant::Transposed | Variant::StridedCotangent => !primitive(transposed(sample())).is_contiguous(),
            Variant::Sliced => !primitive(sliced(sample())).is_contiguous(),
            _ => true,
        }
    }
}
