//! One check's use of a wgpu device: queued commands, bounded waits, and errors that reach only it.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::sync::{Arc, PoisonError, mpsc};
use std::time::{Duration, Instant};

use wgpu::BufferUsages as Usage;

use super::adapter::Gpu;
use super::alarms::Alarm;
use super::commands::{Command, encode};
use super::kernel::Kernel;
use super::launcher::Launcher;
use super::param_page::ParamPage;
use super::receipt::Receipt;
use crate::engine::executor::Buffer;
use crate::engine::meter::Meter;
use crate::error::{Error, ErrorKind, Result, catch_panic};

const USAGE: Usage = Usage::STORAGE.union(Usage::UNIFORM).union(Usage::COPY_SRC).union(Usage::COPY_DST);
/// Bounds the memory that unsubmitted commands hold on to.
const MAX_QUEUED: usize = 4096;
const MAX_HELD_BYTES: usize = 256 << 20;
/// So many results of this size are 64 MiB, which every adapter can map.
const SMALL_RESULT: usize = 1 << 18;
const MOST_STAGED: usize = 256;
const MAX_CACHED: usize = 512;

impl From<wgpu::Buffer> for Buffer {
    fn from(buffer: wgpu::Buffer) -> Self {
        let size = buffer.size() as usize;
        Self::new(buffer, size)
    }
}

impl Buffer {
    /// Of one that a session made.
    pub fn wgpu(&self) -> &wgpu::Buffer {
        self.own()
    }

    pub fn binding(&self) -> wgpu::BufferBinding<'_> {
        self.wgpu().as_entire_buffer_binding()
    }
}

pub(crate) struct Session {
    pub gpu: Arc<Gpu>,
    meter: Meter,
    timeout: Duration,
    queued: RefCell<Vec<Command>>,
    in_flight: RefCell<Option<wgpu::SubmissionIndex>>,
    failure: RefCell<Option<Error>>,
    receipt: OnceCell<Receipt>,
    params: RefCell<Option<ParamPage>>,
    pub alarms: RefCell<Vec<Alarm>>,
    /// The rewrites whose loops the adapter has ended early in this case, and which are not to be used again.
    pub cut_rewrites: RefCell<Vec<u64>>,
    /// The size of the subgroups that the user's shaders get in place of the device's own.
    pub emulated_subgroup_size: Cell<Option<u32>>,
    /// The bytes of the buffers that were made for queued commands.
    held: Cell<usize>,
}

impl Session {
    pub fn new(gpu: Arc<Gpu>, meter: Meter, timeout: Duration) -> Self {
        Self {
            gpu,
            meter,
            timeout,
            queued: RefCell::default(),
            in_flight: RefCell::default(),
            failure: RefCell::default(),
            receipt: OnceCell::new(),
            params: RefCell::default(),
            alarms: RefCell::default(),
            cut_rewrites: RefCell::default(),
            emulated_subgroup_size: Cell::new(None),
            held: Cell::new(0),
        }
    }

    /// For work that is about the device, and no part of a case's cost.
    pub fn aside(&self) -> Self {
        Self::new(self.gpu.clone(), Meter::default(), self.timeout)
    }

    fn receipt(&self) -> &Receipt {
        self.receipt.get_or_init(|| Receipt::new(self))
    }

    pub fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    /// Does work that the case can go on without. Its failure is returned, and not kept.
    pub fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let earlier = self.failure.borrow().clone();
        let result = work();
        if result.is_err() {
            self.failure.replace(earlier);
        }
        result
    }

    /// The first thing that went wrong, if anything has.
    pub fn status(&self) -> Result<()> {
        if let Some(reason) = self.gpu.lost.get() {
            return Err(Error::device(format!("the device {} was lost: {}", self.gpu.info.name, reason.trim())));
        }
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// Error scopes belong to a thread, so checks on other threads do not see this one's errors.
    pub fn guarded<T>(&self, work: impl FnOnce(&wgpu::Device) -> T) -> T {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.gpu.device.push_error_scope(filter));
        let result = work(&self.gpu.device);
        for error in scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())) {
            let message = match &error {
                wgpu::Error::OutOfMemory { .. } => {
                    "the device ran out of memory; it holds several copies of every buffer, so check a smaller size"
                        .into()
                }
                other => format!("the device refused a command: {}", other.to_string().trim()),
            };
            self.fail(Error::device(message).caused_by(error));
        }
        result
    }

    fn buffer(&self, size: usize, usage: Usage) -> Buffer {
        let descriptor = wgpu::BufferDescriptor { label: None, size: size as u64, usage, mapped_at_creation: false };
        self.held.update(|held| held + size);
        self.guarded(|device| device.create_buffer(&descriptor)).into()
    }

    fn push(&self, command: Command) {
        self.queued.borrow_mut().push(command);
        if self.queued.borrow().len() >= MAX_QUEUED || self.held.get() >= MAX_HELD_BYTES {
            self.flush().unwrap_or_else(|error| self.fail(error));
        }
    }

    pub fn copy(&self, source: &Buffer, target: &Buffer, size: usize) {
        self.try_copy(source, target, 0, size);
    }

    /// Copies from any offset, into the start of `target`.
    pub fn copy_part(&self, source: &Buffer, bytes: Range<usize>, target: &Buffer) {
        let (start, size) = (bytes.start as u64, bytes.len() as u64);
        self.push(Command::Copy {
            source: source.wgpu().clone(),
            start,
            target: target.wgpu().clone(),
            offset: 0,
            size,
        });
    }

    /// Makes the bind groups of a dispatch whose few `params` need no buffer of their own.
    pub fn with_params<T>(&self, params: &[u8], bind: impl FnOnce(wgpu::BufferBinding) -> T) -> T {
        bind(self.params.borrow_mut().get_or_insert_with(|| ParamPage::new(self)).place(self, params))
    }

    pub fn dispatch(&self, pipeline: &wgpu::ComputePipeline, groups: Vec<wgpu::BindGroup>, workgroups: [u32; 3]) {
        self.meter.add(|cost| cost.dispatches += 1);
        self.push(Command::Dispatch { pipeline: pipeline.clone(), groups, workgroups });
        if let Some(_running) = super::stepwise::running(pipeline) {
            self.submit().and_then(|index| self.wait(index)).unwrap_or_else(|error| self.fail(error));
        }
    }

    /// Launches one of our kernels on parts of buffers.
    pub fn launch_on(&self, kernel: Kernel, params: &[u8], buffers: Vec<wgpu::BufferBinding>, workgroups: [u32; 3]) {
        let pipeline = self.own_pipeline(format!("{kernel:?}"), || kernel.source());
        let group =
            self.with_params(params, |params| self.bind(&pipeline, 0, [params].into_iter().chain(buffers).collect()));
        self.dispatch(&pipeline, vec![group], workgroups);
    }

    /// `label` must tell this source from every other.
    pub(super) fn launch_source(
        &self,
        label: String,
        source: impl FnOnce() -> String,
        bindings: Vec<wgpu::BufferBinding>,
        workgroups: [u32; 3],
    ) {
        let pipeline = self.own_pipeline(label, source);
        self.dispatch(&pipeline, vec![self.bind(&pipeline, 0, bindings)], workgroups);
    }

    pub(super) fn own_pipeline(&self, label: String, source: impl FnOnce() -> String) -> wgpu::ComputePipeline {
        self.cached_pipeline(label.clone(), || self.compile(&label, wgpu::ShaderSource::Wgsl(source().into()), None))
    }

    /// For a group whose bindings are numbered from zero.
    pub fn bind(
        &self,
        pipeline: &wgpu::ComputePipeline,
        group: u32,
        bindings: Vec<wgpu::BufferBinding>,
    ) -> wgpu::BindGroup {
        let entry =
            |(at, binding)| wgpu::BindGroupEntry { binding: at, resource: wgpu::BindingResource::Buffer(binding) };
        let entries: Vec<_> = (0..).zip(bindings).map(entry).collect();
        self.guarded(|device| {
            let layout = &pipeline.get_bind_group_layout(group);
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
        })
    }

    /// The pipeline that `compile` made for this `identity`, in this check or an earlier one.
    pub fn cached_pipeline(
        &self,
        identity: String,
        compile: impl FnOnce() -> wgpu::ComputePipeline,
    ) -> wgpu::ComputePipeline {
        let cache = || self.gpu.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = cache().get(&identity) {
            return pipeline.clone();
        }
        let started = Instant::now();
        let pipeline = compile();
        tracing::debug!(
            what = identity.get(..80).unwrap_or(&identity),
            seconds = started.elapsed().as_secs_f64(),
            "compiled"
        );
        self.meter.add(|cost| cost.pipelines += 1);
        if self.status().is_ok() {
            let mut cache = cache();
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.insert(identity, pipeline.clone());
        }
        pipeline
    }

    /// A buffer of `size` bytes: `bytes`, then zeros.
    pub fn upload_padded(&self, bytes: &[u8], size: usize) -> Buffer {
        let buffer = self.allocate_zeroed(size);
        let (words, rest) = bytes.as_chunks::<4>();
        self.guarded(|_| {
            self.gpu.queue.write_buffer(buffer.wgpu(), 0, words.as_flattened());
            if !rest.is_empty() {
                self.gpu.queue.write_buffer(buffer.wgpu(), 4 * words.len() as u64, &[rest, &[0; 3]].concat()[..4]);
            }
        });
        buffer
    }

    /// Compiles a module that has one entry point.
    pub fn compile(
        &self,
        label: &str,
        source: wgpu::ShaderSource,
        layout: Option<&wgpu::PipelineLayout>,
    ) -> wgpu::ComputePipeline {
        self.guarded(|device| {
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(label),
                layout,
                module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(label), source }),
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions::default(),
                cache: None,
            })
        })
    }

    /// Submits what is queued, without waiting for anything.
    pub fn submit(&self) -> Result<wgpu::SubmissionIndex> {
        self.status()?;
        self.params.borrow_mut().iter_mut().for_each(|page| page.send(self));
        let (commands, receipt) = (self.queued.take(), self.receipt());
        self.held.take();
        let index = self.guarded(|device| {
            let mut encoder = device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
            encode(&mut encoder, &commands, receipt);
            let encoded = Some(encoder.finish());
            #[cfg(test)]
            let encoded = encoded.filter(|_| super::tests::mishaps::lets_through());
            self.meter.waiting(|| self.gpu.queue.submit(encoded))
        });
        self.meter.add(|cost| cost.submits += 1);
        self.status().map(|()| index)
    }

    fn read_back(&self, buffers: &[(&Buffer, usize)]) -> Result<Vec<Vec<u8>>> {
        // Small results share a staging buffer, since each costs more than a copy.
        let parts: Vec<_> =
            buffers.chunk_by(|a, b| a.1.max(b.1) <= SMALL_RESULT).flat_map(|run| run.chunks(MOST_STAGED)).collect();
        let stage = |part: &&[(&Buffer, usize)]| {
            let staging = self.buffer(part.iter().map(|(_, size)| size).sum(), Usage::MAP_READ | Usage::COPY_DST);
            self.meter.add(|cost| cost.readback_bytes += staging.size() as u64);
            part.iter().fold(0, |offset, &(buffer, size)| {
                self.try_copy(buffer, &staging, offset, size);
                offset + size
            });
            staging
        };
        let staged: Vec<_> = parts.iter().map(stage).collect();
        let (index, (sender, mapped)) = (self.submit()?, mpsc::channel());
        for staging in &staged {
            let sender = sender.clone();
            self.guarded(|_| {
                staging.wgpu().map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)))
            });
        }
        self.in_flight.take();
        self.wait(index)?;
        // Another thread's poll may be the one that runs the callbacks, a moment later.
        for _ in &staged {
            let result = mapped.recv_timeout(self.timeout).map_err(|_| self.timed_out())?;
            result.map_err(|error| self.status().err().unwrap_or_else(|| Error::device(&error).caused_by(error)))?;
        }
        let mut read = Vec::with_capacity(buffers.len());
        for (staging, part) in staged.iter().zip(parts) {
            let bytes = staging.wgpu().get_mapped_range(..).map_err(Error::device)?;
            part.iter().fold(0, |offset, (_, size)| {
                read.push(bytes[offset..offset + size].to_vec());
                offset + size
            });
        }
        Ok(read)
    }

    fn timed_out(&self) -> Error {
        let seconds = self.timeout.as_secs_f64();
        Error::new(ErrorKind::Timeout, format!("the device did not finish within {seconds} s; a kernel may never end"))
    }

    fn wait(&self, index: wgpu::SubmissionIndex) -> Result<()> {
        let until = wgpu::PollType::Wait { submission_index: Some(index), timeout: Some(self.timeout) };
        let poll = || {
            #[cfg(test)]
            super::tests::mishaps::before_poll();
            self.gpu.device.poll(until)
        };
        // wgpu panics if the device is lost while it waits.
        let waited = self.meter.waiting(|| catch_panic("wgpu", poll));
        if let Err(panic) = &waited {
            self.gpu.lost.get_or_init(|| panic.to_string());
        }
        if waited.is_ok_and(|polled| polled.is_err()) && self.gpu.lost.get().is_none() {
            // Dropping a device waits for its queue, which would hang the caller after all.
            std::mem::forget(self.gpu.clone());
            return Err(self.timed_out());
        }
        self.status()
    }
}

impl Launcher for Session {
    fn meter(&self) -> &Meter {
        &self.meter
    }

    fn largest_buffer(&self) -> usize {
        self.gpu.largest_buffer()
    }

    fn upload(&self, bytes: &[u8]) -> Buffer {
        self.upload_padded(bytes, bytes.len())
    }

    fn allocate(&self, size: usize) -> Buffer {
        self.buffer(size, USAGE)
    }

    fn allocate_zeroed(&self, size: usize) -> Buffer {
        // wgpu zeroes every buffer before its first use.
        self.allocate(size)
    }

    fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) {
        self.guarded(|_| self.gpu.queue.write_buffer(buffer.wgpu(), offset as u64, bytes));
    }

    fn try_copy(&self, source: &Buffer, target: &Buffer, offset: usize, size: usize) -> bool {
        self.push(Command::Copy {
            source: source.wgpu().clone(),
            start: 0,
            target: target.wgpu().clone(),
            offset: offset as u64,
            size: size as u64,
        });
        true
    }

    fn try_clear(&self, buffer: &Buffer, size: usize) -> bool {
        self.push(Command::Clear { buffer: buffer.wgpu().clone(), size: size as u64 });
        true
    }

    fn download(&self, buffers: &[(&Buffer, usize)]) -> Result<Vec<Vec<u8>>> {
        let mut alarms = self.alarms.borrow_mut();
        let words = alarms.iter().map(|alarm| &alarm.buffer).chain([&self.receipt().counter]).map(|buffer| (buffer, 4));
        let mut read = self.read_back(&buffers.iter().copied().chain(words).collect::<Vec<_>>())?;
        let counter = read.pop().expect("the counter is read last");
        self.receipt().verify(&counter, &self.gpu.info.name).unwrap_or_else(|error| self.fail(error));
        for (alarm, word) in alarms.iter_mut().zip(read.split_off(buffers.len())) {
            alarm.is_raised = word[..] != [0; 4];
        }
        self.status().map(|()| read)
    }

    /// Keeps one submission running while the next is encoded, and no more.
    fn flush(&self) -> Result<()> {
        let index = self.submit()?;
        self.in_flight.replace(Some(index)).map_or(Ok(()), |earlier| self.wait(earlier))
    }

    fn launch(&self, kernel: Kernel, params: &[u8], buffers: &[&Buffer], workgroups: [u32; 3]) {
        self.launch_on(kernel, params, buffers.iter().map(|buffer| buffer.binding()).collect(), workgroups);
    }
}
