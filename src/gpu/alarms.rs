//! Buffers in which shaders say that the adapter ended one of their loops early. Every readback looks at them.

use crate::engine::executor::Buffer;
use crate::engine::op::CutLoops;
use crate::report::Finding;

pub(crate) struct Alarm {
    /// Its first word is set.
    pub buffer: Buffer,
    pub finding: Finding,
    /// Which rewrite it watches. `None` for a pass as the user wrote it.
    pub rewrite: Option<u64>,
    pub is_raised: bool,
}

pub(crate) fn cut_loops(alarms: &[Alarm]) -> Option<CutLoops> {
    let raised = || alarms.iter().filter(|alarm| alarm.is_raised);
    match raised().find(|alarm| alarm.rewrite.is_none()) {
        Some(own) => Some(CutLoops { finding: own.finding.clone(), rewrites: Vec::new() }),
        None => Some(CutLoops {
            finding: raised().next()?.finding.clone(),
            rewrites: raised().filter_map(|alarm| alarm.rewrite).collect(),
        }),
    }
}
