//! Makes a buffer of each range that a recording uses, and a pass of each command.
//!
//! Ranges that overlap are one region. As long as only the host has written a region, its bytes are known, and each
//! use of them is a constant. That is how one uniform buffer serves many launches. A region becomes a buffer of the
//! case when a kernel first writes it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::case::{Binding, Found, Launches, Origin, RecordedCase, Side, Step, listed};
use super::kernel::Usage;
use super::tape::{Command, Grid, Launch, Span};
use super::{Mark, Recording, Refusal, flow};
use crate::host::dtype::Dtype;
use crate::spec::Spec;
use crate::spec::declaration::Role;
use crate::spec::init::Init;

const WORD: usize = 4;
const WORDS_SHADER: &str = include_str!("words.wgsl");
const WORDS_WORKGROUP: usize = 256;
/// The most workgroups along one axis that every adapter allows.
const MOST_WORKGROUPS: usize = 65_535;

type Result<T> = std::result::Result<T, Refusal>;

/// Some bytes of a buffer, and what they get. `None` is zeros.
type Upload = (Range<usize>, Option<Arc<[u8]>>);

struct Region {
    span: Span,
    /// The buffer that it is, once it is one.
    name: Option<String>,
    /// What the host has written until then, in order.
    uploads: Vec<Upload>,
    /// The floats that kernels take it for.
    floats: Vec<Dtype>,
    /// The side that uses it first.
    side: Option<Side>,
}

impl Region {
    /// Lays the uploads over `bytes`, which are those of `range`.
    fn overlay(&self, range: &Range<usize>, mut bytes: Vec<u8>) -> Arc<[u8]> {
        for (written, data) in &self.uploads {
            for at in written.start.max(range.start)..written.end.min(range.end) {
                bytes[at - range.start] = data.as_ref().map_or(0, |data| data[at - written.start]);
            }
        }
        bytes.into()
    }
}

struct Lowering<'a> {
    recording: &'a Recording,
    spec: &'a Spec,
    origin: Origin,
    /// By buffer and first byte.
    regions: BTreeMap<(u64, usize), Region>,
    /// By their bytes, and whether they are bound as read-only.
    constants: HashMap<(Arc<[u8]>, bool), String>,
    launches: Launches,
}

pub(super) fn lower(recording: Recording, mut spec: Spec, origin: Origin) -> Result<RecordedCase> {
    pin_what_steers(&recording, &mut spec)?;
    let marked = || recording.marks.iter().map(|mark| &mark.span);
    let commands = flow::reaching(&recording.commands, marked());
    let used = commands.iter().flat_map(|(_, command)| command.spans()).map(|(span, _)| span);
    let (regions, constants, launches) = (regions(used.chain(marked())), HashMap::new(), Launches::default());
    let mut lowering = Lowering { recording: &recording, spec: &spec, origin, regions, constants, launches };
    lowering.survey(&commands)?;
    let exported = lowering.name_marks()?;
    for side in Side::ALL {
        for (_, command) in commands.iter().filter(|(own, _)| *own == side) {
            lowering.command(side, command)?;
        }
        for mark in exported.iter().filter(|mark| mark.made_by == Some(side)) {
            let source = lowering.words_of(&mark.span)?;
            lowering.move_words(side, Some(source), (mark.name.clone(), 0), mark.span.bytes.len());
        }
        if side != Side::Surrogate && !lowering.launches.steps.iter().any(|step| step.side == side) {
            return Err(Refusal::Idle(side.key()));
        }
    }
    let launches = lowering.launches;
    Ok(RecordedCase { declared: spec, launches, origin, adapter: recording.recorder.gpu.info.clone() })
}

/// Refuses launches that may depend on an input. A constant on which they may depend keeps its drawn values.
fn pin_what_steers(recording: &Recording, spec: &mut Spec) -> Result<()> {
    let steering = |name: &str| {
        let given = recording.marks.iter().filter(|mark| mark.name == name && mark.made_by.is_none());
        flow::steering(&recording.commands, given.map(|mark| &mark.span))
    };
    for tensor in &mut spec.tensors {
        let source = if tensor.role == Role::Output { tensor.grad.as_ref() } else { Some(&tensor.name) };
        match (tensor.role, source.and_then(|name| steering(name))) {
            (Role::Input | Role::Output, Some(refusal)) => return Err(refusal),
            (Role::Constant, Some(_)) if !tensor.raw => {
                tensor.init = Some(Init::Values(listed(tensor, spec.settings.seed)?));
            }
            _ => {}
        }
    }
    Ok(())
}

fn regions<'a>(spans: impl Iterator<Item = &'a Span>) -> BTreeMap<(u64, usize), Region> {
    let mut spans: Vec<&Span> = spans.collect();
    spans.sort_by_key(|span| (span.number, span.bytes.start, std::cmp::Reverse(span.bytes.end)));
    let mut merged: Vec<Span> = Vec::new();
    for span in spans {
        // An empty span overlaps nothing, but must not take the place of a region.
        let is_within = |last: &&mut Span| {
            last.number == span.number && span.bytes.start < last.bytes.end.max(last.bytes.start + 1)
        };
        match merged.last_mut().filter(is_within) {
            Some(last) => last.bytes.end = last.bytes.end.max(span.bytes.end),
            None => merged.push(span.clone()),
        }
    }
    let region = |span: Span| Region { span, name: None, uploads: Vec::new(), floats: Vec::new(), side: None };
    merged.into_iter().map(|span| ((span.number, span.bytes.start), region(span))).collect()
}

impl<'a> Lowering<'a> {
    fn region(&mut self, span: &Span) -> &mut Region {
        let last_before = self.regions.range_mut(..=(span.number, span.bytes.start)).next_back();
        last_before.expect("every span that is used lies in a region").1
    }

    fn survey(&mut self, commands: &[&(Side, Command)]) -> Result<()> {
        for (side, command) in commands {
            for (span, _) in command.spans() {
                self.region(span).side.get_or_insert(*side);
            }
            let Command::Launch(launch) = command else { continue };
            for (slot, usage) in &launch.kernel.interface()?.slots {
                let (Some(span), Some(float)) = (launch.bound.get(slot), usage.float) else { continue };
                let floats = &mut self.region(span).floats;
                floats.extend((!floats.contains(&float)).then_some(float));
            }
        }
        Ok(())
    }

    /// Names the regions that are the op's own tensors. Returns the results that must be copied to theirs instead:
    /// an op may give back a part of a buffer, one buffer twice, or what it was given.
    fn name_marks(&mut self) -> Result<Vec<&'a Mark>> {
        let Recording { marks, window, .. } = self.recording;
        let (given, made): (Vec<_>, Vec<_>) = marks.iter().partition(|mark| mark.made_by.is_none());
        let has_surrogate = made.iter().any(|mark| mark.made_by == Some(Side::Surrogate));
        let mut exported = Vec::new();
        for mark in given.into_iter().chain(made) {
            let region = self.region(&mark.span);
            let is_whole = region.span == mark.span && region.name.is_none();
            let is_own = mark.span.number >= window.first_buffer && region.side == mark.made_by && !has_surrogate;
            match mark.made_by {
                _ if mark.span.bytes.start % WORD != 0 => return Err(Refusal::Unaligned(mark.name.clone())),
                None if !is_whole => return Err(Refusal::ForeignBuffer),
                Some(_) if !is_whole || !is_own => exported.push(mark),
                _ => region.name = Some(mark.name.clone()),
            }
        }
        Ok(exported)
    }

    fn declare(&mut self, kind: &str, found: Found) -> String {
        let is_taken = |name: &String| {
            self.launches.buffers.contains_key(name)
                || self.spec.tensors.iter().any(|tensor| tensor.name == *name || tensor.grad.as_ref() == Some(name))
        };
        let mut names = (self.launches.buffers.len()..).map(|number| format!("{kind}_{number}"));
        let name = names.find(|name| !is_taken(name)).expect("there are always more numbers");
        self.launches.buffers.insert(name.clone(), found);
        name
    }

    fn constant(&mut self, bytes: Arc<[u8]>, is_read_only: bool) -> String {
        let key = (bytes.clone(), is_read_only);
        let name =
            self.constants.get(&key).cloned().unwrap_or_else(|| self.declare("constant", Found::Constant(bytes)));
        self.constants.entry(key).or_insert(name).clone()
    }

    /// The bytes of a span that no kernel has written. What lay there before the window is read now, after it: that
    /// is what the next call would find.
    fn known(&mut self, span: &Span) -> Result<Arc<[u8]>> {
        let Recording { recorder, window, .. } = self.recording;
        let (region, range) = (self.region(span), &span.bytes);
        let is_covered =
            region.uploads.iter().any(|(written, _)| written.start <= range.start && range.end <= written.end);
        let is_mappable = span.buffer.usage().intersects(wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::MAP_WRITE);
        let is_older = span.number < window.first_buffer && !is_covered && !is_mappable;
        Ok(region.overlay(range, if is_older { recorder.read(span)? } else { vec![0; range.len()] }))
    }

    /// The buffer that a span lies in, and where. Its region becomes scratch if it is nothing yet.
    fn located(&mut self, span: &Span) -> (String, Option<Range<usize>>) {
        // Memory that the op holds from call to call may be left at zero, as a counter that resets itself is.
        let is_zeroed = self.origin == Origin::Wgpu || span.number < self.recording.window.first_buffer;
        let region = self.region(span);
        let whole = region.span.bytes.clone();
        let name = region.name.clone().unwrap_or_default();
        let found = region.name.is_none().then(|| {
            let start = (!region.uploads.is_empty()).then(|| region.overlay(&whole, vec![0; whole.len()]));
            let dtype = if let [float] = region.floats[..] { Some(float) } else { None };
            match start {
                Some(bytes) if bytes.iter().any(|&byte| byte != 0) => Found::Filled(bytes),
                start => Found::Scratch { dtype, size: whole.len(), is_zeroed: is_zeroed || start.is_some() },
            }
        });
        let name = found.map_or(name, |found| self.declare("temporary", found));
        self.region(span).name = Some(name.clone());
        (name, (span.bytes != whole).then(|| span.bytes.start - whole.start..span.bytes.end - whole.start))
    }

    /// A buffer that holds the span's contents, and their first byte in it.
    fn words_of(&mut self, span: &Span) -> Result<(String, usize)> {
        if self.region(span).name.is_some() {
            return Ok(self.start_of(span));
        }
        let bytes = self.known(span)?;
        Ok((self.constant(bytes, false), 0))
    }

    fn start_of(&mut self, span: &Span) -> (String, usize) {
        let (name, window) = self.located(span);
        (name, window.map_or(0, |window| window.start))
    }

    fn command(&mut self, side: Side, command: &Command) -> Result<()> {
        match command {
            Command::Write(target, data) => self.upload(side, target, Some(data.clone())),
            Command::Clear(target) => self.upload(side, target, None),
            Command::Copy { source, target } if self.region(source).name.is_none() => {
                let bytes = self.known(source)?;
                self.upload(side, target, Some(bytes));
            }
            Command::Copy { source, target } => {
                let (from, to) = (self.start_of(source), self.start_of(target));
                self.move_words(side, Some(from), to, target.bytes.len());
            }
            Command::Launch(launch) => self.launch(side, launch)?,
        }
        Ok(())
    }

    fn upload(&mut self, side: Side, target: &Span, data: Option<Arc<[u8]>>) {
        if self.region(target).name.is_none() {
            return self.region(target).uploads.push((target.bytes.clone(), data));
        }
        let (from, to) = (data.map(|data| (self.constant(data, false), 0)), self.start_of(target));
        self.move_words(side, from, to, target.bytes.len());
    }

    /// A copy, or without a source a clear.
    fn move_words(&mut self, side: Side, source: Option<(String, usize)>, target: (String, usize), size: usize) {
        let count = size.div_ceil(WORD);
        let groups = count.div_ceil(WORDS_WORKGROUP).max(1);
        let source_start = source.as_ref().map_or(0, |(_, start)| start / WORD);
        let params = [("source_start", source_start), ("target_start", target.1 / WORD), ("count", count)];
        let whole = |variable: &str, buffer, is_written| Binding {
            variable: variable.into(),
            buffer,
            window: None,
            is_written,
        };
        let step = Step {
            side,
            entry: if source.is_some() { "copy_words" } else { "clear_words" }.into(),
            file: self.file("words", &WORDS_SHADER.into()),
            workgroups: [groups.min(MOST_WORKGROUPS) as u32, groups.div_ceil(MOST_WORKGROUPS) as u32, 1],
            bindings: (source.map(|(name, _)| whole("source_words", name, false)).into_iter())
                .chain([whole("target_words", target.0, true)])
                .collect(),
            params: params.map(|(name, value)| (name.into(), value as f64)).into(),
            zeroes_workgroup_memory: true,
            is_generated: true,
        };
        self.launches.steps.push(step);
    }

    /// Each text has one file, named after the first entry point that is launched from it.
    fn file(&mut self, entry: &str, text: &Arc<str>) -> String {
        let shaders = &mut self.launches.shaders;
        let known = shaders.iter().find(|(_, known)| *known == text).map(|(name, _)| name.clone());
        let name = known.unwrap_or_else(|| format!("{}_{}.wgsl", shaders.len(), super::save::file_stem(entry)));
        shaders.entry(name.clone()).or_insert_with(|| text.clone());
        name
    }

    fn launch(&mut self, side: Side, Launch { kernel, bound, immediates, grid }: &Launch) -> Result<()> {
        let (interface, recorder) = (kernel.interface()?, &self.recording.recorder);
        let workgroups = match grid {
            Grid::Direct(counts) => *counts,
            Grid::Indirect(span) => {
                // Counts that a kernel wrote depend on no input, and are taken to be there still.
                let bytes =
                    if self.region(span).name.is_some() { recorder.read(span)?.into() } else { self.known(span)? };
                bytemuck::try_pod_read_unaligned(&bytes).unwrap_or_default()
            }
        };
        if workgroups.contains(&0) {
            return Ok(());
        }
        let used = || bound.iter().filter_map(|(slot, span)| Some((slot, span, *interface.slots.get(slot)?)));
        // A span may be bound twice, to be read and to be written.
        for (_, span, _) in used().filter(|(.., usage)| usage.is_written) {
            self.located(span);
        }
        let mut bindings = Vec::new();
        for ((group, binding), span, usage) in used() {
            let (buffer, window) = if self.region(span).name.is_some() {
                self.located(span)
            } else {
                let bytes = self.known(span)?;
                (self.constant(bytes, usage.is_read_only), None)
            };
            self.admit_type(&buffer, usage, &interface.entry)?;
            bindings.push(Binding {
                variable: format!("{group}:{binding}"),
                buffer,
                window,
                is_written: usage.is_written,
            });
        }
        if let Some((variable, size)) = &interface.immediates {
            let bytes = immediates.iter().copied().chain(std::iter::repeat(0)).take(*size).collect();
            let buffer = self.constant(bytes, true);
            bindings.push(Binding { variable: variable.clone(), buffer, window: None, is_written: false });
        }
        let step = Step {
            side,
            entry: interface.entry.clone(),
            file: self.file(&interface.entry, &interface.text),
            workgroups,
            bindings,
            params: interface.overrides.clone(),
            zeroes_workgroup_memory: kernel.zeroes_workgroup_memory,
            is_generated: false,
        };
        self.launches.steps.push(step);
        Ok(())
    }

    fn admit_type(&self, buffer: &str, usage: Usage, entry: &str) -> Result<()> {
        let declared = self.spec.tensors.iter().filter(|tensor| !tensor.raw).find_map(|tensor| {
            let of_gradient = tensor.grad_dtype.filter(|_| tensor.grad.as_deref() == Some(buffer));
            tensor.dtype.filter(|_| tensor.name == buffer).or(of_gradient)
        });
        match declared.zip(usage.float).filter(|(declared, taken)| declared.is_float() && declared != taken) {
            Some((declared, taken)) => {
                Err(Refusal::WrongType { buffer: buffer.into(), declared, entry: entry.into(), taken })
            }
            None => Ok(()),
        }
    }
}
