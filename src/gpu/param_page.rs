//! One buffer for the params of many launches. A buffer for each would cost more than a small dispatch.

use std::num::NonZeroU64;

use super::launcher::Launcher;
use super::session::Session;
use crate::engine::executor::Buffer;

const PAGE_BYTES: usize = 1 << 14;

pub(super) struct ParamPage {
    buffer: Buffer,
    bytes: Vec<u8>,
    /// How many of `bytes` the buffer has already.
    sent: usize,
}

impl ParamPage {
    pub fn new(session: &Session) -> Self {
        Self { buffer: session.allocate(PAGE_BYTES), bytes: Vec::new(), sent: 0 }
    }

    /// Where `params` will lie once they are sent.
    pub fn place(&mut self, session: &Session, params: &[u8]) -> wgpu::BufferBinding<'_> {
        let limits = session.gpu.device.limits();
        let alignment =
            limits.min_storage_buffer_offset_alignment.max(limits.min_uniform_buffer_offset_alignment) as usize;
        let size = params.len().next_multiple_of(alignment);
        if self.bytes.len() + size > PAGE_BYTES {
            self.send(session);
            *self = Self::new(session);
        }
        let offset = self.bytes.len();
        self.bytes.extend_from_slice(params);
        self.bytes.resize(offset + size, 0);
        wgpu::BufferBinding { buffer: self.buffer.wgpu(), offset: offset as u64, size: NonZeroU64::new(size as u64) }
    }

    /// Must come before the launches are submitted.
    pub fn send(&mut self, session: &Session) {
        if self.sent < self.bytes.len() {
            session.write(&self.buffer, self.sent, &self.bytes[self.sent..]);
            self.sent = self.bytes.len();
        }
    }
}
