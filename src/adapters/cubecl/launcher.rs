//! Launches our shaders on a CubeCL client's own buffers.

use std::cell::RefCell;
use std::num::NonZeroU64;
use std::sync::Arc;

use cubecl::client::Client;
use cubecl::ir::UIntKind;
use cubecl::ir::metadata::Info;
use cubecl::prelude::*;
use cubecl::server::{Handle, KernelArguments, MetadataBindingInfo};
use cubecl::wgpu::{AutoCompiler, WgpuServer};
use cubecl::{CubeKernel, PrecompiledSource};

use crate::engine::executor::Buffer;
use crate::engine::meter::Meter;
use crate::error::{Error, Result};
use crate::gpu::adapter::Gpu;
use crate::gpu::kernel::{Kernel, WORKGROUP};
use crate::gpu::launcher::Launcher;
use crate::gpu::session::Session;
use crate::spec::settings::Settings;

/// In bytes.
const ZEROS_AT_ONCE: usize = 1 << 20;
/// Smaller zeroed buffers are cut from one upload of this many bytes.
const SPARE_ZEROS: usize = 1 << 15;

pub(crate) struct CubeLauncher {
    pub client: Client,
    meter: Meter,
    /// Our own pipelines on the client's device, where its compiler refuses WGSL.
    own: Option<Session>,
    /// What is left of that upload.
    zeros: RefCell<Option<Handle>>,
}

pub(crate) fn launch_failure(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::device(format!("a CubeCL launch failed: {}", error.to_string().trim())).caused_by(error)
}

/// The bytes of a handle from `start` on, `size` long.
pub(crate) fn view(handle: &Handle, start: usize, size: usize) -> Handle {
    let beyond = handle.size_in_used().saturating_sub((start + size) as u64);
    handle.clone().offset_start(start as u64).offset_end(beyond)
}

impl From<Handle> for Buffer {
    fn from(handle: Handle) -> Self {
        let size = handle.size_in_used() as usize;
        Self::new(handle, size)
    }
}

impl Buffer {
    /// Of one that lies on a CubeCL client.
    pub fn handle(&self) -> &Handle {
        self.own()
    }
}

impl CubeLauncher {
    pub fn new(client: Client, gpu: Option<Arc<Gpu>>) -> Self {
        let meter = Meter::default();
        Self {
            client,
            own: gpu.map(|gpu| Session::new(gpu, meter.clone(), Settings::default().timeout)),
            meter,
            zeros: RefCell::default(),
        }
    }

    /// The elements from one replica to the next, if each is to be bound by itself.
    pub fn aligned_stride(&self, len: usize, element_size: usize) -> usize {
        len.next_multiple_of((self.client.properties().memory.alignment as usize).max(16) / element_size)
    }

    /// The two queues are one, so submitting CubeCL's work and then ours keeps their order.
    fn launch_own(
        &self,
        session: &Session,
        kernel: Kernel,
        params: &[u8],
        handles: &[&Buffer],
        workgroups: [u32; 3],
    ) -> Result<()> {
        let resource = |buffer: &&Buffer| {
            self.client.get_resource::<WgpuServer<AutoCompiler>>(buffer.handle().clone()).map_err(launch_failure)
        };
        let resources = handles.iter().map(resource).collect::<Result<Vec<_>>>()?;
        self.client.flush().map_err(launch_failure)?;
        let bindings = resources.iter().map(|managed| managed.resource()).map(|resource| wgpu::BufferBinding {
            buffer: &resource.buffer,
            offset: resource.offset,
            size: NonZeroU64::new(resource.size.next_multiple_of(4)),
        });
        session.launch_on(kernel, params, bindings.collect(), workgroups);
        session.submit().map(drop)
    }
}

impl Launcher for CubeLauncher {
    fn meter(&self) -> &Meter {
        &self.meter
    }

    fn largest_buffer(&self) -> usize {
        self.client.properties().memory.max_page_size.min(u32::MAX.into()) as usize
    }

    fn upload(&self, bytes: &[u8]) -> Buffer {
        self.client.create_from_slice(bytes).into()
    }

    fn allocate(&self, size: usize) -> Buffer {
        self.client.empty(size).into()
    }

    fn allocate_zeroed(&self, size: usize) -> Buffer {
        let taken = self.aligned_stride(size, 1);
        if taken < SPARE_ZEROS / 2 {
            let spare = self.zeros.take().filter(|spare| spare.size_in_used() > taken as u64);
            let spare = spare.unwrap_or_else(|| self.client.create_from_slice(&vec![0; SPARE_ZEROS]));
            self.zeros.replace(Some(spare.clone().offset_start(taken as u64)));
            return view(&spare, 0, size).into();
        } else if size <= ZEROS_AT_ONCE {
            return self.upload(&vec![0; size]);
        }
        let buffer = self.allocate(size);
        for offset in (0..size).step_by(ZEROS_AT_ONCE) {
            self.write(&buffer, offset, &vec![0; ZEROS_AT_ONCE.min(size - offset)]);
        }
        buffer
    }

    fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) {
        self.client
            .write(&view(buffer.handle(), offset, bytes.len()), cubecl::bytes::Bytes::from_bytes_vec(bytes.to_vec()));
    }

    fn download(&self, buffers: &[(&Buffer, usize)]) -> Result<Vec<Vec<u8>>> {
        self.own.iter().try_for_each(Session::status)?;
        self.meter.add(|cost| {
            cost.submits += 1;
            cost.readback_bytes += buffers.iter().map(|(_, size)| *size as u64).sum::<u64>();
        });
        let views = buffers.iter().map(|(buffer, size)| view(buffer.handle(), 0, *size)).collect();
        let read = self.meter.waiting(|| self.client.read(views)).map_err(launch_failure)?;
        // A tensor of halves may end in the middle of a word.
        Ok(read
            .iter()
            .zip(buffers)
            .map(|(bytes, (_, size))| [&bytes[..], &vec![0; size.saturating_sub(bytes.len())]].concat())
            .collect())
    }

    fn flush(&self) -> Result<()> {
        self.meter.add(|cost| cost.submits += 1);
        self.meter.waiting(|| self.client.flush()).map_err(launch_failure)
    }

    fn launch(&self, kernel: Kernel, params: &[u8], buffers: &[&Buffer], workgroups @ [x, y, z]: [u32; 3]) {
        if let Some(session) = &self.own {
            return self
                .launch_own(session, kernel, params, buffers, workgroups)
                .unwrap_or_else(|error| session.fail(error));
        }
        self.meter.add(|cost| cost.dispatches += 1);
        // An upload makes CubeCL submit all that is queued, and a launch's own info does not.
        let info = MetadataBindingInfo::custom(bytemuck::pod_collect_to_vec(params));
        let bindings = buffers.iter().map(|buffer| buffer.handle().clone().binding()).collect();
        let arguments = KernelArguments::new().with_buffers(bindings).with_info(info);
        let kernel = Precompiled { kernel, buffers: buffers.len() };
        self.client.launch(Box::new(kernel), CubeCount::Static(x, y, z), arguments);
    }
}

struct Precompiled {
    kernel: Kernel,
    buffers: usize,
}

impl Precompiled {
    /// CubeCL binds the info last, where our shaders have their params first.
    fn wgsl(&self) -> String {
        let renumber = |source: String, at: usize| {
            source.replace(
                &format!("@binding({at})"),
                &format!("@binding({}u)", (at + self.buffers) % (self.buffers + 1)),
            )
        };
        (0..=self.buffers).fold(self.kernel.source(), renumber)
    }
}

impl KernelMetadata for Precompiled {
    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(self.kernel)
    }

    fn address_type(&self) -> ElemType {
        UIntKind::U32.into()
    }
}

impl CubeKernel for Precompiled {
    fn define(&self) -> KernelDefinition {
        let settings =
            KernelSettings::new(CubeDim::new_1d(WORKGROUP as u32).0, ExecutionMode::Unchecked, AddressType::U32);
        KernelDefinition { body: Scope::root(settings.clone()), settings, info: Info::default() }
    }

    fn source(&self) -> Option<PrecompiledSource> {
        Some(PrecompiledSource { source: self.wgsl(), entrypoint_name: "main".into(), lang: "wgsl" })
    }
}
