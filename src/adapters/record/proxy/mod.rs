//! A wgpu device that passes everything on to a real one, and tells its tape what is submitted.
//!
//! wgpu lets a backend of one's own stand behind its types. Each object here wraps the real one. Only compute work on
//! buffers is passed on: textures, rendering and ray tracing panic with a message that says so.
#![expect(unsafe_code, reason = "wgpu declares some methods of a backend unsafe")]

mod device;
mod encoder;
mod objects;
mod queue;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::Refusal;
use super::tape::{Span, Tape};
use crate::engine::meter::Meter;
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::adapter::{Gpu, label};
use crate::gpu::launcher::Launcher;
use crate::gpu::session::Session;
use crate::spec::settings::Settings;

/// What the objects of one proxy share.
pub(crate) struct Recorder {
    /// The real device.
    pub(super) gpu: Arc<Gpu>,
    pub(super) tape: Tape,
    /// The latest submissions, each with the number that the proxy gave it.
    submissions: Mutex<VecDeque<(u64, wgpu::SubmissionIndex)>>,
}

impl std::fmt::Debug for Recorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a recorder on {}", self.gpu.info.name)
    }
}

/// A proxy for a new device, which has all that the adapter has and wgpu does not call experimental.
pub(crate) fn open(adapter: &wgpu::Adapter) -> Result<(wgpu::Device, wgpu::Queue)> {
    let left_out = wgpu::Features::all_experimental_mask() | wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
    let descriptor = wgpu::DeviceDescriptor {
        required_features: adapter.features() - left_out,
        required_limits: adapter.limits(),
        // A recording makes many small buffers.
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).map_err(|error| {
        Error::new(ErrorKind::Adapter, format!("cannot open {}: {error}", label(&adapter.get_info()))).caused_by(error)
    })?;
    Ok(Recorder::proxy(&device, &queue))
}

impl Recorder {
    pub fn proxy(device: &wgpu::Device, queue: &wgpu::Queue) -> (wgpu::Device, wgpu::Queue) {
        let gpu = Gpu::on(device.adapter_info(), device.clone(), queue.clone()).into();
        let recorder = Arc::new(Self { gpu, tape: Tape::default(), submissions: Mutex::default() });
        (wgpu::Device::from_custom(device::Device(recorder.clone())), wgpu::Queue::from_custom(queue::Queue(recorder)))
    }

    /// `None` for a device that is no proxy.
    pub fn of(device: &wgpu::Device) -> Option<Arc<Self>> {
        device.as_custom::<device::Device>().map(|device| device.0.clone())
    }

    /// All of a proxy's buffer.
    pub fn span(buffer: &wgpu::Buffer) -> std::result::Result<Span, Refusal> {
        buffer.as_custom::<objects::Buffer>().map(|buffer| buffer.span.clone()).ok_or(Refusal::ForeignBuffer)
    }

    /// What a span holds now.
    pub(super) fn read(&self, span: &Span) -> Result<Vec<u8>> {
        let session = Session::new(self.gpu.clone(), Meter::default(), Settings::default().timeout);
        let size = span.bytes.len().next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT as usize);
        let copy = session.allocate(size);
        session.copy_part(&span.buffer.clone().into(), span.bytes.start..span.bytes.start + size, &copy);
        let mut bytes = session.download(&[(&copy, size)])?.concat();
        bytes.truncate(span.bytes.len());
        Ok(bytes)
    }
}

/// wgpu, too, panics on an object of another device.
fn ours<T>(object: Option<&T>) -> &T {
    object.expect("an object of another device was used on gradprobe's recording device")
}

/// Methods that panic, since they are about something other than compute work on buffers.
macro_rules! unsupported {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $name(&self, $(_: $argument),*) $(-> $result)? {
            panic!("gradprobe's recording device only computes on buffers, and has no `{}`", stringify!($name))
        }
    )*};
}
use unsupported;
