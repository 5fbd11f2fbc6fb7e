//! Proof that submitted work ran. Metal's watchdog can end a command buffer and still call it complete.
//!
//! Each submission ends with a dispatch that adds one to a counter, and every readback brings that counter along.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use super::launcher::Launcher;
use super::session::Session;
use crate::engine::executor::Buffer;
use crate::error::{Error, Result};

pub(super) const STAMP: &str = include_str!("../../shaders/stamp.wgsl");

pub(super) struct Receipt {
    pub counter: Buffer,
    pipeline: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
    due: Cell<u32>,
    /// wgpu gives each pass a command buffer of its own, and Metal ends those one by one.
    pub stamps_every_pass: bool,
}

impl Receipt {
    pub fn new(session: &Session) -> Self {
        // A readback that never ran may show what an earlier one left in that memory.
        let start = RandomState::new().hash_one(()) as u32;
        let counter = session.upload(&start.to_le_bytes());
        let pipeline = session.own_pipeline("stamp".into(), || STAMP.into());
        let group = session.bind(&pipeline, 0, vec![counter.binding()]);
        let stamps_every_pass = session.gpu.info.backend == wgpu::Backend::Metal;
        Self { counter, pipeline, group, due: start.into(), stamps_every_pass }
    }

    pub fn stamp(&self, pass: &mut wgpu::ComputePass) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        self.due.set(self.due.get().wrapping_add(1));
    }

    /// `counter` was read after all that was stamped.
    pub fn verify(&self, counter: &[u8], device: &str) -> Result<()> {
        if counter == self.due.get().to_le_bytes() {
            return Ok(());
        }
        Err(Error::device(format!(
            "{device} dropped some work without running it, as a watchdog does with work that takes too long. \
             Check a smaller size, or run it again"
        )))
    }
}
