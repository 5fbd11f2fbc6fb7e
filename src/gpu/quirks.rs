//! What a driver does that WGSL's authors do not expect. Each is measured when it is first needed, once a device.

use std::sync::OnceLock;

use super::launcher::Launcher;
use super::session::Session;
use crate::error::Result;
use crate::host::builtins::{BUILTINS, Builtin, Deviation, SAMPLES};

/// A driver that lets a loop run this long is taken to have no cap.
const LONGEST_LOOP: u32 = 1 << 18;

#[derive(Default)]
pub(crate) struct Quirks {
    loop_cap: OnceLock<Option<u32>>,
    builtins: [OnceLock<Deviation>; BUILTINS.len()],
}

/// A failure is not kept, since it says nothing about the next attempt.
fn once<T>(cell: &OnceLock<T>, measure: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| measure().map(|measured| cell.get_or_init(|| measured)), Ok)
}

pub(super) fn builtin_source(Builtin { name, further_arguments, .. }: &Builtin) -> String {
    format!("fn call(x: f32) -> f32 {{ return {name}(x{further_arguments}); }}\n")
        + include_str!("../../shaders/builtin.wgsl")
}

pub(super) const LONG_LOOP: &str = include_str!("../../shaders/long_loop.wgsl");

impl Session {
    /// Runs a shader that works in place on one buffer.
    fn transformed<T: bytemuck::Pod>(
        &self,
        label: &str,
        source: String,
        items: &[T],
        grid: [u32; 3],
    ) -> Result<Vec<T>> {
        let buffer = self.upload(bytemuck::cast_slice(items));
        self.launch_source(label.into(), || source, vec![buffer.binding()], grid);
        Ok(bytemuck::pod_collect_to_vec(&self.download(&[(&buffer, size_of_val(items))])?[0]))
    }

    /// The rounds after which the driver ends a loop, if it does.
    pub fn loop_cap(&self) -> Result<Option<u32>> {
        let measure = || {
            let rounds = self.aside().transformed("long loop", LONG_LOOP.into(), &[LONGEST_LOOP, 1], [1; 3])?[0];
            Ok((rounds < LONGEST_LOOP).then_some(rounds))
        };
        once(&self.gpu.quirks.loop_cap, measure).copied()
    }

    pub fn deviation(&self, builtin: &Builtin) -> Result<Deviation> {
        let measure = || {
            let arguments: Vec<f32> = builtin.arguments().map(|x| x as f32).collect();
            let grid = [SAMPLES as u32, 1, 1];
            let results = self.aside().transformed(builtin.name, builtin_source(builtin), &arguments, grid)?;
            let deviation = builtin.deviation(&results);
            tracing::debug!(builtin.name, ?deviation, "measured");
            Ok(deviation)
        };
        let at = BUILTINS.iter().position(|known| known.name == builtin.name).expect("every builtin is in the table");
        once(&self.gpu.quirks.builtins[at], measure).copied()
    }
}
