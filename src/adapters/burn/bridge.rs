//! Moving between burn's tensors and an executor's buffers.

use burn::tensor::{DType, Device, Tensor, TensorData};

use crate::engine::executor::{Buffer, Executor, Stack};
use crate::engine::host_executor::HostExecutor;
use crate::engine::op::Variant;
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::host::values::Values;

pub(super) trait Bridge {
    fn executor(&self) -> &dyn Executor;
    /// The elements from one replica to the next, if each is to be a tensor by itself.
    fn aligned_stride(&self, len: usize, dtype: Dtype) -> usize;
    /// `len` elements of a stack, from element `start` on.
    fn tensor(&self, stack: &Stack, start: usize, len: usize) -> Tensor<1>;
    fn buffer(&self, tensor: Tensor<1>, dtype: Dtype) -> Buffer;
    /// Whether the backend keeps this layout as a view. One that cannot be asked is taken to.
    fn keeps(&self, _: Variant) -> bool {
        true
    }
}

pub(super) fn burn_dtype(dtype: Dtype) -> DType {
    match dtype {
        Dtype::F32 => DType::F32,
        Dtype::F16 => DType::F16,
        Dtype::Bf16 => DType::BF16,
        Dtype::F64 => DType::F64,
        Dtype::U32 => DType::U32,
        Dtype::I32 => DType::I32,
    }
}

pub(super) fn dtype_of(dtype: DType) -> Result<Dtype> {
    let floats = [Dtype::F32, Dtype::F16, Dtype::Bf16, Dtype::F64];
    floats
        .into_iter()
        .find(|&own| burn_dtype(own) == dtype)
        .ok_or_else(|| Error::case(format!("gradprobe does not check {dtype:?} tensors")))
}

pub(super) fn data_of(dtype: Dtype, bytes: &[u8], len: usize) -> TensorData {
    TensorData::from_bytes_vec(bytes[..len * dtype.size()].to_vec(), [len], burn_dtype(dtype))
}

pub(super) fn tensor_of(values: &Values, device: &Device) -> Tensor<1> {
    Tensor::from_data(data_of(values.dtype(), values.bytes(), values.len()), (device, burn_dtype(values.dtype())))
}

pub(super) fn values_of(tensor: Tensor<1>, dtype: Dtype) -> Values {
    let data = tensor.into_data().convert_dtype(burn_dtype(dtype));
    Values::from_bytes(dtype, data.num_elements(), data.as_bytes().to_vec())
}

/// Copies through the host, for backends whose memory our shaders cannot reach.
pub(super) struct HostBridge {
    executor: HostExecutor,
    device: Device,
}

impl HostBridge {
    pub fn new(device: &Device) -> Self {
        Self { executor: HostExecutor::default(), device: device.clone() }
    }
}

impl Bridge for HostBridge {
    fn executor(&self) -> &dyn Executor {
        &self.executor
    }

    fn aligned_stride(&self, len: usize, _: Dtype) -> usize {
        len
    }

    fn tensor(&self, stack: &Stack, start: usize, len: usize) -> Tensor<1> {
        let data = data_of(stack.dtype, &stack.buffer.bytes().borrow()[start * stack.dtype.size()..], len);
        Tensor::from_data(data, (&self.device, burn_dtype(stack.dtype)))
    }

    fn buffer(&self, tensor: Tensor<1>, dtype: Dtype) -> Buffer {
        self.executor.upload(values_of(tensor, dtype).bytes())
    }
}
