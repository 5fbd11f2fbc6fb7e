//! What our shaders need of a device.

use super::kernel::Kernel;
use crate::engine::executor::Buffer;
use crate::engine::meter::Meter;
use crate::error::Result;

/// Gets buffers and dispatches to a device: wgpu itself, or CubeCL.
pub(crate) trait Launcher: 'static {
    fn meter(&self) -> &Meter;
    fn largest_buffer(&self) -> usize;

    fn upload(&self, bytes: &[u8]) -> Buffer;
    fn allocate(&self, size: usize) -> Buffer;
    /// Zero-filled.
    fn allocate_zeroed(&self, size: usize) -> Buffer;
    /// Into a buffer that no queued work uses yet.
    fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]);

    /// False where there is no such command, so that a shader must do it.
    fn try_copy(&self, _source: &Buffer, _target: &Buffer, _offset: usize, _size: usize) -> bool {
        false
    }

    /// As `try_copy`.
    fn try_clear(&self, _buffer: &Buffer, _size: usize) -> bool {
        false
    }

    fn download(&self, buffers: &[(&Buffer, usize)]) -> Result<Vec<Vec<u8>>>;
    fn flush(&self) -> Result<()>;
    /// `params` fill the kernel's first binding, and `buffers` the others.
    fn launch(&self, kernel: Kernel, params: &[u8], buffers: &[&Buffer], workgroups: [u32; 3]);
}
